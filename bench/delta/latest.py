"""Checks a table of present rows that the benchmark has filled, and times deltalake beside it.

Arguments: TABLE ROWS STEPS check|scan|merge [BATCH]... The table must have that many rows, whose steps have that sum.
Prints nanoseconds: for scan, those of the table and of a fresh one by turns; for merge, those of each batch.
"""

import json
import shutil
import sys
import time

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.json  # type: ignore[import-untyped]
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def check(path: str, rows: int, steps: int) -> None:
    query = "SELECT count(*) AS n, sum(id) AS ids, sum(step) AS steps FROM t"
    found = pa.table(QueryBuilder().register("t", DeltaTable(path)).execute(query).read_all()).to_pylist()
    wanted = [{"n": rows, "ids": rows * (rows - 1) // 2, "steps": steps}]
    if found != wanted:
        sys.exit(f"{path} has {found}, and not {wanted}")


def scan(path: str) -> int:
    """Opens the table, and reads every column of every row."""
    began = time.perf_counter_ns()
    for _ in pa.RecordBatchReader.from_stream(DeltaTable(path).scan()):
        pass
    return time.perf_counter_ns() - began


def merge(path: str, batch: str) -> int:
    table = DeltaTable(path)
    schema = pa.schema(table.schema().to_arrow())
    rows = pyarrow.json.read_json(batch, parse_options=pyarrow.json.ParseOptions(explicit_schema=schema))
    began = time.perf_counter_ns()
    merging = table.merge(rows, "t.id = s.id", source_alias="s", target_alias="t")
    merging.when_matched_update_all().when_not_matched_insert_all().execute()
    return time.perf_counter_ns() - began


def main(path: str, rows: int, steps: int, what: str, batches: list[str]) -> list[int]:
    check(path, rows, steps)
    if what == "check":
        return []
    fresh = f"{path}-fresh"
    write_deltalake(fresh, DeltaTable(path).scan())
    took = [merge(fresh, batch) for batch in batches]
    if what == "scan":
        took = [scan(each) for _ in range(3) for each in (path, fresh)]
    shutil.rmtree(fresh)
    return took


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], sys.argv[5:])))
