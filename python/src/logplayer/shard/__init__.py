"""Turns a store into a target that LogPlayer delivers to exactly once.

Subclass Shard and call serve. It drops what is sent twice, refuses what would leave a gap, commits in
groups, and finds the entry behind a rejection.
"""

from ._contract import Abilities, Moved, Reject, Shard, Span
from ._rows import alter_row, merge_row
from ._serve import serve

__all__ = ["Abilities", "Moved", "Reject", "Shard", "Span", "alter_row", "merge_row", "serve"]
