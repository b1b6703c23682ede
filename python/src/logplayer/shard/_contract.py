"""What a store must do."""

import abc
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from .._entry import Entry, Position


@dataclass(frozen=True)
class Span:
    """Every selected mutation after start, up to and including end, by entry."""

    start: Position
    end: Position
    entries: list[Entry] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a store takes beyond the four basic ops. It is never sent anything else."""

    merges: bool = False
    """It takes a put that is partial."""
    migrates: bool = False
    """It takes Op.ALTER, and keeps the mutations of a copy apart until that ends. Any other store is sent a copy
    as a truncate and puts."""


class Moved(Exception):
    """Raise it if the stored position is not where the span starts."""


class Reject(Exception):
    """Raise it, with a reason, for data that the store will never take.

    Everything before the bad entry is then applied, and this target alone halts, showing the reason.
    The entry is offered again every few seconds.
    """


class Shard(abc.ABC):
    """Keeps data, and beside it one position for each log that feeds it.

    Delivery is exactly once if the store keeps one promise: a span's effects and its position become
    durable together or not at all. Effects outside that transaction, such as a mail that is sent, may
    happen more than once.

    Methods are called from many threads. Calls of apply and empty for one log do not overlap within a
    process; any others may. Override snapshot, get and empty to offer them.
    """

    @abc.abstractmethod
    def position(self, log: str) -> Position:
        """Returns the durable position for the log, or Position() if there is none.

        It must ask the storage and not a cache, since it is also the probe that notices a store that
        hangs or was restored from a backup.
        """

    @abc.abstractmethod
    def apply(self, log: str, span: Span) -> None:
        """Does three things in one transaction, and returns only once that is durable.

        It compares the log's stored position with span.start, and raises Moved if they differ. It applies
        the entries, of which there may be none. It stores span.end, whatever that is: an operator may
        move a store backwards, or to another log.

        For bad data it changes nothing and raises Reject. Any other exception is transient, and may leave
        the outcome unknown: the position is read again.
        """

    def abilities(self) -> Abilities:
        """Override it to follow a source's migrations with nobody's help, and to need no REPLICA IDENTITY FULL
        for large values. merge_row and alter_row do the work on rows. It is called once."""
        return Abilities()

    def snapshot(self) -> AbstractContextManager[tuple[Mapping[str, Position], Iterable[tuple[str, bytes, bytes]]]]:
        """For `logplayer dump` and `verify`: opens one consistent state, as the position of every log and
        a (table, key, value) for each key."""
        raise NotImplementedError

    def get(self, table: str, key: bytes) -> bytes | None:
        """For `logplayer get`: returns the value under a key, or None."""
        raise NotImplementedError

    def empty(self, log: str, span: Span) -> None:
        """For `logplayer target reseed`: is apply for a span with no entries, and in the same transaction
        removes all data and the positions of all other logs."""
        raise NotImplementedError
