"""Waits that Ctrl-C always ends."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

_SLICE = 0.1  # seconds
_SHELTER = "logplayer-call"

Result = TypeVar("Result")


def interruptibly(wait: Callable[[float], bool], timeout: float | None = None) -> bool:
    """Repeats a timed wait until it succeeds. One long wait would miss a signal that comes just before
    it, or that the system gives to one of gRPC's threads."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not wait(min(_SLICE, deadline - time.monotonic())):
        if not time.monotonic() < deadline:
            return False
    return True


def sheltered(call: Callable[[], Result]) -> Result:
    """Keeps a call into gRPC off the main thread. Ctrl-C in there can leave the channel's lock held,
    which would stall all its other calls for ever. After Ctrl-C, the caller must cancel the call."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    results: list[Result] = []
    failures: list[BaseException] = []
    done = threading.Lock()
    done.acquire()

    def run() -> None:
        try:
            results.append(call())
        except BaseException as failure:
            failures.append(failure)
        done.release()

    try:
        threading.Thread(target=run, name=_SHELTER, daemon=True).start()
    except RuntimeError:  # the interpreter is exiting, and starts no more threads
        return call()
    interruptibly(lambda seconds: done.acquire(timeout=seconds))
    if failures:
        raise failures.pop()
    return results[0]


def join_sheltered(timeout: float) -> None:
    """Waits for the calls that Ctrl-C has left behind."""
    deadline = time.monotonic() + timeout
    while any(thread.name == _SHELTER for thread in threading.enumerate()) and time.monotonic() < deadline:
        time.sleep(0.001)  # a thread that Ctrl-C caught starting cannot be joined
