"""Every kind of Delta table, as Spark's own connector reads and keeps it."""

import kinds
import pytest
import sessions

from rig import ROOT


@pytest.fixture
def spark(tmp_path):
    settings = {
        "spark.driver.extraClassPath": ROOT / ".tools/spark-delta/*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
    }
    with sessions.start(tmp_path, "local[2]", **settings) as spark:
        yield spark


def test_every_kind_is_read_also_after_optimize_and_vacuum(spark, tmp_path):
    def query(path, sql):
        spark.read.format("delta").load(path).createOrReplaceTempView("t")
        return spark.sql(sql).toArrow().to_pylist()

    tables = kinds.Kinds(tmp_path / "daemon")
    try:
        tables.check(query)
        for name in kinds.KINDS:
            spark.sql(f"OPTIMIZE delta.`{tables.path(name)}`").collect()
            spark.sql(f"VACUUM delta.`{tables.path(name)}` RETAIN 0 HOURS").collect()
        tables.change()

        # Spark deletes through a deletion vector of its own, which LogPlayer must go on from.
        gone = min(tables.rows["large"])
        spark.sql(f"DELETE FROM delta.`{tables.path('large')}` WHERE id = {gone}").collect()
        tables.put("large", [gone])
        tables.restart()
        tables.change()
        tables.check(query)
    finally:
        tables.close()
