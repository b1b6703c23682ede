"""What one player has sent since the last commit."""

import threading
from dataclasses import dataclass, field

from ._commit import Stretch

# An inbox takes no more once it has this many spans or bytes. Decoded, they take far more memory.
_MAX_SPANS = 1024
_MAX_BYTES = 4 << 20


@dataclass
class Group:
    stretches: list[Stretch] = field(default_factory=list)
    number: int = 0  # of the last one
    size: int = 0
    wants_marker: bool = False


class Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._group = Group()
        self._ended = False

    def put(self, number: int, stretch: Stretch, size: int) -> bool:
        """Waits for room. Returns False if the inbox has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._has_room())
            if self._ended:
                return False
            self._group.stretches.append(stretch)
            self._group.number = number
            self._group.size += size
            self._changed.notify_all()
            return True

    def _has_room(self) -> bool:
        return len(self._group.stretches) < _MAX_SPANS and self._group.size < _MAX_BYTES

    def want_marker(self) -> None:
        with self._changed:
            self._group.wants_marker = True
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def take(self) -> Group | None:
        """Waits for something to answer. Returns None once the inbox has ended and is empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._group.stretches or self._group.wants_marker)
            group, self._group = self._group, Group()
            self._changed.notify_all()
            return group if group.stretches or not self._ended else None
