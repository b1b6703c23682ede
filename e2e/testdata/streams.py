"""Prints each stream of a pool's Delta table: as docs/pool.md sorts it, as it was committed, and its logs."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

lake = Path(sys.argv[1])
streams = defaultdict(lambda: {"sorted": [], "committed": [], "logs": []})

query = re.search(r"(?s)```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/pool.md").read_text())[1]
rows = pa.table(QueryBuilder().register("events", DeltaTable(lake)).execute(query).read_all())
for row in rows.select(["stream", "n", "_log"]).to_pylist():
    stream = streams[row["stream"]]
    stream["sorted"].append(row["n"])
    if stream["logs"][-1:] != [row["_log"]]:
        stream["logs"].append(row["_log"])

for commit in sorted(lake.glob("_delta_log/*.json")):
    for action in map(json.loads, commit.read_text().splitlines()):
        if action.get("add", {}).get("dataChange"):
            for row in pq.read_table(lake / action["add"]["path"], columns=["stream", "n"]).to_pylist():
                streams[row["stream"]]["committed"].append(row["n"])

json.dump(streams, sys.stdout)
