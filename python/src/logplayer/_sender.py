"""The thread that carries an outbox to the log, over one stream after another."""

import atexit
import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import grpc

from . import _encode
from ._connection import Connection, Retry
from ._errors import ClosedError, DeadlineError, Error
from ._node import Node, Stream
from ._outbox import Outbox, Progress
from ._pool import FIRST, LIGHT, Need, with_log
from ._waiting import interruptibly
from ._wire import admin_pb2, log_pb2

# The daemon gives a stream its window one request at a time, so a flood needs large ones.
_BATCH_BYTES = 1 << 20
# Seconds. Saying goodbye and ending the thread are not worth a long wait.
_FINISH_WAIT = 1
# Seconds. A producer that waits to move looks this often whether its stream has ended.
_LEAVE_SLICE = 1

_logger = logging.getLogger("logplayer")
_running: set["Sender"] = set()


@dataclass(eq=False)
class _Stay:
    """A producer's time on one log. It ends only once that log's targets have all that it sent."""

    log_id: int


class Sender:
    def __init__(self, connection: Connection, outbox: Outbox) -> None:
        self.connection = connection
        self.outbox = outbox
        self._movable = not outbox.name and not connection.pool.only
        self._stopped = threading.Event()
        # It must not keep the interpreter from exiting. stop_all ends it then.
        self._thread = threading.Thread(target=self._run, name="logplayer-producer", daemon=True)

        self._lock = threading.RLock()  # guards the outbox and all below
        self._changed = threading.Condition(self._lock)  # for callers
        self._sendable = threading.Condition(self._lock)  # for gRPC's thread, in _requests
        self._stream: Stream | None = None
        self._streams_ended = 0
        self._is_open = False  # the present stream's open has been answered
        self._stay: _Stay | None = None  # None between two nodes
        self._moving = False  # the node has asked it to
        self._schemas: list[bytes] = []  # that each node must adopt
        self._closing = False
        self._failure: Error | None = None

    def start(self) -> None:
        """Returns once the log has opened the producer."""
        _running.add(self)
        try:
            self._thread.start()
            with self._lock:
                self._await(lambda: self.outbox.is_open, None)
        except BaseException:
            self.stop()
            raise

    def add(self, transaction: bytes, checkpoint: bytes | None, timeout: float | None) -> int:
        self.connection.access.check_process()
        with self._lock:
            if not self.outbox.fits(transaction):
                self._await(lambda: self._closing or self.outbox.fits(transaction), timeout)
            self._raise_failure()
            if self._closing:
                raise ClosedError("the producer is closed")
            if not self.outbox.has_unsent():
                self._sendable.notify_all()
            return self.outbox.add(transaction, checkpoint)

    def flush(self, timeout: float | None) -> int:
        self.connection.access.check_process()
        with self._lock:
            last = self.outbox.last()
            self._await(lambda: self.outbox.acknowledged.number >= last, timeout)
            return self.outbox.acknowledged.index

    def wait(self, targets: list[str], timeout: float | None) -> None:
        """Returns once the targets have committed all that is acknowledged."""
        with self._lock:
            stay, request = self._stay, admin_pb2.WaitRequest(index=self.outbox.acknowledged.index, targets=targets)
        if stay is not None:
            self.connection.wait(request, timeout, with_log(stay.log_id), lambda: self._stay is not stay)

    def need(self) -> Need:
        """Never lets a stream go elsewhere than where it began, since only that log knows what it has."""
        if stay := self._stay:
            return with_log(stay.log_id)
        return LIGHT if self._movable else FIRST

    def carry(self, schema: bytes) -> None:
        """Has every later stream introduce a bound schema, which another node would not know."""
        if self._movable:
            with self._lock:
                self._schemas.append(schema)

    def close(self, timeout: float | None) -> None:
        self.connection.access.check_process()
        try:
            with self._lock:
                self._closing = True
                self._wake_all()
            self.flush(timeout)
            self._thread.join(_FINISH_WAIT)
        finally:
            self.stop()

    def stop(self, why: str = "the producer is closed") -> None:
        """Ends the thread without waiting for the log."""
        self._fail(ClosedError(why))
        self._stopped.set()
        with self._lock:
            stream = self._stream
        if stream is not None:
            stream.cancel()
        if self._thread.is_alive():
            self._thread.join(_FINISH_WAIT)
        _running.discard(self)

    def abandon(self, why: str) -> None:
        """Is stop for a producer whose owner may not know that it loses something."""
        self.stop(why)
        if waiting := self.outbox.waiting():
            _logger.warning(
                "producer %r was not closed, so its last %d transactions may not be in the log: %s. "
                "Close it, or use it in a with statement",
                self.outbox.name,
                waiting,
                self._failure,
            )

    def _await(self, ready: Callable[[], bool], timeout: float | None) -> None:
        """Returns if ready comes true before the producer fails. It needs the lock."""
        wait = functools.partial(self._changed.wait_for, lambda: ready() or self._failure is not None)
        if not interruptibly(wait, timeout):
            raise DeadlineError(
                f"after {timeout} s, the log has yet to acknowledge {self.outbox.waiting()} transactions"
            )
        if not ready():
            self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            _running.discard(self)  # its thread is ending, and its owner needs no warning
            # A copy, since each caller adds its traceback.
            raise type(self._failure)(*self._failure.args) from self._failure.__cause__

    def _fail(self, failure: Error) -> None:
        with self._lock:
            self._failure = self._failure or failure
            self._wake_all()

    def _wake_all(self) -> None:
        self._changed.notify_all()
        self._sendable.notify_all()

    def _is_finished(self) -> bool:
        return self._closing and not self.outbox.waiting()

    def _run(self) -> None:
        retry = Retry(self.connection, stop=self._stopped)
        try:
            while self._is_needed():
                try:
                    self._run_stream(retry)
                except grpc.RpcError as failure:
                    retry.pause(failure)
        except Error as failure:
            self._fail(failure)
        except Exception as cause:  # callers would otherwise wait for ever
            broken = Error(f"the producer has failed: {cause!r}")
            broken.__cause__ = cause
            self._fail(broken)

    def _is_needed(self) -> bool:
        with self._lock:
            return self._failure is None and not self._is_finished()

    def _run_stream(self, retry: Retry) -> None:
        node, load = self.connection.pool.find(self.need(), None)
        with self._lock:
            if self._failure is not None:  # stop has found no stream to cancel
                return
            outbox, stay = self.outbox, self._stay or _Stay(load.log_id)
            opening = log_pb2.Open(
                producer=outbox.name, token=outbox.token, acknowledged=outbox.acknowledged_here(), movable=self._movable
            )
            stream = self._stream = node.exchange("Log/Append", self._requests(node, opening, self._streams_ended))
        try:
            for response in stream:
                self._hear(log_pb2.AppendResponse.FromString(response), stay)
                retry.connected()
            if self._is_needed() and not self._has_left():
                raise Error("the daemon has ended the producer's stream without a cause")
        except grpc.RpcError:
            if not self._has_left():
                raise
        finally:
            with self._lock:
                self._stream, self._is_open = None, False
                self._streams_ended += 1
                self._sendable.notify_all()
            stream.cancel()

    def _has_left(self) -> bool:
        return self._is_open and self._stay is None

    def _hear(self, response: log_pb2.AppendResponse, stay: _Stay) -> None:
        with self._lock:
            if response.HasField("acknowledgement"):
                self.outbox.acknowledge(response.acknowledgement.number, response.acknowledgement.index)
            elif response.HasField("opened"):
                at = response.opened
                self.outbox.opened(at.producer, at.token, Progress(at.number, at.index, at.checkpoint))
                self._is_open, self._stay, self._moving = True, stay, at.move
                self._sendable.notify_all()
            elif response.HasField("move"):
                self._moving = True
            self._changed.notify_all()
            if self._moving or self._is_finished():
                self._sendable.notify_all()

    def _requests(self, node: Node, opening: log_pb2.Open, streams_before: int) -> Iterator[bytes]:
        """Adds no wait: a batch is whatever was appended while the last one was being sent."""

        def has_ended() -> bool:
            return self._streams_ended != streams_before

        def has_work() -> bool:
            if self._moving:
                return self._is_open and not self.outbox.in_flight()
            return self._is_open and (self.outbox.has_unsent() or self._is_finished())

        yield log_pb2.AppendRequest(open=opening).SerializeToString()
        adopted, left = 0, False
        while not left:
            with self._lock:
                self._sendable.wait_for(lambda: has_ended() or has_work())
                if has_ended():
                    return
                if self._is_finished():
                    break
                batch = None if self._moving else self.outbox.take(_BATCH_BYTES)
                schemas = self._schemas[adopted:]
            if batch is None:
                left = self._try_to_leave(node, has_ended)
                continue
            for schema in schemas:
                yield log_pb2.AppendRequest(adopt=log_pb2.Adopt(schema=schema)).SerializeToString()
            adopted += len(schemas)
            yield _encode.batch(*batch)
        yield log_pb2.AppendRequest(finish=log_pb2.Finish()).SerializeToString()
        with self._lock:
            if left and not self._sendable.wait_for(has_ended, _FINISH_WAIT) and self._stream:
                self._stream.cancel()  # nothing more is needed of this node

    def _try_to_leave(self, node: Node, has_ended: Callable[[], bool]) -> bool:
        """Leaves if the node's targets have all that the producer sent there, so that what it sends
        elsewhere comes after. A halted target keeps it from that."""
        request = admin_pb2.WaitRequest(index=self.outbox.acknowledged.index, holds=True)
        due = time.monotonic() + _LEAVE_SLICE
        delivered = False
        with contextlib.suppress(grpc.RpcError, ClosedError):  # what is lasting ends the stream too
            node.call("Admin/Wait", request, admin_pb2.WaitResponse, _LEAVE_SLICE)
            delivered = True
        with self._lock:
            if not delivered or has_ended():
                self._sendable.wait_for(lambda: has_ended() or self._is_finished(), due - time.monotonic())
                return False
            self.outbox.leave()
            self._stay = None
            return True


@atexit.register
def stop_all(connection: Connection | None = None) -> None:
    """Ends the producers that were left open, on one connection or on all."""
    for sender in _running.copy():
        if connection in (None, sender.connection) and not sender.connection.access.is_inherited():
            sender.abandon("the client is closed" if connection else "the interpreter is exiting")
