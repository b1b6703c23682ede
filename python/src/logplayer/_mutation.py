"""One change to one table."""

import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from google.protobuf.message import DecodeError, EncodeError, Message

from ._alteration import Alteration, decode_alteration
from ._errors import InvalidError
from ._json import encode_record
from ._schema import Schema, message_class, schema_of

Partition = int | Literal["all"] | None


class Op(enum.IntEnum):
    """What a mutation does."""

    PUT = 0
    DELETE = 1
    ADD = 2
    TRUNCATE = 3
    ALTER = 4
    """Changes the table itself. Only a shard that migrates, or a reader of extended entries, is sent one."""


class Copy(enum.IntEnum):
    """Why a source copies a table. Only NONE is false."""

    NONE = 0
    ASKED = 1
    """The table is new, or an operator has asked."""
    REPAIR = 2
    """A migration changed rows without sending them."""
    FALLBACK = 3
    """It stands in for an alter, for stores that do not migrate."""
    PARTITION = 4
    """It is of one partition, for PostgreSQL targets."""


@dataclass(frozen=True)
class Piece:
    """Places some of a value that no entry can hold. Only a reader of extended entries is sent one."""

    offset: int = 0
    """Where its bytes begin in the value. A piece at 0 replaces any earlier ones of the same op."""
    last: bool = False
    """The mutation is complete, and takes effect here."""
    optional: bool = False
    """The table is marked as diverged for those that take no pieces."""


@dataclass(slots=True)
class Mutation:
    """One change to one table. Make one with put, delete, add or truncate."""

    op: Op
    table: str
    key: bytes | None = None
    """An empty key differs from none."""
    value: bytes = b""
    """For an add, an integer in decimal text."""
    partition: Partition = None
    """With None, the hash of the key decides, or else the entry's index."""
    ordinal: int = 0
    """The mutation's place in its whole entry, from 0. The log sets it."""
    schema: Schema | None = None
    replaced: bool = False
    """A delete is the first half of an update: the mutation with the next ordinal is the put of the same row."""
    copy: Copy = Copy.NONE
    """Set between the beginning and the end of a copy of the table. A shard that migrates then applies the
    mutation to the copy's rows, and goes on showing the old ones."""
    copied: bool = False
    """The mutation is of that copy itself, and not a change."""
    partial: bool = False
    """A put lacks large columns that did not change. It is merged into the stored row, or into the row that it
    replaces. During a copy that row may be missing, and the put then does nothing."""
    piece: Piece | None = None

    def alteration(self) -> Alteration:
        """Decodes the value of an alter, whose schema is the table's from then on."""
        if self.op is not Op.ALTER:
            raise InvalidError(f"a {self.op.name.lower()} has no alteration")
        return decode_alteration(self.table, self.value)

    def record(self) -> Any:
        """Decodes the value: as a protobuf message if its schema says so, and otherwise as JSON."""
        schema = self.schema
        message = message_class(schema.message_name, schema.descriptors) if schema and schema.message_name else None
        try:
            return message.FromString(self.value) if message else json.loads(self.value)
        except (DecodeError, ValueError, RecursionError) as cause:
            raise InvalidError(f"a value in table {self.table!r} is not a record: {cause}") from None


def put(
    table: str,
    key: bytes | str | None,
    value: bytes | str | Mapping[str, Any] | Message,
    *,
    partition: Partition = None,
) -> Mutation:
    """Sets a key, or with None adds a record that has none.

    A str is stored as UTF-8, and a mapping as JSON. A protobuf message needs a registered table.
    """
    schema = None
    if isinstance(value, (bytes, str)):
        data = to_bytes("value", value)
    elif isinstance(value, Mapping):
        data = encode_record(value)
    elif isinstance(value, Message):
        data, schema = encode_message(value), schema_of(table, value.DESCRIPTOR)
    else:
        data = to_bytes("value", value, "bytes, a str, a dict or a protobuf message")
    return Mutation(Op.PUT, table, None if key is None else to_bytes("key", key), data, partition, 0, schema)


def delete(table: str, key: bytes | str, *, partition: Partition = None) -> Mutation:
    """Removes a key."""
    return Mutation(Op.DELETE, table, to_bytes("key", key), b"", partition)


def add(table: str, key: bytes | str, delta: int, *, partition: Partition = None) -> Mutation:
    """Adds to the signed 64-bit integer under a key. A missing key counts as 0."""
    if not isinstance(delta, int) or not -(1 << 63) <= delta < 1 << 63:
        raise InvalidError(f"an add needs a 64-bit integer, not {delta!r:.40}")
    return Mutation(Op.ADD, table, to_bytes("key", key), b"%d" % delta, partition)


def truncate(table: str) -> Mutation:
    """Empties a table, in every partition."""
    return Mutation(Op.TRUNCATE, table)


def to_bytes(what: str, data: object, expected: str = "bytes or a str") -> bytes:
    if isinstance(data, bytes):
        return data
    if isinstance(data, str):
        try:
            return data.encode()
        except UnicodeEncodeError as cause:
            raise InvalidError(f"the {what}: {cause}") from None
    if isinstance(data, (bytearray, memoryview)):
        return bytes(data)
    raise InvalidError(f"the {what} must be {expected}, not {type(data).__name__}")


def encode_message(message: Message, name: str = "the record") -> bytes:
    try:
        return message.SerializeToString()
    except EncodeError as cause:
        raise InvalidError(f"{name}: {cause}") from None
