"""Kills, rivals, restores and long logs."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from logplayer import put
from rig import until


def produce(lake, stream, until_done):
    """Appends numbered records until told to stop, and returns how many."""
    n = 0
    with lake.client.producer() as producer:
        while not until_done():
            producer.append_records("events", [{"stream": stream, "n": n + i} for i in range(20)])
            n += 20
            producer.flush()
    return n


def assert_counted(lake, counts):
    for stream, n in counts.items():
        assert lake.column("n", f"WHERE stream = '{stream}' ORDER BY _index, _ordinal") == list(range(n))


@pytest.mark.s3
def test_two_logs_feed_one_table_through_kills(start):
    lakes = {log: start(log=log) for log in ("east", "west")}
    for lake in lakes.values():
        lake.create("stream:string,n:long")
        lake.add({})
    lake.compact_at_once()
    done = []
    with ThreadPoolExecutor(2) as threads:
        running = {log: threads.submit(produce, lake, log, lambda: done) for log, lake in lakes.items()}
        try:
            while True:
                for lake in lakes.values():
                    version = lake.table().version()
                    until(lambda: lake.table().version() > version + 3)  # noqa: B023
                    time.sleep(random.random() / 50)
                    lake.kill()
                    assert lake.sql("SELECT count(n) - count(DISTINCT concat(stream, n)) AS d FROM t WHERE n >= 0") == [
                        {"d": 0}
                    ]
                    lake.start()
                if version > 250:
                    break
        finally:
            done.append(True)
    for lake in lakes.values():
        lake.wait()
    assert_counted(lake, {log: future.result() for log, future in running.items()})
    assert "OPTIMIZE" in lake.operations()


def test_ten_thousand_commits(lake):
    lake.create("n:long")
    lake.add({"n": -1})
    lake.kill()
    # Most are written here, which is much quicker than syncing each.
    log = Path(lake.path, "_delta_log")
    for version in range(1, 9900):
        (log / f"{version:020}.json").write_text(json.dumps({"txn": {"appId": "other", "version": version}}))
    lake.start()
    for n in range(210):
        lake.add({"n": n})
    last = until(lambda: sorted(log.glob("*101??.checkpoint.parquet")))[-1].name
    lake.kill()
    for file in log.glob("0*"):
        if file.name[:20] < last[:20]:
            file.unlink()
    assert lake.table().transaction_version("logplayer/v1/index/main") == 211
    assert lake.table().transaction_version("other") == 9899
    lake.start()
    lake.add({"n": 210})
    assert lake.column("n", "ORDER BY _index") == list(range(-1, 211))


@pytest.mark.s3
@pytest.mark.parametrize("while_down", [False, True])
def test_a_restore_halts_the_target(lake, while_down):
    lake.create("n:long")
    for n in range(3):
        lake.add({"n": n})
    if while_down:
        lake.kill()
    lake.table().restore(0)
    lake.table().create_checkpoint()
    if while_down:
        lake.start()
    assert "version 3 of its table is a RESTORE" in lake.halt()
    assert f"logplayer target seek lake 1 --addr {lake.addr}." in lake.halt()
    assert lake.post([{"n": 3}])[0] == 200
    assert lake.run("wait", check=False).returncode == 1
    assert lake.rows() == [{"n": 0}]
    lake.run("target", "seek", "lake", "1", "--yes")
    lake.wait()
    assert lake.rows() == [{"n": n} for n in range(4)]


def test_a_restore_still_halts_once_its_commit_is_cleaned_up(lake):
    lake.create("n:long")
    lake.add({"n": 0})
    lake.table().alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    lake.add({"n": 1})
    lake.table().restore(1)
    assert "is a RESTORE" in lake.halt()
    lake.kill()
    lake.table().alter.set_table_description("a later commit")
    lake.table().create_checkpoint()
    lake.table().cleanup_metadata()
    assert "RESTORE" not in lake.operations()
    lake.start()
    assert "a RESTORE may have taken out rows" in lake.halt()
    lake.run("target", "seek", "lake", str(max(lake.column("_index"))), "--yes")
    lake.wait()
    assert lake.rows() == [{"n": 0}, {"n": 1}]


def test_reseed_rebuilds_the_table(lake):
    lake.create("n:long")
    lake.add({"n": 1}, {"n": 2})
    lake.table().delete("n = 1")
    lake.run("target", "reseed", "lake", "--yes")
    lake.wait()
    assert lake.rows() == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("tables", ["events", "*"])
def test_an_idle_table_gets_no_commits(start, tables):
    lake = start(tables=tables)
    lake.create("n:long")
    lake.add({"n": 1})
    with lake.client.producer() as producer:
        for n in range(200):
            producer.append(*[put("elsewhere", None, {"n": n})] * (tables != "*"))
            producer.flush()
    until(lambda: lake.target()["index"] == 201)
    assert lake.table().version() == 0
    lake.wait()
    lake.wait()
    assert lake.table().transaction_version("logplayer/v1/index/main") == 201
    assert lake.table().version() <= 2
