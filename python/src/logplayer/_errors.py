"""The errors that this package raises."""


class Error(Exception):
    """The base of this package's errors. Raised itself for a damaged log or failed storage."""


class UnavailableError(Error):
    """The daemon was never reached, or has been away for longer than the client's reconnect_for."""


class DeniedError(Error):
    """The token is missing or unknown, or lacks the right."""


class InvalidError(Error, ValueError):
    """An argument, mutation or record is malformed, or over a limit."""


class NotFoundError(Error):
    """There is no such table or target."""


class ConflictError(Error):
    """The present state forbids it: another process has taken the producer's name, a target is halted…"""


class FullError(Error):
    """The log has no room for more entries, producers or holds."""


class OutOfRangeError(Error):
    """The position is trimmed, past the log's end, or from another history."""


class DeadlineError(Error, TimeoutError):
    """The caller's timeout has passed."""


class ClosedError(Error):
    """The producer or its client has been closed."""
