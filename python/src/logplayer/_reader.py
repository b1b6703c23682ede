"""Reading the log."""

import math
from collections.abc import Generator, Iterable
from contextlib import closing

import grpc

from . import _limits
from ._connection import Connection, Retry
from ._entry import Entry, Position, decode_bounds, decode_entry, decode_position, encode_position, learn_schemas
from ._errors import Error, InvalidError, OutOfRangeError
from ._pool import FIRST
from ._schema import Schema
from ._wire import log_pb2, span_pb2


def describe(connection: Connection, index: int) -> log_pb2.DescribeResponse:
    return connection.call("Log/Describe", log_pb2.DescribeRequest(index=index), log_pb2.DescribeResponse)


def check_kept(index: int, log: log_pb2.DescribeResponse) -> None:
    if index <= log.base.index:
        raise OutOfRangeError(f"entry {index} is trimmed: the log now starts at {log.base.index + 1}")


def selector(tables: str | Iterable[str], partition: tuple[int, int] | None) -> span_pb2.Selector:
    i, n = (_limits.check_unsigned("a partition", number, 32) for number in partition or (0, 1))
    if i >= n:
        raise InvalidError(f"there is no partition {i} of {n}: partitions count from 0")
    patterns = [_limits.check_name("table", pattern) for pattern in _limits.several(tables)]
    return span_pb2.Selector(tables=patterns, partition=i, partitions=n)


def read(
    connection: Connection,
    first: int | None,
    after: Position | None,
    last: int | None,
    follow: bool,
    selected: span_pb2.Selector,
    extended: bool,
) -> Generator[Entry, None, None]:
    """Settles where the read starts and ends now, and not at the first entry."""
    log = describe(connection, max(first or 0, 1) - 1)
    if after is not None and after != Position():
        start = after
    elif first or after is not None:  # the empty position is before entry 1
        check_kept(first or 1, log)
        start = decode_position(log.at if log.HasField("at") else log.end)
    else:
        start = decode_position(log.base)
    request = log_pb2.ReadRequest(after=encode_position(start), selectors=[selected], extended=extended)
    if not follow or (last is not None and last <= log.end.index):
        # Even a read of nothing is sent, for the log to check its position.
        request.to = max(log.end.index if last is None else min(last, log.end.index), start.index)
    return _entries(connection, request, first or 0, math.inf if last is None else last)


def _entries(
    connection: Connection, request: log_pb2.ReadRequest, first: int, last: float
) -> Generator[Entry, None, None]:
    """request.after is always the end of the last span that has been yielded whole."""
    retry = Retry(connection)
    schemas: dict[int, Schema] = {}
    while True:
        try:
            for span in _spans(connection, request, retry):
                begin, end = decode_bounds(span)
                if (begin.index, begin.timeline) != (request.after.index, request.after.timeline):
                    raise Error(f"the daemon has sent a span from {begin.index} to a reader at {request.after.index}")
                learn_schemas(schemas, span)
                for entry in span.entries:
                    if first <= entry.index <= last:
                        yield decode_entry(entry, end, schemas)
                request.after.CopyFrom(span.to)
                if end.index >= last:
                    return
        except grpc.RpcError as failure:
            retry.pause(failure)
        else:
            if not request.HasField("to") or request.after.index < request.to:
                raise Error(f"the daemon has ended the read early, at {request.after.index}")
            return


def _spans(connection: Connection, request: log_pb2.ReadRequest, retry: Retry) -> Generator[span_pb2.Span, None, None]:
    node = connection.pool.find(FIRST, None).node
    retry.probe(node)
    with closing(node.receive("Log/Read", request)) as responses:
        for response in responses:
            retry.connected()
            yield log_pb2.ReadResponse.FromString(response).span
