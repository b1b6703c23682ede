import re
from datetime import date, datetime, timezone
from decimal import Decimal

import pytest

from logplayer import Client, Column, ConflictError, InvalidError, NotFoundError, put
from logplayer._connection import Connection
from test_shard import BareShard, target


def mutations(client):
    return [m for entry in client.read() for m in entry.mutations]


def test_tables_are_made_and_grow(client):
    assert client.tables() == {}
    made = client.create_table("events", {"id": "long not null"})
    assert (made.table, made.columns, made.rescue) == ("events", (Column("id", "long not null"),), False)
    grown = client.create_table("events", {"id": "long not null", "note": "string"})
    assert [column.name for column in grown.columns] == ["id", "note"]
    assert client.tables() == {"events": grown}
    for message, columns in {"lung": {"id": "lung"}, "must be a dict": "id:long", "such as": {"id": int}}.items():
        with pytest.raises(InvalidError, match=message):
            client.create_table("bad", columns)
    with pytest.raises(ConflictError, match='"id"'):
        client.create_table("events", {"id": "string", "note": "string"})
    assert client.tables() == {"events": grown}


def test_the_daemon_takes_every_type_as_it_is_encoded(client):
    columns = {
        "boolean": True,
        "long": -(2**63),
        "double": float("nan"),
        "float": float("-inf"),
        "decimal(38,2)": Decimal("123456789012345678901234567890.12"),
        "string": "Zürich\n\x00😀",
        "binary": b"\xff\x00",
        "date": date(1, 1, 1),
        "timestamp": datetime(2026, 1, 2, 3, 4, 5, 6, timezone.utc),
        "timestamp_ntz": datetime(2026, 1, 2, 3, 4, 5),
        "array<struct<a:double>>": [{"a": 1e-7}, {"a": None}],
        "map<long,binary>": {1: b"a"},
    }
    schema = client.create_table("all", {f"c{i}": kind for i, kind in enumerate(columns)})
    record = {f"c{i}": value for i, value in enumerate(columns.values())}
    with client.producer() as producer:
        producer.append_records("all", (r for r in [record, {}]))
        producer.append(put("all", "key", record))
        assert producer.append_records("all", []) == 3
    first, empty, keyed = mutations(client)
    assert (first.schema, first.key, empty.record(), keyed.key) == (schema, None, {}, b"key")
    assert first.record() == keyed.record()
    assert first.record()["c5"] == columns["string"]


def test_nan_is_null_outside_a_float_column(client):
    nan, nested = float("nan"), "struct<s:string not null,t:array<string>,m:map<string,struct<d:double,s:string>>>"
    columns = {"s": "string", "d": "double", "n": "long", "at": "timestamp(ms)", "p": "decimal(5,2)", "in": nested}
    client.create_table("events", columns)
    inner = {"s": "NaN", "t": [nan, "x"], "m": {"k": {"d": nan, "s": Decimal("NaN")}}}
    record = dict.fromkeys(columns, nan) | {"in": inner}
    with client.producer() as producer:
        producer.append_records("events", [record])
        mutation = put("events", None, record)
        inner.clear()
        producer.append(mutation)
        client.create_table("events", columns | {"later": "string"})
        producer.append_records("events", [{"later": nan}])
    inner = {"s": "NaN", "t": [None, "x"], "m": {"k": {"d": "NaN", "s": None}}}
    stored = dict.fromkeys(columns) | {"d": "NaN", "in": inner}
    assert [m.record() for m in mutations(client)] == [stored, stored, {"later": None}]


def test_nan_is_refused_until_its_table_is_registered(client):
    record = {"s": [float("nan")]}
    with client.producer() as producer:
        producer.append_records("events", [{"b": b"a", "d": float("inf")}])
        with pytest.raises(InvalidError, match=r"record 1: field 's\[0\]': NaN .* Register the table"):
            producer.append_records("events", [record])
        client.create_table("events", {"s": "array<string>"})
        producer.append_records("events", [record])
    assert [m.record() for m in mutations(client)] == [{"b": "YQ==", "d": "Infinity"}, {"s": [None]}]


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"s": float("inf")}, "'s'"),
        ({"s": Decimal("-Infinity")}, "'s'"),
        ({"b": float("inf")}, "'b'"),  # "Infinity" is base64 too
        ({"s": b"text"}, "'s'"),
        ({"m": {"k": ["x", bytearray(1)]}}, r"'m.k\[1]'"),
        ({"m": {float("nan"): []}}, "'m.nan'"),
    ],
)
def test_a_value_is_not_stored_as_the_text_that_stands_for_it(client, record, field):
    client.create_table("events", {"s": "string", "b": "binary", "m": "map<string,array<string>>"})
    with client.producer() as producer:
        with pytest.raises(InvalidError, match=f"record 2: field {field}"):
            producer.append_records("events", [{}, record])
        with pytest.raises(InvalidError, match=f"mutation 1: the record: field {field}"):
            producer.append(put("events", None, record))
    assert mutations(client) == []


def test_an_integer_is_a_time_only_with_a_unit(client, shop):
    client.create_table("orders", {"id": "timestamp"})
    with client.producer() as producer:
        with pytest.raises(InvalidError, match=r"timestamp\(ms\)"):
            producer.append_records("orders", [shop.Brief(id=1517966773840)])
        client.create_table("orders", {"id": "timestamp(ms)"})
        producer.append_records("orders", [shop.Brief(id=1517966773840)])
    assert [m.schema.columns for m in mutations(client)] == [(Column("id", "timestamp(ms)"),)]


def test_a_record_that_does_not_fit_ends_the_producer(client):
    client.create_table("events", {"id": "long"})
    with pytest.raises(InvalidError, match=r'transaction 2: record 3.*field "id"'), client.producer() as producer:
        producer.append_records("events", [{"id": 1}])
        producer.append_records("events", [{"id": 2}, {"id": 3}, {"id": "four"}])
        producer.append_records("events", [{"id": 5}])
    assert [m.record() for m in mutations(client)] == [{"id": 1}]


def test_the_limit_counts_the_schema_id_that_the_log_adds(client):
    client.create_table("events", {"id": "long"})
    with client.producer() as producer:
        with pytest.raises(InvalidError, match="of its 750000 mutations fit") as refusal:
            producer.append_records("events", [{"id": 1}] * 750_000)
        most = int(re.search(r"(\d+) of its", str(refusal.value))[1])
        with pytest.raises(InvalidError, match=f"{most} of its {most + 1}"):
            producer.append(*[put("events", None, {"id": 1})] * (most + 1))
        producer.append_records("events", [{"id": 1}] * most)
        producer.append_records("others", [{"id": 1}] * (most + 1))  # which get no id
    assert producer.progress.number == 2


def test_a_rescue_column_takes_it(client):
    client.create_table("events", {"id": "long"}, rescue=True)
    with client.producer() as producer:
        producer.append_records("events", [{"id": "four", "more": 1}])
    [mutation] = mutations(client)
    assert mutation.schema.rescue and mutation.record() == {"id": "four", "more": 1}


def test_protobuf_is_bound_once_and_read_without_its_class(daemon, client, shop, monkeypatch):
    types = {column.name: column.type for column in client.create_table("orders", shop.Order).columns}
    assert (types["placed"], types["state"]) == ("timestamp", "string")
    calls, call = [], Connection.call
    monkeypatch.setattr(Connection, "call", lambda self, *args: (calls.append(args[0]), call(self, *args))[1])

    orders = [
        shop.Order(id=n, placed={"seconds": n}, lines=[{"product": "ü" * n}], fees={"post": 1.5}, state="PAID")
        for n in range(200)
    ]
    with client.producer() as producer:
        producer.append_records("orders", orders[:100])
        producer.flush()
        daemon.restart()
        producer.append_records("orders", orders[100:])
        producer.append_records("orders", [shop.Brief(id=1), {"id": 2}, shop.Order()])
        producer.append(put("orders", "key", shop.Brief(id=3)))
    assert calls == ["Log/BindMessage"] * 2

    *read, brief, plain, empty, keyed = [m.record() for m in mutations(client)]
    assert [(o.id, o.placed.seconds, o.lines[0].product, o.fees["post"]) for o in read] == [
        (n, n, "ü" * n, 1.5) for n in range(200)
    ]
    assert (brief.DESCRIPTOR.full_name, brief.id, plain, empty.id, keyed.id) == ("shop.Brief", 1, {"id": 2}, 0, 3)


def test_a_type_that_does_not_fit_leaves_the_producer_usable(client, shop):
    client.create_table("orders", shop.Order)
    with client.producer() as producer:
        with pytest.raises(InvalidError, match='"id"'):
            producer.append_records("orders", [shop.Order(), shop.Stranger()])
        with pytest.raises(NotFoundError, match="missing"):
            producer.append_records("missing", [shop.Order()])
        assert producer.append_records("orders", [shop.Order(id=1)]) == 1


def test_what_is_read_can_be_appended_to_another_log(client, start_daemon, start_shard, shop):
    class Orders(BareShard):
        def apply(self, log, span):
            super().apply(log, span)
            ids.extend(m.record().id for entry in span.entries for m in entry.mutations)

    ids = []
    with Client(start_daemon(target(start_shard(Orders()))).addr) as other:
        for log in (client, other):
            log.create_table("orders", shop.Order)
        with client.producer() as producer:
            producer.append_records("orders", [shop.Order(id=1), shop.Brief(id=2)])
        with other.producer() as producer:
            producer.append(*mutations(client))
        other.wait()
    assert ids == [1, 2]


def test_a_table_has_a_key_and_dead_letters_and_can_be_dropped(client):
    made = client.create_table("users", {"id": "long not null"}, key="id", dead_letters="refused")
    assert (made.key, made.dead_letters) == (("id",), "refused")
    grown = client.add_columns("users", {"Full name": "string"})
    assert (grown.columns, grown.key) == ((Column("id", "long not null"), Column("Full name", "string")), ("id",))
    with client.producer() as producer:
        producer.append_records("users", [{"id": "07", "Full name": "Ann"}, {"id": "x"}])
    user, letter = mutations(client)
    assert (user.key, user.schema, letter.table, letter.record()["record"]) == (b"7", grown, "refused", '{"id":"x"}')
    client.drop_table("users")
    assert list(client.tables()) == ["refused"]
    with pytest.raises(NotFoundError, match='no table "users"'):
        client.add_columns("users", {"note": "string"})
