"""The channel to one daemon. Its calls are tried once, and raise grpc.RpcError, which is for Retry.pause."""

import os
import re
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar, cast

import grpc
from google.protobuf.message import Message

from . import _limits
from ._address import Address
from ._errors import ClosedError
from ._security import TLS, channel_credentials, check_token
from ._waiting import sheltered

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

Response = TypeVar("Response", bound=Message)

exiting = threading.Event()


class Stream(Protocol):
    """The encoded responses of a call."""

    def __iter__(self) -> Iterator[bytes]: ...
    def cancel(self) -> bool: ...


class Access:
    """What the nodes of one client share."""

    def __init__(self, tls: TLS | None, token: str) -> None:
        self.metadata = (("authorization", f"Bearer {check_token(token)}"),) if token else ()
        self.credentials = channel_credentials(tls) if tls else None
        self.server_name = tls.server_name if tls else None
        self.closed = threading.Event()
        self._process = os.getpid()

    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def check_process(self) -> None:
        """Threads do not survive a fork, so a call would hang."""
        if self.is_inherited():
            raise ClosedError("the client was made before a fork. Make a new one in each process")


class Node:
    def __init__(self, address: Address, access: Access, name: str = "") -> None:
        """The name is that which DNS has turned into the address, if it has."""
        self.address = address
        self._access = access
        target = f"dns:///{address}"  # with no scheme, gRPC would take a host named unix for one
        # no_proxy lists names, so it would miss an address that came from one.
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not name and not address.is_loopback()))]
        if access.credentials is None:
            self._channel = grpc.insecure_channel(target, options)
        else:
            if server_name := access.server_name or name:
                options.append(("grpc.ssl_target_name_override", server_name))
            self._channel = grpc.secure_channel(target, access.credentials, options)

    def close(self) -> None:
        self._channel.close()

    def call(self, method: str, request: Message, response: type[Response], timeout: float | None) -> Response:
        return response.FromString(result(self.begin(method, request, timeout)))

    def begin(self, method: str, request: Message, timeout: float | None) -> "grpc.Future[bytes]":
        return self._unary(_PACKAGE + method, request.SerializeToString(), timeout=timeout)

    def check_health(self, timeout: float | None) -> None:
        result(self._unary(_HEALTH, b"", timeout=timeout))

    def link(self, timeout: float) -> "grpc.Future[bytes]":
        """Older versions of gRPC get on with connecting only while a call waits for that."""
        return self._unary(_HEALTH, b"", timeout=timeout, wait_for_ready=True)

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

    def _unary(self, path: str, request: bytes, **options: object) -> "grpc.Future[bytes]":
        future = self._start(lambda: self._channel.unary_unary(path).future, request, **options)
        return cast("grpc.Future[bytes]", future)

    def _start(self, method: Callable[[], Any], request: object, **options: object) -> Any:
        access = self._access
        access.check_process()
        try:
            if not access.closed.is_set():
                return sheltered(lambda: method()(request, metadata=access.metadata, **options))
        except ValueError:  # what a closed channel raises
            if not access.closed.is_set():
                raise
        raise closed()


def result(future: "grpc.Future[bytes]") -> bytes:
    try:
        return sheltered(future.result)
    except (KeyboardInterrupt, SystemExit):
        future.cancel()
        raise


def closed() -> BaseException:
    if exiting.is_set() and threading.current_thread().daemon:
        return SystemExit()  # which ends the thread without a traceback
    return ClosedError("the client is closed")


def cause_of(failure: grpc.RpcError) -> str:
    """Takes gRPC's framing off the cause of a failure to connect."""
    text = failure.details() or ""
    cause = re.sub(r"^failed to connect to all addresses; last error: \w+: (ipv[46]:\S+: )?", "", text)
    if "WRONG_VERSION_NUMBER" in cause:
        return "it does not serve TLS, and this end uses it"
    if cause != text and re.search("Socket closed|reset by peer|Broken pipe|End of TCP|Handshake read failed", cause):
        return f"it hung up ({cause}). It may need TLS, or a client certificate"
    return cause
