"""What a table's values hold, and protobuf types on their way to and from the log."""

import functools
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError, Message

from ._errors import InvalidError
from ._wire import span_pb2


@dataclass(frozen=True)
class Column:
    """A registered table's column has a type, and a source's has a logical_type, its database's own type or both."""

    name: str
    type: str = ""
    """In Delta's names, such as `long` or `array<string>`, perhaps followed by ` not null`."""
    postgres_type: str = ""
    postgres_modifier: int = 0
    id: int = 0
    """Stays with a source's column through renames. 0 is unknown."""
    logical_type: str = ""
    """One of Delta's names, or `json`, `uuid`, `time`, `interval`, `enum`, or a `decimal` of any size."""
    required: bool = False
    """A source's column is never null."""
    mysql_type: str = ""
    mysql_collation: str = ""


@dataclass(frozen=True)
class Schema:
    """The columns of a table. Its values are JSON objects, unless message_name is set."""

    table: str
    columns: tuple[Column, ...] = ()
    key: tuple[str, ...] = ()
    rescue: bool = False
    """A value may have fields that fit no column."""
    message_name: str = ""
    """The full name of the values' protobuf type."""
    descriptors: bytes = field(default=b"", repr=False)
    """A serialized FileDescriptorSet with that type."""
    dead_letters: str = ""
    """The table that gets the records which do not fit this one."""


def decode_schema(schema: span_pb2.Schema) -> Schema:
    columns = tuple(
        Column(
            c.name,
            c.type,
            c.postgres_type,
            c.postgres_modifier,
            c.id,
            c.logical_type,
            c.required,
            c.mysql_type,
            c.mysql_collation,
        )
        for c in schema.columns
    )
    message = schema.message
    return Schema(
        schema.table, columns, tuple(schema.key), schema.rescue, message.name, message.descriptors, schema.dead_letters
    )


def message_type(schema: Schema) -> span_pb2.MessageType:
    return span_pb2.MessageType(name=schema.message_name, descriptors=schema.descriptors)


@functools.lru_cache(maxsize=1024)
def schema_of(table: str, descriptor: Any) -> Schema:
    """Describes the messages that have this DESCRIPTOR. The columns are left to the log."""
    files = FileDescriptorSet()
    seen: set[str] = set()

    def add_after_imports(file: Any) -> None:
        if file.name not in seen:
            seen.add(file.name)
            for imported in file.dependencies:
                add_after_imports(imported)
            file.CopyToProto(files.file.add())

    add_after_imports(descriptor.file)
    descriptors = files.SerializeToString(deterministic=True)
    return Schema(table, message_name=descriptor.full_name, descriptors=descriptors)


@functools.lru_cache(maxsize=1024)
def message_class(name: str, descriptors: bytes) -> type[Message]:
    """Makes the class in a pool of its own, since a log may have several versions of one type."""
    pool = descriptor_pool.DescriptorPool()
    try:
        for file in FileDescriptorSet.FromString(descriptors).file:
            pool.AddSerializedFile(file.SerializeToString())
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    except (DecodeError, KeyError, TypeError) as cause:
        raise InvalidError(f"this version of protobuf cannot load the type {name!r}: {cause}") from None
