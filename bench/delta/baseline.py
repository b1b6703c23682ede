"""Checks a table that the benchmark has filled, and times deltalake writing the same rows.

Arguments: TABLE RECORDS STREAMS none|at-once|row-by-row. Prints the nanoseconds of each write.
"""

import json
import sys
import time

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from deltalake import DeltaTable, write_deltalake


def read(table: DeltaTable, columns: list[str]) -> pa.Table:
    """Returns one batch, in the plain Arrow types of the table's schema."""
    rows = table.to_pyarrow_table(columns=columns, engine="datafusion")
    schema = pa.schema(table.schema().to_arrow())
    return rows.cast(pa.schema([schema.field(name) for name in columns])).combine_chunks()


def check(table: DeltaTable, number: str, records: int, streams: int) -> None:
    """Each stream sent an equal run of the numbers from 0, so grouping by stream must sort them."""
    rows = read(table, [number, "_index", "_ordinal"])
    if rows.num_rows != records:
        sys.exit(f"the table has {rows.num_rows} rows, and {records} were sent")
    rows = rows.append_column("stream", pc.divide(rows[number], records // streams))
    rows = rows.sort_by([(name, "ascending") for name in ("stream", "_index", "_ordinal")])
    for expected, found in enumerate(rows[number].to_pylist()):
        if found != expected:
            sys.exit(f"record {found} is where record {expected} belongs")


def write(path: str, rows: pa.Table) -> int:
    began = time.perf_counter_ns()
    write_deltalake(path, rows, mode="append")
    return time.perf_counter_ns() - began


def main(path: str, records: int, streams: int, how: str) -> list[int]:
    table = DeltaTable(path)
    columns = [field.name for field in table.schema().fields if not field.name.startswith("_")]
    check(table, columns[0], records, streams)
    if how == "none":
        return []
    rows = read(table, columns)
    write(f"{path}-warm", rows.slice(0, 1000))
    if how == "row-by-row":
        return [write(f"{path}-rows", rows.slice(i, 1)) for i in range(min(records, 40))]
    # The faster of one batch and many.
    batched = pa.Table.from_batches(rows.to_batches(max_chunksize=8192))
    return [min(write(f"{path}-whole", rows), write(f"{path}-batched", batched))]


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])))
