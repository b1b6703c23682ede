"""The entry point for producers and readers."""

import os
from collections.abc import Generator, Iterable, Mapping

from google.protobuf.message import Message

from . import _reader
from ._address import Addresses
from ._connection import Connection
from ._entry import Entry, Position
from ._errors import InvalidError, OutOfRangeError
from ._limits import check_name, check_unsigned, several
from ._outbox import Outbox, Progress
from ._producer import Producer
from ._schema import Schema, decode_schema, message_type, schema_of
from ._security import TLS, tls_from_environment, token_from_environment
from ._sender import Sender, stop_all
from ._wire import admin_pb2, log_pb2, span_pb2


class Client:
    """A connection to one daemon or to several, made on first use. Any thread may call its methods.

    The addr is HOST:PORT, a list of such with commas between, or dns:///NAME:PORT for all that a name
    stands for. If those are a pool, a producer with no name goes to a lightly loaded node, and moves when
    that is drained; all else goes to the first node. If they share a Kafka log, all goes to its writer.

    A call that cannot reach the daemon fails at once if the client has never reached it. After that,
    calls reconnect by themselves and go on where they were, unless the daemon stays away for
    reconnect_for seconds.

    An addr, tls or token that is None comes from the environment, as for the commands. With tls=True
    the client trusts the system's authorities.
    """

    def __init__(
        self,
        addr: str | None = None,
        *,
        tls: TLS | bool | None = None,
        token: str | None = None,
        reconnect_for: float = 60,
    ) -> None:
        if addr is None:
            addr = os.getenv("LOGPLAYER_ADDR") or "127.0.0.1:7600"
        addresses = Addresses.parse(addr)
        if tls is None:
            tls = tls_from_environment()
        elif isinstance(tls, bool):
            tls = TLS() if tls else None
        if token is None:
            token = token_from_environment()
        self._connection = Connection(addresses, tls, token, reconnect_for)

    def close(self) -> None:
        """Ends the connection, and with it every producer and read. Close producers first: this does not flush."""
        if not self._connection.access.is_inherited():
            stop_all(self._connection)
            self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def producer(self, name: str | None = None, *, max_buffered: int = 8 << 20) -> Producer:
        """Opens a producer, which must be closed.

        A name lets a later process go on from this one's progress, and ends any other producer that has
        it. Without one, appends are exactly once for as long as the process lives. Appends wait while
        max_buffered bytes are unacknowledged.
        """
        name = "" if name is None else check_name("producer", name)
        sender = Sender(self._connection, Outbox(name, check_unsigned("max_buffered", max_buffered)))
        sender.start()
        return Producer(sender)

    def progress(self, producer: str) -> Progress:
        """Tells how far a producer has come, without disturbing it."""
        request = log_pb2.GetProducerRequest(producer=check_name("producer", producer))
        response = self._connection.call("Log/GetProducer", request, log_pb2.GetProducerResponse)
        return Progress(response.number, response.index, response.checkpoint)

    def read(
        self,
        *,
        first: int | None = None,
        after: Position | None = None,
        last: int | None = None,
        follow: bool = False,
        tables: str | Iterable[str] = (),
        partition: tuple[int, int] | None = None,
        extended: bool = False,
    ) -> Generator[Entry, None, None]:
        """Yields entries in order. It never passes over one: if the log is trimmed past the reader, or
        comes back with another history, it raises OutOfRangeError.

        It starts at the index first, or after a stored Entry.position, or else at the oldest entry. It
        stops after the index last, and unless it is to follow, at the log's present end. Patterns for
        tables, and a partition (i, n), leave out other mutations, and entries that have no others.

        With extended, entries come as the log has them, with alters, partial puts and pieces. Without it, every
        copy of a source's table is a truncate and puts, and a partial put raises ConflictError.
        """
        if first is not None and after is not None:
            raise InvalidError("a read takes first or after, and not both")
        if after is not None and not isinstance(after, Position):
            raise InvalidError(f"after must be a Position, not {type(after).__name__}. For an index, use first")
        check_unsigned("first", first or 0)
        check_unsigned("last", last or 0)
        return _reader.read(self._connection, first, after, last, follow, _reader.selector(tables, partition), extended)

    def wait(self, index: int | None = None, targets: str | Iterable[str] = (), *, timeout: float | None = None) -> int:
        """Returns the index once the targets have committed it. The defaults are the log's present end
        and every target. Raises ConflictError if one of them is halted before it."""
        request = admin_pb2.WaitRequest(targets=[check_name("target", name) for name in several(targets)])
        if index is not None:
            request.index = check_unsigned("the index", index)
        return self._connection.wait(request, timeout)

    def hold(self, name: str, index: int) -> None:
        """Keeps the entries after the index in the log until the hold of that name moves or is
        released, even if appends must wait. Targets' holds have the targets' names."""
        check_name("hold", name)
        log = _reader.describe(self._connection, check_unsigned("the index", index))
        if index > log.end.index:
            raise OutOfRangeError(f"index {index} is past the log's end at {log.end.index}")
        _reader.check_kept(index + 1, log)
        self._set_hold(log_pb2.Hold(name=name, position=log.at))

    def release(self, name: str) -> None:
        """Removes a hold, if there is one."""
        self._set_hold(log_pb2.Hold(name=check_name("hold", name), release=True))

    def _set_hold(self, hold: log_pb2.Hold) -> None:
        self._connection.call("Log/SetHolds", log_pb2.SetHoldsRequest(holds=[hold]), log_pb2.SetHoldsResponse)

    def create_table(
        self,
        name: str,
        columns: Mapping[str, str] | type[Message],
        *,
        key: str | Iterable[str] = (),
        rescue: bool = False,
        dead_letters: str | None = None,
    ) -> Schema:
        """Registers a table, or adds optional columns to one, and returns it as it is now.

        The columns are names with their types, such as {"id": "long not null"}, or the fields of a
        protobuf class. The key names the columns from which the log makes each record's key. With rescue,
        fields that fit no column are kept instead of refused. With dead_letters, a record that does not fit
        goes to the table of that name. In a pool this reaches only the first node, so put the table in the
        nodes' config instead.
        """
        schema = span_pb2.Schema(table=check_name("table", name), rescue=rescue)
        schema.key.extend(check_name("column", column) for column in several(key))
        if dead_letters is not None:
            schema.dead_letters = check_name("dead-letter table", dead_letters)
        return self._declare(schema, columns, adds=False)

    def add_columns(self, name: str, columns: Mapping[str, str]) -> Schema:
        """Gives a registered table more optional columns, and returns it as it is now."""
        return self._declare(span_pb2.Schema(table=check_name("table", name)), columns, adds=True)

    def drop_table(self, name: str) -> None:
        """Forgets a registered table, so that its name is free. Its records stay in the log and in targets."""
        request = log_pb2.DropTableRequest(table=check_name("table", name))
        self._connection.call("Log/DropTable", request, log_pb2.DropTableResponse)

    def _declare(self, schema: span_pb2.Schema, columns: Mapping[str, str] | type[Message], adds: bool) -> Schema:
        if isinstance(columns, type) and issubclass(columns, Message):
            schema.message.CopyFrom(message_type(schema_of(schema.table, columns.DESCRIPTOR)))
        elif isinstance(columns, Mapping) and all(isinstance(kind, str) for kind in columns.values()):
            for column, kind in columns.items():
                schema.columns.add(name=check_name("column", column), type=kind)
        else:
            raise InvalidError('the columns must be a dict such as {"id": "long"}, or the class of a protobuf message')
        request = log_pb2.CreateTableRequest(schema=schema, adds=adds)
        return decode_schema(self._connection.call("Log/CreateTable", request, log_pb2.CreateTableResponse).schema)

    def tables(self) -> dict[str, Schema]:
        """Returns the registered tables, by name."""
        response = self._connection.call("Log/GetTables", log_pb2.GetTablesRequest(), log_pb2.GetTablesResponse)
        return {schema.table: decode_schema(schema) for schema in response.schemas}
