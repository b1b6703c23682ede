"""examples/adcounts, its Spark job and a plain loop count the same, while each kind of process is killed."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from collections import Counter

import pytest

from logplayer import put
from rig import BINARY, ROOT, free_address, listens, logplayer, until

EXAMPLE = ROOT / "examples/adcounts"


class Process:
    """It has a group of its own, so that a kill takes Spark's JVM with the driver's Python."""

    def __init__(self, *command, addr=None, **options):
        self.command, self.addr, self.options = [*command, *(["--listen", addr] if addr else [])], addr, options
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, start_new_session=True, **self.options)
        self.until(lambda: not self.addr or listens(self.addr))

    def until(self, condition):
        until(lambda: self.process.poll() is not None or condition(), timeout=180)
        assert self.process.poll() is None, f"{self.command} has exited"

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def start():
    with contextlib.ExitStack() as running:

        def start(*command, **options):
            process = Process(*command, **options)
            running.callback(process.kill)
            return process

        yield start


def config(name, addrs):
    """Returns one of the example's, with other addresses for its targets."""
    addrs = iter(addrs)
    return re.sub(r"127\.0\.0\.1:\d+", lambda _: next(addrs), (EXAMPLE / name).read_text())


def start_spark(start, folder, addr):
    quick = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir={folder}"
    env = {name: value for name, value in os.environ.items() if "SPARK" not in name} | {
        "PYSPARK_SUBMIT_ARGS": f"--properties-file '{EXAMPLE}/spark.conf' --master local[2] "
        f"--driver-java-options '{quick}' pyspark-shell",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT / "python/src"),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    return start(sys.executable, EXAMPLE / "spark_job.py", "--addr", addr, "spark", cwd=folder, env=env)


def plain_loop(ads, lines):
    campaigns, views = dict(line.split(",") for line in ads.splitlines()), Counter()
    assert Counter(campaigns.values()) == {str(campaign): 10 for campaign in range(100)}
    for event in map(json.loads, lines):
        if event["event_type"] == "view" and event["ad_id"] in campaigns:
            views[int(campaigns[event["ad_id"]]), event["event_time"] // 10_000 * 10] += 1
    return views


def reducers_views(reducers):
    views = {}
    for partition, reducer in enumerate(reducers):
        for row in map(json.loads, logplayer("dump", "--shard", reducer.addr).stdout.splitlines()):
            campaign, start = map(int, row["key"].split("/"))
            assert campaign % len(reducers) == partition
            views[campaign, start] = row["value"]
    return views


def test_same_counts_through_kills(start, start_log, tmp_path):
    subprocess.run(["go", "build", "-o", tmp_path, "./..."], cwd=EXAMPLE, check=True)
    ads = subprocess.check_output([tmp_path / "generate", "--ads"], text=True)
    (tmp_path / "ads.csv").write_text(ads)
    lines = subprocess.check_output([tmp_path / "generate", "--events", "60000"], text=True).splitlines()
    lines[-1] = json.dumps(json.loads(lines[0]) | {"event_type": "view"})  # a minute late
    lines[-2] = json.dumps(json.loads(lines[-1]) | {"ad_id": "in no campaign"})

    reducers = [start(BINARY, "shard", "--data", tmp_path / f"reducer-{i}", addr=free_address()) for i in range(2)]
    counts = start_log(config("counts.yaml", [reducer.addr for reducer in reducers]))
    mapper = [tmp_path / "mapper", "--output", counts.addr]
    mappers = [start(*mapper, "--name", f"mapper-{i}", addr=free_address(), cwd=tmp_path) for i in range(2)]
    events = start_log(config("events.yaml", [mapper.addr for mapper in mappers]))
    spark = start_spark(start, tmp_path, events.addr)
    unsent = (put("events", json.loads(line)["ad_id"], line) for line in lines)

    with events.client.producer() as producer:

        def feed(entries):
            for _ in range(entries):
                producer.append(*(next(unsent) for _ in range(100)))

        def settle():
            producer.flush()
            events.run("wait")
            counts.run("wait")

        def committed_by_spark():
            return events.holds().get("spark") == producer.flush()

        feed(100)
        spark.until(committed_by_spark)
        for victim in (mappers[0], reducers[1], counts, events):
            settle()  # so that the kill meets a process that is connected and has work coming
            feed(50)
            victim.kill()
            feed(50)
            victim.start()

        # Spark plans a batch in `offsets`, and notes its end in `commits`.
        def batches(folder):
            return len(list(tmp_path.glob(f"spark/checkpoint/{folder}/[0-9]*")))

        spark.until(committed_by_spark)
        feed(50)
        spark.until(lambda: batches("offsets") > batches("commits"))
        spark.kill()
        feed(50)
        spark.start()
        settle()
        spark.until(committed_by_spark)

    want = plain_loop(ads, lines)
    assert len(want) > 600
    assert reducers_views(reducers) == want
    with contextlib.closing(sqlite3.connect(tmp_path / "spark/views.db")) as db:
        assert {(campaign, at): count for campaign, at, count in db.execute("SELECT * FROM views")} == want
