"""Prints a JSON object with the rows of each Delta table in a folder, in the log's order."""

import json
import os
import sys
from pathlib import Path

from deltalake import DeltaTable


def literal(value):
    """Returns a text that PostgreSQL reads as the value."""
    return "\\x" + value.hex() if isinstance(value, bytes) else str(value)


def rows(path):
    table = DeltaTable(path).to_pyarrow_table()
    return table.sort_by([("_index", "ascending"), ("_ordinal", "ascending")]).to_pylist()


json.dump({path.name: rows(path) for path in Path(sys.argv[1]).iterdir()}, sys.stdout, default=literal)
sys.stdout.flush()
os._exit(0)  # pyarrow's threads may abort an orderly exit
