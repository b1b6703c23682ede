import json
import os

import pytest
import sessions

from logplayer import Client, put
from rig import Daemon

for name in [name for name in os.environ if name.startswith("LOGPLAYER_")]:
    del os.environ[name]


class Log(Daemon):
    def __init__(self, folder, config, **client):
        super().__init__(folder, config)
        self.client = Client(self.addr, **client)

    def add(self, *entries, table="events"):
        """Each entry is a record, or a list of them."""
        with self.client.producer() as producer:
            for entry in entries:
                producer.append_records(table, entry if isinstance(entry, list) else [entry])

    def overfill(self):
        """Makes a log of 1 MiB trim all that it has."""
        with self.client.producer() as producer:
            for _ in range(30):
                producer.append(put("filler", None, "x" * 100_000))

    def holds(self):
        status = json.loads(self.run("status", "--json", check=False).stdout)
        return {hold["name"]: hold["index"] for hold in status["log"]["storage"]["holds"]}


@pytest.fixture
def start_log(tmp_path):
    logs = []

    def start(config="", **client):
        logs.append(Log(tmp_path / f"daemon-{len(logs)}", config, **client))
        return logs[-1]

    yield start
    for log in logs:
        log.client.close()
        log.kill()


@pytest.fixture
def log(start_log):
    return start_log()


@pytest.fixture(scope="session")
def spark_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(spark_folder):
    events = {"spark.eventLog.enabled": "true", "spark.eventLog.compress": "false", "spark.eventLog.dir": spark_folder}
    with sessions.start(spark_folder, "local[2]", **events) as spark:
        yield spark
