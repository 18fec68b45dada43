"""What a job script tells the worker about the allocation that it runs in."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

from jobkit.store import files
from jobkit.store.events import Events
from jobkit.store.ranks import RankReports, attempts_reported
from jobkit.store.records import LATER, NO_RANK, OWN, Cause, Part, Report
from jobkit.store.submission import Submission
from jobkit.worker.status import DISK_FULL, FOLDER_GONE


class Assignment:
    def __init__(
        self, path: str, ticket: str, attempt: str, elapsed: str, setup_took: str, status: str
    ) -> None:
        self.submission = Submission.at(path)
        self.events = Events(self.submission)
        self.attempt = attempt
        self.allocation, restarts, round_ = attempt.split(".")
        self.restarts, self.round = int(restarts), int(round_)
        self.status = int(status)  # how the last round exited; negative before the first
        self.node = os.uname().nodename
        self._began = time.monotonic() - int(elapsed)
        self._setup_took = int(setup_took)
        self._markers: set[str] = set()
        self._cancelled: list[range] = []
        job, _, element = self.allocation.partition("_")
        self.element = int(element or 0)
        self.part = Part.from_ticket(ticket)._replace(job=job)

    def open(self) -> None:
        """Wait for the submission, which the client wrote moments ago on another host."""
        if files.is_surely_missing(self.submission.path):
            raise SystemExit(f"jobkit: {self.node} cannot see {self.submission.root}")
        files.once_visible(lambda: self.submission.manifest)

    def exit_after(self, work: Callable[[Assignment], int]) -> NoReturn:
        """End this process with the status that `work` gives, or that says what stopped it."""
        try:
            code = work(self)
        except OSError as error:
            if files.is_full(error):
                code = DISK_FULL
            elif not os.path.isdir(self.submission.path):
                code = FOLDER_GONE
            else:
                raise
        # Nothing here needs the interpreter's own shutdown, and the node is waiting.
        os._exit(code)

    def is_duplicate(self) -> bool:
        """Whether another allocation holds this one's calls, as when sbatch submits twice."""
        manifest = self.submission.manifest
        on_named_cluster = manifest.backend == "slurm" and manifest.site
        site = os.environ["SLURM_CLUSTER_NAME"] if on_named_cluster else manifest.site
        own = self.part._replace(site=site)
        self.part = self.events.part(own.name) or self.events.claim_part(own)
        return self.part.job != own.job or self.events.replacement_of(self.part) is not None

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return self.part.grown(self.submission.manifest.parameters)

    @property
    def is_first_round(self) -> bool:
        return not (self.restarts or self.round)

    @property
    def may_draw(self) -> bool:
        """Whether a submit limit could have left calls for this allocation to draw."""
        return self.part.kind == OWN and self.part.stop < self.submission.manifest.calls

    @cached_property
    def call(self) -> int:
        """The call to run, where calls are not packed."""
        own = self.part.start + self.element
        if self.is_first_round:
            return own
        from jobkit.store.claims import turned_to

        drawn = turned_to(self.submission, self.allocation)
        return own if drawn is None else drawn

    @cached_property
    def job_id(self) -> str:
        if self.part.kind == OWN and self.call == self.part.start + self.element:
            return self.allocation
        if self.part.kind == LATER:
            from jobkit.store.ledger import Ledger

            return Ledger(self.submission).refresh().job_id(self.call)
        return f"{self.submission.id}_{self.call}"

    @cached_property
    def earlier(self) -> list[Report]:
        if self.is_first_round and self.part.kind == OWN:
            return []
        return self.events.earlier(self.call, self.attempt)

    @cached_property
    def number(self) -> int:
        """How many attempts came before. Rank 0 records each, unless its node fails first."""
        attempts = {report.attempt for report in self.earlier}
        if self.ranks > 1 and not self.is_first_round:
            attempts |= attempts_reported(self.submission, self.call) - {self.attempt}
        return len(attempts)

    @property
    def ranks(self) -> int:
        return self.submission.manifest.ranks

    @property
    def reports(self) -> RankReports:
        return RankReports(self.submission, self.call, self.attempt)

    def is_cancelled(self) -> bool:
        self._cancelled += self.submission.cancellations(self._markers)
        return any(self.call in calls for calls in self._cancelled)

    @property
    def is_half_spent(self) -> bool:
        """Whether so much time has gone that a fresh call had better wait for a requeue."""
        return self.deadline is not None and time.monotonic() > (self._began + self.deadline) / 2

    @property
    def deadline(self) -> float | None:
        """The time limit on the `job_clock`, unless only Slurm knows it."""
        minutes = self.parameters.get("time")
        may_have_grown = self.restarts and "max_time" in self.parameters
        if not minutes or (may_have_grown and self.submission.manifest.backend == "slurm"):
            return None
        return self._began + float(minutes) * 60

    def had_full_time(self, report: Report) -> bool:
        """Whether an attempt began with its allocation, rather than after other calls."""
        available = time.monotonic() - self._began - self._setup_took
        return report.seconds >= 0.9 * available - 10

    @property
    def log(self) -> str:
        """Where the scheduler writes what it does to this allocation."""
        return self.submission.log(self.allocation, 0, "err")

    def report(self, cause: Cause, message: str = "") -> Report:
        """Of the attempt as a whole, so it blames no rank."""
        return Report(cause, self.attempt, self.node, time.time(), message=message, rank=NO_RANK)
