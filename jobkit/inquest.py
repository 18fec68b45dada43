"""Ending the calls that nothing will run any more, and whose end no worker has stored."""

from __future__ import annotations

import contextlib
import os
import time
from functools import cached_property
from typing import TYPE_CHECKING

from jobkit.backend import GONE, UNKNOWN, Answer
from jobkit.errors import SchedulerError
from jobkit.processes import is_alive
from jobkit.slurm.log_causes import cause_in_log
from jobkit.store import files, logs
from jobkit.store.records import REFUSED, Cause, Part, Report
from jobkit.verdicts import promises_outcome, verdict

if TYPE_CHECKING:
    from jobkit.tracker import Tracker

_UNLISTED_S = 5.0  # an id must stay unknown for this long, since a new one may not be listed yet
_FAR_CLIENT_S = 300.0  # for a client on another host, which may still be waiting for sbatch
_CLOCK_SKEW_S = 300.0  # the most that Slurm's authentication lets two hosts' clocks differ


class Inquest:
    """Held after each of the scheduler's answers."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.submission = tracker.submission
        self.ledger = tracker.ledger
        self.answers = tracker.answers
        self._is_waiting = False

    def hold(self) -> None:
        with contextlib.suppress(SchedulerError):
            self._account_for_missing_receipt()
        if not self.tracker.ended_since:
            return
        # A command lives for a moment, so it goes on counting from where the last one began.
        is_passing = self.tracker.backend.is_remote and not self.tracker.is_fresh
        noted = self.ledger.events.ends_heard() if is_passing else {}
        for name, since in self.tracker.ended_since.items():
            self.tracker.ended_since[name] = min(since, noted.get(name, since))
        for call, allocation in list(self.ledger.live_with_allocation()):
            self._end_call(call, allocation)
        self._abandon_undrawn()
        if is_passing and self._is_waiting and noted != self.tracker.ended_since:
            with contextlib.suppress(OSError):
                self.ledger.events.note_ends_heard(self.tracker.ended_since)

    def _waited(self, allocation: str, *, for_files: bool) -> bool:
        answer = self.answers.get(allocation, Answer(UNKNOWN))
        if allocation not in self.tracker.ended_since or not answer.has_ended:
            return False
        if not self.tracker.backend.is_remote:
            return True
        patience = files.VISIBILITY_S if for_files or promises_outcome(answer) else 0
        if answer.state == GONE and self._may_be_unlisted:
            patience = max(patience, _UNLISTED_S)
        is_over = time.time() - self.tracker.ended_since[allocation] >= patience
        self._is_waiting |= not is_over
        return is_over

    @cached_property
    def _may_be_unlisted(self) -> bool:
        """A clock that is far ahead only skips a precaution here."""
        with contextlib.suppress(OSError):
            filed = map(self.ledger.events.filed_at, list(self.ledger.parts.values()))
            return time.time() - max(filed, default=0) < _UNLISTED_S
        return True

    def _end_call(self, call: int, allocation: str) -> None:
        parameters = self.submission.manifest.parameters
        may_have_grown = "max_mem" in parameters or "max_time" in parameters
        if not self._waited(allocation, for_files=may_have_grown and self.ledger.has_started(call)):
            return
        if self._has_fallen_back(call):
            return
        attempts = self.ledger.attempts(call)
        report = self._verdict(allocation, attempts[-1] if attempts else None)
        try:
            # An exclusive create goes to the server, and so finds an outcome that is not shown yet.
            is_first = self.ledger.events.observe_end(call, report)
        except OSError:
            is_first = True  # a folder that cannot be written to
        if is_first or self._waited(allocation, for_files=True):
            if not is_first:
                self.tracker.look()
            self.ledger.conclude([call], report)

    def _has_fallen_back(self, call: int) -> bool:
        """A client that replaces a group cancels it, and this host may not see the receipt yet."""
        part = self.ledger.part_of(call)
        with contextlib.suppress(OSError):  # a folder that cannot be written to
            if replacement := part and self.ledger.events.replacement_of(part):
                self.ledger.add_part(replacement)
                return True
        return False

    def _verdict(self, allocation: str, last: Report | None) -> Report:
        log = self.submission.log(allocation, 0, "err")
        offset = last.log[3] if last and last.log and not last.log[0] else 0
        array_is_known = "_" in allocation and (
            bool(self.ledger.ended) or any(a.state != GONE for a in self.answers.values())
        )
        report = verdict(
            self.answers[allocation],
            cause_in_log(log, offset),
            has_started=last is not None,
            was_dropped=array_is_known and not last and not logs.log_size(log),
        )
        if last and not last.cause:
            return last._replace(cause=report.cause, message=report.message, log=None)
        return report

    def _abandon_undrawn(self) -> None:
        drawers, journals = self.ledger.drawers(), self.ledger.journals
        # A journal that was never closed may have more in it than this host sees.
        is_open = any(view.last is None for view in journals.values())
        if not drawers or not all(self._waited(name, for_files=is_open) for name in drawers):
            return
        if calls := self.ledger.without_allocation():
            culprit = min(drawers, key=lambda name: promises_outcome(self.answers[name]))
            has_started = bool(journals or self.ledger.ended)
            report = self._verdict(culprit, Report(Cause.STOPPED) if has_started else None)
            report = report._replace(attempt="", allocation=culprit)
            with contextlib.suppress(OSError):
                self.ledger.events.abandon(report)
            self.ledger.conclude(calls, report)

    def _account_for_missing_receipt(self) -> None:
        """Find out what became of calls whose client stopped around its call to sbatch."""
        manifest, start = self.submission.manifest, self.ledger.accounted_for
        if start == manifest.calls:
            return
        host, pid, _ = manifest.client
        if host != os.uname().nodename or is_alive(pid):
            patience = _FAR_CLIENT_S + manifest.parameters["submit_wait_min"] * 60
            age = time.time() - manifest.created - _CLOCK_SKEW_S
            if max(age, time.monotonic() - self.tracker.opened_at) < patience:
                return
        intended = self.submission.intended_part(start)
        problem = "was never submitted: its client stopped first"
        refusal = Part(REFUSED, start, manifest.calls, problem=problem)
        part = (intended and self.tracker.backend.find(self.submission, intended)) or refusal
        # Filing the refusal makes it true: an allocation that turns up later finds it, and ends.
        with contextlib.suppress(OSError):
            part = self.ledger.events.claim_part(part)
        self.ledger.add_part(part)
        self.tracker.look()
