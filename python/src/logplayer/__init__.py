"""Append to a LogPlayer log and read from it, exactly once. For stores, see logplayer.shard."""

from ._alteration import Alteration, AlterKind, Relabel
from ._client import Client
from ._entry import Entry, Position
from ._errors import (
    ClosedError,
    ConflictError,
    DeadlineError,
    DeniedError,
    Error,
    FullError,
    InvalidError,
    NotFoundError,
    OutOfRangeError,
    UnavailableError,
)
from ._mutation import Copy, Mutation, Op, Piece, add, delete, put, truncate
from ._outbox import Progress
from ._producer import Producer
from ._schema import Column, Schema
from ._security import TLS

__all__ = [
    "TLS",
    "AlterKind",
    "Alteration",
    "Client",
    "ClosedError",
    "Column",
    "ConflictError",
    "Copy",
    "DeadlineError",
    "DeniedError",
    "Entry",
    "Error",
    "FullError",
    "InvalidError",
    "Mutation",
    "NotFoundError",
    "Op",
    "OutOfRangeError",
    "Piece",
    "Position",
    "Producer",
    "Progress",
    "Relabel",
    "Schema",
    "UnavailableError",
    "add",
    "delete",
    "put",
    "truncate",
]
