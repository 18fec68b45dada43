"""Deleting the sweeps that have ended, after saying which."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from jobkit import cleaning
from jobkit.folder import Folder
from jobkit.job import Job
from jobkit.ui import terminal
from jobkit.ui.commands.common import Status, UsageError, find
from jobkit.ui.words import counted, one_line
from jobkit.units import format_size


class Listed(NamedTuple):
    name: str
    calls: int
    files: int
    size: int


class Cleaning(NamedTuple):
    sweeps: list[Listed]
    leftovers: int  # files of interrupted submissions, and stored data that nothing uses
    size: int
    kept: dict[str, str]  # why, by name
    deleted: bool


def run(arguments: Namespace) -> tuple[Cleaning, Status]:
    folder = Folder(arguments.folder)
    named = [_whole_sweep(folder, name) for name in arguments.names]
    plan = cleaning.plan(folder, named or None, arguments.older_than)
    is_asked = not (arguments.yes or arguments.dry_run or arguments.json) and sys.stdin.isatty()
    is_agreed = arguments.yes
    if is_asked and not plan.is_empty:
        terminal.show(_listing(_result(plan, deleted=False)))
        is_agreed = input("Delete these? [y/N] ").strip().lower() in ("y", "yes")
        if not is_agreed:
            raise KeyboardInterrupt
        # Someone may have retried one of them, or come to depend on it, in the meantime.
        agreed = set(plan.sweeps)
        plan = cleaning.plan(folder, agreed, None, with_leftovers=not named)
    if is_agreed:
        plan.carry_out()
    return _result(plan, deleted=is_agreed), Status.LIVE if named and plan.kept else Status.OK


def _whole_sweep(folder: Folder, name: str) -> str:
    found = find(folder.root, name)
    sweep = folder.sweep(name)
    if isinstance(found, Job) and len(sweep) > 1:
        raise UsageError(f"{name} is one job of the sweep {sweep.name}, which goes as a whole")
    return sweep._history.name


def _result(plan: cleaning.Plan, *, deleted: bool) -> Cleaning:
    sweeps = [
        Listed(name, len(sweep), remains.file_count, remains.size)
        for name, sweep, _, remains in plan.sweeps.values()
    ]
    size = sum(sweep.size for sweep in sweeps) + plan.leftovers.size
    return Cleaning(sweeps, plan.leftovers.file_count, size, plan.kept, deleted)


def render(result: Cleaning) -> Iterator[str]:
    if not (result.sweeps or result.leftovers):
        yield from _kept(result)
        yield "Nothing to delete."
        return
    yield from _listing(result)
    what = f"{counted(len(result.sweeps), 'sweep')}, {format_size(result.size)}"
    yield f"Deleted {what}." if result.deleted else f"Would delete {what}. Pass --yes to do so."


def _listing(result: Cleaning) -> Iterator[str]:
    rows = [[s.name, f"{s.calls:,}", f"{s.files:,}", format_size(s.size)] for s in result.sweeps]
    if rows:
        yield from terminal.table(("name", "calls", "files", "size"), rows)
    if result.leftovers:
        yield f"and {counted(result.leftovers, 'file')} that no remaining sweep uses"
    yield from _kept(result)


def _kept(result: Cleaning) -> Iterator[str]:
    return (f"Keeping {one_line(name)}: {one_line(why)}" for name, why in result.kept.items())
