"""Moving work that has not started within `start_within_min` on to its next choice.

A plain job keeps its id: Slurm moves it to other partitions, and refuses once it has started.
A group may change shape, so it is submitted again. The receipt for the next choice has one
winner, which is either the new allocation or the old one as it starts.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterable

from jobkit.backend import Answer, Watched
from jobkit.errors import FailedSubmissionError, SchedulerError
from jobkit.placement import Failures
from jobkit.slurm.backend import Slurm
from jobkit.store import choices
from jobkit.store.records import KEPT, LATER, Part
from jobkit.tracker import Tracker

_OWN_REASONS = ("Dependency", "BeginTime", "JobHeld", "JobArrayTaskLimit")
_ASK_AGAIN_S = 30.0
_log = logging.getLogger("jobkit")


class Fallback:
    def __init__(self, tracker: Tracker) -> None:
        manifest = tracker.submission.manifest
        self.tracker = tracker
        self._choices = choices.choices_in(manifest.parameters)
        self._patience_s: float = manifest.parameters["start_within_min"] * 60
        self._due: dict[str, float] = {}  # by job, on this process's monotonic clock
        self._staying: set[str] = set()  # jobs that have started, or have nowhere else to go
        self._has_noted_start = False
        if manifest.client[0] == os.uname().nodename and not manifest.has_upstream:
            first = tracker.ledger.parts.get("0.0")
            if first and not self._choice_of(first):
                waited = time.time() - manifest.created
                self._due[first.job] = time.monotonic() + self._patience_s - waited

    def advance(self) -> None:
        """Cheap unless some job's time has come."""
        ledger, now = self.tracker.ledger, time.monotonic()
        if ledger.is_complete:
            choices.discard_environment(ledger.submission)
        for part in self._current_parts():
            if not self._has_noted_start and (ledger.has_started(part.start) or ledger.journals):
                self._has_noted_start = True
                self._record(self._choice_of(part), has_started=True)
            if part.job in self._staying or ledger.is_complete:
                continue
            if _waits_for_its_own_reasons(self._last_answers(part)):
                self._due[part.job] = now + self._patience_s
            elif now >= self._due.setdefault(part.job, now + self._patience_s):
                self._due[part.job] = now + min(self._patience_s, _ASK_AGAIN_S)
                try:
                    self._give_up_on(part)
                except (SchedulerError, FailedSubmissionError) as error:
                    _log.warning("Job %s could not fall back, and still waits: %s", part.job, error)

    def _current_parts(self) -> list[Part]:
        ledger = self.tracker.ledger
        is_group = ledger.submission.manifest.is_group
        parts = [ledger.part_of(0)] if is_group else list(ledger.parts.values())
        # An array's element that has drawn another call is running, and needs no help.
        return [part for part in parts if part and part.job and "_" not in part.job]

    def _last_answers(self, part: Part) -> list[Answer]:
        """What the watcher has heard anyway, which costs the controller nothing."""
        return list(filter(None, map(self.tracker.answers.get, part.allocations())))

    def _choice_of(self, part: Part) -> int:
        return part.choice or choices.moved_to(self.tracker.submission, part.job)

    def _give_up_on(self, part: Part) -> None:
        submission, slurm = self.tracker.submission, self.tracker.backend
        assert isinstance(slurm, Slurm)
        watched = dict.fromkeys(part.allocations(), Watched.of(submission))
        answers = slurm.poll(watched, thorough=True).values()
        if not any(answer.state == "PENDING" for answer in answers):
            self._staying.add(part.job)
            return
        if _waits_for_its_own_reasons(answers):
            self._due[part.job] = time.monotonic() + self._patience_s
            return
        choice = self._choice_of(part)
        self._record(choice, has_started=False)
        if choice + 1 == len(self._choices):
            self._staying.add(part.job)
        elif submission.manifest.is_group:
            self._replace(slurm, part)
        else:
            slurm.move(part.job, self._choices[choice + 1].components[0]["partition"])
            choices.note_move(submission, part.job, choice + 1)
            self._due[part.job] = time.monotonic() + self._patience_s

    def _replace(self, slurm: Slurm, old: Part) -> None:
        events = self.tracker.ledger.events
        wanted = old._replace(kind=LATER, choice=old.choice + 1, job="")
        winner = events.part(wanted.name)
        if winner is None:
            # The old one is cancelled last, so that a client that dies here has lost nothing.
            new = slurm.start(self.tracker.submission, wanted, [])
            winner = events.claim_part(new)
            if winner.job != new.job or self.tracker.submission.cancellations(set()):
                slurm.cancel([new.job])
        if winner.kind == KEPT:
            self._staying.add(old.job)
        else:
            slurm.cancel([old.job])

    def _record(self, choice: int, *, has_started: bool) -> None:
        root = self.tracker.submission.root
        before = choices.read_failures(root)
        failures = Failures(dict(before))
        for name in self._choices[choice].node_types:
            if has_started:
                failures.record_success(name)
            else:
                failures.record_failure(name, time.time())
        if failures.times != before:
            choices.write_failures(root, failures.times)


def _waits_for_its_own_reasons(answers: Iterable[Answer]) -> bool:
    """Whether a job would wait just as long in any other partition."""
    reasons = [answer.reason for answer in answers if answer.state == "PENDING"]
    return bool(reasons) and all(reason.startswith(_OWN_REASONS) for reason in reasons)
