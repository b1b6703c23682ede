"""spark.readStream: batches, restarts from a checkpoint, and the hold."""

import json
import shutil

import pytest
from pyspark.errors import StreamingQueryException

from rig import ROOT, until


class Job:
    """A query that notes each batch's rows, and keeps its checkpoint from run to run."""

    def __init__(self, spark, folder):
        self.spark, self.checkpoint = spark, folder / "checkpoint"
        self.batches = []
        self.during_batch = lambda: None

    def writer(self, log, **options):
        options = {"addr": log.addr, "tables": "events", "reader": "job", "tasks": 2} | options
        frame = self.spark.readStream.load(format="logplayer", **options)
        return frame.writeStream.foreachBatch(self.note).option("checkpointLocation", str(self.checkpoint))

    def note(self, frame, number):
        rows = frame.collect()
        self.during_batch()
        self.batches.append(rows)

    def run(self, log, **options):
        """Reads what the log has now, and returns the indexes of each batch."""
        self.batches.clear()
        self.writer(log, **options).trigger(availableNow=True).start().awaitTermination()
        return self.indexes()

    def indexes(self):
        return [[row._index for row in rows] for rows in self.batches]


@pytest.fixture
def job(spark, tmp_path):
    yield Job(spark, tmp_path)
    for query in spark.streams.active:
        query.stop()


def fail():
    raise RuntimeError("the sink is down")


def test_the_limit_and_the_hold_through_restarts(job, log):
    log.add(*[{}] * 5)
    holds = []
    job.during_batch = lambda: (holds.append(log.holds()["job"]), log.add({}))
    assert job.run(log, first=2, max_entries=3) == [[2, 3, 4], [5]]  # and none that came since its start
    assert holds == [1, 4]
    assert log.holds() == {"job": 5}

    offset = json.loads((job.checkpoint / "offsets/1").read_text().splitlines()[-1])
    at = next(log.client.read(first=5)).position
    assert offset == {"log_id": f"{at.log_id:016x}", "timeline": f"{at.timeline:016x}", "index": 5}

    log.add(*[{}] * 3)
    job.during_batch = fail
    with pytest.raises(StreamingQueryException, match="the sink is down"):
        job.run(log, first=2, max_entries=2)
    assert log.holds() == {"job": 5}

    holds.clear()
    log.client.release("job")
    job.during_batch = lambda: holds.append(log.holds()["job"])
    assert job.run(log, first=2, max_entries=2) == [[6, 7], [8, 9], [10]]
    assert holds == [5, 7, 9]


def test_a_first_batch_that_is_run_again_starts_where_it_did(job, log):
    log.add({}, {})
    job.during_batch = fail
    with pytest.raises(StreamingQueryException, match="the sink is down"):
        job.run(log, first=2)
    log.add({})
    job.during_batch = lambda: None
    assert job.run(log, first="latest") == [[2], [3]]


def test_a_query_frees_the_log_that_its_hold_has_filled(job, start_log):
    log = start_log("log: {max_bytes: 1MiB}")
    log.add({})
    query = job.writer(log, first="latest", tables="*").start()
    until(lambda: job.batches)
    log.overfill()
    query.processAllAvailable()
    assert [index for batch in job.indexes() for index in batch] == list(range(2, 32))
    until(lambda: log.holds() == {"job": 31})


def test_a_table_gains_a_column(job, log):
    log.client.create_table("events", {"id": "long", "who": "struct<name:string>"})
    query = job.writer(log).start()
    until(lambda: job.batches)
    log.client.create_table("events", {"id": "long", "who": "struct<name:string,age:long>", "note": "string"})
    log.add({"id": 1, "who": {"name": "a", "age": 3}, "note": "new"})
    until(lambda: log.holds() == {"job": 1})
    query.stop()
    assert [row[7:] for rows in job.batches for row in rows] == [(1, ("a",))]

    log.add({"id": 2, "who": {"name": "b", "age": 4}, "note": "new"})
    job.run(log)
    assert [row[7:] for rows in job.batches for row in rows] == [(2, ("b", 4), "new")]


def test_a_table_that_is_registered_under_a_query_fails_it(job, log):
    query = job.writer(log).start()
    until(lambda: job.batches)
    log.client.create_table("events", {"id": "long"})
    log.add({"id": 1})
    with pytest.raises(StreamingQueryException, match=r"entry 1, record 1, .* none of the query's columns"):
        query.awaitTermination(60)
    job.run(log)
    assert job.batches[0][0].id == 1


def test_another_log_another_timeline_and_a_trimmed_range(job, start_log, tmp_path):
    log = start_log("log: {max_bytes: 1MiB}")
    log.add({})
    log.kill()
    shutil.copytree(log.data, tmp_path / "other")
    log.start()
    log.add({})
    assert job.run(log, hold=False) == [[1, 2]]
    assert log.holds() == {}

    def swap():
        log.kill()
        log.data.rename(tmp_path / "swap")
        (tmp_path / "other").rename(log.data)
        (tmp_path / "swap").rename(tmp_path / "other")
        log.start()

    def assert_fails(log, cause):
        with pytest.raises(StreamingQueryException, match=cause):
            job.run(log)
        assert (job.batches, log.holds()) == ([], {})

    another = start_log()
    another.add({}, {}, {})
    assert_fails(another, "has read another log")
    swap()
    log.add({}, {})
    assert_fails(log, "entry 2 is from another timeline")
    swap()
    log.overfill()
    assert_fails(log, "entry 3 is trimmed: the log now starts at")


def test_the_manual(spark, log, tmp_path, capsys):
    program = (ROOT / "docs/spark.md").read_text().split("```python\n")[1].split("```")[0]
    program = program.replace("127.0.0.1:7600", log.addr).replace('"checkpoint"', repr(str(tmp_path / "checkpoint")))
    printed = program.splitlines()[-1].removeprefix("# ")
    for want in (printed, printed.replace("2", "4").replace("1", "2")):
        exec(program, {})
        assert capsys.readouterr().out.strip() == want
