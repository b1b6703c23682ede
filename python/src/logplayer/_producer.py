"""Appending to the log."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, cast

from google.protobuf.message import EncodeError, Message

from . import _encode, _limits
from ._errors import Error, InvalidError
from ._frames import Frame, Records, frame_records
from ._json import UnfittedJSON, encode_fitted, encode_records
from ._mutation import Mutation, encode_message, to_bytes
from ._node import Response
from ._outbox import Progress
from ._schema import Schema, decode_schema, message_type, schema_of
from ._sender import Sender
from ._tables import Tables
from ._wire import log_pb2

# The rows of a frame are cut at this many bytes, which leaves the log room to add each record's key.
_FRAME_TRANSACTION = 4 << 20


class Producer:
    """Appends transactions in order, each exactly once, across lost connections and restarts of the
    daemon. Client.producer makes one. Any thread may call its methods.

    When a producer fails, every later append raises that error. Transactions up to its progress are
    in the log. Of the rest, some first few may be; open the name again to learn which.
    """

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._schema_ids: dict[tuple[str, str, bytes], int] = {}
        self._tables = Tables(functools.partial(_get_table, sender))

    @property
    def progress(self) -> Progress:
        """The latest transaction that the log has acknowledged. In a producer that has just been
        opened, that is where the last one with its name stopped."""
        return self._sender.outbox.acknowledged

    def append(self, *mutations: Mutation, checkpoint: bytes | str | None = None, timeout: float | None = None) -> int:
        """Queues the mutations as one transaction, and returns its number.

        It waits only while the buffer is full, and if it raises an Error it has queued nothing. The
        transaction is durable once flush has returned, or progress has reached its number. The
        checkpoint is stored with it: up to 64 KiB that say where the producer is in its own input.
        """
        deadline = _deadline(timeout)
        heads: list[bytes] = []
        values: list[bytes] = []
        unbound: list[str] = []
        try:
            for mutation in mutations:
                if not isinstance(mutation, Mutation):
                    raise InvalidError(f"it is a {type(mutation).__name__}, and not a Mutation")
                if isinstance(mutation.value, UnfittedJSON):
                    (record,) = self._tables.fit(mutation.table, [mutation.value.record], None, deadline)
                    mutation = dataclasses.replace(mutation, value=encode_fitted(record))
                schema_id = self._bind(mutation.table, mutation.schema, deadline) if mutation.schema else 0
                heads.append(_encode.mutation_head(mutation, schema_id))
                values.append(mutation.value)
                unbound.append("" if schema_id else mutation.table)
        except InvalidError as cause:
            raise InvalidError(f"mutation {len(heads) + 1}: {cause}") from None
        return self._queue(heads, values, unbound, checkpoint, deadline)

    def append_records(
        self,
        table: str,
        records: Iterable[Mapping[str, Any] | Message] | Frame,
        *,
        checkpoint: bytes | str | None = None,
        timeout: float | None = None,
    ) -> int:
        """Is append with a put(table, None, record) for each record, and several times as fast.

        The records may also be the rows of an Arrow table, batch or reader, or of a pandas DataFrame. Unless
        there is a checkpoint, those are cut into transactions of about 4 MiB, and the result is the last number.
        """
        deadline = _deadline(timeout)
        _limits.check_name("table", table)
        if isinstance(records, (Mapping, Message)):
            raise InvalidError("append_records takes several records. Put a lone one in a list")

        def fit(run: Sequence[object], first_number: int) -> Sequence[object]:
            return self._tables.fit(table, run, first_number, deadline)

        parts = frame_records(records)
        if parts is not None:
            return self._append_rows(table, _encode_parts(parts, fit), checkpoint, deadline)
        heads: list[bytes] = []
        values: list[bytes] = []
        unbound: list[str] = []
        listed: list[Any] = list(cast(Iterable[object], records))
        kinds = set(map(type, listed))
        for kind in kinds:
            if not issubclass(kind, (Mapping, Message)):
                number = list(map(type, listed)).index(kind) + 1
                raise InvalidError(f"record {number} is a {kind.__name__}, and not a dict or a protobuf message")
        for kind, run in itertools.groupby(listed, type):
            if issubclass(kind, Message):
                encoded = _encode_messages(kind, list(run), len(values) + 1)
                schema_id = self._bind(table, schema_of(table, kind.DESCRIPTOR), deadline)
            else:
                encoded, schema_id = encode_records(list(run), len(values) + 1, fit), 0
            heads += _encode.record_heads(table, schema_id, encoded)
            values += encoded
            unbound += ["" if schema_id else table] * len(encoded)
        return self._queue(heads, values, unbound, checkpoint, deadline)

    def flush(self, timeout: float | None = None) -> int:
        """Returns once all that was appended before the call is durable.

        The result is the index of the last such transaction, or of a later one. Give it to Client.wait.
        In a pool it is of one node's log, so call the producer's own wait instead.
        """
        return self._sender.flush(timeout)

    def wait(self, targets: str | Iterable[str] = (), *, timeout: float | None = None) -> None:
        """Flushes, and returns once the named targets, or all if none is named, have committed all that.
        Raises ConflictError if one of them is halted before it."""
        names = [_limits.check_name("target", name) for name in _limits.several(targets)]
        deadline = _deadline(timeout)
        self._sender.flush(timeout)
        self._sender.wait(names, _remaining(deadline))

    def close(self, timeout: float | None = None) -> None:
        """Flushes and ends the producer. It ends it even if it raises an error."""
        self._sender.close(timeout)

    def __enter__(self) -> "Producer":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Closes, so what was appended before an exception is kept. Ctrl-C alone does not wait for that."""
        if isinstance(error, KeyboardInterrupt):
            self._sender.stop()
            return
        try:
            self.close()
        except Error as failure:
            if error is None or failure.args != error.args:  # or else it is on its way already
                raise

    def _append_rows(
        self, table: str, rows: Iterable[bytes], checkpoint: bytes | str | None, deadline: float | None
    ) -> int:
        """A checkpoint stands for all of the rows, so with one they must be appended together or not at all."""
        values: list[bytes] = []
        size = queued = 0

        def queue() -> int:
            return self._queue(
                _encode.record_heads(table, 0, values), values, [table] * len(values), checkpoint, deadline
            )

        overhead = len(table.encode()) + 8  # and the least that frames a mutation
        try:
            for row in rows:
                if checkpoint is None and values and size + len(row) > _FRAME_TRANSACTION:
                    queue()
                    values, size, queued = [], 0, queued + len(values)
                values.append(row)
                size += len(row) + overhead
                if checkpoint is not None and size > _limits.ENTRY:
                    raise InvalidError(
                        "with a checkpoint the rows are one transaction, and they are over the limit of 16 MiB. "
                        "Append slices of them, each with its own checkpoint"
                    )
            return queue()
        except Error as failure:
            if not queued:
                raise
            raise type(failure)(f"{failure}. The first {queued} records are queued") from None

    def _queue(
        self,
        heads: list[bytes],
        values: list[bytes],
        unbound: list[str],
        checkpoint: bytes | str | None,
        deadline: float | None,
    ) -> int:
        """unbound has the table of each mutation that has no schema id, and "" for the others."""
        if checkpoint is not None:
            checkpoint = to_bytes("checkpoint", checkpoint)
        transaction = _encode.transaction(heads, values, checkpoint)
        if not _encode.surely_fits(transaction, len(heads)):
            # The log gives its table's schema id to such a mutation, if the table is registered.
            tables = self._ask("Log/GetTables", log_pb2.GetTablesRequest(), log_pb2.GetTablesResponse, deadline)
            registered = {schema.table for schema in tables.schemas}
            _encode.check_entry_size(heads, values, (table in registered for table in unbound))
        return self._sender.add(transaction, checkpoint, _remaining(deadline))

    def _bind(self, table: str, schema: Schema, deadline: float | None) -> int:
        """Returns the id under which the table takes a schema's values. For JSON, the log picks it."""
        if not schema.message_name:
            return 0
        binding = (table, schema.message_name, schema.descriptors)
        if binding not in self._schema_ids:
            request = log_pb2.BindMessageRequest(table=_limits.check_name("table", table), message=message_type(schema))
            bound = self._ask("Log/BindMessage", request, log_pb2.BindMessageResponse, deadline)
            self._sender.carry(bound.schema)
            self._schema_ids[binding] = bound.schema_id
        return self._schema_ids[binding]

    def _ask(self, method: str, request: Message, response: type[Response], deadline: float | None) -> Response:
        """Asks the stream's own node, since a pool's tables differ while columns are being added."""
        return self._sender.connection.call(method, request, response, _remaining(deadline), self._sender.need)


def _get_table(sender: Sender, table: str, deadline: float | None) -> Schema:
    request = log_pb2.GetTablesRequest(table=_limits.check_name("table", table))
    tables = sender.connection.call(
        "Log/GetTables", request, log_pb2.GetTablesResponse, _remaining(deadline), sender.need
    )
    return decode_schema(tables.schemas[0])


def _encode_parts(
    parts: Iterable[Records], fit: Callable[[Sequence[object], int], Sequence[object]]
) -> Iterator[bytes]:
    number = 1
    for records in parts:
        yield from encode_records(records, number, fit)
        number += len(records)


def _encode_messages(kind: type[Message], messages: list[Message], first_number: int) -> list[bytes]:
    try:
        return list(map(kind.SerializeToString, messages))
    except EncodeError:  # again, to name the record
        return [encode_message(message, f"record {number}") for number, message in enumerate(messages, first_number)]


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def _remaining(deadline: float | None) -> float | None:
    return None if deadline is None else round(max(deadline - time.monotonic(), 0), 3)
