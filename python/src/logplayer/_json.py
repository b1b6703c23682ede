"""Records as the JSON that a table takes."""

import base64
import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._errors import InvalidError
from ._fit import BYTES, UNKNOWN, Fitter
from ._frames import native


def _convert(value: object) -> object:
    """Returns what stands for a value that JSON lacks."""
    own = native(value)
    if own is not value:
        return own
    if isinstance(value, datetime):
        offset = value.utcoffset()
        if offset and offset % timedelta(minutes=1):  # RFC 3339 has no seconds in an offset
            value = value.astimezone(timezone.utc)
        return value.isoformat()
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, BYTES):
        return base64.b64encode(value).decode()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


def _convert_for_any_column(value: object) -> object:
    if isinstance(value, BYTES) or (isinstance(value, Decimal) and not value.is_finite()):
        raise ValueError("its column decides what it is sent as")
    return _convert(value)


def _encoder(convert: Callable[[object], object]) -> Callable[[object], str]:
    return json.JSONEncoder(
        ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":"), default=convert
    ).encode


_encode = _encoder(_convert)
_encode_for_any_column = _encoder(_convert_for_any_column)

_FAILURES = (TypeError, ValueError, RecursionError)
_MARK = "\x1e"
_ENCODED_MARK = f",{_encode(_MARK)},".encode()


class UnfittedJSON(bytes):
    """The JSON of a record that a producer has yet to compare with its table's columns."""

    record: object


def encode_records(
    records: Sequence[object], first_number: int, fit: Callable[[Sequence[object], int], Sequence[object]]
) -> list[bytes]:
    """Calls fit only for records whose JSON may depend on their table's columns."""
    values = _encode_together(_encode_for_any_column, records)
    if values is None:
        records = fit(records, first_number)
        values = _encode_together(_encode, records)
    return values or [encode_fitted(record, f"record {number}") for number, record in enumerate(records, first_number)]


def _encode_together(encode: Callable[[object], str], records: Sequence[object]) -> list[bytes] | None:
    """Setting the encoder up costs as much as a small record, so all go through it as one list, with
    marks between them. If a record holds the mark too, the count shows it."""
    marked: list[object] = [_MARK] * (2 * len(records) - 1)
    marked[::2] = records
    try:
        values = encode(marked).encode().split(_ENCODED_MARK)
        if len(values) == len(records):
            values[0] = values[0][1:]
            values[-1] = values[-1][:-1]
            return values
    except _FAILURES:
        pass
    return None


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Is for a record whose table is not known yet."""
    try:
        return _encode_for_any_column(record).encode()
    except _FAILURES:
        value = UnfittedJSON(encode_fitted(record))
    value.record = Fitter().fit(record, UNKNOWN)  # a copy, since the caller may go on to change its own
    return value


def encode_fitted(record: object, name: str = "the record") -> bytes:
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
    """The slow way: it converts what the encoder has no hook for, and names the field that is at fault."""
    value = native(value)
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
