"""Shards that merge and migrate. The reference shard, which uses Go's helpers, says what rows must be."""

import json
import subprocess
import sys

import grpc
import pytest

from logplayer import Alteration, AlterKind, Column, Copy, InvalidError, Mutation, Op, Piece, Relabel, Schema
from logplayer._entry import decode_entry
from logplayer._wire import shard_pb2, span_pb2
from logplayer.shard import Reject, alter_row, merge_row
from rig import BINARY, SQLITE_SHARD, free_address, listens, logplayer, until

sys.path.append(str(SQLITE_SHARD.parent))
from migrating_shard import MigratingShard


class EagerShard(MigratingShard):
    """Writes a copy straight into its table."""

    def apply(self, log, span):
        for entry in span.entries:
            for mutation in entry.mutations:
                mutation.copy = Copy.NONE
        super().apply(log, span)


def test_the_example_passes_the_checks_of_its_abilities(start_shard, tmp_path):
    passed = logplayer("check-shard", "--shard", start_shard(MigratingShard(tmp_path / "db"))).stdout
    assert all(check in passed for check in ("partial puts", "alters", "copies", "a drop"))


def test_a_shard_that_shows_a_copy_early_is_caught(start_shard, tmp_path):
    result = logplayer("check-shard", "--shard", start_shard(EagerShard(tmp_path / "db")), check=False)
    assert result.returncode == 1
    assert "failed the check of copies: after copied rows" in result.stderr


ODD_NAME = 'q"\\/<&é\u2028\x7f\x01\x1f\b\f\t\n\r😀'
VALUES = [
    "0.10",
    "-0",
    "1E+400",
    "9" * 5000,
    r'"\u00e9 é \/ \ud83d\ude00 ,}\\"',
    '[ 1.0 ,{"a" : [ ] , "b":"]"} ]',
    "null",
    '"sad"',
    json.dumps(ODD_NAME, ensure_ascii=False),
]


def schema(*columns):
    return span_pb2.Schema(table="t", columns=[span_pb2.Column(name=name, id=number) for name, number in columns])


def rows_after(addr, mutations, after):
    """Delivers one entry, and returns the shard's values by key."""
    span = span_pb2.Span(
        to=span_pb2.Position(log_id=1, timeline=2, index=1),
        entries=[span_pb2.Entry(index=1, timeline=2, mutations=mutations, extended=True)],
        schemas=after,
    )
    request = shard_pb2.DeliverRequest(number=1, log_name="main", span=span)
    with grpc.insecure_channel(addr, [("grpc.enable_http_proxy", 0)]) as channel:
        deliver = channel.stream_stream("/logplayer.v1.Shard/Deliver", None, shard_pb2.DeliverResponse.FromString)
        answer = next(deliver(iter([request.SerializeToString()])))
        assert answer.position.index == 1, answer
        snapshot = channel.unary_stream("/logplayer.v1.Shard/Snapshot", None, shard_pb2.SnapshotResponse.FromString)
        return {record.key: record.value for part in snapshot(b"") for record in part.records}


# The log's id for AFTER, which the Go shard works out again. It is the xxhash64 of the encoded schema.
AFTER = schema(("b", 1), ("a", 2), (ODD_NAME, 3), ("added", 5), ("empty", 6))
AFTER_ID = 0xFC6B74268EDE221D


def test_rows_are_the_same_bytes_as_in_go(start_shard, end_later, tmp_path):
    mutations = []
    for i, value in enumerate(VALUES):
        whole = f' {{ "a" : {value} ,\n"\\u0062":{value}, {json.dumps(ODD_NAME)}:1,"gone":2 }} '
        partial = f'{{{json.dumps(ODD_NAME)}:{value},"new":1}}'
        mutations.append(span_pb2.Mutation(table="u", key=b"merged %d" % i, value=whole.encode()))
        mutations.append(span_pb2.Mutation(table="u", key=b"merged %d" % i, value=partial.encode(), partial=True))
        mutations.append(span_pb2.Mutation(table="t", key=b"altered %d" % i, value=whole.encode()))
    mutations.append(span_pb2.Mutation(table="t", key=b"bare", value=b"{}"))
    labels = [("sad", "glad"), ("glad", "happy"), (ODD_NAME, "é")]
    alteration = span_pb2.Alteration(
        before=schema(("a", 1), ("b", 2), (ODD_NAME, 3), ("gone", 4)),
        defaults=b'{"added":1.50}',
        relabels=[span_pb2.Relabel(column="a", to=new, **{"from": old}) for old, new in labels],
    )
    mutations.append(
        span_pb2.Mutation(
            table="t",
            op=span_pb2.OP_ALTER,
            value=alteration.SerializeToString(),
            schema_id=AFTER_ID,
            all_partitions=True,
        )
    )
    for ordinal, mutation in enumerate(mutations):
        mutation.ordinal = ordinal

    reference = free_address()
    end_later(subprocess.Popen([BINARY, "shard", "--data", tmp_path / "reference", "--listen", reference]))
    until(lambda: listens(reference))
    want = rows_after(reference, mutations, {AFTER_ID: AFTER})
    assert want[b"altered 7"].startswith(b'{"b":"sad","a":"happy",')
    assert rows_after(start_shard(MigratingShard(tmp_path / "db")), mutations, {AFTER_ID: AFTER}) == want


@pytest.mark.parametrize(
    "row", [b"", b"[]", b"{", b'{"a"}', b'{"a":1,}', b"{1:2}", b'{"a":NaN}', b'{"a":1,"a":2}', b'{"a":"\xff"}']
)
def test_what_is_no_row_is_rejected(row):
    with pytest.raises(Reject, match="the stored row"):
        merge_row(row, b"{}")
    with pytest.raises(Reject, match="the partial row"):
        merge_row(b"{}", row)


def test_columns_are_matched_by_name_where_ids_say_nothing():
    before, after = Schema("t", (Column("a", id=1),)), Schema("t", (Column("a", "long", id=2),))
    assert alter_row(Alteration(before=before), after)(b'{"a":1}') == b'{"a":null}'
    assert alter_row(Alteration(before=before, replaced=True), after) is None
    assert alter_row(Alteration(before=Schema("t", (Column("a"),))), after) is None


def test_extended_mutations_are_decoded():
    before = span_pb2.Schema(table="t", columns=[span_pb2.Column(name="a", required=True)])
    relabel = span_pb2.Relabel(column="a", to="y", **{"from": "x"})
    value = span_pb2.Alteration(kind=5, before=before, relabels=[relabel], partitions=[7]).SerializeToString()
    mutations = [
        span_pb2.Mutation(table="t", op=span_pb2.OP_ALTER, value=value, copy=span_pb2.COPY_PARTITION, copied=True),
        span_pb2.Mutation(table="t", partial=True, piece=span_pb2.Piece(offset=3, last=True)),
    ]
    alter, put = decode_entry(span_pb2.Entry(mutations=mutations, extended=True), span_pb2.Position(), {}).mutations
    assert (alter.copy, alter.copied, alter.partial, alter.piece) == (Copy.PARTITION, True, False, None)
    assert (put.copy, put.partial, put.piece) == (Copy.NONE, True, Piece(3, True))
    assert alter.alteration() == Alteration(
        AlterKind.EMPTY_PARTITIONS,
        Schema("t", (Column("a", required=True),)),
        relabels=(Relabel("a", "x", "y"),),
        partitions=(7,),
    )


@pytest.mark.parametrize("value", [b"\xff", b"\x08\x09", b"\x78\x01"])
def test_an_alter_that_is_not_understood_is_an_error(value):
    with pytest.raises(InvalidError, match="the alter of table 't'"):
        Mutation(Op.ALTER, "t", value=value).alteration()


def test_a_producer_refuses_what_only_a_source_may_append(client):
    with client.producer() as producer:
        for mutation in (
            Mutation(Op.ALTER, "t"),
            Mutation(Op.PUT, "t", partial=True),
            Mutation(Op.PUT, "t", piece=Piece()),
        ):
            with pytest.raises(InvalidError, match="only a source"):
                producer.append(mutation)
