"""Micro-batches. Spark keeps their offsets in its checkpoint, and each is a position in the log."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql.datasource import DataSourceStreamReader, InputPartition
from pyspark.sql.streaming.datasource import ReadAllAvailable, ReadLimit, ReadMaxRows, SupportsTriggerAvailableNow
from pyspark.sql.types import StructType

from .._entry import Position
from ._log import Log
from ._options import Options
from ._task import Task

Offset = dict[str, Any]


def _offset(position: Position) -> Offset:
    """The ids are text, since not all that read JSON keep 64 bits of a number."""
    return {"log_id": f"{position.log_id:016x}", "timeline": f"{position.timeline:016x}", "index": position.index}


def _position(offset: Offset) -> Position:
    return Position(int(offset["log_id"], 16), int(offset["timeline"], 16), offset["index"])


class StreamReader(DataSourceStreamReader, SupportsTriggerAvailableNow):
    def __init__(self, options: Options, schema: StructType) -> None:
        self._options = options
        self._schema = schema
        self._held: Position | None = None
        self._log_end: Position | None = None
        self._stop_at: int | None = None

    @cached_property
    def _log(self) -> Log:
        """Only the driver's copy of the reader connects. The one that is pickled for tasks must not."""
        return Log(self._options.connect())

    def initialOffset(self) -> Offset:
        """Spark does not store this. It asks again if it restarts within the first batch, when the log's
        base and end may have moved. So the first batch's end, which it does store, has the `origin`."""
        return {}

    def getDefaultReadLimit(self) -> ReadLimit:
        most = self._options.max_entries
        return ReadMaxRows(most) if most else ReadAllAvailable()

    def prepareForTriggerAvailableNow(self) -> None:
        self._stop_at = self._log.end().index

    def latestOffset(self, start: Offset, limit: ReadLimit) -> Offset:
        after = _position(start) if start else self._origin()
        end = self._log_end = self._log.check(after)
        last = end.index if self._stop_at is None else min(end.index, self._stop_at)
        if isinstance(limit, ReadMaxRows):
            last = min(last, after.index + limit.max_rows)
        # Spark has committed `start`, but calls commit only once there is a further batch. A log
        # that the hold has filled would never get one.
        if self._held is None or last <= after.index:
            self._hold(after)
        to = after if last <= after.index else end if last == end.index else self._log.at(last)
        if not start:
            return _offset(to) | {"origin": _offset(after)}
        return start if to == after else _offset(to)

    def _origin(self) -> Position:
        if self._options.hold and self._options.first == "earliest":
            self._log.hold(self._options.hold, None)  # or the base might be trimmed as soon as it is known
        return self._log.before(self._options.first)

    def reportLatestOffset(self) -> Offset | None:
        return _offset(self._log_end) if self._log_end else None

    def partitions(self, start: Offset, end: Offset) -> list[Task]:
        after, to = _position(start or end["origin"]), _position(end)
        if after == to:  # as on each restart, when this may be the end of a batch that is not committed
            return []
        tasks = self._log.cut(after, to, self._options.tasks)
        if self._held is None:
            self._hold(after)
        return tasks

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        return cast(Task, partition).read(self._options, self._schema)

    def commit(self, end: Offset) -> None:
        self._hold(_position(end))

    def _hold(self, position: Position) -> None:
        if self._options.hold and position != self._held:
            self._log.hold(self._options.hold, position)
        self._held = position

    def stop(self) -> None:
        """The hold stays, for the query's next run."""
        if "_log" in vars(self):
            self._log.close()
