"""The link to a daemon, or to several. Every decision to try again goes through here."""

import atexit
import random
import threading
import time
import weakref
from collections.abc import Callable, Generator

import grpc
from google.protobuf.message import Message

from . import _errors
from ._address import Address, Addresses
from ._node import Access, Node, Response, cause_of, closed, exiting
from ._pool import FIRST, Need, Pool
from ._security import TLS
from ._waiting import join_sheltered
from ._wire import admin_pb2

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

_connections: weakref.WeakSet["Connection"] = weakref.WeakSet()


class Connection:
    def __init__(self, address: Address | Addresses, tls: TLS | None, token: str, reconnect_for: float) -> None:
        self.address = address
        self.reconnect_for = reconnect_for
        self.access = Access(tls, token)
        self.pool = Pool(Addresses((address,)) if isinstance(address, Address) else address, self.access)
        _connections.add(self)

    def close(self) -> None:
        self.pool.close()

    def call(
        self,
        method: str,
        request: Message,
        response: type[Response],
        timeout: float | None = None,
        need: Callable[[], Need] = lambda: FIRST,
    ) -> Response:
        """Repeats a unary call while the daemon is away."""
        retry = Retry(self, timeout)
        while True:
            try:
                node = self.pool.find(need(), retry.remaining()).node
                answer = node.call(method, request, response, retry.remaining())
            except grpc.RpcError as failure:
                retry.pause(failure)
            else:
                retry.connected()
                return answer

    def wait(
        self,
        request: admin_pb2.WaitRequest,
        timeout: float | None,
        need: Need = FIRST,
        is_delivered: Callable[[], bool] = lambda: False,
    ) -> int:
        """Repeats a wait while the daemon is away, unless its answer has become known without it."""
        retry = Retry(self, timeout)
        while not is_delivered():
            try:
                node = self.pool.find(need, retry.remaining()).node
                retry.probe(node)
                return node.call("Admin/Wait", request, admin_pb2.WaitResponse, retry.remaining()).index
            except grpc.RpcError as failure:
                if not is_delivered():
                    retry.pause(failure)
        return request.index

    def receive(self, method: str, request: Message) -> Generator[bytes, None, None]:
        """Is Node.receive on the first node or the writer."""
        yield from self.pool.find(FIRST, None).node.receive(method, request)


class Retry:
    """Paces the tries of one call, and decides when it has failed."""

    def __init__(
        self, connection: Connection, timeout: float | None = None, stop: threading.Event | None = None
    ) -> None:
        self._connection = connection
        self._timeout = timeout
        self._began = time.monotonic()
        self._stop = stop or connection.access.closed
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
        self._connection.pool.reached = self._had_room = True
        self._away_since = None

    def probe(self, node: Node) -> None:
        """Learns that the daemon is there, before a call that may be silent for long. It needs no right."""
        node.check_health(self.remaining())
        self._connection.pool.reached = True
        self._probed_at = time.monotonic()

    def pause(self, failure: grpc.RpcError) -> None:
        """Returns when it is time for the next try, or raises what the caller is to see."""
        connection, code, text = self._connection, failure.code(), cause_of(failure)
        daemon = f"the daemon at {connection.address}"
        if connection.access.closed.is_set():
            raise closed() from None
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
        if not connection.pool.reached or (crowded and not self._had_room):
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
            connection.pool.await_links(wait)
        self._stop.wait(max(due - time.monotonic(), 0))


@atexit.register
def _close_all() -> None:
    """The interpreter is about to freeze other threads. One frozen inside gRPC may hold a lock that a
    destructor then waits for."""
    exiting.set()
    for connection in list(_connections):
        if not connection.access.is_inherited():
            connection.close()
    join_sheltered(timeout=1)
