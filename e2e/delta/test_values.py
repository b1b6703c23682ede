"""Values and types, and queries that skip files by their statistics."""

import importlib
import json
import math
import operator
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest

from logplayer import delete, put, truncate
from rig import ROOT, until

COLUMNS = (
    "b:boolean,i8:byte,i16:short,i32:integer,i64:long,f:float,d:double,price:decimal(38,4),s:string,bin:binary,"
    "day:date,at:timestamp,local:timestamp_ntz,tags:array<array<string>>,m:map<string,struct<x:long>>,"
    "who:struct<name:string,pos:struct<x:double>>"
)
FULL = {
    "b": True,
    "i8": -128,
    "i16": 32767,
    "i32": -(2**31),
    "i64": 2**63 - 1,
    "f": 1.5,
    "d": -1e300,
    "price": Decimal("-1234567890123456789012345678901234.5678"),
    "s": "Zürich 😀\x00",
    "bin": b"\x00\xff",
    "day": date(1, 1, 1),
    "at": datetime(9999, 12, 31, 23, 59, 59, 999999, UTC),
    "local": datetime(1969, 12, 31, 23, 59, 59, 1),
    "tags": [["a", None, ""], [], None],
    "m": {"k": {"x": 1}, "": None, "e": {"x": None}},
    "who": {"name": "", "pos": None},
}


@pytest.mark.s3
def test_every_type_comes_back_also_after_compaction(lake):
    lake.create(COLUMNS)
    hollow = {"tags": [], "m": {}, "who": {"name": None, "pos": {"x": 2.0}}}
    batches = [[FULL], [{}], [FULL, {}, hollow], [hollow]] * 4
    with lake.client.producer() as producer:
        for batch in batches:
            producer.append_records("events", batch)
            lake.client.wait(producer.flush())
            if len(batch) == 3:
                lake.compact_at_once()
                assert lake.rows()[-3] == FULL | {"m": list(FULL["m"].items())}
    until(lambda: "OPTIMIZE" in lake.operations())
    assert len(lake.table().file_uris()) == 1
    want = [dict.fromkeys(FULL) | record for batch in batches for record in batch]
    assert lake.rows() == [row | {"m": None if row["m"] is None else list(row["m"].items())} for row in want]
    assert lake.column("i64", "WHERE who.pos.x > 1") == [None] * 8
    types = lake.types()
    assert [types[name] for name in list(FULL)[:13]] == [c.split(":")[1] for c in COLUMNS.split(",")[:7]] + [
        *("decimal(38,4)", "string", "binary", "date", "timestamp", "timestamp_ntz")
    ]


def test_protobuf_from_python(lake, tmp_path):
    proto = ROOT / "internal/row/record/testdata/all.proto"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{proto.parent}", f"--python_out={tmp_path}", proto.name]
    subprocess.run(protoc, check=True)
    sys.path.append(str(tmp_path))
    pb = importlib.import_module("all_pb2")
    lake.run("table", "create", "events", "--proto", proto)
    at = datetime(2026, 1, 31, 9, 30, 0, 123456, UTC)
    inner = pb.Inner(name="n", codes=[4000000000], labels={"a": "b"}, right=7)
    full = pb.All(u64=2**64 - 1, s32=-3, colour=pb.BLACK, maybe=0, at=at, inners=[inner, {}], packed=[-1, 2], far="x")
    full.by_number[5].leaf.bits.append(True)
    full.nothing.SetInParent()
    with lake.client.producer() as producer:
        producer.append_records("events", [full, pb.All()])
        producer.append_records("events", [{"text": "JSON beside it"}])
    lake.wait()
    first, empty, third = lake.rows()
    no_inner = {"name": "", "codes": [], "labels": [], "leaf": None, "left": None, "right": None}
    assert {name: value for name, value in first.items() if value != empty[name]} == {
        "u64": 2**64 - 1,
        "s32": -3,
        "colour": "BLACK",
        "maybe": 0,
        "at": at,
        "inners": [no_inner | {"name": "n", "codes": [4000000000], "labels": [("a", "b")], "right": 7}, no_inner],
        "packed": [-1, 2],
        "by_number": [(5, no_inner | {"leaf": {"weight": None, "bits": [True]}})],
        "nothing": True,
        "far": "x",
    }
    defaults = {"u64": 0, "text": "", "colour": "RED", "maybe": None, "packed": [], "inner": None, "number": None}
    assert {name: empty[name] for name in defaults} == defaults
    assert (third["text"], third["u64"]) == ("JSON beside it", None)


NOON = datetime(2026, 1, 31, 12, tzinfo=UTC)
AWKWARD = {
    "timestamp": [NOON + timedelta(microseconds=n) for n in (-1, 0, 1, 999, 1001)]
    + [datetime(1969, 12, 31, 23, 59, 59, 999001, UTC), FULL["at"]],
    "timestamp_ntz": [NOON.replace(tzinfo=None) + timedelta(microseconds=n) for n in (-1, 1, 999)],
    "string": ["", "a" * 40, "a" * 40 + "b", "a" * 31 + "\U0010ffff" * 3, "\U0010ffff" * 40, "é" * 5000, '"\\'],
    "double": [-math.inf, -0.5, 0.1, 1e-320, math.inf, math.nan, 7.0],
    "float": [math.nan, 0.10000000149011612, 3.0],
    "long": [-(2**63), 2**53 + 1, 2**63 - 1],
    "decimal(30,10)": [Decimal("-0.1"), Decimal("0.3"), Decimal("12345678901234567890.0123456789")],
    "date": [date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)],
    "boolean": [False, True],
    "binary": [b"", b"\xff"],
}
COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_filter_finds_every_row(lake, kind):
    values = AWKWARD[kind]
    files = [[v] for v in values] + [[v, None, values[i - 1]] for i, v in enumerate(values)] + [[None]]
    lake.create(f"v:{kind}")
    with lake.client.producer() as producer:
        for file in files:
            producer.append_records("events", [{"v": v} for v in file])
            lake.client.wait(producer.flush())
    stored, table = [v for file in files for v in file if v is not None], lake.table()
    for bound in (v for v in values if v == v):
        for sign, holds in COMPARISONS.items():
            found = table.to_pyarrow_table(filters=[("v", sign, bound)])
            assert found.num_rows == sum(holds(v, bound) for v in stored), (sign, bound)
            if kind != "binary":  # its SQL engine sorts NaN last
                name = {"long": "bigint", "timestamp_ntz": "timestamp"}.get(kind, kind)
                literal = f"CAST('{bound.isoformat() if 'time' in kind else bound}' AS {name})"
                if "time" in kind:
                    zone = 'Some("UTC")' if kind == "timestamp" else "None"
                    literal = f"arrow_cast('{bound.isoformat()}', 'Timestamp(Microsecond, {zone})')"
                want = sum(holds(v, bound) if v == v else ">" in sign for v in stored)
                assert len(lake.column("v", f"WHERE v {sign} {literal}")) == want, (sign, bound)
    assert len(lake.column("v", "WHERE v IS NULL")) == len(values) + 1


def test_statistics_let_a_reader_skip_files(lake):
    lake.create("n:long,s:string")
    for n in (1, 10, 20):
        lake.add({"n": n, "s": "x"}, {"n": n + 1, "s": ""})
    stats = lake.table().get_add_actions(flatten=True)
    assert sorted(zip(stats["min.n"].to_pylist(), stats["max.n"].to_pylist(), strict=True)) == [
        *((1, 2), (10, 11), (20, 21))
    ]
    files = [str(path) for path in lake.folder.parent.glob("my lake*/*.parquet")]
    footer = pq.ParquetFile(files[0]).metadata.row_group(0).column(8).statistics
    assert (footer.min, footer.max) == ("", "x")
    assert duckdb.execute("SELECT sum(n) FROM read_parquet(?) WHERE s = ''", [files]).fetchone() == (34,)


def test_files_of_many_pages_read_alike_everywhere_and_their_footers_are_right(lake):
    lake.create(COLUMNS)

    def record(n):
        k = n if n > 15_000 else n % 50  # so dictionaries give way to plain pages
        drifting = {
            "b": n % 3 == 0,
            "i16": k - 100,
            "i32": -k,
            "f": k / 2,
            "d": -k / 4 if k else 0.0,
            "price": Decimal(k - 20) / 100,
            "s": "é" * (n % 12) + str(k),
            "bin": k.to_bytes(2, "big"),
            "day": date(1969, 12, 1) + timedelta(k),
            "tags": [[str(k), None][: n % 3]] * (n % 4),
            "m": {str(n % 5): {"x": k}},
        }
        return {name: None if (n + i) % 7 == 0 else v for i, (name, v) in enumerate((FULL | drifting).items())} | {
            "i64": n
        }

    records = [record(n) for n in range(25_000)]
    with lake.client.producer() as producer:
        producer.append_records("events", records)
    lake.wait()
    want = [row | {"m": row["m"] and list(row["m"].items())} for row in records]
    assert lake.rows() == want
    [path] = lake.folder.parent.glob("my lake*/*.parquet")
    file = pq.ParquetFile(path)
    assert file.read(list(FULL)).to_pylist() == want
    names = [name for name in FULL if name != "at"]  # which DuckDB gives only with pytz
    query = f"SELECT {', '.join(names)} FROM read_parquet(?) ORDER BY i64"
    assert duckdb.execute(query, [str(path)]).fetchall() == [tuple(row[name] for name in names) for row in records]
    group = file.metadata.row_group(0)
    footers = {group.column(i).path_in_schema: group.column(i).statistics for i in range(group.num_columns)}
    for name in FULL.keys() - {"tags", "m", "who"}:
        values = [row[name] for row in records if row[name] is not None]
        footer = footers[name]
        assert (footer.min, footer.max, footer.null_count) == (min(values), max(values), len(records) - len(values))


def test_a_table_gains_columns_and_rescues(lake):
    lake.create("id:long,who:struct<name:string>")
    lake.add({"id": 1, "who": {"name": "a"}})
    lake.create("id:long,who:struct<name:string,age:integer>,note:string", "--rescue")
    lake.add({"id": "two", "who": {"age": 3, "pet": "cat"}, "note": "n"})
    first, second = lake.rows()
    assert first == {"id": 1, "who": {"name": "a", "age": None}, "note": None, "_rescued": None}
    assert json.loads(second.pop("_rescued")) == {"id": "two", "who/pet": "cat"}
    assert second == {"id": None, "who": {"name": None, "age": 3}, "note": "n"}
    assert lake.column("note", "WHERE who.age = 3") == ["n"]


def test_metadata_columns_and_tables_with_no_schema(lake):
    lake.create("id:long not null")
    with lake.client.producer() as producer:
        producer.append(put("events", "k", {"id": 1}), delete("events", "k"))
        producer.append(put("loose", None, {"any": "thing"}), truncate("events"))
    lake.wait()
    rows = lake.sql("SELECT * FROM t ORDER BY _index, _ordinal")
    assert all(abs(row.pop("_time") - datetime.now(UTC)) < timedelta(minutes=5) for row in rows)
    assert [tuple(row.values()) for row in rows] == [
        ("main", 1, 0, "events", "put", "k", 1, None),
        ("main", 1, 1, "events", "delete", "k", None, None),
        ("main", 2, 0, "loose", "put", None, None, '{"any":"thing"}'),
        ("main", 2, 1, "events", "truncate", None, None, None),
    ]


def test_numbers_are_times_in_their_columns_unit(lake):
    lake.create("at:timestamp,day:date")
    assert lake.post([{"at": 1517966773840}])[0] == 400
    lake.add({"at": "2018-02-07T01:26:13.840Z", "day": "2018-02-07"})
    lake.create("at:timestamp(ms),day:date(days)")
    lake.add({"at": 1517966773840, "day": 17569})
    assert lake.rows() == [{"at": datetime(2018, 2, 7, 1, 26, 13, 840000, UTC), "day": date(2018, 2, 7)}] * 2


def test_names_that_differ_by_case_get_a_column_each(lake):
    lake.client.create_table("a", {"code": "long"})
    lake.client.create_table("b", {"Code": "string"})
    with lake.client.producer() as producer:
        producer.append(put("a", None, {"code": 1}), put("b", None, {"Code": "x"}))
    lake.wait()
    assert lake.rows() == [{"code": 1, "Code_2": None}, {"code": None, "Code_2": "x"}]
    assert lake.table().metadata().configuration["logplayer.column.Code_2"] == "Code"
