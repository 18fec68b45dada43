"""Pickling calls into a submission's folder, at the moment they are handed over."""

from __future__ import annotations

import contextlib
import inspect
import pickle
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

from jobkit.errors import FailedSubmissionError
from jobkit.pickler import Pickler
from jobkit.previews import function_name, preview
from jobkit.store.calls import CallsWriter
from jobkit.store.payloads import PayloadWriter, Piece, inline
from jobkit.store.submission import Submission
from jobkit.submitting.dependencies import Dependencies
from jobkit.submitting.sharing import (
    Memo,
    Pickled,
    Row,
    Shared,
    Sharing,
    SharingPickler,
    are_materialised,
    are_small,
)
from jobkit.units import MIB, format_size

_MOST_CALLS = 20_000_000
_TOO_MANY = f"a sweep holds at most {_MOST_CALLS:,} calls; give each call a share of the inputs"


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
        payload = self._pickle((fn, args, kwargs))[0].finish()
        if not self.function:
            self.writer.share(b"")
        name = name or function_name(fn)
        self.function = self.function or name
        shown = dict(zip(_argument_names(fn, len(args)), args, strict=True)) | kwargs
        self.writer.add((name, {n: preview(v) for n, v in shown.items()}), payload)

    def share(self, value: Any) -> Pickled:
        """Store what all the calls have in common."""
        pickled = self._pickle_with_memo(value)
        self.writer.share(pickled.payload)
        return pickled

    def add_rows(
        self,
        fn: Callable[..., Any],
        columns: Sequence[Iterable[Any]],
        on_row: Callable[[Row], None] | None = None,
    ) -> None:
        """A call for each row of the columns."""
        substitute = self.dependencies.substitute
        self.function, fn = function_name(fn), substitute(fn)
        names, at_once = _argument_names(fn, len(columns)), are_materialised(columns)

        def share_among_some(values: Row) -> Shared:
            payload, memo, _ = self._pickle_with_memo([fn, *map(substitute, values)])
            return Shared(self.writer.share_among_some(payload), memo)

        sharing = Sharing(columns, self.share([fn]), share_among_some)
        previews = {key: preview(substitute(value)) for key, value in sharing.repeated.items()}
        for count, row in enumerate(zip(*columns, strict=False)):
            if count == _MOST_CALLS:
                raise ValueError(_TOO_MANY)
            if are_small(row):
                reference, payload = b"", inline(pickle.dumps(row, 5))
            else:
                reference, memo = sharing.under(row)
                row = tuple(map(substitute, row))
                payload = self._pickle(row, memo)[0].finish()
                if not at_once:
                    self.dependencies.forget()
            shown = (previews[id(v)] if id(v) in previews else preview(v) for v in row)
            self.writer.add(
                (self.function, dict(zip(names, shown, strict=True))), payload, reference
            )
            if on_row:
                on_row(row)

    def _pickle_with_memo(self, value: Any) -> Pickled:
        written, pickler = self._pickle(value)
        return Pickled(written.finish(), pickler.memo.copy(), written.size)

    def _pickle(self, value: Any, memo: Memo | None = None) -> tuple[PayloadWriter, Pickler]:
        def put(view: memoryview) -> Piece:
            if written.size > self._limit:
                raise FailedSubmissionError(
                    f"the pickled call is over {format_size(self._limit)}. Pass large data as a "
                    "file's path, or raise max_pickle_size_gb"
                )
            return self.writer.put(view)

        written = PayloadWriter(put)
        pickler = SharingPickler(written, memo) if memo else Pickler(written, protocol=5)
        pickler.dump(value)
        self.carries_code |= pickler.carries_code
        return written, pickler


def check_lengths(columns: Sequence[Iterable[Any]]) -> None:
    if not columns:
        raise TypeError("map_array needs at least one iterable of arguments")
    lengths = [len(column) for column in columns if isinstance(column, Sized)]
    if max(lengths, default=0) > _MOST_CALLS:
        raise ValueError(_TOO_MANY)
    if len(set(lengths)) > 1:
        raise ValueError(
            f"map_array got inputs of different lengths: {lengths}. "
            "For the same value in every call, use itertools.repeat or functools.partial"
        )


def _argument_names(fn: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(ValueError, TypeError):  # built-ins may have no signature
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [p.name for p in inspect.signature(fn).parameters.values() if p.kind in positional]
    return names[:count] + [f"arg{position}" for position in range(len(names), count)]
