"""Waiting until sweeps or jobs have ended."""

from __future__ import annotations

import time
from argparse import Namespace

from jobkit.ui import overviews
from jobkit.ui.commands import ls
from jobkit.ui.commands.common import Status, current, status_of
from jobkit.ui.overviews import SweepLine
from jobkit.ui.progress import wait_with_progress

render = ls.render


def run(arguments: Namespace) -> tuple[list[SweepLine], Status]:
    sweeps, began = current(arguments.folder, arguments.names), time.monotonic()
    for sweep in sweeps:
        left = arguments.timeout and max(0, began + arguments.timeout - time.monotonic())
        # Not `sweep.wait`, which would run debug calls in this process.
        if not (sweep._has_ended() or wait_with_progress(sweep, sweep._has_ended, left)):
            break
    return [overviews.sweep_line(sweep) for sweep in sweeps], status_of(sweeps)
