"""Waiting with a display that updates in place: in a notebook, in a terminal, or nowhere."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from jobkit.job import Job
from jobkit.sweep import Sweep
from jobkit.ui import colours, overviews, terminal
from jobkit.ui.words import one_line, tally
from jobkit.units import format_duration
from jobkit.watcher import watcher

if TYPE_CHECKING:
    from rich.text import Text

Subject = Job[Any] | Sweep[Any]
Draw = Callable[[], object]

_REDRAW_S = (0.25, 2.0)
_BAR_WIDTH = 30


def wait_with_progress(
    subject: Subject, is_over: Callable[[], object], timeout: float | None
) -> bool:
    """Like `watcher.wait`."""
    if _is_in_notebook():
        display = _in_notebook(subject)
    elif sys.stderr.isatty():
        display = _in_terminal(subject)
    else:
        return watcher.wait(is_over, timeout)
    with display as draw:
        for _ in ticks(is_over, timeout):
            draw()
    return bool(is_over())


def ticks(is_over: Callable[[], object], timeout: float | None) -> Iterator[None]:
    """Yields now and then, more rarely as the wait grows, and once more when the wait is over."""
    began, limit = time.monotonic(), math.inf if timeout is None else timeout
    yield
    while True:
        waited = time.monotonic() - began
        pause = min(max(waited / 100, _REDRAW_S[0]), _REDRAW_S[1], max(0, limit - waited))
        has_ended = watcher.wait(is_over, pause)
        yield
        if has_ended or waited + pause >= limit:
            return


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _in_notebook(subject: Subject) -> Iterator[Draw]:
    from jobkit.ui.notebook import job_html, sweep_html, tally_html

    output = sys.modules["IPython.display"].DisplayHandle()
    shown: dict[str, str] = {}
    began = time.monotonic()

    def draw() -> None:
        nonlocal shown
        if isinstance(subject, Job):
            html = job_html(subject)
        elif subject._has_ended():  # `wait` returns the sweep, which a cell then draws in full
            html = tally_html(subject, time.monotonic() - began)
        else:
            html = sweep_html(subject, with_calls=False)
        forms = {"text/html": html, "text/plain": repr(subject)}
        if forms != shown:  # a redraw closes what the reader has unfolded
            (output.update if shown else output.display)(forms, raw=True)
            shown = forms

    yield draw


@contextlib.contextmanager
def _in_terminal(subject: Subject) -> Iterator[Draw]:
    from rich.console import Console
    from rich.live import Live

    sweep, began = overviews.as_sweep(subject), time.monotonic()
    with Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
        yield lambda: live.update(_status(sweep, time.monotonic() - began), refresh=True)


def _status(sweep: Sweep[Any], seconds: float) -> Text:
    counts = dict(colours.in_order(sweep._count()))
    text = terminal.styled(f"{one_line(sweep.name, 30)} ")
    drawn = passed = 0
    for state, count in counts.items():
        passed += count
        cells = max(1, round(_BAR_WIDTH * passed / len(sweep)) - drawn)
        text.append("━" * cells, colours.of_state(state))
        drawn += cells
    text += terminal.styled(f" {tally(counts)} [{format_duration(seconds)}]")
    for reason in overviews.why_pending(sweep):
        text += terminal.styled(f"\nPending: {reason}")
    return text
