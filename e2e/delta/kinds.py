"""A table of each kind that LogPlayer writes, with the rows that any engine must find in it."""

import base64
import datetime
import json
import random
from decimal import Decimal

from logplayer import Client, delete
from rig import Daemon

COLUMNS = (
    "id:long,site:string,at:timestamp,price:decimal(9,2),tags:array<string>,"
    "who:struct<name:string,scores:map<string,integer>>,padding:string"
)
# Each name is also that of the table in the log. The large ones are past the size up to which a table is rewritten.
KINDS = {
    "small": {"rows": "latest"},
    "large": {"rows": "latest"},
    "large_days": {"rows": "latest", "partition_by": ["day(at)", "site"]},
    "changes_hours": {"partition_by": ["month(at)", "hour(at)"]},
    "in_lake": {"rows": "latest", "url": "delta://tables/{table}"},
}
START = datetime.datetime(2026, 1, 31, 23, 30, tzinfo=datetime.UTC)


class Kinds(Daemon):
    def __init__(self, folder):
        targets = [
            {"name": name, "url": f"delta://tables/{name}", "tables": [name], "commit_interval": "10ms"} | keys
            for name, keys in KINDS.items()
        ]
        super().__init__(folder, f"targets: {json.dumps(targets)}")
        self.client, self.random = Client(self.addr), random.Random(1)
        self.rows = {name: {} for name in KINDS}
        self.changes = dict.fromkeys(KINDS, 0)
        for name in KINDS:
            self.run("table", "create", name, "--columns", COLUMNS, "--key", "id")
            self.put(name, range(600), padding=9000 if name.startswith("large") else 0)
        self.change()

    def close(self):
        self.client.close()
        self.kill()

    def path(self, name):
        return str(self.folder / "tables" / name)

    def put(self, name, ids, padding=0):
        pick = self.random.choice
        rows = [
            {
                "id": n,
                "site": pick(["a/b c", "é%20", None]),
                "at": START + datetime.timedelta(minutes=pick([0, 60]), microseconds=n),
                "price": Decimal(self.random.randrange(-999, 999)) / 4,
                "tags": pick([None, [], ["x", None]]),
                "who": pick([None, {"name": str(n), "scores": {"k": n}}]),
                "padding": base64.b64encode(self.random.randbytes(padding)).decode(),
            }
            for n in ids
        ]
        with self.client.producer() as producer:
            producer.append_records(name, rows)
        self.rows[name] |= {row["id"]: row for row in rows}
        self.changes[name] += len(rows)

    def change(self):
        """Updates, adds and deletes rows of each table, and waits for them."""
        self.client.wait(timeout=60)
        for name, rows in self.rows.items():
            self.put(name, self.random.sample(range(620), 12))
            gone = self.random.sample(sorted(rows), 5)
            with self.client.producer() as producer:
                producer.append(*(delete(name, str(n)) for n in gone))
            for n in gone:
                del rows[n]
            self.changes[name] += len(gone)
        self.client.wait(timeout=60)

    def check(self, query):
        """Compares each table with what it should have. The function runs SQL on a path, as the table t."""
        for name, rows in self.rows.items():
            path, present = self.path(name), "t"
            if name.startswith("changes"):
                assert query(path, "SELECT count(*) AS n FROM t") == [{"n": self.changes[name]}]
                ages = (
                    "SELECT *, row_number() OVER (PARTITION BY _key ORDER BY _index DESC, _ordinal DESC) AS age FROM t"
                )
                present = f"(SELECT * FROM ({ages}) AS aged WHERE age = 1 AND _op = 'put') AS present"
            found = query(path, f"SELECT * FROM {present} ORDER BY id")
            assert [plain(row) for row in found] == [plain(rows[n]) for n in sorted(rows)], name
            for row in found:
                at = row["at"].astimezone(datetime.UTC)
                derived = {"at_day": at.date(), "at_month": f"{at:%Y-%m}", "at_hour": f"{at:%Y-%m-%d-%H}"}
                assert all(row.get(column, value) == value for column, value in derived.items())
            if name == "small":
                assert list(found[0]) == list(rows[min(rows)])
            if name.startswith("large"):  # which an engine may answer from the files' statistics
                answer = query(path, "SELECT count(*) AS n, min(id) AS least FROM t")
                assert answer == [{"n": len(rows), "least": min(rows)}]
        self.run("verify")


def plain(row):
    who = row["who"] and {"name": row["who"]["name"], "scores": dict(row["who"]["scores"])}
    return row["id"], row["site"], row["at"].timestamp(), row["price"], row["tags"], who, row["padding"]
