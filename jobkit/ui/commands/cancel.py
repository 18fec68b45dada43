"""Cancelling the calls that have not ended."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from typing import NamedTuple

from jobkit.ui.commands.common import Status, UsageError, current
from jobkit.ui.words import counted, one_line


class Cancelled(NamedTuple):
    name: str
    cancelled: int


def run(arguments: Namespace) -> tuple[list[Cancelled], Status]:
    if bool(arguments.names) == arguments.all:
        raise UsageError("name what to cancel, or else pass --all")
    results = []
    for sweep in current(arguments.folder, arguments.names):
        before = sweep._count().get("CANCELLED", 0)
        sweep.cancel()
        count = sweep._count().get("CANCELLED", 0) - before
        results += [Cancelled(sweep.name, count)] if count else []
    return results, Status.OK


def render(results: list[Cancelled]) -> Iterable[str]:
    lines = [f"Cancelled {counted(count, 'call')} of {one_line(name)}." for name, count in results]
    return lines or ["Nothing was left to cancel."]
