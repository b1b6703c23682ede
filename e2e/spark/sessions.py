"""Spark sessions that start quickly, listen only on loopback and write only into one folder."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from logplayer.spark import LogPlayerDataSource
from rig import ROOT


def start(folder, master, **settings):
    home = folder / "spark-home"  # where the workers of a local-cluster keep their files
    home.mkdir()
    for name in ("bin", "jars"):  # with "python", each new worker would compile pyspark from its zip
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    (home / "RELEASE").touch()
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_LOCAL_DIRS=str(folder),
        PYSPARK_PYTHON=sys.executable,
        PYTHONPATH=str(ROOT / "python/src"),
    )
    quick = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir={folder}"
    defaults = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    spark = SparkSession.builder.master(master).config(map=defaults | settings).getOrCreate()
    spark.dataSource.register(LogPlayerDataSource)
    return spark
