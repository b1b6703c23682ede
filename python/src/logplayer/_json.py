"""Records as the JSON that a table takes."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._errors import InvalidError


def _convert(value: object) -> object:
    """Returns what stands for a value that JSON lacks."""
    if isinstance(value, datetime):
        offset = value.utcoffset()
        if offset and offset % timedelta(minutes=1):  # RFC 3339 has no seconds in an offset
            value = value.astimezone(timezone.utc)
        return value.isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(value).decode()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":"), default=_convert
).encode

_FAILURES = (TypeError, ValueError, RecursionError)
_MARK = "\x1e"
_ENCODED_MARK = f",{_encode(_MARK)},".encode()


def encode_records(records: Sequence[Mapping[str, Any]], first_number: int) -> list[bytes]:
    """Setting the encoder up costs as much as a small record, so all go through it as one list, with
    marks between them. If a record holds the mark too, the count shows it."""
    marked: list[object] = [_MARK] * (2 * len(records) - 1)
    marked[::2] = records
    try:
        values = _encode(marked).encode().split(_ENCODED_MARK)
        if len(values) == len(records):
            values[0] = values[0][1:]
            values[-1] = values[-1][:-1]
            return values
    except _FAILURES:
        pass
    return [encode_record(record, f"record {number}") for number, record in enumerate(records, first_number)]


def encode_record(record: Mapping[str, Any], name: str = "the record") -> bytes:
    try:
        return _encode(record).encode()
    except _FAILURES:
        pass
    try:
        return _encode(_plain(record, "")).encode()
    except RecursionError:
        raise InvalidError(f"{name} contains itself, or is nested too deeply") from None
    except _FAILURES as cause:
        raise InvalidError(f"{name}: {cause}") from None


def _plain(value: object, path: str) -> object:
    """The slow way: it mends what the encoder has no hook for, and names the field that is at fault."""
    if isinstance(value, Mapping):
        return {_plain(k, path): _plain(v, f"{path}.{k}" if path else str(k)) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item, f"{path}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    try:
        if isinstance(value, str):
            value.encode()
        return value if value is None or isinstance(value, (str, int, float)) else _convert(value)
    except (TypeError, ValueError) as cause:
        raise InvalidError(f"field {path!r:.200}: {cause}") from None
