"""Copying what this process prints into a job's logs, while it still shows."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO


class _Tee:
    def __init__(self, shown: TextIO, kept: TextIO) -> None:
        self._shown = shown
        self._kept = kept

    def write(self, text: str) -> int:
        if not self._kept.closed:  # a logging handler may hold on to this after the call
            self._kept.write(text)
        return self._shown.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shown, name)


@contextlib.contextmanager
def copying_output(out: str, err: str) -> Iterator[None]:
    os.makedirs(os.path.dirname(out), exist_ok=True)
    with (
        open(out, "a", 1, errors="replace") as kept_out,
        open(err, "a", 1, errors="replace") as kept_err,
        contextlib.redirect_stdout(_Tee(sys.stdout, kept_out)),
        contextlib.redirect_stderr(_Tee(sys.stderr, kept_err)),
    ):
        yield
