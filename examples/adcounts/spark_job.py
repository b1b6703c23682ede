"""The same job for Spark. It keeps the counts in FOLDER/views.db, and its checkpoint beside them."""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from logplayer.spark import LogPlayerDataSource


def count_views(spark: SparkSession, addr: str, ads: str) -> DataFrame:
    campaigns = spark.read.csv(ads, schema="ad_id string, campaign long").cache()
    columns = "ad_id string, event_type string, event_time long"
    tasks = spark.sparkContext.defaultParallelism
    return (
        spark.readStream.load(
            format="logplayer", schema=columns, addr=addr, tables="events", reader="spark", tasks=tasks
        )
        .where("event_type = 'view'")
        .join(F.broadcast(campaigns), "ad_id")
        .groupBy("campaign", F.window(F.timestamp_millis("event_time"), "10 seconds"))
        .count()
        .select("campaign", F.unix_seconds("window.start"), "count")
    )


def main(addr: str, ads: str, folder: Path) -> None:
    def store(changed: DataFrame, _batch: int) -> None:
        """The rows are totals, so a batch that Spark repeats does no harm."""
        with closing(sqlite3.connect(folder / "views.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS views (campaign, start, count, PRIMARY KEY (campaign, start))")
            db.executemany("REPLACE INTO views VALUES (?, ?, ?)", changed.collect())

    folder.mkdir(parents=True, exist_ok=True)
    spark = SparkSession.builder.getOrCreate()
    spark.dataSource.register(LogPlayerDataSource)
    writer = count_views(spark, addr, ads).writeStream.foreachBatch(store)
    writer.start(outputMode="update", checkpointLocation=str(folder / "checkpoint")).awaitTermination()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--addr", default="127.0.0.1:7600", help="the daemon that has the events")
    parser.add_argument("--ads", default="ads.csv", help="the file of ads and their campaigns")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    main(**vars(parser.parse_args()))
