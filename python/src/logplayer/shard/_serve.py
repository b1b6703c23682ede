"""Listening, and stopping."""

import contextlib
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from .. import _limits
from .._address import Address
from .._errors import Error, InvalidError
from .._security import TLS, server_credentials
from .._waiting import interruptibly
from ._contract import Shard
from ._handlers import Guard, handlers
from ._service import Service

# Each call has a thread. More are refused, since in a queue they would wait behind streams that never end.
_MAX_CALLS = 1024

_OPTIONS = [
    ("grpc.max_receive_message_length", _limits.MESSAGE),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_time_ms", 20_000),  # frees the threads of a player that has vanished
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.so_reuseport", 0),  # or a second shard on the port would silently get some of the connections
]


def serve(
    shard: Shard,
    addr: str,
    *,
    tls: TLS | None = None,
    tokens: str | Iterable[str] = (),
    read_tokens: str | Iterable[str] = (),
    insecure: bool = False,
    ready: Callable[[str], object] | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Offers the shard at HOST:PORT until Ctrl-C, SIGTERM or stop, and returns once none of its methods is running.

    The address must be on loopback, unless there is TLS with tokens or client certificates, or insecure is
    set. tokens allow every call, and read_tokens those that change nothing. ready is called with the address
    once it listens, which tells the port if that was 0.
    """
    if not isinstance(shard, Shard):
        raise InvalidError(f"serve takes an instance of a subclass of Shard, not {shard!r:.80}")
    guard = Guard(_limits.several(tokens), _limits.several(read_tokens))
    credentials = None if tls is None else server_credentials(tls)
    address = _resolve(Address.parse(addr))
    protected = tls is not None and (bool(tls.ca) or guard.has_tokens())
    if not (address.is_loopback() or protected or insecure):
        raise InvalidError(
            f"cannot listen on {addr}: other machines could reach it, and that takes TLS, with tokens or client "
            "certificates. Use 127.0.0.1, or set up both, or allow it with insecure=True"
        )
    with ThreadPoolExecutor(_MAX_CALLS, "logplayer-shard") as threads:
        server = grpc.server(
            threads, [handlers(Service(shard), guard)], options=_OPTIONS, maximum_concurrent_rpcs=_MAX_CALLS
        )
        address = _listen(server, address, credentials)
        try:
            with _until_signal():
                server.start()
                if ready is not None:
                    ready(str(address))
                interruptibly((stop or threading.Event()).wait)
        finally:
            server.stop(grace=None).wait()


def _resolve(address: Address) -> Address:
    """Gives gRPC the very IP address that has been checked."""
    try:
        found = socket.getaddrinfo(address.host or "::", address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as cause:
        raise InvalidError(f"cannot listen on {address}: {cause}") from None
    _, _, _, _, place = min(found, key=lambda candidate: candidate[0] != socket.AF_INET)
    return address._replace(host=str(place[0]))


def _listen(server: grpc.Server, address: Address, credentials: grpc.ServerCredentials | None) -> Address:
    try:
        if credentials is None:
            return address._replace(port=server.add_insecure_port(str(address)))
        return address._replace(port=server.add_secure_port(str(address), credentials))
    except RuntimeError:
        raise Error(f"cannot listen on {address}: it is in use, or is not an address of this machine") from None


@contextlib.contextmanager
def _until_signal() -> Iterator[None]:
    """Leaves alone a handler that the program has set."""
    is_main = threading.current_thread() is threading.main_thread()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as undo:
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield
