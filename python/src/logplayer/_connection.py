"""The link to a daemon. Every call, and every decision to try again, goes through here."""

import atexit
import contextlib
import os
import random
import re
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar, cast

import grpc
from google.protobuf.message import Message

from . import _errors, _limits
from ._address import Address
from ._security import TLS, channel_credentials, check_token
from ._waiting import join_sheltered, sheltered

_PACKAGE = "/logplayer.v1."
_HEALTH = "/grpc.health.v1.Health/Check"

_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", _limits.MESSAGE),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),  # which later versions of gRPC heed instead
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, how long a try to connect may take
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),  # a daemon may come back at another IP address
    ("grpc.use_local_subchannel_pool", 1),  # or a new client would inherit another's backoff
    ("grpc.enable_retries", 0),  # or gRPC would keep copies of what an outbox has
]

_ERRORS: dict[grpc.StatusCode, type[_errors.Error]] = {
    grpc.StatusCode.UNAUTHENTICATED: _errors.DeniedError,
    grpc.StatusCode.PERMISSION_DENIED: _errors.DeniedError,
    grpc.StatusCode.INVALID_ARGUMENT: _errors.InvalidError,
    grpc.StatusCode.NOT_FOUND: _errors.NotFoundError,
    grpc.StatusCode.FAILED_PRECONDITION: _errors.ConflictError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: _errors.FullError,
    grpc.StatusCode.OUT_OF_RANGE: _errors.OutOfRangeError,
}

# Seconds after which a silent call counts as having got through.
_SETTLED = 0.25

Response = TypeVar("Response", bound=Message)

_connections: weakref.WeakSet["Connection"] = weakref.WeakSet()
_exiting = threading.Event()


class Stream(Protocol):
    """The encoded responses of a call. Iterating raises grpc.RpcError, which is for Retry.pause."""

    def __iter__(self) -> Iterator[bytes]: ...
    def cancel(self) -> bool: ...


class Connection:
    def __init__(self, address: Address, tls: TLS | None, token: str, reconnect_for: float) -> None:
        self.address = address
        self.reconnect_for = reconnect_for
        self.reached = False
        self.closed = threading.Event()
        self._process = os.getpid()
        self._metadata = (("authorization", f"Bearer {check_token(token)}"),) if token else ()
        target = f"dns:///{address}"  # with no scheme, gRPC would take a host named unix for one
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not address.is_loopback()))]
        if tls is None:
            self._channel = grpc.insecure_channel(target, options)
        else:
            if tls.server_name:
                options.append(("grpc.ssl_target_name_override", tls.server_name))
            self._channel = grpc.secure_channel(target, channel_credentials(tls), options)
        _connections.add(self)

    def close(self) -> None:
        self.closed.set()
        self._channel.close()

    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def check_process(self) -> None:
        """Threads do not survive a fork, so a call would hang."""
        if self.is_inherited():
            raise _errors.ClosedError("the client was made before a fork. Make a new one in each process")

    def call(self, method: str, request: Message, response: type[Response], timeout: float | None = None) -> Response:
        """Repeats a unary call while the daemon is away."""
        retry = Retry(self, timeout)
        while True:
            try:
                answer = self.call_once(method, request, response, retry.remaining())
            except grpc.RpcError as failure:
                retry.pause(failure)
            else:
                retry.connected()
                return answer

    def call_once(self, method: str, request: Message, response: type[Response], timeout: float | None) -> Response:
        return response.FromString(self._unary(_PACKAGE + method, request.SerializeToString(), timeout=timeout))

    def check_health(self, timeout: float | None) -> None:
        self._unary(_HEALTH, b"", timeout=timeout)

    def await_link(self, timeout: float) -> None:
        """Older versions of gRPC get on with connecting only while a call waits for that."""
        with contextlib.suppress(grpc.RpcError):
            self._unary(_HEALTH, b"", timeout=timeout, wait_for_ready=True)

    def receive(self, method: str, request: Message) -> Generator[bytes, None, None]:
        """Yields the encoded responses of a call, and cancels it if it is closed early."""
        stream = self._start(lambda: self._channel.unary_stream(_PACKAGE + method), request.SerializeToString())
        try:
            while (response := sheltered(lambda: next(stream, None))) is not None:
                yield response
        finally:
            stream.cancel()

    def exchange(self, method: str, requests: Iterator[bytes]) -> Stream:
        """gRPC takes the requests in a thread of its own, which lasts until the iterator ends."""
        return cast(Stream, self._start(lambda: self._channel.stream_stream(_PACKAGE + method), requests))

    def _unary(self, path: str, request: bytes, **options: object) -> bytes:
        future = self._start(lambda: self._channel.unary_unary(path).future, request, **options)
        try:
            return cast(bytes, sheltered(future.result))
        except (KeyboardInterrupt, SystemExit):
            future.cancel()
            raise

    def _start(self, method: Callable[[], Any], request: object, **options: object) -> Any:
        self.check_process()
        try:
            if not self.closed.is_set():
                return sheltered(lambda: method()(request, metadata=self._metadata, **options))
        except ValueError:  # what a closed channel raises
            if not self.closed.is_set():
                raise
        raise _closed()


class Retry:
    """Paces the tries of one call, and decides when it has failed."""

    def __init__(
        self, connection: Connection, timeout: float | None = None, stop: threading.Event | None = None
    ) -> None:
        self._connection = connection
        self._timeout = timeout
        self._began = time.monotonic()
        self._stop = stop or connection.closed
        self._away_since: float | None = None
        self._probed_at: float | None = None  # in the present try
        self._had_room = False

    def remaining(self) -> float | None:
        if self._timeout is None:
            return None
        # gRPC takes a deadline that overflows its clock for one that has passed.
        return min(max(self._began + self._timeout - time.monotonic(), 0), 1e9)

    def connected(self) -> None:
        """Says that the call has got through, which makes its next failure a new outage."""
        self._connection.reached = self._had_room = True
        self._away_since = None

    def probe(self) -> None:
        """Learns that the daemon is there, before a call that may be silent for long. It needs no right."""
        self._connection.check_health(self.remaining())
        self._connection.reached = True
        self._probed_at = time.monotonic()

    def pause(self, failure: grpc.RpcError) -> None:
        """Returns when it is time for the next try, or raises what the caller is to see."""
        connection, code, text = self._connection, failure.code(), _plain(failure.details() or "")
        daemon = f"the daemon at {connection.address}"
        if connection.closed.is_set():
            raise _closed() from None
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise _errors.DeadlineError(f"{daemon} has not finished the call within {self._timeout} s") from None
        if code == grpc.StatusCode.UNIMPLEMENTED:
            raise _errors.Error(f"{connection.address} is not a LogPlayer daemon, or an older one: {text}") from None
        if code != grpc.StatusCode.UNAVAILABLE:
            raise _ERRORS.get(code, _errors.Error)(text or code.name) from None

        # A daemon may pass the probe and still fail the call at once, as when its log is out of reach.
        if self._probed_at is not None and time.monotonic() - self._probed_at > _SETTLED:
            self.connected()
        self._probed_at = None

        # A daemon at its limits turns a new call away at once, and one that reconnects keeps trying.
        crowded = text.startswith("it is at its limit of ")
        if not connection.reached or (crowded and not self._had_room):
            raise _errors.UnavailableError(f"cannot reach {daemon}: {text}") from None
        self._had_room = True
        if self._away_since is None:
            self._away_since = time.monotonic()
        away = time.monotonic() - self._away_since
        if away >= connection.reconnect_for:
            raise _errors.UnavailableError(f"{daemon} has been away for {away:.0f} s: {text}") from None
        wait = min(0.01 + away / 20, 0.5) * random.uniform(0.8, 1.2)
        remaining = self.remaining()
        if remaining == 0:
            raise _errors.DeadlineError(f"{daemon} is still away after {self._timeout} s: {text}") from None
        wait = min(wait, remaining or wait)
        due = time.monotonic() + wait
        if not self._stop.is_set():
            connection.await_link(wait)
        self._stop.wait(max(due - time.monotonic(), 0))


@atexit.register
def _close_all() -> None:
    """The interpreter is about to freeze other threads. One frozen inside gRPC may hold a lock that a
    destructor then waits for."""
    _exiting.set()
    for connection in list(_connections):
        if not connection.is_inherited():
            connection.close()
    join_sheltered(timeout=1)


def _closed() -> BaseException:
    if _exiting.is_set() and threading.current_thread().daemon:
        return SystemExit()  # which ends the thread without a traceback
    return _errors.ClosedError("the client is closed")


def _plain(text: str) -> str:
    """Takes gRPC's framing off the cause of a failure to connect."""
    cause = re.sub(r"^failed to connect to all addresses; last error: \w+: (ipv[46]:\S+: )?", "", text)
    if "WRONG_VERSION_NUMBER" in cause:
        return "it does not serve TLS, and this end uses it"
    if cause != text and re.search("Socket closed|reset by peer|Broken pipe|End of TCP|Handshake read failed", cause):
        return f"it hung up ({cause}). It may need TLS, or a client certificate"
    return cause
