"""Entries and positions, and how they come off the wire."""

import struct
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from ._errors import Error, InvalidError
from ._mutation import Copy, Mutation, Op, Partition, Piece
from ._schema import Schema, decode_schema
from ._wire import span_pb2

_STORED = struct.Struct(">B4Q")  # as Go's Position.Bytes
_FORMAT = 1
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_OPS = {op.value: op for op in Op}
_COPIES = {copy.value: copy for copy in Copy}


@dataclass(frozen=True, slots=True)
class Position:
    """A point in one log's history, as seen through one selector. Position() is the empty one, which
    stands for index 0 of any log. Compare with ==, and store bytes(position)."""

    log_id: int = 0
    timeline: int = 0
    index: int = 0
    selector: int = 0

    def __bytes__(self) -> bytes:
        return _STORED.pack(_FORMAT, self.log_id, self.timeline, self.index, self.selector)

    @classmethod
    def from_bytes(cls, stored: bytes | None) -> "Position":
        """Reads what bytes(position) gave. None or no bytes give the empty position."""
        if not stored:
            return cls()
        if len(stored) != _STORED.size or stored[0] != _FORMAT:
            raise InvalidError(f"a stored position has {_STORED.size} bytes and format {_FORMAT}, and this has not")
        return cls(*_STORED.unpack(stored)[1:])


@dataclass(slots=True)
class Entry:
    """One transaction in the log, with the mutations that were selected."""

    position: Position
    """Of a reader or store that has this entry and all before it."""
    time_ns: int
    """When it was appended, as time.time_ns() counts."""
    mutations: list[Mutation]
    part: int = 0
    """From 1, if a source has cut a transaction that is too large for one entry."""
    last_part: bool = False
    extended: bool = False
    """The whole entry has an alter, a mutation during a copy, a partial put or a piece."""

    @property
    def index(self) -> int:
        return self.position.index

    @property
    def time(self) -> datetime:
        """When it was appended, in UTC."""
        return _EPOCH + timedelta(microseconds=self.time_ns // 1000)


class UnknownOpError(Error):
    """A later release has written the entry."""


def decode_position(position: span_pb2.Position) -> Position:
    return Position(position.log_id, position.timeline, position.index, position.selector)


def encode_position(position: Position) -> span_pb2.Position:
    return span_pb2.Position(
        log_id=position.log_id, timeline=position.timeline, index=position.index, selector=position.selector
    )


def decode_bounds(span: span_pb2.Span) -> tuple[Position, Position]:
    return decode_position(getattr(span, "from")), decode_position(span.to)


def learn_schemas(known: dict[int, Schema], span: span_pb2.Span) -> None:
    """A schema never changes, so a stream decodes each once."""
    for schema_id in span.schemas:
        if schema_id not in known:
            known[schema_id] = decode_schema(span.schemas[schema_id])


def position_after(entry: span_pb2.Entry, span_end: Position) -> Position:
    return Position(span_end.log_id, entry.timeline, entry.index, span_end.selector)


def decode_entry(entry: span_pb2.Entry, span_end: Position, schemas: dict[int, Schema]) -> Entry:
    mutations = []
    extended = entry.extended
    for m in entry.mutations:
        op = _OPS.get(m.op)
        if op is None:
            raise UnknownOpError(f"entry {entry.index} has op {m.op}, which is not known. Upgrade the Python package")
        key = m.key or (b"" if m.HasField("key") else None)
        partition: Partition = None
        if m.WhichOneof("placement"):
            partition = m.partition if m.HasField("partition") else "all" if m.all_partitions else None
        mutation = Mutation(op, m.table, key, m.value, partition, m.ordinal, schemas.get(m.schema_id), m.replaced)
        if extended:
            _extend(mutation, m, entry.index)
        mutations.append(mutation)
    position = position_after(entry, span_end)
    return Entry(position, entry.time_unix_nano, mutations, entry.part, entry.last_part, extended)


def _extend(mutation: Mutation, m: span_pb2.Mutation, index: int) -> None:
    if m.copy not in _COPIES:
        raise UnknownOpError(f"entry {index} has copy {m.copy}, which is not known. Upgrade the Python package")
    mutation.copy, mutation.copied, mutation.partial = _COPIES[m.copy], m.copied, m.partial
    if m.HasField("piece"):
        mutation.piece = Piece(m.piece.offset, m.piece.last, m.piece.optional)
