"""A daemon that feeds a Delta table, and that table as another engine sees it."""

import json
import subprocess

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from logplayer import Client
from rig import Daemon, free_address, listens, until


class Lake(Daemon):
    def __init__(self, folder, path, url, log="main", interval="1ms", tables="*", more="", **keys):
        self.path, self.http = path, free_address()
        target = {"name": "lake", "url": url, "commit_interval": interval, "tables": [tables]} | keys
        super().__init__(folder, f"http: {self.http}\nlog: {{name: {log}}}\ntargets: [{json.dumps(target)}]\n{more}")
        until(lambda: listens(self.http))
        self.client = Client(self.addr)

    def create(self, columns, *flags):
        self.run("table", "create", "events", "--columns", columns, *flags)

    def post(self, body, query="", *flags, table="events"):
        """Returns the status and the answer."""
        if isinstance(body, list):
            body = "".join(json.dumps(record) + "\n" for record in body)
        url = f"http://{self.http}/v1/tables/{table}/records{query}"
        command = ["curl", "-sS", "--noproxy", "*", "-w", "%{http_code}", "--data-binary", "@-", *flags, url]
        body = body.encode() if isinstance(body, str) else body
        out = subprocess.run(command, input=body, capture_output=True, check=True).stdout
        return int(out[-3:]), json.loads(out[:-3]) if out.startswith(b"{") else out[:-3]

    def add(self, *records):
        """Appends one transaction, and waits for its commit."""
        status, answer = self.post(list(records))
        assert status == 200, answer
        self.wait()

    def wait(self):
        self.client.wait(timeout=60)

    def target(self):
        return json.loads(self.run("status", "--json", check=False).stdout)["targets"][0]

    def halt(self):
        """Returns why the target halts."""
        return until(lambda: (target := self.target())["state"] == "halted" and target["error"])

    def table(self):
        return DeltaTable(self.path)

    def compact_at_once(self):
        """Takes away the pause between rounds of merges. The table must be there."""
        pause = {"logplayer.compactionInterval": "interval 0 seconds"}
        self.table().alter.set_table_properties(pause, raise_if_not_exists=False)

    def sql(self, query):
        return pa.table(QueryBuilder().register("t", self.table()).execute(query).read_all()).to_pylist()

    def column(self, name, rest=""):
        return [row[name] for row in self.sql(f'SELECT "{name}" FROM t {rest}')]

    def rows(self):
        """The table's own columns in the log's order, through pyarrow."""
        rows = self.table().to_pyarrow_table().sort_by([("_index", "ascending"), ("_ordinal", "ascending")])
        return rows.drop_columns(["_log", "_index", "_ordinal", "_time", "_table", "_op", "_key"]).to_pylist()

    def types(self):
        return {f["name"]: f["type"] for f in json.loads(self.table().schema().to_json())["fields"]}

    def operations(self):
        return [commit["operation"] for commit in self.table().history()]
