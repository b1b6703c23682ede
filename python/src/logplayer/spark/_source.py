"""The class that Spark registers, and the read of a range."""

from collections.abc import Iterator
from contextlib import closing
from typing import cast

import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql.datasource import DataSource, DataSourceReader, DataSourceStreamReader, InputPartition
from pyspark.sql.types import StructType

from . import _columns, _options
from ._log import Log
from ._stream import StreamReader
from ._task import Task


class LogPlayerDataSource(DataSource):
    """The format "logplayer", for spark.read and spark.readStream. Pass it to spark.dataSource.register."""

    @classmethod
    def name(cls) -> str:
        return "logplayer"

    def schema(self) -> StructType:
        options = _options.parse(self.options)
        with closing(options.connect()) as connection:
            return _columns.of_tables(connection, options.tables)

    def reader(self, schema: StructType) -> DataSourceReader:
        return RangeReader(_options.parse_for_range(self.options), schema)

    def streamReader(self, schema: StructType) -> DataSourceStreamReader:
        return StreamReader(_options.parse_for_stream(self.options), schema)


class RangeReader(DataSourceReader):
    def __init__(self, options: _options.Options, schema: StructType) -> None:
        self._options = options
        self._schema = schema

    def partitions(self) -> list[Task]:
        with closing(Log(self._options.connect())) as log:
            after, to, last = log.before(self._options.first), log.end(), self._options.last
            if last is not None and last < to.index:
                to = log.at(max(last, after.index))
            return log.cut(after, to, self._options.tasks)

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        return cast(Task, partition).read(self._options, self._schema)
