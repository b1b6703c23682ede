from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from logplayer import InvalidError, put


def records(client):
    return [m.record() for entry in client.read() for m in entry.mutations]


def test_an_arrow_table_arrives_exactly(client):
    inner = pa.struct([("at", pa.timestamp("ns")), ("a b", pa.map_(pa.int64(), pa.list_(pa.binary())))])
    table = pa.table(
        {
            "id": [0, 2**63 - 1, None],
            "price": pa.array([None, Decimal("12345678901234567890.123456789"), None], pa.decimal128(38, 9)),
            "at": pa.array([0, -1, None], pa.timestamp("ns", "Asia/Tokyo")),
            "day": [None, date(1, 1, 1), None],
            "kind": pa.array(["a", "b", None]).dictionary_encode(),
            "score": [0.0, float("nan"), None],
            "in": pa.array(
                [[{"a b": {0: []}}], [{"at": 1, "a b": {7: [b"\xff", None]}}, None, {}], None], pa.list_(inner)
            ),
        }
    ).slice(1)
    columns = {"id": "long", "price": "decimal(38,9)", "at": "timestamp", "day": "date", "kind": "string"}
    columns |= {"score": "double", "in": "array<struct<at:timestamp_ntz,`a b`:map<long,array<binary>>>>"}
    client.create_table("t", columns)
    frames = [table, table.to_batches()[0], table.to_reader(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    with client.producer() as producer:
        assert [producer.append_records("t", frame) for frame in frames] == [1, 2, 3, 4]
    full = {
        "id": 2**63 - 1,
        "price": "12345678901234567890.123456789",
        "at": "1969-12-31T23:59:59.999999999Z",
        "day": "0001-01-01",
        "kind": "b",
        "score": "NaN",
        "in": [{"at": "1970-01-01T00:00:00.000000001", "a b": {"7": ["/w==", None]}}, None, {"at": None, "a b": None}],
    }
    got = records(client)
    assert got[:6] == [full, dict.fromkeys(full)] * 3
    assert [record | {"score": None} for record in got[6:]] == [full | {"score": None}, dict.fromkeys(full)]


def test_a_dataframe_keeps_its_integers_and_a_named_index(client):
    frame = pd.DataFrame(
        {
            "id": [2**53 + 1, 2],
            "x": [0.5, 1.5],
            "n": pd.array([2**63 - 1, None], "Int64"),
            "at": pd.to_datetime(["2024-03-05T10:11:12Z", None]),
            "s": ["a", None],
            "list": [np.array([1, 2]), None],
        }
    ).set_index("id")
    columns = {"id": "long", "x": "double", "n": "long", "at": "timestamp", "s": "string", "list": "array<long>"}
    client.create_table("t", columns)
    with client.producer() as producer:
        producer.append_records("t", frame)
        with pytest.raises(InvalidError, match="two columns are named 'x'"):
            producer.append_records("t", frame[["x", "x"]])
    assert records(client) == [
        {"id": 2**53 + 1, "x": 0.5, "n": 2**63 - 1, "at": "2024-03-05T10:11:12+00:00", "s": "a", "list": [1, 2]},
        {"id": 2, "x": 1.5, "n": None, "at": None, "s": None, "list": None},
    ]


def test_a_missing_float_of_a_dataframe_is_null(client):
    client.create_table("t", {"x": "double", "y": "float"})
    frame = pd.DataFrame({"x": [None, 0.5], "y": np.array([np.inf, np.nan], "float32")}).set_index("x")
    with client.producer() as producer:
        producer.append_records("t", frame)
    assert records(client) == [{"x": None, "y": "Infinity"}, {"x": 0.5, "y": None}]


def test_values_of_numpy_and_pandas(client):
    cases = [
        ("long", np.int64(2**63 - 1), 2**63 - 1),
        ("boolean", np.True_, True),
        ("float", np.float32("nan"), "NaN"),
        ("string", np.float32("nan"), None),
        ("string", pd.NA, None),
        ("timestamp", pd.NaT, None),
        ("timestamp", np.datetime64("NaT", "ns"), None),
        ("timestamp", pd.Timestamp(datetime(2026, 1, 2, tzinfo=timezone.utc)), "2026-01-02T00:00:00+00:00"),
        ("date", np.datetime64("2026-01-02"), "2026-01-02"),
        ("array<timestamp_ntz>", np.array([1000], "datetime64[ns]"), ["1970-01-01T00:00:00.000001"]),
        ("array<array<double>>", np.array([[0.5, np.inf]]), [[0.5, "Infinity"]]),
        ("map<long,long>", {np.int8(1): np.uint64(2)}, {"1": 2}),
        ("struct<`a:<``b`:string,t:timestamp(+01:00)>", {"a:<`b": np.nan}, {"a:<`b": None}),
        ("json", {"a": [np.int32(1), np.nan]}, {"a": [1, None]}),
    ]
    client.create_table("t", {f"c{i}": case[0] for i, case in enumerate(cases)})
    sent = [{f"c{i}": case[1]} for i, case in enumerate(cases)]
    with client.producer() as producer:
        for record in sent:
            producer.append_records("t", [record])
        producer.append(*(put("t", None, record) for record in sent))
        with pytest.raises(InvalidError, match="field 'c0': a timedelta64 has no form in JSON"):
            producer.append_records("t", [{"c0": np.timedelta64(1, "ns")}])
    assert records(client) == [{f"c{i}": case[2]} for i, case in enumerate(cases)] * 2


def test_a_large_frame_is_cut_into_transactions_unless_it_has_a_checkpoint(client):
    table = pa.table({"n": range(4500), "text": ["x" * 4000] * 4500})
    with client.producer("loader") as producer:
        with pytest.raises(InvalidError, match="with a checkpoint"):
            producer.append_records("t", table, checkpoint="all")
        assert producer.append_records("t", table.slice(0, 0), checkpoint="none") == 1
        assert producer.append_records("t", table) == 6
    assert client.progress("loader").checkpoint == b"none"
    assert [record["n"] for record in records(client)] == list(range(4500))


def test_a_failure_in_a_frame_says_how_much_is_queued(client):
    frame = pd.DataFrame({"v": ["x" * 2000] * 4999 + [{1}]})
    with client.producer() as producer, pytest.raises(InvalidError, match="record 5000: field 'v'") as caught:
        producer.append_records("t", frame)
    assert f"The first {len(records(client))} records are queued" in str(caught.value)
