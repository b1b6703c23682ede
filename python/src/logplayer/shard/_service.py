"""A store as the gRPC service Shard."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import grpc

from .._entry import decode_bounds, decode_position, encode_position
from .._errors import InvalidError
from .._limits import check_name
from .._wire import shard_pb2
from ._commit import Committer
from ._contract import Moved, Shard, Span
from ._inbox import Inbox
from ._lanes import Lanes

_FEATURES = {"snapshot": shard_pb2.FEATURE_SNAPSHOT, "get": shard_pb2.FEATURE_GET, "empty": shard_pb2.FEATURE_EMPTY}
_SNAPSHOT_PART_BYTES = 256 << 10
_DEFAULT_LOG = "main"


class Refusal(Exception):
    """The caller is at fault, whereas any other exception is the store's."""

    def __init__(self, code: grpc.StatusCode, why: object) -> None:
        super().__init__(str(why))
        self.code = code


class Service:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._lanes = Lanes()
        self._offered = [name for name in _FEATURES if getattr(type(shard), name) is not getattr(Shard, name)]
        self._features = [_FEATURES[name] for name in self._offered]
        abilities = shard.abilities()
        if abilities.merges:
            self._features.append(shard_pb2.FEATURE_MERGE)
        if abilities.migrates:
            self._features.append(shard_pb2.FEATURE_MIGRATE)

    def get_position(
        self, request: shard_pb2.GetPositionRequest, call: grpc.ServicerContext
    ) -> shard_pb2.GetPositionResponse:
        position = encode_position(self._shard.position(_log_name(request.log_name)))
        return shard_pb2.GetPositionResponse(position=position, features=self._features)

    def deliver(self, requests: Iterator[bytes], call: grpc.ServicerContext) -> Iterator[shard_pb2.DeliverResponse]:
        """Commits in this thread while another takes in what will be the next group."""
        first = next(requests, None)
        if first is None:
            return
        log = _log_name(shard_pb2.DeliverRequest.FromString(first).log_name)
        committer = Committer(self._shard, log)
        ending: Future[shard_pb2.DeliverRequest | None] = Future()
        with self._lanes.join(log) as inbox:

            def feed() -> None:
                try:
                    ending.set_result(_feed(itertools.chain([first], requests), log, committer, inbox))
                except Exception as failure:
                    ending.set_exception(failure)
                inbox.end()

            # It is not joined, since gRPC lets it out of a receive only once this handler has returned.
            threading.Thread(target=feed, name="logplayer-shard-inbox", daemon=True).start()
            while group := inbox.take():
                response = shard_pb2.DeliverResponse(number=group.number, wants_marker=group.wants_marker)
                if group.stretches:
                    with self._lanes.turn(log):
                        if not call.is_active():  # the player has given up, perhaps behind a slow commit
                            return
                        position, rejection = committer.commit(group.stretches)
                    response.MergeFrom(
                        shard_pb2.DeliverResponse(position=encode_position(position), rejection=rejection)
                    )
                yield response
            if (move := ending.result()) is not None:
                yield self._move(log, move)

    def _move(self, log: str, request: shard_pb2.DeliverRequest) -> shard_pb2.DeliverResponse:
        """Applies an operator's move, unjudged and once."""
        span = Span(*decode_bounds(request.span))
        position, refused = span.end, False
        with self._lanes.turn(log):
            try:
                self._shard.apply(log, span)
            except Moved:
                position, refused = self._shard.position(log), True
        return shard_pb2.DeliverResponse(
            number=request.number, position=encode_position(position), move_refused=refused
        )

    def snapshot(
        self, request: shard_pb2.SnapshotRequest, call: grpc.ServicerContext
    ) -> Iterator[shard_pb2.SnapshotResponse]:
        self._require("snapshot")
        with self._shard.snapshot() as (positions, records):
            yield shard_pb2.SnapshotResponse(positions={log: encode_position(at) for log, at in positions.items()})
            part, size = shard_pb2.SnapshotResponse(), 0
            for table, key, value in records:
                part.records.add(table=table, key=key, value=value)
                size += len(table) + len(key) + len(value) + 16
                if size >= _SNAPSHOT_PART_BYTES:
                    yield part
                    part, size = shard_pb2.SnapshotResponse(), 0
        yield part

    def get(self, request: shard_pb2.GetRequest, call: grpc.ServicerContext) -> shard_pb2.GetResponse:
        self._require("get")
        while request.min_index:
            log = request.log_name or self._only_log()
            if self._shard.position(log).index >= request.min_index:
                break
            if not call.is_active():
                raise Refusal(grpc.StatusCode.CANCELLED, "the caller has stopped waiting")
            self._lanes.prompt(log)
        return shard_pb2.GetResponse(value=self._shard.get(request.table, request.key))

    def _only_log(self) -> str:
        logs = self._lanes.logs()
        if len(logs) > 1:
            raise _invalid(f"the logs {logs} all feed this shard: say whose index is meant")
        return logs[0] if logs else _DEFAULT_LOG

    def empty(self, request: shard_pb2.EmptyRequest, call: grpc.ServicerContext) -> shard_pb2.EmptyResponse:
        self._require("empty")
        log = _log_name(request.log_name)
        with self._lanes.join(log), self._lanes.turn(log):
            try:
                self._shard.empty(log, Span(decode_position(getattr(request, "from")), decode_position(request.to)))
            except Moved:
                return shard_pb2.EmptyResponse(refused=True)
        return shard_pb2.EmptyResponse()

    def _require(self, method: str) -> None:
        if method not in self._offered:
            raise Refusal(grpc.StatusCode.UNIMPLEMENTED, f"this shard does not offer {method}")


def _feed(requests: Iterator[bytes], log: str, committer: Committer, inbox: Inbox) -> shard_pb2.DeliverRequest | None:
    """Fills the inbox until the stream ends, and returns the operator's move that ends it, if any."""
    for encoded in requests:
        request = shard_pb2.DeliverRequest.FromString(encoded)
        if request.log_name != log:
            raise _invalid(f"the stream is for log {log!r}, not {request.log_name!r}")
        if request.move:
            if request.span.entries:
                raise _invalid("a move has no entries")
            return request
        try:
            if request.number and not inbox.put(request.number, committer.admit(request.span), len(encoded)):
                break
        except InvalidError as cause:
            raise _invalid(cause) from None
    return None


def _log_name(name: str) -> str:
    try:
        return check_name("log", name)
    except InvalidError as cause:
        raise _invalid(cause) from None


def _invalid(why: object) -> Refusal:
    return Refusal(grpc.StatusCode.INVALID_ARGUMENT, why)
