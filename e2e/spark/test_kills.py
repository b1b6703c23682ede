"""Results stay exact when each process is killed in the middle of a batch."""

import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from rig import ROOT, until

EPOCH = 1_800_000_000


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Rig:
    def __init__(self, log, folder):
        self.log, self.folder = log, folder
        self.random, self.entries, self.runs = random.Random(1), 0, 0
        self.words, self.sums = Counter(), Counter()
        self.start_job()

    def start_job(self):
        self.runs += 1
        command = [sys.executable, Path(__file__).with_name("job.py"), self.log.addr, self.folder, f"run-{self.runs}"]
        paths = os.pathsep.join(str(ROOT / "python" / name) for name in ("src", "tests"))
        self.job = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": paths}, start_new_session=True)

    def kill_job(self):
        os.killpg(self.job.pid, signal.SIGKILL)  # the driver's Python and JVM, and the executor
        self.job.wait()

    def until(self, condition):
        until(lambda: self.job.poll() is not None or condition(), timeout=180)
        assert self.job.poll() is None, "the job has failed"

    def line(self, later):
        """Times are out of order by less than the job's watermark."""
        at = EPOCH + self.entries + later + self.random.randrange(20)
        words, n = [f"w{self.random.randrange(50)}" for _ in range(5)], self.random.randrange(1000)
        self.words.update(words)
        self.sums[at - at % 10] += n
        return {"text": " ".join(words), "n": n, "at": datetime.fromtimestamp(at, UTC)}

    def feed(self, count, later=0):
        with self.log.client.producer() as producer:
            for _ in range(count):
                self.entries += 1
                producer.append_records("lines", [self.line(later) for _ in range(100)])

    def stop_in_a_batch(self):
        """Returns the executor, once it has a task half done and both queries have state from before."""
        self.until(lambda: self.log.holds() == {"words": self.entries, "windows": self.entries})
        for old in self.folder.glob("waiting-*"):
            old.unlink()
        (self.folder / "gate").touch()
        self.feed(15)
        self.until(lambda: any(self.folder.glob("waiting-*")))
        worker = int(next(self.folder.glob("waiting-*")).name.removeprefix("waiting-"))
        executor = parent(parent(worker))  # through Spark's Python daemon
        assert "CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_text()
        assert os.getpgid(executor) == self.job.pid
        return executor

    def go_on(self):
        (self.folder / "gate").unlink()

    def written_sums(self):
        """Reads only the files that Spark's sink has committed."""
        commits = self.folder.glob("sums/_spark_metadata/[0-9]*")
        uris = {json.loads(line)["path"] for commit in commits for line in commit.read_text().splitlines()[1:]}
        lines = [line for uri in uris for line in Path(url2pathname(urlparse(uri).path)).read_text().splitlines()]
        return sorted((row["start"], row["sum"]) for row in map(json.loads, lines))


@pytest.fixture
def rig(log, tmp_path):
    log.client.create_table("lines", {"text": "string", "n": "long", "at": "timestamp"})
    rig = Rig(log, tmp_path)
    yield rig
    (tmp_path / "gate").unlink(missing_ok=True)
    rig.kill_job()


def test_word_count_and_windows(rig, log):
    rig.feed(30)

    os.kill(rig.stop_in_a_batch(), signal.SIGKILL)
    rig.go_on()

    rig.stop_in_a_batch()
    log.kill()
    rig.go_on()
    log.start()

    rig.stop_in_a_batch()
    rig.kill_job()
    rig.go_on()
    rig.start_job()

    want = sorted(rig.sums.items())
    rig.feed(1, later=100)  # which closes every window before it
    rig.until(lambda: len(rig.written_sums()) >= len(want) and log.holds()["words"] == rig.entries)
    assert rig.written_sums() == want
    assert json.loads((rig.folder / "words.json").read_text()) == rig.words
