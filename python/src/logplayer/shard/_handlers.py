"""What every call to a shard passes: the check of its token, and the telling of its failure."""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc
from google.protobuf.message import Message

from .._security import check_token
from .._wire import shard_pb2
from ._commit import clip
from ._service import Refusal, Service

_logger = logging.getLogger("logplayer")


class Guard:
    """With no tokens, it lets every call through."""

    def __init__(self, tokens: Iterable[str], read_tokens: Iterable[str]) -> None:
        # Looking up a hash takes a time that says nothing of the tokens.
        self._may_write = {_hash(check_token(token)): False for token in read_tokens}
        self._may_write |= {_hash(check_token(token)): True for token in tokens}
        self._last_failure = ""

    def has_tokens(self) -> bool:
        return bool(self._may_write)

    @contextlib.contextmanager
    def around(self, call: grpc.ServicerContext, writes: bool) -> Iterator[None]:
        try:
            self._check(call, writes)
            yield
        except Refusal as refusal:
            call.abort(refusal.code, clip(str(refusal)))
        except Exception as failure:
            why = clip(f"{type(failure).__name__}: {failure}")
            if call.is_active() and why != self._last_failure:  # the player tries again several times a second
                self._last_failure = why
                _logger.exception("the shard has failed a call")
            call.abort(grpc.StatusCode.UNAVAILABLE, why)

    def _check(self, call: grpc.ServicerContext, writes: bool) -> None:
        if not self.has_tokens():
            return
        header = next((value for key, value in call.invocation_metadata() if key == "authorization"), "")
        scheme, _, token = str(header).partition(" ")
        if scheme.lower() != "bearer":
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, "the server needs a token, and was given none")
        may_write = self._may_write.get(_hash(token.strip()))
        if may_write is None:
            raise Refusal(grpc.StatusCode.UNAUTHENTICATED, "the server does not know the token that it was given")
        if writes and not may_write:
            raise Refusal(grpc.StatusCode.PERMISSION_DENIED, "this call changes the shard, and the token may only read")


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def handlers(service: Service, guard: Guard) -> grpc.GenericRpcHandler:
    def unary(method: Callable[..., Message], *, writes: bool) -> Callable[..., bytes]:
        def handle(request: Any, call: grpc.ServicerContext) -> bytes:
            with guard.around(call, writes):
                return method(request, call).SerializeToString()

        return handle

    def streaming(method: Callable[..., Iterator[Message]], *, writes: bool) -> Callable[..., Iterator[bytes]]:
        def handle(request: Any, call: grpc.ServicerContext) -> Iterator[bytes]:
            with guard.around(call, writes):
                for response in method(request, call):
                    yield response.SerializeToString()

        return handle

    methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        "GetPosition": grpc.unary_unary_rpc_method_handler(
            unary(service.get_position, writes=False), shard_pb2.GetPositionRequest.FromString
        ),
        "Deliver": grpc.stream_stream_rpc_method_handler(streaming(service.deliver, writes=True)),
        "Snapshot": grpc.unary_stream_rpc_method_handler(
            streaming(service.snapshot, writes=False), shard_pb2.SnapshotRequest.FromString
        ),
        "Get": grpc.unary_unary_rpc_method_handler(unary(service.get, writes=False), shard_pb2.GetRequest.FromString),
        "Empty": grpc.unary_unary_rpc_method_handler(
            unary(service.empty, writes=True), shard_pb2.EmptyRequest.FromString
        ),
    }
    return grpc.method_handlers_generic_handler("logplayer.v1.Shard", methods)
