"""What the subcommands share: exit statuses, and finding what the arguments name."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

from jobkit.folder import Folder
from jobkit.job import Job
from jobkit.store.ranges import address_runs, addresses
from jobkit.store.submission import Submission
from jobkit.store.sweeps import Generation, is_keyed, standing
from jobkit.sweep import Sweep
from jobkit.ui import overviews
from jobkit.watcher import watcher


class Status(enum.IntEnum):
    OK = 0
    FAILED = 1  # a call ended without a value, or a check did not pass
    USAGE = 2  # as argparse has it
    LIVE = 3
    SCHEDULER = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class UsageError(Exception):
    """The arguments name nothing, or ask for something that cannot be done."""


def find(folder: str, name: str) -> Job[Any] | Sweep[Any]:
    try:
        found: Job[Any] | Sweep[Any] = Folder(folder)[name]
    except KeyError as error:
        raise UsageError(f"{error.args[0]}; `jobkit ls` lists what it holds") from None
    return found


def current(folder: str, names: Sequence[str]) -> list[Sweep[Any]]:
    """What is named, with retries in the places of the jobs that they ran again, or else all."""
    if not names:
        return with_dropped(Folder(folder).sweeps())
    found = (find(folder, name) for name in names)
    return [overviews.as_sweep(overviews.newest(f)) if isinstance(f, Job) else f for f in found]


def with_dropped(sweeps: Iterable[Sweep[Any]]) -> list[Sweep[Any]]:
    """After each sweep, the calls that an earlier run under its key left under way."""
    return [each for sweep in sweeps for each in (sweep, _dropped(sweep)) if each is not None]


def _dropped(sweep: Sweep[Any]) -> Sweep[Any] | None:
    history = sweep._history
    generations = standing(history.read()) if is_keyed(history.name) else []
    earlier = (Submission(history.root, g.submission) for g in generations[:-1] if g.submission)
    trackers = watcher.follow_all(each for each in earlier if os.path.isdir(each.path))
    live = [(t.submission.id, call) for t in trackers for call in t.ledger.live()]
    kept = set(addresses(sweep._generation.runs)) if live else set()
    runs = address_runs(address for address in live if address not in kept)
    return Sweep(history, Generation(runs, key=f"{sweep.key} (dropped)")) if runs else None


def ask_scheduler(sweeps: Iterable[Sweep[Any]]) -> None:
    """One query for all of them, and none if all have ended."""
    watcher.glance()
    watcher.ask(tracker for sweep in sweeps for tracker, _ in sweep._runs)


def status_of(sweeps: Sequence[Sweep[Any]]) -> Status:
    if not all(sweep._has_ended() for sweep in sweeps):
        return Status.LIVE
    has_failures = any(sweep._count().keys() - {"COMPLETED"} for sweep in sweeps)
    return Status.FAILED if has_failures else Status.OK


def parameters(settings: Iterable[str]) -> dict[str, Any]:
    """From words such as `mem_gb=32`. A value is JSON, or one of Python's constants, or text."""
    parsed = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise UsageError(f"{setting!r} is not a parameter; write it like mem_gb=32")
        try:
            parsed[name] = json.loads(text)
        except ValueError:
            parsed[name] = {"None": None, "True": True, "False": False}.get(text, text)
    return parsed
