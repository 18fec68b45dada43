"""Handing checkpoints on to the calls that take their owners' places."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping

from jobkit.backend import Watched
from jobkit.errors import SchedulerError
from jobkit.store import checkpoints
from jobkit.store.records import Cause
from jobkit.store.submission import Address, Submission
from jobkit.tracker import Tracker

_LAST_SAVE_S = 120.0

Move = tuple[Submission, int, Submission, int]  # from a call, to a call


def prepare(heir: Submission, places: Mapping[Address, int]) -> list[Move]:
    """What it takes to bring the checkpoints of the calls in `places` to their places in `heir`."""
    moves = []
    for source in map(heir.sibling, {name for name, _ in places}):
        _await_last_saves(source, [call for name, call in places if name == source.id])
        for call in source.calls_with_checkpoints():
            if (source.id, call) in places:
                moves.append((source, call, heir, places[source.id, call]))
    return moves


def hand_on(moves: list[Move], *, keeps_function: bool) -> None:
    for move in moves:
        # A call that `checkpoint` saved holds its function, so it would undo a replacement.
        checkpoints.move(*move, with_call=keeps_function)


def give_back(moves: list[Move]) -> None:
    for source, call, heir, place in moves:
        checkpoints.move(heir, place, source, call, with_call=True)


def _await_last_saves(source: Submission, calls: Collection[int]) -> None:
    """A call counts as cancelled at once, while its process may still be saving."""
    deadline, pause = time.monotonic() + _LAST_SAVE_S, 0.05
    while time.monotonic() < deadline:
        tracker = Tracker(source)  # anew, since one that has seen the cancel looks no further
        ledger = tracker.ledger.refresh()
        cancelled = [call for call in calls if ledger.causes[call] == Cause.CANCELLED]
        attempts = [report for call in cancelled for report in ledger.attempts(call)[-1:]]
        running = {report.attempt.partition(".")[0] for report in attempts if not report.cause}
        if not running:
            return
        with contextlib.suppress(SchedulerError):
            watched = dict.fromkeys(running, Watched.of(source))
            answers = tracker.backend.poll(watched, thorough=True)
            if answers and not any(answer.may_be_running for answer in answers.values()):
                return
        time.sleep(pause)
        pause = min(pause * 2, 5)
