"""Fields that Delta could not name, and types that it lacks."""

from datetime import UTC, datetime


def test_any_name_and_any_value_arrive(lake):
    lake.create("`US Gross`:long,_time:timestamp(Asia/Tokyo),doc:json,in:array<struct<`a, b`:json,Code:long>>")
    lake.add({"US Gross": "7", "_time": "2024-03-05 09:00", "doc": {"a": [1]}, "in": [{"a, b": "x", "Code": 1}]})
    lake.run("table", "create", "events", "--add", "in:array<struct<code:long,a__b:long>>")
    lake.add({"in": [{"a__b": 2, "code": 3, "Code": 4, "a, b": 5}]})
    first, second = lake.rows()
    assert first == {
        "US_Gross": 7,
        "_time_2": datetime(2024, 3, 5, tzinfo=UTC),
        "doc": '{"a": [1]}',
        "in": [{"a__b": '"x"', "Code": 1, "code_2": None, "a__b_2": None}],
    }
    assert second["in"] == [{"a__b": "5", "Code": 4, "code_2": 3, "a__b_2": 2}]
