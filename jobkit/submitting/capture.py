"""Pickling calls into a submission's folder, at the moment they are handed over."""

from __future__ import annotations

import contextlib
import inspect
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import zip_longest
from typing import Any

from jobkit.errors import FailedSubmissionError
from jobkit.pickler import Pickler
from jobkit.previews import function_name, preview
from jobkit.store.calls import CallsWriter
from jobkit.store.payloads import PayloadWriter, Piece, inline
from jobkit.store.submission import Submission
from jobkit.submitting.dependencies import Dependencies
from jobkit.units import MIB, format_size

_SCALARS = frozenset({int, float, bool, type(None)})
_MATERIALISED = (list, tuple, range)
_SHORT_TEXT = 256
_MOST_GROUPS = 1000  # each holds a memo; past that, calls carry their own copies

Row = tuple[Any, ...]


class Capture:
    def __init__(self, submission: Submission, limit_mb: int) -> None:
        submission.create()
        self.submission = submission
        self.writer = CallsWriter(submission.path, submission.blobs)
        self.dependencies = Dependencies()
        self.function = ""
        self.carries_code = False
        self._limit = limit_mb * MIB

    def add(
        self, fn: Callable[..., Any], args: Row, kwargs: dict[str, Any], name: str = ""
    ) -> None:
        """One call, with a function of its own. Its jobs have been substituted already."""
        payload, _ = self._pickle((fn, args, kwargs))
        if not self.function:
            self.writer.share(b"")
        name = name or function_name(fn)
        self.function = self.function or name
        shown = dict(zip(_argument_names(fn, len(args)), args, strict=True)) | kwargs
        self.writer.add((name, {n: preview(v) for n, v in shown.items()}), payload)

    def share(self, value: Any) -> dict[int, Any]:
        """Store what all the calls have in common, and give the memo of its pickle."""
        payload, pickler = self._pickle(value)
        self.writer.share(payload)
        return dict(pickler.memo.copy())

    def add_rows(
        self,
        fn: Callable[..., Any],
        columns: Sequence[Iterable[Any]],
        on_row: Callable[[Row], None] | None = None,
    ) -> None:
        """A call for each row of the columns. An object that they repeat is pickled once."""
        self.function = function_name(fn)
        fn = self.dependencies.substitute(fn)
        at_once = are_materialised(columns)
        repeated = _repeated(columns)
        names = _argument_names(fn, len(columns))
        previews = {key: preview(self.dependencies.substitute(v)) for key, v in repeated.items()}
        # Each combination of repeated objects is pickled together, which keeps their links.
        groups: dict[tuple[int, ...], tuple[bytes, dict[int, Any]]] = {}
        alone = self.share([fn])
        groups[()] = b"", alone if at_once else {}
        for row in zip(*columns, strict=False):
            known = [previews.get(id(value)) for value in row] if repeated else []
            if _SCALARS.issuperset(map(type, row)) or all(map(_is_small, row)):
                shared, payload = b"", inline(pickle.dumps(row, 5))
            else:
                group = tuple(id(value) for value in row if id(value) in repeated)
                if group not in groups and len(groups) < _MOST_GROUPS:
                    groups[group] = self._share_among_some(
                        fn, [repeated[k] for k in group], at_once
                    )
                shared, memo = groups.get(group, groups[()])
                row = tuple(map(self.dependencies.substitute, row))
                payload, _ = self._pickle(row, memo)
                if not at_once:
                    self.dependencies.forget()
            shown = [preview(v) if s is None else s for v, s in zip_longest(row, known)]
            self.writer.add((self.function, dict(zip(names, shown, strict=True))), payload, shared)
            if on_row:
                on_row(row)

    def _share_among_some(
        self, fn: Callable[..., Any], values: list[Any], at_once: bool
    ) -> tuple[bytes, dict[int, Any]]:
        values = [self.dependencies.substitute(value) for value in values]
        payload, pickler = self._pickle([fn, *values])
        memo = pickler.memo.copy()
        if not at_once:  # an iterator may change what lies inside them before it yields it
            memo = {id(value): memo[id(value)] for value in values if id(value) in memo}
        return self.writer.share_among_some(payload), memo

    def _pickle(self, value: Any, memo: dict[int, Any] | None = None) -> tuple[bytes, Pickler]:
        def put(view: memoryview) -> Piece:
            if written.size > self._limit:
                raise FailedSubmissionError(
                    f"the pickled call is over {format_size(self._limit)}. Pass large data as a "
                    "file's path, or raise max_pickle_size_gb"
                )
            return self.writer.put(view)

        written = PayloadWriter(put)
        pickler = _SharingPickler(written, memo) if memo else Pickler(written, protocol=5)
        pickler.dump(value)
        self.carries_code |= pickler.carries_code
        return written.finish(), pickler


class _SharingPickler(Pickler):
    """Names what the shared pickle holds, so that an optimizer still points into its model."""

    def __init__(self, file: PayloadWriter, memo: dict[int, Any]) -> None:
        super().__init__(file, protocol=5)
        self._shared = memo

    def persistent_id(self, value: Any) -> int | None:
        known = self._shared.get(id(value))
        return known[0] if known and not _is_small(value) else None


def are_materialised(columns: Iterable[Iterable[Any]]) -> bool:
    return all(isinstance(column, _MATERIALISED) for column in columns)


def check_lengths(columns: Sequence[Iterable[Any]]) -> None:
    if not columns:
        raise TypeError("map_array needs at least one iterable of arguments")
    lengths = [len(column) for column in columns if isinstance(column, Sized)]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"map_array got inputs of different lengths: {lengths}. "
            "For the same value in every call, use itertools.repeat or functools.partial"
        )


def _is_small(value: Any) -> bool:
    return type(value) in _SCALARS or (type(value) is str and len(value) < _SHORT_TEXT)


def _repeated(columns: Sequence[Iterable[Any]]) -> dict[int, Any]:
    """By id, the objects that lists and tuples hold more than once."""
    repeated: dict[int, Any] = {}
    for column in columns:
        if isinstance(column, list | tuple) and not _SCALARS.issuperset(map(type, column)):
            counts = Counter(map(id, column))
            repeated |= {id(v): v for v in column if counts[id(v)] > 1 and not _is_small(v)}
    return repeated


def _argument_names(fn: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):  # built-ins may have no signature
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [p.name for p in inspect.signature(fn).parameters.values() if p.kind in positional]
    return names[:count] + [f"arg{position}" for position in range(len(names), count)]
