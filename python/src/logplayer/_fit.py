"""Values that JSON can only write as strings, and the columns that would take such a string for text.

The daemon cannot tell the float NaN from the text "NaN", or bytes from their base64. So the producer
compares records that have such values with their table's columns.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from ._frames import native
from ._schema import Column

BYTES = (bytes, bytearray, memoryview)
_PLAIN = (str, int, bool, type(None))


class ColumnType(NamedTuple):
    kind: str
    parts: Mapping[str, "ColumnType"]
    """A struct's fields, an array's `element`, or a map's `key` and `value`."""

    def part(self, name: str) -> "ColumnType":
        return self if self is UNREGISTERED or self.kind == "json" else self.parts.get(name, UNKNOWN)


UNKNOWN = ColumnType("", {})
UNREGISTERED = ColumnType("unregistered", {})
"""Stands for a table that has no columns in the log, and for every part of its records."""


# A name in backticks, what follows a kind and does not matter here, a bracket, or a word.
_TOKEN = re.compile(r"(`(?:[^`]|``)+`(?=:))|\([^)]*\)| not null|([<>]|[^<>,:( ]+)")


def record_type(columns: Iterable[Column]) -> ColumnType:
    return ColumnType("struct", {c.name: _parse(_words(c.type)) for c in columns})


def _words(text: str) -> deque[str]:
    return deque(quoted or word for quoted, word in _TOKEN.findall(text) if quoted or word)


def _parse(words: deque[str]) -> ColumnType:
    kind, parts = words.popleft(), {}
    if kind in ("struct", "array", "map"):
        words.popleft()
        unnamed = iter(["element"] if kind == "array" else ["key", "value"])
        while words[0] != ">":
            name = words.popleft() if kind == "struct" else next(unnamed)
            if name[0] == name[-1] == "`":
                name = name[1:-1].replace("``", "`")
            parts[name] = _parse(words)
        words.popleft()
    return ColumnType(kind, parts)


class MisfitError(ValueError):
    """The path grows as the walk comes back up."""

    path = ""

    def __str__(self) -> str:
        return f"field {self.path.removeprefix('.')!r:.200}: {self.args[0]}"


class Fitter:
    """Copies records, with null for each NaN outside a float column, as pandas means it."""

    def __init__(self) -> None:
        self.met_unknown = False
        """A value whose column matters has had none, so the caller's columns may be out of date."""

    def fit(self, value: object, column: ColumnType) -> object:
        if isinstance(value, float):
            return value if math.isfinite(value) else self._not_finite(value, math.isnan(value), column)
        if isinstance(value, BYTES):
            self.met_unknown |= column is UNKNOWN
            if column.kind in ("string", "json"):
                raise MisfitError(f"bytes do not fit a {column.kind} column. Decode them, or use a binary column")
            return bytes(value)
        if isinstance(value, (list, tuple)):
            return self._items(value, UNKNOWN if column.kind == "struct" else column.part("element"))
        if isinstance(value, Mapping):
            return self._members(value, column)
        if isinstance(value, Decimal) and not value.is_finite():
            return self._not_finite(value, value.is_nan(), column)
        own = native(value)
        return value if own is value else self.fit(own, column)

    def _not_finite(self, value: object, is_nan: bool, column: ColumnType) -> object:
        self.met_unknown |= column is UNKNOWN
        if column is UNKNOWN or column.kind in ("float", "double"):
            return value
        if is_nan and column is UNREGISTERED:  # a target may still read it into a string column of its own
            raise MisfitError("NaN may be a number or a missing value. Register the table to tell which, or give None")
        if is_nan:
            return None
        if column.kind in ("string", "binary", "json"):  # the daemon refuses it for any other
            raise MisfitError(f"{value} does not fit a {column.kind} column")
        return value

    def _items(self, items: Iterable[object], column: ColumnType) -> list[object]:
        fitted: list[object] = []
        try:
            for item in items:
                fitted.append(item if type(item) in _PLAIN else self.fit(item, column))
        except MisfitError as misfit:
            misfit.path = f"[{len(fitted)}]{misfit.path}"
            raise
        return fitted

    def _members(self, members: Mapping[object, object], column: ColumnType) -> dict[object, object]:
        fitted = dict(members)
        is_map = column.kind == "map"
        for key, value in members.items():
            try:
                if is_map and type(key) not in _PLAIN and self.fit(key, column.part("key")) is None:
                    raise MisfitError("a map's key cannot be NaN")
                if type(value) not in _PLAIN:
                    fitted[key] = self.fit(value, column.part("value" if is_map else str(key)))
            except MisfitError as misfit:
                misfit.path = f".{key!s}{misfit.path}"
                raise
        return fitted
