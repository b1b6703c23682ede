"""A key-value shard in SQLite: python sqlite_shard.py FILE HOST:PORT"""

import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from logplayer import Error, Mutation, Op, Position
from logplayer.shard import Moved, Reject, Shard, Span, serve

LAYOUT = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS positions (log TEXT PRIMARY KEY, position BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS records (tbl TEXT, key BLOB, value BLOB NOT NULL, PRIMARY KEY (tbl, key));
"""


class SQLiteShard(Shard):
    def __init__(self, path: str) -> None:
        self.path = path
        self.keeper = sqlite3.connect(path)  # closing the last connection would checkpoint the WAL
        self.keeper.executescript(LAYOUT)

    @contextmanager
    def transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """Calls come from many threads, so each has its own connection. An exception rolls back."""
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            db.execute("PRAGMA synchronous = FULL")
            db.execute(f"BEGIN {kind}")
            yield db

    def position(self, log: str) -> Position:
        with self.transaction() as db:
            return position_in(db, log)

    def apply(self, log: str, span: Span) -> None:
        with self.transaction("IMMEDIATE") as db:
            advance(db, log, span)
            for entry in span.entries:
                for mutation in entry.mutations:
                    if mutation.key is None and mutation.op is Op.PUT:  # filed under its place in the log
                        mutation.key = f"{log}/{entry.index:020}/{mutation.ordinal:07}".encode()
                    write(db, mutation)

    def empty(self, log: str, span: Span) -> None:
        with self.transaction("IMMEDIATE") as db:
            advance(db, log, span)
            db.execute("DELETE FROM positions WHERE log != ?", [log])
            db.execute("DELETE FROM records")

    def get(self, table: str, key: bytes) -> bytes | None:
        with self.transaction() as db:
            return value_in(db, table, key)

    @contextmanager
    def snapshot(self) -> Iterator[tuple[dict[str, Position], Iterable[tuple[str, bytes, bytes]]]]:
        with self.transaction() as db:
            positions = {log: Position.from_bytes(at) for log, at in db.execute("SELECT log, position FROM positions")}
            yield positions, db.execute("SELECT tbl, key, value FROM records")


def position_in(db: sqlite3.Connection, log: str) -> Position:
    row = db.execute("SELECT position FROM positions WHERE log = ?", [log]).fetchone()
    return Position.from_bytes(row and row[0])


def advance(db: sqlite3.Connection, log: str, span: Span) -> None:
    if position_in(db, log) != span.start:
        raise Moved
    db.execute("REPLACE INTO positions VALUES (?, ?)", [log, bytes(span.end)])


def value_in(db: sqlite3.Connection, table: str, key: bytes, place: str = "records") -> bytes | None:
    row = db.execute(f"SELECT value FROM {place} WHERE tbl = ? AND key = ?", [table, key]).fetchone()
    return row[0] if row else None


def write(db: sqlite3.Connection, m: Mutation, place: str = "records") -> None:
    if m.op is Op.TRUNCATE:
        db.execute(f"DELETE FROM {place} WHERE tbl = ?", [m.table])
    elif m.key is None:
        raise Reject(f"a delete in table {m.table!r} has no key, which a key-value store needs")
    elif m.op is Op.DELETE:
        db.execute(f"DELETE FROM {place} WHERE tbl = ? AND key = ?", [m.table, m.key])
    else:
        value = total(value_in(db, m.table, m.key, place), m) if m.op is Op.ADD else m.value
        db.execute(f"REPLACE INTO {place} VALUES (?, ?, ?)", [m.table, m.key, value])


def total(stored: bytes | None, m: Mutation) -> bytes:
    if stored is None or re.fullmatch(rb"[+-]?\d{1,63}", stored):
        before = int(stored or 0)
        after = before + int(m.value)
        if all(-(2**63) <= n < 2**63 for n in (before, after)):
            return b"%d" % after
    raise Reject(f"cannot add to key {m.key!r:.80} of table {m.table!r}: the sum is not a 64-bit integer")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    try:
        serve(SQLiteShard(sys.argv[1]), sys.argv[2], ready=lambda addr: print("serving on", addr, file=sys.stderr))
    except (Error, sqlite3.Error) as error:
        sys.exit(str(error))
