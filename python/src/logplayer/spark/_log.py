"""What the driver asks of the log: where a read starts and ends, and where to cut it."""

from itertools import pairwise

from .._connection import Connection
from .._entry import Position, decode_position, encode_position
from .._errors import OutOfRangeError
from .._reader import check_kept, describe
from .._wire import log_pb2
from ._options import First
from ._task import Task


class Log:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def close(self) -> None:
        self._connection.close()

    def end(self) -> Position:
        return decode_position(describe(self._connection, 0).end)

    def at(self, index: int) -> Position:
        log = describe(self._connection, index)
        _check_within(index, log)
        return decode_position(log.at)

    def before(self, first: First) -> Position:
        if isinstance(first, int):
            return self.at(first - 1)
        log = describe(self._connection, 0)
        return decode_position(log.base if first == "earliest" else log.end)

    def check(self, position: Position) -> Position:
        """Returns the log's end, if a reader can go on from the position."""
        log = describe(self._connection, position.index)
        if position.log_id != log.end.log_id:
            raise OutOfRangeError(
                f"the query has read another log (id {position.log_id:x}) than the one at "
                f"{self._connection.address} (id {log.end.log_id:x}). Correct the address, or start a new checkpoint"
            )
        _check_within(position.index, log)
        loose = log.loose_base and position.index == log.base.index and position.timeline < log.base.timeline
        if position.timeline != log.at.timeline and not loose:
            raise OutOfRangeError(
                f"the query's entry {position.index} is from another timeline than the log's, which was restored "
                "from a backup. Bring back the log that it read, or start a new checkpoint"
            )
        return decode_position(log.end)

    def cut(self, after: Position, to: Position, most: int) -> list[Task]:
        """Returns at least one task. Each knows both its ends, so none can read another history."""
        self.check(after)
        length = to.index - after.index
        count = min(most, length)
        cuts = [self.at(after.index + length * i // count) for i in range(1, count)]
        self.check(to)
        return [Task(*ends) for ends in pairwise([after, *cuts, to])]

    def hold(self, name: str, position: Position | None) -> None:
        """With no position, a new hold starts at the log's base and an old one stays."""
        hold = log_pb2.Hold(name=name, position=encode_position(position) if position else None)
        self._connection.call("Log/SetHolds", log_pb2.SetHoldsRequest(holds=[hold]), log_pb2.SetHoldsResponse)


def _check_within(index: int, log: log_pb2.DescribeResponse) -> None:
    check_kept(index + 1, log)
    if index > log.end.index:
        raise OutOfRangeError(
            f"reading would start after index {index}, which is past the log's end at {log.end.index}"
        )
