"""Objects that the calls of one `map_array` have in common, and that are pickled only once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jobkit.pickler import Pickler
from jobkit.store.payloads import PayloadWriter
from jobkit.units import MIB

Row = tuple[Any, ...]
Memo = dict[int, Any]  # a pickler's: by an object's id, its number in the pickle and the object

_SCALARS = frozenset({int, float, bool, type(None)})
_SHORT_TEXT = 256
# Each combination pickles the function again, and holds a memo. Past these, calls carry copies.
_COMBINATIONS = range(8, 1000)
_REPICKLING_BYTES = 256 * MIB


class Pickled(NamedTuple):
    payload: bytes
    memo: Memo
    size: int


class Shared(NamedTuple):
    """What a call is loaded on top of."""

    reference: bytes  # empty for the function alone
    memo: Memo


class Sharing:
    """Each combination of repeated objects is pickled with the function, keeping their links."""

    def __init__(
        self, columns: Sequence[Iterable[Any]], function: Pickled, store: Callable[[Row], Shared]
    ) -> None:
        self.repeated = _repeated(columns)
        self._store = store
        self._at_once = are_materialised(columns)
        affordable = _REPICKLING_BYTES // function.size
        self._most = min(max(affordable, _COMBINATIONS.start), _COMBINATIONS.stop)
        self._known: dict[tuple[int, ...], Shared] = {}
        self._alone = Shared(b"", function.memo if self._at_once else {})

    def under(self, row: Row) -> Shared:
        combination = tuple(id(value) for value in row if id(value) in self.repeated)
        if combination and combination not in self._known and len(self._known) < self._most:
            reference, memo = self._store(tuple(self.repeated[key] for key in combination))
            if not self._at_once:  # an iterator may change what is inside them, and then yield it
                memo = {key: memo[key] for key in combination if key in memo}
            self._known[combination] = Shared(reference, memo)
        return self._known.get(combination, self._alone)


class SharingPickler(Pickler):
    """Names what the shared pickle holds, so that an optimizer still points into its model."""

    def __init__(self, file: PayloadWriter, memo: Memo) -> None:
        super().__init__(file, protocol=5)
        self._shared = memo

    def persistent_id(self, value: Any) -> int | None:
        known = self._shared.get(id(value))
        return known[0] if known and not _is_small(value) else None


def are_materialised(columns: Iterable[Iterable[Any]]) -> bool:
    return all(isinstance(column, list | tuple | range) for column in columns)


def are_small(values: Sequence[Any]) -> bool:
    """Whether there is nothing in these to share."""
    return _SCALARS.issuperset(map(type, values)) or all(map(_is_small, values))


def _is_small(value: Any) -> bool:
    return type(value) in _SCALARS or (type(value) is str and len(value) < _SHORT_TEXT)


def _repeated(columns: Sequence[Iterable[Any]]) -> dict[int, Any]:
    """By id, the objects that lists and tuples hold more than once."""
    repeated: dict[int, Any] = {}
    for column in columns:
        if isinstance(column, list | tuple) and not are_small(column):
            counts = Counter(map(id, column))
            repeated |= {id(v): v for v in column if counts[id(v)] > 1 and not _is_small(v)}
    return repeated
