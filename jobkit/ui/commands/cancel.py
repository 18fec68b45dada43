"""Cancelling the calls that have not ended."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from typing import Any, NamedTuple

from jobkit.sweep import Sweep, cancel_all
from jobkit.ui.commands.common import Status, UsageError, current, with_dropped
from jobkit.ui.words import counted, one_line


class Cancelled(NamedTuple):
    name: str
    cancelled: int


def run(arguments: Namespace) -> tuple[list[Cancelled], Status]:
    if bool(arguments.names) == arguments.all:
        raise UsageError("name what to cancel, or else pass --all")
    sweeps = current(arguments.folder, arguments.names)
    sweeps = with_dropped(sweeps) if arguments.names else sweeps
    before = list(map(_cancelled, sweeps))
    cancel_all(sweeps)
    results = [Cancelled(s.name, _cancelled(s) - n) for s, n in zip(sweeps, before, strict=True)]
    return [result for result in results if result.cancelled], Status.OK


def _cancelled(sweep: Sweep[Any]) -> int:
    return sweep._count().get("CANCELLED", 0)


def render(results: list[Cancelled]) -> Iterable[str]:
    lines = [f"Cancelled {counted(count, 'call')} of {one_line(name)}." for name, count in results]
    return lines or ["Nothing was left to cancel."]
