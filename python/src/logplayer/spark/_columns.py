"""Columns, as the daemon and Spark name their types."""

import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from .._connection import Connection
from .._wire import rows_pb2, span_pb2


def of_tables(connection: Connection, tables: list[str]) -> StructType:
    request = rows_pb2.GetColumnsRequest(tables=tables)
    response = connection.call("Rows/GetColumns", request, rows_pb2.GetColumnsResponse)
    return from_arrow_schema(pa.ipc.open_stream(response.arrow).schema, prefer_timestamp_ntz=True)


def wanted(schema: StructType) -> list[span_pb2.Column]:
    """The daemon refuses a type that it does not have."""
    return [span_pb2.Column(name=field.name, type=_text(field.dataType, field.nullable)) for field in schema]


def _text(kind: DataType, nullable: bool = True) -> str:
    if isinstance(kind, StructType):
        text = (
            "struct<"
            + ",".join(f"{_quoted(field.name)}:{_text(field.dataType, field.nullable)}" for field in kind)
            + ">"
        )
    elif isinstance(kind, ArrayType):
        text = f"array<{_text(kind.elementType, kind.containsNull)}>"
    elif isinstance(kind, MapType):
        text = f"map<{_text(kind.keyType)},{_text(kind.valueType, kind.valueContainsNull)}>"
    else:
        text = str(kind.jsonValue())
    return text if nullable else f"{text} not null"


def _quoted(name: str) -> str:
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"
