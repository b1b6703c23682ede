"""The SQLite shard, able to follow a source's migrations: python migrating_shard.py FILE HOST:PORT"""

import sqlite3
import sys
from collections.abc import Callable

from sqlite_shard import SQLiteShard, advance, value_in, write

from logplayer import AlterKind, Entry, InvalidError, Mutation, Op
from logplayer.shard import Abilities, Reject, Span, alter_row, merge_row, serve

# A copy's rows wait here, where no reader looks. They are as durable as the position.
COPIES = "CREATE TABLE IF NOT EXISTS copies (tbl TEXT, key BLOB, value BLOB NOT NULL, PRIMARY KEY (tbl, key))"


class MigratingShard(SQLiteShard):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.keeper.executescript(COPIES)

    def abilities(self) -> Abilities:
        return Abilities(merges=True, migrates=True)

    def apply(self, log: str, span: Span) -> None:
        with self.transaction("IMMEDIATE") as db:
            advance(db, log, span)
            for entry in span.entries:
                apply_entry(db, log, entry)

    def empty(self, log: str, span: Span) -> None:
        with self.transaction("IMMEDIATE") as db:
            advance(db, log, span)
            db.execute("DELETE FROM positions WHERE log != ?", [log])
            db.execute("DELETE FROM records")
            db.execute("DELETE FROM copies")


def apply_entry(db: sqlite3.Connection, log: str, entry: Entry) -> None:
    replaced: dict[int, bytes | None] = {}  # the row that a delete has taken out, by the ordinal of its put
    for m in entry.mutations:
        place = "copies" if m.copy else "records"
        if m.op is Op.ALTER:
            alter(db, m)
            continue
        if m.key is None and m.op is Op.PUT:  # filed under its place in the log
            m.key = f"{log}/{entry.index:020}/{m.ordinal:07}".encode()
        if m.key is not None and m.replaced:
            replaced = {m.ordinal + 1: value_in(db, m.table, m.key, place)}
        if m.key is not None and m.partial:
            stored = replaced[m.ordinal] if m.ordinal in replaced else value_in(db, m.table, m.key, place)
            if stored is None and m.copy:  # the copy has not come to this row yet
                continue
            if stored is None:
                raise Reject(f"table {m.table!r} has no row to merge a partial put into")
            m.value = merge_row(stored, m.value)
        write(db, m, place)


def alter(db: sqlite3.Connection, m: Mutation) -> None:
    try:
        alteration = m.alteration()
    except InvalidError as cause:
        raise Reject(cause) from None
    if alteration.kind is AlterKind.CHANGE:
        if alteration.before and m.schema:
            change(db, alteration.before.table, m.table, alter_row(alteration, m.schema))
        return
    if alteration.kind in (AlterKind.END_COPY, AlterKind.DROP):
        db.execute("DELETE FROM records WHERE tbl = ?", [m.table])
    if alteration.kind is AlterKind.END_COPY:
        db.execute("INSERT INTO records SELECT * FROM copies WHERE tbl = ?", [m.table])
    db.execute("DELETE FROM copies WHERE tbl = ?", [m.table])


def change(db: sqlite3.Connection, old_name: str, name: str, convert: Callable[[bytes], bytes] | None) -> None:
    if old_name != name:
        db.execute("DELETE FROM records WHERE tbl = ?", [name])
        db.execute("UPDATE records SET tbl = ? WHERE tbl = ?", [name, old_name])
    if convert:
        for key, row in db.execute("SELECT key, value FROM records WHERE tbl = ?", [name]):
            db.execute("UPDATE records SET value = ? WHERE tbl = ? AND key = ?", [convert(row), name, key])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    serve(MigratingShard(sys.argv[1]), sys.argv[2], ready=lambda addr: print("serving on", addr, file=sys.stderr))
