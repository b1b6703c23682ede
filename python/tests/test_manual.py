"""Runs the Python of docs/python.md. A line there that is only a comment is what the code prints."""

import re
import sqlite3
import subprocess
from contextlib import closing

from rig import ROOT, free_address, python


def test_the_manual(start_daemon, end_later, generated, tmp_path, monkeypatch):
    snippets = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())
    [shard] = [snippet for snippet in snippets if "\nserve(" in snippet]
    snippets.remove(shard)
    addr = free_address()
    assert shard.count("127.0.0.1:7700") == 1
    end_later(python("-c", shard.replace("127.0.0.1:7700", addr), cwd=tmp_path))
    monkeypatch.setenv("LOGPLAYER_ADDR", start_daemon(f'targets: [{{name: counts, url: "grpc://{addr}"}}]').addr)

    script = "\n".join(snippets)
    process = end_later(python("-c", script + "client.wait()", cwd=generated, stdout=subprocess.PIPE))
    assert process.communicate(timeout=60)[0].splitlines() == re.findall(r"(?m)^# (.*)", script)
    assert process.returncode == 0
    with closing(sqlite3.connect(tmp_path / "counts.db")) as db:
        counts = dict(db.execute("SELECT * FROM counts"))
    assert counts == {"events": 2502, "users": 2, "accounts": 1, "sessions": 1, "orders": 1}
