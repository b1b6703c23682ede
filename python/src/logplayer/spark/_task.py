"""What an executor does: it passes the daemon's Arrow batches on to Spark."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import grpc
import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql.datasource import InputPartition
from pyspark.sql.types import StructType

from .._connection import Connection, Retry
from .._entry import Position, encode_position
from .._wire import rows_pb2
from . import _columns
from ._options import Options


@dataclass
class Task(InputPartition):
    after: Position
    to: Position

    def read(self, options: Options, schema: StructType) -> Iterator[pa.RecordBatch]:
        request = rows_pb2.ReadRowsRequest(
            after=encode_position(self.after),
            to=encode_position(self.to),
            tables=options.tables,
            columns=_columns.wanted(schema),
        )
        with closing(options.connect()) as connection:
            retry = Retry(connection)
            retry.connected()  # the driver has, so a daemon that is away or crowded is worth waiting for
            passed = 0
            while True:
                received = 0  # each try gets the same rows in the same order
                try:
                    for batch in _batches(connection, request):
                        received += batch.num_rows
                        if received > passed:
                            retry.connected()
                            yield batch.slice(batch.num_rows - (received - passed))
                            passed = received
                    return
                except grpc.RpcError as failure:
                    retry.pause(failure)


def _batches(connection: Connection, request: rows_pb2.ReadRowsRequest) -> Iterator[pa.RecordBatch]:
    pieces = []
    for message in connection.receive("Rows/ReadRows", request):
        response = rows_pb2.ReadRowsResponse.FromString(message)
        pieces.append(response.arrow)
        if not response.more:
            yield from pa.ipc.open_stream(b"".join(pieces))
            pieces.clear()
