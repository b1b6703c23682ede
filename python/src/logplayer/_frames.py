"""Arrow's tables and pandas' DataFrames as records, and the values of numpy and pandas as Python's own.

None of those packages is imported here. A program that has one of their values has imported the package already.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ._errors import InvalidError

# So many rows become Python objects at a time.
_ROWS = 2048

Records = list[dict[str, object]]


class Frame(Protocol):
    """Is how a type checker knows an Arrow table, batch or reader, or a DataFrame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def native(value: Any) -> object:
    """Returns what a value of numpy or pandas stands for. Any other comes back as it is."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if not numpy or not isinstance(value, (numpy.generic, numpy.ndarray)):
        return value
    if isinstance(value, numpy.ndarray):  # tolist would turn a time into its count of nanoseconds
        return native(value[()]) if value.ndim == 0 else list(value) if value.dtype.kind in "mM" else value.tolist()
    if value.dtype.kind in "mM" and numpy.isnat(value):
        return None
    if value.dtype.kind == "M":
        is_date = numpy.datetime_data(value.dtype)[0] in ("Y", "M", "W", "D")
        return str(numpy.datetime_as_string(value, unit="D" if is_date else "us"))
    return value.item() if value.dtype.kind in "biuf" and value.itemsize <= 8 else value


def frame_records(frame: Any) -> Iterator[Records] | None:
    """Returns the rows a few at a time, or None for anything that is not such a table."""
    arrow, pandas = sys.modules.get("pyarrow"), sys.modules.get("pandas")
    if arrow and isinstance(frame, (arrow.Table, arrow.RecordBatch, arrow.RecordBatchReader)):
        return _arrow_records(arrow, frame)
    if pandas and isinstance(frame, pandas.DataFrame):
        return _pandas_records(frame)
    return None


def _arrow_records(arrow: Any, frame: Any) -> Iterator[Records]:
    if isinstance(frame, arrow.Table):
        frame = frame.to_batches()
    for batch in [frame] if isinstance(frame, arrow.RecordBatch) else frame:
        for start in range(0, batch.num_rows, _ROWS):
            part = batch.slice(start, _ROWS)
            yield _records(part.schema.names, [_arrow_values(arrow, column) for column in part.columns], part.num_rows)


def _pandas_records(frame: Any) -> Iterator[Records]:
    """An index that has a name is data. One that has none only numbers the rows."""
    levels = [level for level, name in enumerate(frame.index.names) if name is not None]
    names = [str(name) for name in [*(frame.index.names[level] for level in levels), *frame.columns]]
    for start in range(0, len(frame), _ROWS):
        part = frame.iloc[start : start + _ROWS]
        columns = [*map(part.index.get_level_values, levels), *(column for _, column in part.items())]
        yield _records(names, [_pandas_values(column) for column in columns], len(part))


def _pandas_values(column: Any) -> list[Any]:
    """Goes by column, since a row of integers and floats would all become floats."""
    if hasattr(column.dtype, "pyarrow_dtype"):
        arrow = sys.modules["pyarrow"]
        return _arrow_values(arrow, arrow.array(column.array))
    if column.dtype.kind == "f" and column.hasnans:  # NaN is what a column of floats has for a missing value
        return [None if is_missing else value for value, is_missing in zip(column.tolist(), column.isna(), strict=True)]
    return list(column.tolist())


def _records(names: Sequence[str], columns: Sequence[Sequence[object]], count: int) -> Records:
    if len(set(names)) < len(names):
        raise InvalidError(f"two columns are named {next(name for name in names if names.count(name) > 1)!r}")
    if not names:
        return [{} for _ in range(count)]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _arrow_values(arrow: Any, array: Any) -> list[Any]:
    """Is to_pylist, which gives a map as a list of pairs, and without pandas fails on nanoseconds."""
    kind, types = array.type, arrow.types
    if isinstance(array, arrow.ChunkedArray):
        return [value for chunk in array.chunks for value in _arrow_values(arrow, chunk)]
    if types.is_dictionary(kind):
        return _arrow_values(arrow, array.dictionary_decode())
    if types.is_timestamp(kind):
        texts = array.view(arrow.timestamp(kind.unit)).cast(arrow.string()).to_pylist()
        return [text and text.replace(" ", "T") + ("Z" if kind.tz else "") for text in texts]
    values: Sequence[object]
    if types.is_struct(kind):
        children = [_arrow_values(arrow, child) for child in array.flatten()]
        values = _records([field.name for field in kind], children, len(array))
    elif types.is_map(kind) and len(array):
        offsets = array.offsets.to_pylist()
        keys, items = array.values.slice(offsets[0], offsets[-1] - offsets[0]).flatten()
        pairs = zip(_arrow_values(arrow, keys), _arrow_values(arrow, items), strict=True)
        values = [dict(itertools.islice(pairs, end - start)) for start, end in itertools.pairwise(offsets)]
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        elements = iter(_arrow_values(arrow, array.flatten()))
        values = [list(itertools.islice(elements, length or 0)) for length in array.value_lengths().to_pylist()]
    else:
        return list(array.to_pylist())
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)]
