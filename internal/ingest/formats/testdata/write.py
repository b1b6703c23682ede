"""Writes the samples in this folder. It needs pyarrow and fastavro."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

NANOS = 1709633472123456789  # 2024-03-05 10:11:12.123456789


def write_parquet() -> None:
    item = pa.struct([("n", pa.int32()), ("tags", pa.list_(pa.string()))])
    columns = {
        "i8": ([-128, 1, None], pa.int8()),
        "i64": ([-(2**63), 2**63 - 1, None], pa.int64()),
        "u32": ([2**32 - 1, 0, None], pa.uint32()),
        "u64": ([2**64 - 1, 0, None], pa.uint64()),
        "f32": ([0.1, -math.inf, None], pa.float32()),
        "f64": ([math.nan, 1e-320, None], pa.float64()),
        "ok": ([True, False, None], pa.bool_()),
        "cents": ([Decimal("-0.05"), Decimal("1234567.89"), None], pa.decimal128(9, 2)),
        "wide": ([Decimal("-" + "9" * 40 + ".5"), Decimal(0), None], pa.decimal256(41, 1)),
        "text": (['Zü"rich', "", None], pa.string()),
        "raw": ([b"\xff\x00", b"", None], pa.binary()),
        "id": ([uuid.UUID(int=1).bytes, None, None], pa.uuid()),
        "day": ([dt.date(1, 1, 1), dt.date(1969, 12, 31), None], pa.date32()),
        "clock": ([dt.time(23, 59, 59, 1), dt.time(), None], pa.time64("us")),
        "at": ([-1, NANOS // 10**6, None], pa.timestamp("ms", "Europe/Berlin")),
        "local": ([NANOS, -1, None], pa.timestamp("ns")),
        "items": ([[{"n": 1, "tags": ["a", None]}, None, {"n": None, "tags": []}], [], None], pa.list_(item)),
        "counts": ([[(1, [2, 3]), (-4, None)], [], None], pa.map_(pa.int32(), pa.list_(pa.int64()))),
    }
    table = pa.table({name: pa.array(*column) for name, column in columns.items()})
    small = {"store_schema": False, "write_statistics": False}
    pq.write_table(table, "types.parquet", row_group_size=2, write_page_checksum=True, **small)
    encodings = {
        **dict.fromkeys(["i8", "i64", "u32", "u64", "day"], "DELTA_BINARY_PACKED"),
        **dict.fromkeys(["f32", "f64", "cents"], "BYTE_STREAM_SPLIT"),
        "text": "DELTA_BYTE_ARRAY",
        "raw": "DELTA_LENGTH_BYTE_ARRAY",
        "ok": "RLE",
    }
    second = {"data_page_version": "2.0", "use_dictionary": False, "store_decimal_as_integer": True}
    pq.write_table(table, "types-v2.parquet", compression="none", column_encoding=encodings, **second, **small)
    pq.write_table(table.select(["at", "local"]), "int96.parquet", use_deprecated_int96_timestamps=True, **small)
    nulls = pa.ListArray.from_arrays([0, 10**7], pa.nulls(10**7, pa.int8()))
    pq.write_table(pa.table({"a": nulls}), "long-list.parquet", compression="zstd", **small)
    pq.write_table(pa.table({"a": [b"x" * (80 << 20)]}), "large-page.parquet", compression="zstd", **small)


def write_avro() -> None:
    def logical(base: str, name: str, **more: object) -> dict[str, object]:
        return {"type": base, "logicalType": name, **more}

    def record(name: str, **fields: object) -> dict[str, object]:
        return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}

    schema = record(
        "shop.Order",
        id="long",
        note=["null", "string"],
        either=["null", "int", "string"],
        ratio="float",
        score="double",
        ok="boolean",
        raw="bytes",
        price=logical("bytes", "decimal", precision=20, scale=2),
        day=logical("int", "date"),
        clock=logical("int", "time-millis"),
        at=logical("long", "timestamp-micros"),
        local=logical("long", "local-timestamp-millis"),
        nanos=logical("long", "timestamp-nanos"),
        size={"type": "enum", "name": "Size", "symbols": ["S", "L"]},
        sizes={"type": "map", "values": {"type": "array", "items": "Size"}},
        chain=record("Link", n="int", next=["null", "Link"]),
    )
    first = {
        "id": -(2**63),
        "note": "Zürich",
        "either": 7,
        "ratio": 0.1,
        "score": -math.inf,
        "ok": True,
        "raw": b"\xff\x00",
        "price": Decimal("-123456789012345678.05"),
        "day": -1,
        "clock": 1,
        "at": -1,
        "local": NANOS // 10**6,
        "nanos": NANOS,
        "size": "L",
        "sizes": {"a": ["S", "L"], "b": []},
        "chain": {"n": 1, "next": {"n": 2, "next": None}},
    }
    second = first | {"id": 2, "note": None, "either": "x", "sizes": {}, "chain": {"n": 3, "next": None}}
    for codec in ("null", "deflate", "bzip2"):
        with open(f"types-{codec}.avro", "wb") as file:
            fastavro.writer(file, schema, [first, second], codec=codec, sync_interval=1)


write_parquet()
write_avro()
