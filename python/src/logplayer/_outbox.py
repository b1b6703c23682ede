"""A producer's side of the append protocol, as a state machine with no I/O."""

from collections import deque
from dataclasses import dataclass, replace

from ._errors import Error

# What a transaction costs beside its bytes, so that empty ones are bounded too.
_OVERHEAD = 128


@dataclass(frozen=True)
class Progress:
    """A producer's latest durable transaction. It is all zeros if there is none."""

    number: int = 0
    """Counts the producer's transactions, from 1."""
    index: int = 0
    """That transaction's entry. In a pool it is of the present node's log, and 0 just after a move."""
    checkpoint: bytes = b""
    """The latest that the producer attached."""


class Outbox:
    """Keeps each transaction until the log has acknowledged it."""

    def __init__(self, name: str, max_bytes: int) -> None:
        self.name = name
        self.token = 0  # until the present log has answered an open
        self.is_open = False  # some log has
        self.acknowledged = Progress()
        self._max_bytes = max_bytes
        self._bytes = 0
        self._elsewhere = 0  # transactions that went to other logs. This one numbers the rest from 1
        # Encoded transactions with their checkpoints. They are numbered on from acknowledged.number,
        # first those that were sent on the present stream.
        self._sent: deque[tuple[bytes, bytes | None]] = deque()
        self._unsent: deque[tuple[bytes, bytes | None]] = deque()

    def opened(self, name: str, token: int, at: Progress) -> None:
        """Takes the log's answer to an open. What the log lacks will be sent again."""
        if not self.is_open:
            self.is_open, self.acknowledged = True, at
        self.name, self.token = name, token
        self._sent.extend(self._unsent)  # an earlier stream may have brought these to the log
        self._unsent.clear()
        self.acknowledge(at.number, at.index)
        self._sent, self._unsent = self._unsent, self._sent

    def leave(self) -> None:
        """Makes the next open that of a new producer, which sends all that waits. The log must have none of that."""
        self.name, self.token, self._elsewhere = "", 0, self.acknowledged.number
        self.acknowledged = replace(self.acknowledged, index=0)

    def acknowledged_here(self) -> int:
        """Returns the last number acknowledged, as the present log counts."""
        return self.acknowledged.number - self._elsewhere

    def in_flight(self) -> bool:
        return bool(self._sent)

    def fits(self, transaction: bytes) -> bool:
        """One alone always does."""
        return not self.waiting() or self._bytes + len(transaction) + _OVERHEAD <= self._max_bytes

    def add(self, transaction: bytes, checkpoint: bytes | None) -> int:
        self._bytes += len(transaction) + _OVERHEAD
        self._unsent.append((transaction, checkpoint))
        return self.last()

    def waiting(self) -> int:
        return len(self._sent) + len(self._unsent)

    def last(self) -> int:
        return self.acknowledged.number + self.waiting()

    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def take(self, size: int) -> tuple[int, list[bytes]]:
        """Returns a first number and transactions to send: as many as fit in size, and at least one."""
        first = self.acknowledged_here() + len(self._sent) + 1
        taken: list[bytes] = []
        while self._unsent:
            transaction = self._unsent[0][0]
            size -= len(transaction)
            if size < 0 and taken:
                break
            taken.append(transaction)
            self._sent.append(self._unsent.popleft())
        return first, taken

    def acknowledge(self, number: int, index: int) -> None:
        """Lets go of the transactions up to the number."""
        before, checkpoint = self.acknowledged_here(), self.acknowledged.checkpoint
        if not before <= number <= before + len(self._sent):
            raise Error(
                f"the log says that producer {self.name!r} is at transaction {number}, "
                f"but it can only be from {before} to {before + len(self._sent)}"
            )
        for _ in range(number - before):
            transaction, attached = self._sent.popleft()
            self._bytes -= len(transaction) + _OVERHEAD
            if attached is not None:
                checkpoint = attached
        self.acknowledged = Progress(self._elsewhere + number, index, checkpoint)
