"""Waits that Ctrl-C always ends."""

import math
import time
from collections.abc import Callable

_SLICE = 0.1  # seconds


def interruptibly(wait: Callable[[float], bool], timeout: float | None = None) -> bool:
    """Repeats a timed wait until it succeeds. One long wait would miss a signal that comes just before
    it, or that the system gives to one of gRPC's threads."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not wait(min(_SLICE, deadline - time.monotonic())):
        if not time.monotonic() < deadline:
            return False
    return True
