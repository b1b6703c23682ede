"""Lets any number of players deliver to one store."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from ._inbox import Inbox

_PROMPT_EVERY = 0.1  # seconds


@dataclass
class _Lane:
    turn: threading.Lock = field(default_factory=threading.Lock)
    inboxes: set[Inbox] = field(default_factory=set)


class Lanes:
    """A lane makes the commits of one log serial. It exists while the log has streams."""

    def __init__(self) -> None:
        self._committed = threading.Condition()  # also guards _lanes
        self._lanes: dict[str, _Lane] = {}

    @contextlib.contextmanager
    def join(self, log: str) -> Iterator[Inbox]:
        inbox = Inbox()
        with self._committed:
            lane = self._lanes.setdefault(log, _Lane())
            lane.inboxes.add(inbox)
        try:
            yield inbox
        finally:
            inbox.end()
            with self._committed:
                lane.inboxes.remove(inbox)
                if not lane.inboxes:
                    del self._lanes[log]

    @contextlib.contextmanager
    def turn(self, log: str) -> Iterator[None]:
        """For a caller that has joined the log."""
        with self._lanes[log].turn:
            yield
        with self._committed:
            self._committed.notify_all()

    def logs(self) -> list[str]:
        with self._committed:
            return sorted(self._lanes)

    def prompt(self, log: str) -> None:
        """Asks the log's players for a progress marker, since an idle store would otherwise not hear for
        a minute that the log has moved. It returns after the next commit or a short while."""
        with self._committed:
            if lane := self._lanes.get(log):
                for inbox in lane.inboxes:
                    inbox.want_marker()
            self._committed.wait(_PROMPT_EVERY)
