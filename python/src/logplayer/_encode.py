"""Transactions and batches in their wire form.

They are written by hand: generated classes would copy each value twice more, and cost an object for
each record. The tests parse what this writes with those classes.
"""

import functools
import re
from collections.abc import Iterable

from . import _limits
from ._errors import InvalidError
from ._mutation import Mutation, Op

# Tags: a field's number and wire type.
_TABLE, _OP, _KEY, _VALUE, _PARTITION, _ALL_PARTITIONS, _SCHEMA = (bytes([t]) for t in b"\x0a\x10\x1a\x22\x28\x30\x41")
_CHECKPOINT, _MUTATION = b"\x0a", b"\x22"  # of a Transaction
_FIRST_NUMBER, _TRANSACTION = b"\x08", b"\x12"  # of a Batch
_BATCH = b"\x12"  # of an AppendRequest

_SMALL = [bytes([n]) for n in range(128)]
_MOST_FOR_ORDINAL = 6  # its tag, four bytes, and one more in the mutation's length
_FOR_SCHEMA = 9  # its tag, and eight bytes


def _varint(n: int) -> bytes:
    return _SMALL[n] if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


@functools.lru_cache(maxsize=1024)
def _common_fields(table: str, op: Op, schema_id: int) -> bytes:
    name = _limits.check_name("table", table).encode()
    if not isinstance(op, Op):
        raise InvalidError(f"{op!r:.40} is not an Op")
    fields = _TABLE + _varint(len(name)) + name
    if op:
        fields += _OP + _varint(op)
    return fields + _SCHEMA + schema_id.to_bytes(8, "little") if schema_id else fields


def _head(fields: bytes, value_size: int) -> bytes:
    """Returns all of a mutation that comes before the bytes of its value."""
    if value_size:
        fields += _VALUE + _varint(value_size)
    return _MUTATION + _varint(len(fields) + value_size) + fields


def mutation_head(mutation: Mutation, schema_id: int) -> bytes:
    """Refuses what the log would, since there a bad mutation ends the producer."""
    op, key, value, partition = mutation.op, mutation.key, mutation.value, mutation.partition
    fields = _common_fields(mutation.table, op, schema_id)
    if not isinstance(value, bytes) or not (key is None or isinstance(key, bytes)):
        raise InvalidError("its key and value must be bytes")
    if op is Op.ALTER or mutation.partial or mutation.piece:
        raise InvalidError("only a source may append an alter, a partial put or a piece")
    if op:
        _check_op(mutation)
    if key is not None:
        if len(key) > _limits.KEY:
            raise InvalidError(f"the key has {len(key)} bytes, over the limit of 16 KiB")
        fields += _KEY + _varint(len(key)) + key
    if partition == "all":
        fields += _ALL_PARTITIONS + _varint(1)
    elif partition is not None:
        fields += _PARTITION + _varint(_limits.check_unsigned('a partition other than "all"', partition))
    return _head(fields, len(value))


def _check_op(mutation: Mutation) -> None:
    op, key, value = mutation.op, mutation.key, mutation.value
    if op is Op.TRUNCATE:
        if key is not None or value or isinstance(mutation.partition, int):
            raise InvalidError("a truncate takes no key, value or partition number")
    elif op is Op.DELETE:
        if key is None and not value:
            raise InvalidError("a delete needs a key")
    elif key is None:
        raise InvalidError("an add needs a key")
    elif not re.fullmatch(rb"[+-]?\d{1,64}", value) or not -(1 << 63) <= int(value) < 1 << 63:
        raise InvalidError(f"an add needs a 64-bit integer as its value, not {value[:40]!r}")


def record_heads(table: str, schema_id: int, values: list[bytes]) -> list[bytes]:
    """Records of one size share a head, so no Python code runs for each record."""
    fields = _common_fields(table, Op.PUT, schema_id)
    sizes = list(map(len, values))
    heads = {size: _head(fields, size) for size in set(sizes)}
    return list(map(heads.__getitem__, sizes))


def transaction(heads: list[bytes], values: list[bytes], checkpoint: bytes | None) -> bytes:
    """Returns one `transactions` field of a Batch."""
    size = sum(map(len, heads)) + sum(map(len, values))
    start = b""
    if checkpoint is not None:
        if len(checkpoint) > _limits.CHECKPOINT:
            raise InvalidError(f"the checkpoint has {len(checkpoint)} bytes, over the limit of 64 KiB")
        start = _CHECKPOINT + _varint(len(checkpoint)) + checkpoint
    parts = [_TRANSACTION + _varint(len(start) + size) + start] * (1 + 2 * len(heads))
    parts[1::2], parts[2::2] = heads, values
    return b"".join(parts)


def surely_fits(encoded: bytes, mutations: int) -> bool:
    """Tells whether a transaction is within the limit for an entry, whatever the log adds to it."""
    return len(encoded) + (_MOST_FOR_ORDINAL + _FOR_SCHEMA) * mutations <= _limits.ENTRY


def check_entry_size(heads: list[bytes], values: list[bytes], gain_schemas: Iterable[bool]) -> None:
    """The limit counts the ordinals that the log will set, and the schema ids."""
    size = 0
    for ordinal, (head, value, gains_schema) in enumerate(zip(heads, values, gain_schemas, strict=True)):
        fields_at = 2  # after the tag and the length
        while head[fields_at - 1] >= 128:
            fields_at += 1
        body = len(head) - fields_at + len(value) + (1 + len(_varint(ordinal)) if ordinal else 0)
        body += _FOR_SCHEMA if gains_schema else 0
        size += 1 + len(_varint(body)) + body
        if size > _limits.ENTRY:
            raise InvalidError(
                f"the transaction is over the limit of 16 MiB for an entry: {ordinal} of its {len(heads)} "
                "mutations fit. Append it in parts"
            )


def batch(first_number: int, transactions: list[bytes]) -> bytes:
    """Returns an AppendRequest."""
    start = _FIRST_NUMBER + _varint(first_number)
    return b"".join([_BATCH, _varint(len(start) + sum(map(len, transactions))), start, *transactions])
