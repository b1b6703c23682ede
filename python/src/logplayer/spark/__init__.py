"""The log as a data source of Spark 4.2 or later. It needs the package's extra `spark`.

spark.dataSource.register(LogPlayerDataSource)
spark.readStream.format("logplayer").option("tables", "events").option("reader", "my-job").load()
"""

from ._source import LogPlayerDataSource

__all__ = ["LogPlayerDataSource"]
