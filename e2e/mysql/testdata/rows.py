"""Prints a Delta table's rows, each as its sorted columns with their values."""

import sys

import pyarrow
from deltalake import DeltaTable, QueryBuilder

table = pyarrow.table(QueryBuilder().register("t", DeltaTable(sys.argv[1])).execute("select * from t").read_all())
for row in table.to_pylist():
    print(" ".join(f"{name}={'NULL' if value is None else value}" for name, value in sorted(row.items())))
