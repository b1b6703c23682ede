"""Files from other programs' writers, through `append` and HTTP, as deltalake reads them back."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import os
import re
import subprocess
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from lake import Lake

from rig import BINARY, ROOT, until

SAMPLES = ROOT / "internal/ingest/formats/testdata"
UTC = dt.timezone.utc
PARQUET = ("", "-H", "Content-Type: application/vnd.apache.parquet")


def infer(lake: Lake, path: Path) -> str:
    return lake.run("table", "create", "events", "--infer", path).stdout.strip()


def typed_rows(count: int) -> pa.Table:
    def each(kind: pa.DataType, value: Callable[[int], object]) -> pa.Array:
        return pa.array([None if n % 7 == 3 else value(n) for n in range(count)], kind)

    item = pa.struct([("n", pa.int32()), ("tags", pa.list_(pa.string()))])
    moment = dt.datetime(1969, 12, 31, 23, 59, 59, 999999)
    return pa.table(
        {
            "id": each(pa.int64(), lambda n: (2**63 - 1 - n) * (-1) ** n),
            "small": each(pa.int32(), lambda n: (2**31 - 1 - n) * (-1) ** n),
            "big": each(pa.uint64(), lambda n: 2**64 - 1 - n),
            "ok": each(pa.bool_(), lambda n: n % 3 == 0),
            "ratio": each(pa.float32(), lambda n: n / 7),
            "price": each(pa.decimal128(38, 9), lambda n: Decimal(f"-{'9' * 25}{n}.000000001")),
            "name": each(pa.string(), lambda n: f'Zürich "{n // 2}"'),
            "raw": each(pa.binary(), lambda n: bytes([n % 256]) * (n % 5)),
            "day": each(pa.date32(), lambda n: dt.date(1500, 1, 1) + dt.timedelta(n * 400)),
            "at": each(pa.timestamp("us", "UTC"), lambda n: moment.replace(tzinfo=UTC) + dt.timedelta(n)),
            "local": each(pa.timestamp("ns"), lambda n: moment - dt.timedelta(n)),
            "items": each(pa.list_(item), lambda n: [{"n": i, "tags": ["a", None][:i]} for i in range(n % 4)]),
            "counts": each(pa.map_(pa.int32(), pa.float64()), lambda n: [(i, i / 3) for i in range(n % 3)]),
        }
    )


def test_parquet_in_every_codec_and_encoding(lake: Lake, tmp_path: Path) -> None:
    table = typed_rows(300)
    deltas = dict.fromkeys(["id", "small", "big"], "DELTA_BINARY_PACKED")
    deltas |= {"name": "DELTA_BYTE_ARRAY", "raw": "DELTA_LENGTH_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT"}
    ways = [{"compression": codec} for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4")] + [
        {"data_page_version": "2.0", "use_dictionary": False, "column_encoding": deltas},
        {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
        {"row_group_size": 70, "data_page_size": 1, "write_batch_size": 9, "dictionary_pagesize_limit": 100},
    ]
    paths = [tmp_path / f"{n}.parquet" for n in range(len(ways))]
    for path, way in zip(paths, ways, strict=True):
        pq.write_table(table, path, **way)
    assert "big:decimal(20,0)" in infer(lake, paths[0])
    lake.run("append", "--table", "events", *paths)
    assert lake.post(paths[1].read_bytes(), *PARQUET)[1]["records"] == 300
    status, answer = lake.post((SAMPLES / "large-page.parquet").read_bytes(), *PARQUET)
    assert status == 413 and "limit of 64 MiB" in answer["error"]
    lake.wait()
    local = table.schema.get_field_index("local")
    want = table.set_column(local, "local", table["local"].cast(pa.timestamp("us"))).to_pylist()
    assert lake.rows() == want * (len(ways) + 1)


def test_avro(lake: Lake) -> None:
    path = SAMPLES / "types-deflate.avro"
    infer(lake, path)
    lake.run("append", "--table", "events", path)
    assert lake.post(path.read_bytes(), "", "-H", "Content-Type: application/avro")[0] == 200
    lake.wait()
    rows = lake.rows()
    assert rows[:2] == rows[2:]
    want = {
        "id": -(2**63),
        "either": "7",
        "raw": b"\xff\x00",
        "price": Decimal("-123456789012345678.05"),
        "at": dt.datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        "nanos": "2024-03-05T10:11:12.123456789Z",
        "sizes": [("a", ["S", "L"]), ("b", [])],
        "chain": {"n": 1, "next": '{"n":2,"next":null}'},
    }
    assert {name: rows[0][name] for name in want} == want


def test_csv_and_json_in_their_forms_give_the_same_rows(lake: Lake, tmp_path: Path) -> None:
    records = [
        {"id": 2**63 - 1, "zip": "08000", "price": 1.5, "ok": True, "day": "2024-01-31", "note": 'a, "b"\nü'},
        {"id": 2, "zip": "10115", "price": None, "ok": False, "day": "2024-02-01", "note": None},
    ]

    def table(dialect: str) -> str:
        out = io.StringIO()
        csv.writer(out, dialect).writerows([records[0].keys(), *(record.values() for record in records)])
        return out.getvalue()

    german = f'Orders;;\n\nID;Zip;Price;OK;Day;Note;\n{2**63 - 1};08000;1,5;TRUE;31.01.2024;"a, ""b""\nü";\n'
    files = {
        "clean.csv": table("excel").encode(),
        "quoted.csv.bz2": bz2.compress(table("unix").encode()),
        "unicode.tsv": table("excel-tab").encode("utf-16"),
        "german.csv": (german + "2;10115;;FALSE;01.02.2024;;\n").encode("utf-8-sig"),
        "array.json": json.dumps(records, indent=2).encode(),
        "joined.json.zst": pa.compress("".join(map(json.dumps, records)).encode(), "zstd", asbytes=True),
        "lines.jsonl.gz": gzip.compress("\n".join(map(json.dumps, records)).encode()),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert infer(lake, tmp_path / "clean.csv") == "id:long,zip:string,price:double,ok:boolean,day:date,note:string"
    lake.run("append", "--table", "events", *(tmp_path / name for name in files))
    assert lake.post(files["array.json"])[0] == 200
    assert lake.post(files["joined.json.zst"], "", "-H", "Content-Encoding: zstd")[0] == 200
    assert "Orders" in lake.post(files["german.csv"], "", "-H", "Content-Type: text/csv")[1]["warning"]
    lake.wait()
    want = [record | {"day": dt.date.fromisoformat(record["day"])} for record in records]
    assert lake.rows() == want * (len(files) + 3)


def test_what_is_no_record_becomes_a_dead_letter(start: Callable[..., Lake]) -> None:
    lake = start(tables="refused")
    lake.create("id:long,day:date", "--rescue", "--dead-letters", "refused")
    command = [BINARY, "append", "--addr", lake.addr, "--table", "events", "--producer", "device"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as device:
        for count, line in enumerate([b'{"id":1}', b"[boot] \xff", b'{"id":"cut', b'{"id":2,"new":1}'], 1):
            device.stdin.write(line + b"\n")
            until(lambda count=count: lake.run("read").stdout.count("\n") == count)
        summary = device.communicate()[1].decode()
    assert "1 record had fields that went to _rescued; 2 records went to the dead-letter table refused" in summary

    request = ("id,day\n3,\n4\nfive,\n6,01/02/2024\n", "", "-H", "Content-Type: text/csv", "-H", "Idempotency-Key: k")
    assert lake.post(*request)[1].items() >= {"records": 4, "rescued": 1, "dead": 2}.items()
    again = lake.post(*request)[1]
    assert again["retry"] and "line 3: the row has 1 cell" in again["warning"]
    (counts,) = json.loads(lake.run("status", "--json").stdout)["tables"]
    assert (counts["rescued"], counts["dead"]) == (2, 4)
    lake.wait()
    assert [row["record"] or row["bytes"] for row in lake.rows()] == [b"[boot] \xff", '{"id":"cut', "4", "6,01/02/2024"]


def test_columns_from_another_engines_table(lake: Lake, tmp_path: Path) -> None:
    write_deltalake(tmp_path / "theirs", pa.table({"id": [1], "tags": [["a"]]}))
    assert infer(lake, tmp_path / "theirs") == "id:long,tags:array<string>"


def test_the_example_in_the_docs(lake: Lake, tmp_path: Path) -> None:
    page = (ROOT / "docs/files.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    env = os.environ | {"LOGPLAYER_ADDR": lake.addr, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert f"`{result.stdout.splitlines()[0]}`" in page
    assert "january.csv was loaded before" in result.stderr
    assert [(row["zip"], row["price"], row["day"]) for row in lake.rows()] == [
        ("08000", 9.5, dt.date(2026, 1, 31)),
        ("10115", 12, dt.date(2026, 2, 1)),
    ]


def test_columns_in_the_folders_of_a_partitioned_dataset(lake: Lake, tmp_path: Path) -> None:
    rows = [{"id": 1, "city": city, "day": dt.date(2026, 1, 31)} for city in ("New York", "a/b=%20", None)]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "set", partition_cols=["city", "day"])
    files = sorted((tmp_path / "set").rglob("*.parquet"))
    assert lake.run("table", "create", "other", "--infer", files[0]).stdout.strip() == "id:long,day:string,city:string"
    lake.create("id:long,city:string,day:date")
    lake.run("append", "--table", "events", "--producer", "files", *files)
    lake.wait()
    assert lake.column("city", "ORDER BY city") == [row["city"] for row in rows]
    assert lake.column("day") == [dt.date(2026, 1, 31)] * 3


def test_a_named_range_index_and_text_for_a_binary_column(lake: Lake, tmp_path: Path) -> None:
    path = tmp_path / "frame.parquet"
    pd.DataFrame({"raw": ["John", "é"]}, index=pd.RangeIndex(10, 5, -3, name="id")).to_parquet(path)
    lake.create("id:long,raw:binary")
    lake.run("append", "--table", "events", path)
    lake.wait()
    assert lake.column("id", "ORDER BY id") == [7, 10]
    assert lake.column("raw", "ORDER BY id") == ["é".encode(), b"John"]
    pd.read_parquet(path).assign(part=[1, 2]).to_parquet(tmp_path / "set", partition_cols=["part"])
    assert "reset_index()" in lake.run("append", "--table", "events", *(tmp_path / "set").rglob("*.parquet")).stderr
