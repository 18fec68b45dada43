"""Pickling calls into a submission's folder, at the moment they are handed over."""

from __future__ import annotations

import contextlib
import inspect
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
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
        self._shared_size = 0

    def add(self, fn: Callable[..., Any], args: Row, kwargs: dict[str, Any]) -> None:
        """One call, with a function of its own. Its jobs have been substituted already."""
        payload, _ = self._pickle((fn, args, kwargs))
        if not self.function:
            self.writer.share(b"")
        self.function = self.function or function_name(fn)
        shown = dict(zip(_argument_names(fn, len(args)), args, strict=True)) | kwargs
        self.writer.add((function_name(fn), {n: preview(v) for n, v in shown.items()}), payload)

    def share(self, value: Any) -> Pickler:
        """Store what all the calls have in common."""
        payload, pickler = self._pickle(value)
        self._shared_size = pickler.written.size
        self.writer.share(payload)
        return pickler

    def add_rows(
        self,
        fn: Callable[..., Any],
        columns: Sequence[Iterable[Any]],
        on_row: Callable[[Row], None] | None = None,
    ) -> None:
        """A call for each row of the columns. An object that they repeat is pickled once."""
        self.function = function_name(fn)
        at_once = are_materialised(columns)
        repeated = [self.dependencies.substitute(value) for value in _repeated(columns)]
        memo = self.share([fn, *repeated]).memo.copy()
        if not at_once:  # an iterator may change an object before it yields it
            memo = {id(value): memo[id(value)] for value in repeated if id(value) in memo}
        names = _argument_names(fn, len(columns))
        previews = {id(value): preview(value) for value in repeated}
        for row in zip(*columns, strict=False):
            if _SCALARS.issuperset(map(type, row)) or all(map(_is_small, row)):
                payload = inline(pickle.dumps(row, 5))
            else:
                row = tuple(map(self.dependencies.substitute, row))
                payload, _ = self._pickle(row, memo)
                if not at_once:
                    self.dependencies.forget()
            shown = [previews[id(v)] if id(v) in previews else preview(v) for v in row]
            self.writer.add((self.function, dict(zip(names, shown, strict=False))), payload)
            if on_row:
                on_row(row)

    def _pickle(self, value: Any, memo: dict[int, Any] | None = None) -> tuple[bytes, Pickler]:
        def put(view: memoryview) -> Piece:
            if self._shared_size + written.size > self._limit:
                raise FailedSubmissionError(
                    f"the pickled call is over {format_size(self._limit)}. Pass large data as a "
                    "file's path, or raise max_pickle_size_gb"
                )
            return self.writer.put(view)

        written = PayloadWriter(put)
        pickler = _SharingPickler(written, memo) if memo else Pickler(written, protocol=5)
        pickler.written = written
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


def _repeated(columns: Sequence[Iterable[Any]]) -> Iterator[Any]:
    """Objects that every call, or most, would otherwise carry. Each call loads all of these."""
    for column in columns:
        if isinstance(column, list | tuple) and len(column) > 1:
            ((commonest, count),) = Counter(map(id, column)).most_common(1)
            value = next(value for value in column if id(value) == commonest)
            if count == len(column) and not _is_small(value):
                yield value


def _argument_names(fn: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):  # built-ins may have no signature
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [p.name for p in inspect.signature(fn).parameters.values() if p.kind in positional]
    return names[:count] + [f"arg{position}" for position in range(len(names), count)]
