"""What a producer knows of its tables' columns."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence

from ._errors import InvalidError, NotFoundError
from ._fit import UNREGISTERED, ColumnType, Fitter, MisfitError, record_type
from ._schema import Schema

# Seconds for which a table is taken to be still unregistered. Otherwise each append to it would wait for the daemon.
_UNREGISTERED_FOR = 1
# Seconds for which a table is taken not to have been dropped.
_REGISTERED_FOR = 5


class Tables:
    """A column keeps its type until its table is dropped, so the daemon is seldom asked again, except about a field
    that had none."""

    def __init__(self, fetch: Callable[[str, float | None], Schema]) -> None:
        self._fetch = fetch
        self._types: dict[str, ColumnType] = {}
        self._registered_until: dict[str, float] = {}
        self._unregistered_until: dict[str, float] = {}

    def fit(
        self, table: str, records: Sequence[object], first_number: int | None, deadline: float | None
    ) -> Sequence[object]:
        """Returns the records as the table is to get them. A lone record has no number."""
        if time.monotonic() < self._registered_until.get(table, -math.inf):
            fitter = Fitter()
            fitted = _fit_each(fitter, records, self._types[table], first_number)
            if not fitter.met_unknown:
                return fitted
        elif time.monotonic() < self._unregistered_until.get(table, -math.inf):
            with contextlib.suppress(InvalidError):  # only a fresh answer may refuse a record
                return _fit_each(Fitter(), records, UNREGISTERED, first_number)
        return _fit_each(Fitter(), records, self._ask(table, deadline), first_number)

    def _ask(self, table: str, deadline: float | None) -> ColumnType:
        try:
            self._types[table] = record_type(self._fetch(table, deadline).columns)
        except NotFoundError:
            self._unregistered_until[table] = time.monotonic() + _UNREGISTERED_FOR
            self._registered_until.pop(table, None)
            return UNREGISTERED
        self._registered_until[table] = time.monotonic() + _REGISTERED_FOR
        return self._types[table]


def _fit_each(fitter: Fitter, records: Sequence[object], record: ColumnType, first_number: int | None) -> list[object]:
    fitted: list[object] = []
    try:
        for each in records:
            fitted.append(fitter.fit(each, record))
    except (MisfitError, RecursionError) as cause:
        name = "the record" if first_number is None else f"record {first_number + len(fitted)}"
        if isinstance(cause, RecursionError):
            raise InvalidError(f"{name} contains itself, or is nested too deeply") from None
        raise InvalidError(f"{name}: {cause}") from None
    return fitted
