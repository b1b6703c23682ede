import json
import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import pytest

from logplayer import InvalidError, Mutation, Op, Position, _encode, _json, put
from logplayer._wire import log_pb2, span_pb2


def encode_records(records, first_number):
    """Encodes for a table that has no columns."""
    return _json.encode_records(records, first_number, lambda records, _: records)


def test_generated_classes_parse_what_is_written_by_hand():
    draw = random.Random(1)
    sizes = [0, 1, 110, 127, 128, 16_383, 16_384]
    expected, transactions = log_pb2.AppendRequest(batch=log_pb2.Batch(first_number=2**64 - 1)), []
    for _ in range(200):
        checkpoint = draw.choice([None, b"", b"c" * 200])
        want, heads, values = expected.batch.transactions.add(checkpoint=checkpoint), [], []
        for _ in range(draw.randrange(4)):
            table, schema_id = draw.choice(["t", "städte", "x" * 255]), draw.choice([0, 1, 2**64 - 1])
            key, value = draw.choice([None, draw.randbytes(draw.choice(sizes))]), draw.randbytes(draw.choice(sizes))
            partition = draw.choice([None, 0, 300, 2**64 - 1, "all"])
            placement = {"all_partitions": True} if partition == "all" else {"partition": partition}
            want.mutations.append(
                span_pb2.Mutation(table=table, key=key, value=value, schema_id=schema_id, **placement)
            )
            heads.append(_encode.mutation_head(put(table, key, value, partition=partition), schema_id))
            values.append(value)
        transactions.append(_encode.transaction(heads, values, checkpoint))
    assert log_pb2.AppendRequest.FromString(_encode.batch(2**64 - 1, transactions)) == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime(2026, 1, 2, 3, 4, 5, 6, timezone.utc), '"2026-01-02T03:04:05.000006+00:00"'),
        (time(23, 59, 59, 1), '"23:59:59.000001"'),
        (datetime(1890, 1, 1, 1, tzinfo=timezone(timedelta(seconds=1172))), '"1890-01-01T00:40:28+00:00"'),
        (datetime(2026, 1, 2), '"2026-01-02T00:00:00"'),
        (date(33, 1, 2), '"0033-01-02"'),
        (Decimal("12345678901234567890.10"), '"12345678901234567890.10"'),
        (Decimal("1E+3"), '"1000"'),
        (b"\xff\xfe", '"//4="'),
        (UUID(int=1), '"00000000-0000-0000-0000-000000000001"'),
        ([float("nan"), float("inf"), {"a": float("-inf")}], '["NaN","Infinity",{"a":"-Infinity"}]'),
        ({date(2026, 1, 2): b"a", 1: None}, '{"2026-01-02":"YQ==","1":null}'),
        (MappingProxyType({"ü": (1, True)}), '{"ü":[1,true]}'),
        ([1, "\x1e", 2], r'[1,"\u001e",2]'),  # the mark between records
    ],
)
def test_values_in_json(value, text):
    expected = f'{{"v":{text}}}'.encode()
    assert put("t", None, {"v": value}).value == expected
    assert encode_records([{"v": value}], 1) == [expected]
    assert encode_records([{}, {"v": value}, {"n": 1}], 1) == [b"{}", expected, b'{"n":1}']


def test_a_value_that_json_lacks_is_named():
    with pytest.raises(InvalidError, match=r"record 2: field 'a.b\[1\]': a set has no form in JSON"):
        encode_records([{}, {"a": {"b": [0, {1}]}}], 1)
    with pytest.raises(InvalidError, match=r"record 1: field 'a'.*surrogates"):
        encode_records([{"a": "\udc80"}], 1)
    loop = {}
    loop["again"] = loop
    with pytest.raises(InvalidError, match="record 1 contains itself"):
        encode_records([loop], 1)


def test_a_value_that_is_no_record():
    assert Mutation(Op.PUT, "t", None, json.dumps({"a": 1}).encode()).record() == {"a": 1}
    with pytest.raises(InvalidError, match="table 't' is not a record"):
        put("t", None, b"\xff").record()


def test_stored_positions():
    position = Position(2**64 - 1, 2, 3, 4)
    assert bytes(position).hex() == "01" + "f" * 16 + "".join(f"{n:016x}" for n in (2, 3, 4))
    assert Position.from_bytes(bytes(position)) == position
    assert Position.from_bytes(None) == Position.from_bytes(b"") == Position()
    for stored in (bytes(position)[:-1], b"\x02" + bytes(position)[1:]):
        with pytest.raises(InvalidError):
            Position.from_bytes(stored)
