"""Times a backlog's way into typed columns, from LogPlayer and from Kafka, and prints the rates as JSON.

scan.py BROKER_JARS CONNECTOR_JARS RECORDS ROUNDS LARGE SMALL

The last two are daemons with the same records, 1,000 to an entry and 1. Files go in the working directory.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logplayer.spark import LogPlayerDataSource

STRINGS = ["user_id", "page_id", "ad_id", "ad_type", "event_type", "ip_address"]
SCHEMA = "".join(f"{name} string, " for name in STRINGS) + "event_time long"
TASKS = len(os.sched_getaffinity(0))
PR_SET_PDEATHSIG = 1


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@contextlib.contextmanager
def broker(jars: str) -> Iterator[str]:
    """It may not listen yet, which Kafka's clients wait out."""
    addr, controller, config = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", Path("server.properties")
    config.write_text(
        (Path(__file__).parents[1] / "internal/kafka/server.properties").read_text()
        + f"listeners=PLAINTEXT://{addr},CONTROLLER://{controller}\ncontroller.quorum.voters=1@{controller}\n"
        + f"log.dirs=kafka\nauto.create.topics.enable=true\nnum.partitions={TASKS}\n"
    )
    java = ["java", "-Xmx1G", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{jars}/*"]
    storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "bG9ncGxheWVyLWJlbmNoIQ", "--config", str(config)]
    subprocess.run([*java, *storage], check=True, stdout=sys.stderr)
    with subprocess.Popen([*java, "kafka.Kafka", config], stdout=sys.stderr, preexec_fn=die_with_parent) as process:
        try:
            yield addr
        finally:
            process.kill()


def drain(frame: DataFrame, records: int) -> float:
    """Returns the rows a second of a whole query, from its start. The sink takes every column."""
    began = time.monotonic()
    writer = frame.writeStream.trigger(availableNow=True)
    query = writer.start(format="noop", checkpointLocation=tempfile.mkdtemp(dir=Path.cwd()))
    query.awaitTermination()
    seconds = time.monotonic() - began
    assert sum(progress.numInputRows for progress in query.recentProgress) == records
    return records / seconds


def sources(spark: SparkSession, kafka_addr: str, large: str, small: str) -> dict[str, DataFrame]:
    """Copies the records to Kafka, and returns a stream from each source."""
    kafka = {"kafka.bootstrap.servers": kafka_addr, "kafka.enable.metrics.push": "false"}
    ours = {"tables": "events", "tasks": str(TASKS)}
    records = spark.read.load(format="logplayer", schema=SCHEMA, addr=large, **ours)
    values = records.select(F.to_json(F.struct("*")).alias("value"))
    values.write.options(**kafka, **{"kafka.batch.size": "1000000"}).save(format="kafka", topic="events")
    kafka |= {"subscribe": "events", "startingOffsets": "earliest"}

    def typed(frame: DataFrame) -> DataFrame:
        return frame.select(F.from_json(F.col("value").cast("string"), SCHEMA).alias("record")).select("record.*")

    # This also warms up each way of reading.
    copies = [typed(spark.read.options(**kafka).load(format="kafka"))]
    copies.append(spark.read.load(format="logplayer", schema=SCHEMA, addr=small, **ours))
    assert len({copy.select(F.sum(F.hash(*copy.columns))).collect()[0] for copy in copies}) == 1

    def stream(addr: str) -> DataFrame:
        return spark.readStream.load(format="logplayer", schema=SCHEMA, addr=addr, reader="bench", **ours)

    raw = spark.readStream.options(**kafka).load(format="kafka")
    return {
        "Kafka, with from_json": typed(raw),
        "LogPlayer, 1,000 records an entry": stream(large),
        "LogPlayer, 1 record an entry": stream(small),
        "Kafka, values left as bytes": raw.select("value"),
    }


def main(broker_jars: str, connector_jars: str, records: str, rounds: str, large: str, small: str) -> None:
    builder = SparkSession.builder.config("spark.driver.extraClassPath", f"{connector_jars}/*")
    with broker(broker_jars) as kafka, builder.getOrCreate() as spark:
        spark.dataSource.register(LogPlayerDataSource)
        streams = sources(spark, kafka, large, small)
        drain(next(iter(streams.values())), int(records))  # so that the first source does not pay for a cold engine
        os.sync()
        turns = [{name: drain(frame, int(records)) for name, frame in streams.items()} for _ in range(int(rounds))]
    json.dump(
        [{"name": name, "rates": [turn[name] for turn in turns], "judged": "LogPlayer" in name} for name in streams],
        sys.stdout,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
