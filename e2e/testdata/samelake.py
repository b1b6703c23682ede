"""Compares a lake of present rows, as deltalake reads it, with the tables of its PostgreSQL source.

Arguments: URL FOLDER PATTERN, where the pattern is for the names of tables. Prints how many it has compared.
"""

import decimal
import json
import sys
from collections import Counter

import psycopg
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

TABLES = """SELECT nspname, relname, array(SELECT (attname, format_type(atttypid, atttypmod)) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum), c.oid::regclass::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_)' AND relname ~ %s"""


def text(value):
    """Returns a text that PostgreSQL reads as the value."""
    if isinstance(value, list):
        items = ("NULL" if item is None else json.dumps(text(item), ensure_ascii=False) for item in value)
        return "{" + ",".join(items) + "}"
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return None if value is None else str(value)


def compare(conn, path, columns, name):
    rows = pa.table(QueryBuilder().register("t", DeltaTable(path)).execute("SELECT * FROM t").read_all())
    own = [column for column in rows.column_names if column != "_rescued"]
    assert own == [column.replace(" ", "_") for column, _ in columns], f"{name} has the columns {own}"
    texts = []
    for row in rows.to_pylist():
        rescued = json.loads(row.pop("_rescued", None) or "{}", parse_float=str, parse_int=str)
        texts.append(
            [rescued.get(column, text(value)) for (column, _), value in zip(columns, row.values(), strict=True)]
        )
    casts = ", ".join(f"(r->>{i})::{kind}" for i, (_, kind) in enumerate(columns))
    got = Counter(conn.execute(f"SELECT ROW({casts})::text FROM json_array_elements(%s) r", [json.dumps(texts)]))
    want = Counter(conn.execute(f"SELECT ROW(r.*)::text FROM {name} r"))
    assert got == want, f"only the lake's {name} has {list(got - want)[:3]}, and it lacks {list(want - got)[:3]}"


with psycopg.connect(sys.argv[1]) as conn:
    tables = conn.execute(TABLES, [sys.argv[3]]).fetchall()
    for schema, table, columns, name in tables:
        compare(conn, f"{sys.argv[2]}/{schema}/{table.replace(' ', '~20')}", columns, name)
    print(len(tables))
