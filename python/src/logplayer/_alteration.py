"""What an alter does to its table."""

import enum
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ._errors import InvalidError
from ._schema import Column, Schema, decode_schema
from ._wire import span_pb2


class AlterKind(enum.IntEnum):
    """What an alter does."""

    CHANGE = 0
    """The table has the mutation's name and schema from now on."""
    BEGIN_COPY = 1
    """A copy begins. Any unfinished one of the table is thrown away."""
    END_COPY = 2
    """The copy's rows replace the table's, and the table has the mutation's schema from now on."""
    CANCEL_COPY = 3
    """The copy is thrown away."""
    DROP = 4
    """The source no longer has the table. Any copy of it is thrown away."""
    EMPTY_PARTITIONS = 5
    """The partitions lose their rows. No shard is sent this."""
    REMOVE_PARTITIONS = 6
    """The partitions leave the table, with their rows. No shard is sent this."""


@dataclass(frozen=True)
class Relabel:
    """A label of an enum that has been renamed, in a column of that enum, by the column's new name."""

    column: str
    old: str
    new: str


@dataclass(frozen=True)
class Alteration:
    """The value of an alter."""

    kind: AlterKind = AlterKind.CHANGE
    before: Schema | None = None
    """The table's schema up to here, or None if it is new."""
    defaults: bytes = b""
    """A JSON object with the value that old rows have in each added column, if there is any."""
    relabels: tuple[Relabel, ...] = ()
    """In order."""
    replaced: bool = False
    """The source's table is another one of the same name."""
    postgres: bytes = field(default=b"", repr=False)
    """A serialized PostgresTable: what the source's table has besides its schema."""
    partitions: tuple[int, ...] = ()
    """The ids of some partitions in postgres. No shard is sent an alter that has any."""

    def previous(self, column: Column) -> Column | None:
        """Returns what a column of the new schema was before, if it was there. Columns are the same if their ids
        are. Where ids are unknown or are another table's, their names decide."""
        for old in self.before.columns if self.before else ():
            by_name = self.replaced or not old.id or not column.id
            if old.name == column.name if by_name else old.id == column.id:
                return old
        return None


def decode_alteration(table: str, value: bytes) -> Alteration:
    try:
        a = span_pb2.Alteration.FromString(value)
    except DecodeError as cause:
        raise InvalidError(f"the alter of table {table!r} is malformed: {cause}") from None
    # Passing over a part could leave the table wrong.
    if len(UnknownFieldSet(a)) or not 0 <= a.kind <= max(AlterKind):
        raise InvalidError(f"the alter of table {table!r} has a part that is not known. Upgrade the Python package")
    return Alteration(
        AlterKind(a.kind),
        decode_schema(a.before) if a.HasField("before") else None,
        a.defaults,
        tuple(Relabel(r.column, getattr(r, "from"), r.to) for r in a.relabels),
        a.replaced,
        a.postgres.SerializeToString(),
        tuple(a.partitions),
    )
