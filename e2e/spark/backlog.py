"""Times a backlog's way into typed columns, from LogPlayer and from Kafka. `make bench-spark` runs it.

backlog.py BROKER_JARS CONNECTOR_JARS
"""

import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import sessions
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logplayer import Client, put
from rig import ROOT, Daemon, free_address, listens, until

RECORDS, TASKS, TURNS = 3_000_000, 2, 3
# The events of the Yahoo streaming benchmark.
COLUMNS = dict.fromkeys(["user_id", "page_id", "ad_id", "ad_type", "event_type", "ip_address"], "string")
COLUMNS["event_time"] = "long"
SCHEMA = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())


def events() -> Iterator[str]:
    draw = random.Random(1)
    ids = [str(uuid.UUID(int=draw.getrandbits(128))) for _ in range(1000)]
    for n in range(RECORDS):
        kinds = draw.choice(["banner", "modal", "mail", "mobile"]), draw.choice(["view", "click", "purchase"])
        values = (*draw.choices(ids, k=3), *kinds, "1.2.3.4", 1_800_000_000_000 + n)
        yield json.dumps(dict(zip(COLUMNS, values, strict=True)), separators=(",", ":"))


@contextlib.contextmanager
def broker(jars: Path, folder: Path) -> Iterator[str]:
    addr, controller, config = free_address(), free_address(), folder / "server.properties"
    config.write_text(
        (ROOT / "bench/internal/kafka/server.properties").read_text()
        + f"listeners=PLAINTEXT://{addr},CONTROLLER://{controller}\ncontroller.quorum.voters=1@{controller}\n"
        + f"log.dirs={folder}/kafka\nauto.create.topics.enable=true\nnum.partitions={TASKS}\n"
    )
    java = ["java", "-Xmx1G", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{jars}/*"]
    storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "bG9ncGxheWVyLWJlbmNoIQ", "--config", str(config)]
    subprocess.run([*java, *storage], check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen([*java, "kafka.Kafka", str(config)]) as process:
        try:
            until(lambda: listens(addr), timeout=120)
            yield addr
        finally:
            process.kill()


@contextlib.contextmanager
def daemon(folder: Path, lines: list[str], per_entry: int) -> Iterator[str]:
    log = Daemon(folder / f"log-{per_entry}", "")
    try:
        with Client(log.addr) as client:
            client.create_table("events", COLUMNS)
            with client.producer() as producer:
                for at in range(0, len(lines), per_entry):
                    producer.append(*(put("events", None, line) for line in lines[at : at + per_entry]))
        yield log.addr
    finally:
        log.kill()


def drain(frame: DataFrame, folder: Path) -> float:
    """Returns the rows a second of a whole query, from its start. The sink takes every column."""
    began = time.monotonic()
    writer = frame.writeStream.trigger(availableNow=True)
    query = writer.start(format="noop", checkpointLocation=tempfile.mkdtemp(dir=folder))
    query.awaitTermination()
    seconds = time.monotonic() - began
    assert sum(progress.numInputRows for progress in query.recentProgress) == RECORDS
    return RECORDS / seconds


def compare(spark: SparkSession, folder: Path, kafka_addr: str, large: str, small: str) -> bool:
    kafka = {"kafka.bootstrap.servers": kafka_addr, "kafka.enable.metrics.push": "false"}
    lines = spark.read.text(str(folder / "events"))
    lines.write.options(**kafka, **{"kafka.batch.size": "1000000"}).save(format="kafka", topic="events")
    kafka |= {"subscribe": "events", "startingOffsets": "earliest"}

    def typed(frame: DataFrame) -> DataFrame:
        return frame.select(F.from_json(F.col("value").cast("string"), SCHEMA).alias("record")).select("record.*")

    def stream(addr: str, schema: str | None) -> DataFrame:
        options = {"addr": addr, "tables": "events", "reader": "bench", "tasks": str(TASKS)}
        return spark.readStream.load(format="logplayer", schema=schema, **options)

    ours = (spark.read.load(format="logplayer", schema=SCHEMA, addr=addr, tables="events") for addr in (large, small))
    frames = [typed(spark.read.load(format="kafka", **kafka)), *ours]
    assert len({frame.select(F.bit_xor(F.xxhash64(*COLUMNS))).collect()[0] for frame in frames}) == 1

    raw = spark.readStream.load(format="kafka", **kafka)
    streams = {
        "Kafka, with from_json": typed(raw),
        "LogPlayer, 1,000 records an entry": stream(large, SCHEMA),
        "LogPlayer, 1 record an entry": stream(small, SCHEMA),
        "LogPlayer, with its own 7 columns too": stream(large, None),
        "Kafka, values left as bytes": raw.select("value"),
    }
    turns = [[drain(frame, folder) for frame in streams.values()] for _ in range(1 + TURNS)][1:]  # one warms up
    rates = [sorted(each) for each in zip(*turns, strict=True)]
    medians = [statistics.median(each) for each in rates]
    for name, median, each in zip(streams, medians, rates, strict=True):
        print(f"{name:40}{median:11,.0f} rows/s ({each[0]:,.0f} to {each[-1]:,.0f}) {median / medians[0]:6.2f}x")
    return min(medians[1:4]) >= medians[0] / 2


def main(broker_jars: Path, connector_jars: Path) -> None:
    with contextlib.ExitStack() as running:
        folder, lines = Path(running.enter_context(tempfile.TemporaryDirectory())), list(events())
        (folder / "events").write_text("\n".join(lines))
        logs = [running.enter_context(daemon(folder, lines, per_entry)) for per_entry in (1000, 1)]
        kafka = running.enter_context(broker(broker_jars, folder))
        full_speed = {"spark.driver.extraJavaOptions": "", "spark.driver.extraClassPath": f"{connector_jars}/*"}
        spark = running.enter_context(sessions.start(folder, f"local[{TASKS}]", **full_speed))
        if not compare(spark, folder, kafka, *logs):
            sys.exit("LogPlayer falls short of half the rate of Kafka")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
