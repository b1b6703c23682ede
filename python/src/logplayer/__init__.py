"""Append to a LogPlayer log and read from it, exactly once. For stores, see logplayer.shard."""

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
from ._mutation import Mutation, Op, add, delete, put, truncate
from ._outbox import Progress
from ._producer import Producer
from ._schema import Column, Schema
from ._security import TLS

__all__ = [
    "TLS",
    "Client",
    "ClosedError",
    "Column",
    "ConflictError",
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
    "Position",
    "Producer",
    "Progress",
    "Schema",
    "UnavailableError",
    "add",
    "delete",
    "put",
    "truncate",
]
