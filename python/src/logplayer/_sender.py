"""The thread that carries an outbox to the log, over one stream after another."""

import atexit
import functools
import logging
import threading
from collections.abc import Callable, Iterator

import grpc

from . import _encode
from ._connection import Connection, Retry, Stream
from ._errors import ClosedError, DeadlineError, Error
from ._outbox import Outbox, Progress
from ._waiting import interruptibly
from ._wire import log_pb2

# The daemon gives a stream its window one request at a time, so a flood needs large ones.
_BATCH_BYTES = 1 << 20
# Seconds. Saying goodbye and ending the thread are not worth a long wait.
_FINISH_WAIT = 1

_logger = logging.getLogger("logplayer")
_running: set["Sender"] = set()


class Sender:
    def __init__(self, connection: Connection, outbox: Outbox) -> None:
        self.connection = connection
        self.outbox = outbox
        self._stopped = threading.Event()
        # It must not keep the interpreter from exiting. stop_all ends it then.
        self._thread = threading.Thread(target=self._run, name="logplayer-producer", daemon=True)

        self._lock = threading.RLock()  # guards the outbox and all below
        self._changed = threading.Condition(self._lock)  # for callers
        self._sendable = threading.Condition(self._lock)  # for gRPC's thread, in _requests
        self._stream: Stream | None = None
        self._streams_ended = 0
        self._is_open = False  # the present stream's open has been answered
        self._closing = False
        self._failure: Error | None = None

    def start(self) -> None:
        """Returns once the log has opened the producer."""
        _running.add(self)
        try:
            self._thread.start()
            with self._lock:
                self._await(lambda: self.outbox.token != 0, None)
        except BaseException:
            self.stop()
            raise

    def add(self, transaction: bytes, checkpoint: bytes | None, timeout: float | None) -> int:
        self.connection.check_process()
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
        self.connection.check_process()
        with self._lock:
            last = self.outbox.last()
            self._await(lambda: self.outbox.acknowledged.number >= last, timeout)
            return self.outbox.acknowledged.index

    def close(self, timeout: float | None) -> None:
        self.connection.check_process()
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
        with self._lock:
            if self._failure is not None:  # stop has found no stream to cancel
                return
            outbox = self.outbox
            opening = log_pb2.Open(producer=outbox.name, token=outbox.token, acknowledged=outbox.acknowledged.number)
            stream = self._stream = self.connection.exchange("Log/Append", self._requests(opening, self._streams_ended))
        try:
            for response in stream:
                self._hear(log_pb2.AppendResponse.FromString(response))
                retry.connected()
            if self._is_needed():
                raise Error("the daemon has ended the producer's stream without a cause")
        finally:
            with self._lock:
                self._stream, self._is_open = None, False
                self._streams_ended += 1
                self._sendable.notify_all()
            stream.cancel()

    def _hear(self, response: log_pb2.AppendResponse) -> None:
        with self._lock:
            if response.HasField("acknowledgement"):
                self.outbox.acknowledge(response.acknowledgement.number, response.acknowledgement.index)
            elif response.HasField("opened"):
                at = response.opened
                self.outbox.opened(at.producer, at.token, Progress(at.number, at.index, at.checkpoint))
                self._is_open = True
                self._sendable.notify_all()
            self._changed.notify_all()
            if self._is_finished():
                self._sendable.notify_all()

    def _requests(self, opening: log_pb2.Open, streams_before: int) -> Iterator[bytes]:
        """Adds no wait: a batch is whatever was appended while the last one was being sent."""

        def has_ended() -> bool:
            return self._streams_ended != streams_before

        def has_work() -> bool:
            return self._is_open and (self.outbox.has_unsent() or self._is_finished())

        yield log_pb2.AppendRequest(open=opening).SerializeToString()
        while True:
            with self._lock:
                self._sendable.wait_for(lambda: has_ended() or has_work())
                if has_ended():
                    return
                first_number, transactions = self.outbox.take(_BATCH_BYTES)
            if not transactions:
                break
            yield _encode.batch(first_number, transactions)
        yield log_pb2.AppendRequest(finish=log_pb2.Finish()).SerializeToString()


@atexit.register
def stop_all(connection: Connection | None = None) -> None:
    """Ends the producers that were left open, on one connection or on all."""
    for sender in _running.copy():
        if connection in (None, sender.connection) and not sender.connection.is_inherited():
            sender.abandon("the client is closed" if connection else "the interpreter is exiting")
