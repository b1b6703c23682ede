"""Judges spans, commits those that fit as one group, and finds the entry behind a rejection."""

from dataclasses import dataclass

from .._entry import Position, UnknownOpError, decode_bounds, decode_entry, learn_schemas, position_after
from .._errors import Error, InvalidError
from .._schema import Schema
from .._wire import shard_pb2, span_pb2
from ._contract import Moved, Reject, Shard, Span


@dataclass(frozen=True)
class Stretch:
    """A span whose entries are yet to be decoded, which a resent one never needs."""

    start: Position
    end: Position
    entries: list[span_pb2.Entry]

    @classmethod
    def parse(cls, span: span_pb2.Span) -> "Stretch":
        start, end = decode_bounds(span)
        if start != Position() and (start.log_id, start.selector) != (end.log_id, end.selector):
            raise InvalidError(f"a span cannot run from {start} to {end}")
        entries, last = list(span.entries), start.index
        for entry in entries:
            if not last < entry.index <= end.index:
                raise InvalidError(f"entry {entry.index} cannot follow {last} in a span that ends at {end.index}")
            last = entry.index
        return cls(start, end, entries)

    def lacking_at(self, at: Position) -> list[span_pb2.Entry] | None:
        """Returns the entries that take a store from at to the end, or None if the span does not fit."""
        start, end = self.start, self.end
        if at != Position() and (at.log_id, at.selector) != (end.log_id, end.selector):
            return None
        if not start.index <= at.index < end.index:
            return None
        if start.index == at.index:
            return self.entries if start.timeline == at.timeline else None
        # If one run of the log wrote both, at is on the span's history.
        return [entry for entry in self.entries if entry.index > at.index] if at.timeline == end.timeline else None


class Committer:
    """Applies one stream's spans. Only whoever has the log's turn may commit."""

    def __init__(self, shard: Shard, log: str) -> None:
        self._shard = shard
        self._log = log
        self._schemas: dict[int, Schema] = {}
        self._at = Position()  # the store's, during a commit

    def admit(self, span: span_pb2.Span) -> Stretch:
        learn_schemas(self._schemas, span)
        return Stretch.parse(span)

    def commit(self, stretches: list[Stretch]) -> tuple[Position, shard_pb2.Rejection | None]:
        """Applies what fits, and returns the store's position afterwards."""
        self._at = self._shard.position(self._log)
        while group := _gather(stretches, self._at):
            try:
                rejection = self._apply(group)
            except Moved:
                expected, self._at = self._at, self._shard.position(self._log)
                if self._at == expected:
                    raise Error(f"the shard's apply raises Moved, and its position is still {expected}") from None
            else:
                return self._at, rejection
        return self._at, None

    def _apply(self, stretch: Stretch) -> shard_pb2.Rejection | None:
        """Halves a rejected span until it has applied all that comes before the bad entry."""
        start, end, entries = stretch.start, stretch.end, stretch.entries
        try:
            self._shard.apply(self._log, Span(start, end, [decode_entry(e, end, self._schemas) for e in entries]))
        except (Reject, UnknownOpError) as reason:
            if not entries:  # a marker holds no data that could be bad
                raise
            if len(entries) == 1:
                return shard_pb2.Rejection(index=entries[0].index, reason=clip(str(reason) or "the shard rejects it"))
        else:
            self._at = end
            return None
        half = len(entries) // 2
        middle = position_after(entries[half - 1], end)
        rejection = self._apply(Stretch(start, middle, entries[:half]))
        return self._apply(Stretch(middle, end, entries[half:])) if rejection is None else rejection


def _gather(stretches: list[Stretch], start: Position) -> Stretch | None:
    """Chains all that goes on from start."""
    at = start
    entries: list[span_pb2.Entry] = []
    for stretch in stretches:
        if (lacking := stretch.lacking_at(at)) is not None:
            entries += lacking
            at = stretch.end
    return None if at == start else Stretch(start, at, entries)


def clip(text: str) -> str:
    """Makes a store's message fit a protobuf string and a gRPC trailer, whatever data it quotes."""
    return text[:1000].encode(errors="replace")[:2000].decode(errors="ignore")
