"""Merges and alters a source's rows.

Values are never decoded and encoded again, so the result is spelled as the source would have spelled it, and as Go's
shard.MergeRow and shard.AlterRow do.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import NoReturn

from .._alteration import Alteration
from .._schema import Schema
from ._contract import Reject


def merge_row(stored: bytes, partial: bytes) -> bytes:
    """Returns a stored row with the value of a partial put laid over it. Raises Reject if either is no JSON object."""
    return _row_of(_members(stored, "the stored row") | _members(partial, "the partial row"))


def alter_row(alteration: Alteration, after: Schema) -> Callable[[bytes], bytes] | None:
    """Returns a function that turns a stored row into one of the schema that an AlterKind.CHANGE gives its table,
    or None if rows stay as they are. Keys always do. The function raises Reject for what is no JSON object."""
    previous = {column.name: alteration.previous(column) for column in after.columns}
    keeps_names = all(old and old.name == name for name, old in previous.items())
    before = alteration.before.columns if alteration.before else ()
    if keeps_names and len(previous) == len(before) and not alteration.relabels:
        return None
    defaults = _members(alteration.defaults, "the defaults of an alter") if alteration.defaults else {}
    relabels = [(r.column, _quote(r.old), _quote(r.new)) for r in alteration.relabels]

    def convert(row: bytes) -> bytes:
        stored = _members(row, "the stored row")
        members = {
            name: stored.get(old.name, "null") if old else defaults.get(name, "null") for name, old in previous.items()
        }
        for column, old_label, new_label in relabels:
            if previous.get(column) and members[column] == old_label:
                members[column] = new_label
        return _row_of(members)

    return convert


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# It only finds where a value ends. Python refuses to make an int of over 4,300 digits.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse_constant)
_PUNCTUATION = re.compile(r"[ \t\r\n]*([{}:,]?)[ \t\r\n]*")


def _members(row: bytes, what: str) -> dict[str, str]:
    """Returns each column's value as its JSON text, in order."""
    try:
        return _split(row.decode())
    except (ValueError, RecursionError):
        raise Reject(f"{what}: it is not a JSON object") from None


def _split(row: str) -> dict[str, str]:
    members: dict[str, str] = {}
    _, at = _skip(row, 0, "{")
    more = not row.startswith("}", at)
    while more:
        name, end = _DECODER.raw_decode(row, at)
        if row[at] != '"' or name in members:
            raise ValueError("a name is no string, or is there twice")
        name.encode()  # which fails for half of a surrogate pair
        _, start = _skip(row, end, ":")
        _, end = _DECODER.raw_decode(row, start)
        members[name] = row[start:end]
        mark, at = _skip(row, end, ",", "}")
        more = mark == ","
    return members


def _skip(row: str, at: int, *expected: str) -> tuple[str, int]:
    """Returns one of the expected marks, and where the next token begins."""
    match = _PUNCTUATION.match(row, at)
    if not match or match[1] not in expected:
        raise ValueError(f"expected one of {expected}")
    return match[1], match.end()


_quote = json.JSONEncoder(ensure_ascii=False).encode


def _row_of(members: Mapping[str, str]) -> bytes:
    return ("{" + ",".join(f"{_quote(name)}:{value}" for name, value in members.items()) + "}").encode()
