"""Printing a call's log as it grows."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Iterable
from typing import Any, TextIO

from jobkit import control
from jobkit.job import Job
from jobkit.record import LogRange
from jobkit.store import logs
from jobkit.ui.progress import ticks
from jobkit.ui.words import printable
from jobkit.watcher import watcher

STREAMS = ("out", "err")


def follow(job: Job[Any], timeout: float | None, streams: Iterable[str] = STREAMS) -> None:
    if job._tracker.submission.manifest.backend == "debug" and not job._cause:
        control.run_on_demand(job._tracker, [job._call])  # which prints as it goes
        return
    cursors: dict[tuple[str, int], _Cursor] = {}
    for _ in ticks(lambda: job._cause, timeout):
        watcher.look([job._tracker])
        has_ended = bool(job._cause)
        for stream in distinct(job, streams):
            for rank in job._ranks:
                for part in job._record.log_ranges(rank, stream):
                    cursor = cursors.setdefault((part.path, part.start), _Cursor(part.start))
                    write(cursor.advance(part, has_ended), stream)


def distinct(job: Job[Any], streams: Iterable[str]) -> list[str]:
    """With `stderr_to_stdout`, the two are one file."""
    return list(dict.fromkeys(map(job._tracker.submission.stream, streams)))


def write(text: str, stream: str) -> None:
    """A file or a pipe gets the log as it is, and a terminal gets it without escapes."""
    file: TextIO = sys.stdout if stream == "out" else sys.stderr
    if text:
        file.write(printable(text, keep="\n\t\r") if file.isatty() else text)
        file.flush()


class _Cursor:
    def __init__(self, start: int) -> None:
        self._offset = self._size = start
        # A read may end in the middle of a character.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def advance(self, part: LogRange, has_ended: bool) -> str:
        # The newest bytes of a shared log may be the next call's, so each waits for one more look.
        earlier, self._size = self._size, logs.log_size(part.path)
        stop = part.stop if part.stop is not None else self._size if has_ended else earlier
        data = b""
        if min(stop, self._size) > self._offset:
            with open(part.path, "rb") as file:
                file.seek(self._offset)
                data = file.read(stop - self._offset)
        self._offset += len(data)
        return self._decoder.decode(data, final=has_ended)
