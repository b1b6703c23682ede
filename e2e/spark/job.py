"""A running word count and an event-time window, with the executor in a process of its own.

job.py ADDR FOLDER RUN. While FOLDER/gate exists, tasks stop in the middle of an entry.
"""

import json
import os
import sys
import time
from pathlib import Path

import sessions
from pyspark.sql import functions as F

addr, folder, run = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
(folder / run).mkdir()
memory = {"spark.executor.memory": "512m", "spark.driver.memory": "512m"}
spark = sessions.start(folder / run, "local-cluster[1,2,512]", **memory)


@F.udf("boolean", useArrow=False)
def gate(ordinal):
    if ordinal == 50 and (folder / "gate").exists():
        (folder / f"waiting-{os.getpid()}").touch()
        while (folder / "gate").exists():
            time.sleep(0.01)
    return True


def lines(reader):
    frame = spark.readStream.load(format="logplayer", addr=addr, tables="lines", reader=reader, tasks=2, max_entries=20)
    return frame.where(gate("_ordinal"))


def write_counts(frame, number):
    (folder / "words.new").write_text(json.dumps(dict(frame.collect())))
    (folder / "words.new").replace(folder / "words.json")


words = lines("words").select(F.explode(F.split("text", " ")).alias("word")).groupBy("word").count()
words.writeStream.foreachBatch(write_counts).start(outputMode="complete", checkpointLocation=str(folder / "words"))

windows = lines("windows").withWatermark("at", "30 seconds").groupBy(F.window("at", "10 seconds")).agg(F.sum("n"))
windows = windows.select(F.unix_seconds("window.start").alias("start"), F.col("sum(n)").alias("sum"))
windows.writeStream.start(str(folder / "sums"), format="json", checkpointLocation=str(folder / "windows"))

spark.streams.awaitAnyTermination()
