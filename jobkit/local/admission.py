"""Which waiting allocations start next. Pure: it holds the budget, and runs nothing."""

from __future__ import annotations

from collections import Counter
from typing import Any

from jobkit.placement.budget import Budget, Grant
from jobkit.placement.resources import CPU, Resources


class Allocation:
    def __init__(self, name: str, request: dict[str, Any]) -> None:
        self.name = name
        self.job = name.partition("_")[0]
        self.request = request
        self.after: list[str] = request["after"]  # shared with its siblings
        self.awaited: list[str] = []  # what it adds to that when it is requeued
        self.restarts = 0
        self.gpus: list[str] = []
        self.grant: Grant | None = None
        self.lender: Allocation | None = None  # whose share it runs on, in place of a grant


Waiting = dict[str, dict[str, Allocation]]  # by job, then by name, both in order of arrival


class Admission:
    def __init__(self, cpus: int) -> None:
        self.running: dict[str, Allocation] = {}
        self._cpus = cpus
        self._budget = Budget(Resources.parse({CPU: cpus}))
        self._waiting: Waiting = {}
        self._line: Waiting = {}  # those of them that wait for no other job
        self._held_by: dict[str, dict[str, None]] = {}  # the other jobs, by what each waits for
        self._submitted_by: dict[str, Waiting] = {}  # those that came from a job

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self.running)

    def live(self, name: str | None = None) -> list[Allocation]:
        """The allocation with this name, or those of the job with this name, or all of them."""
        if name is None:
            waiting = [one for job in self._waiting.values() for one in job.values()]
        elif "_" in name:
            own = self._waiting.get(name.partition("_")[0], {})
            waiting = [own[name]] if name in own else []
        else:
            waiting = list(self._waiting.get(name, {}).values())
        return waiting + [one for one in self.running.values() if name in (None, one.name, one.job)]

    def add(self, allocation: Allocation) -> None:
        siblings = self._waiting.setdefault(allocation.job, {})
        siblings[allocation.name] = allocation
        if parent := allocation.request["parent"]:
            self._submitted_by.setdefault(parent, {})[allocation.job] = siblings
        self._line_up(allocation.job)

    def remove(self, allocation: Allocation) -> None:
        self._release(allocation)
        for name in {allocation.name, allocation.job}:
            for job in () if self._is_live(name) else self._held_by.pop(name, ()):
                self._line_up(job)

    def requeue(self, allocation: Allocation) -> None:
        self._release(allocation)
        allocation.restarts += 1
        allocation.after += allocation.awaited
        self.add(allocation)

    def _line_up(self, job: str) -> None:
        """Set aside a job that waits for another, so that thousands of them slow nothing."""
        if job not in self._waiting:
            return
        after = next(iter(self._waiting[job].values())).after
        while after and not self._is_live(after[-1]):
            after.pop()
        if after:
            self._line.pop(job, None)
            self._held_by.setdefault(after[-1], {})[job] = None
        else:
            self._line[job] = self._waiting[job]

    def _is_live(self, name: str) -> bool:
        return name in self._waiting or bool(self.live(name))

    def _release(self, allocation: Allocation) -> None:
        if not self.running.pop(allocation.name, None):
            self._stop_waiting(allocation)
        if allocation.grant:
            self._budget.free(allocation.grant)
        allocation.grant, allocation.lender, allocation.gpus = None, None, []

    def admit(self) -> Allocation | None:
        """The next to start. None overtakes, so that small requests never starve a large one."""
        first = self._first_eligible(self._line)
        if first is None:
            return None
        if self._acquire(first):
            return self._start(first)
        for parent in self.running.values():
            child = self._first_eligible(self._submitted_by.get(parent.name, {}))
            if child and self._borrow(child, parent):
                return self._start(child)
        return None

    def _start(self, allocation: Allocation) -> Allocation:
        self._stop_waiting(allocation)
        self.running[allocation.name] = allocation
        return allocation

    def _stop_waiting(self, allocation: Allocation) -> None:
        del self._waiting[allocation.job][allocation.name]
        if not self._waiting[allocation.job]:
            del self._waiting[allocation.job]
            self._line.pop(allocation.job, None)
            self._submitted_by.get(allocation.request["parent"], {}).pop(allocation.job, None)

    def _first_eligible(self, waiting: Waiting) -> Allocation | None:
        running = Counter(allocation.job for allocation in self.running.values())
        for job, allocations in waiting.items():
            first = next(iter(allocations.values()))
            if not first.after and running[job] < first.request["parallelism"]:
                return first
        return None

    def _free_gpus(self, allocation: Allocation) -> list[str]:
        taken = {gpu for other in self.running.values() for gpu in other.gpus}
        return [gpu for gpu in allocation.request["usable_gpus"] if gpu not in taken]

    def _acquire(self, allocation: Allocation) -> bool:
        gpus = self._free_gpus(allocation)[: allocation.request["gpus"]]
        if len(gpus) < allocation.request["gpus"]:
            return False
        # A request for more CPUs than exist takes them all, and so runs alone.
        cpus = min(allocation.request["cpus"], self._cpus)
        allocation.grant = self._budget.acquire(Resources.parse({CPU: cpus}))
        allocation.gpus = gpus if allocation.grant else []
        return allocation.grant is not None

    def _borrow(self, allocation: Allocation, parent: Allocation) -> bool:
        """A job that waits for jobs of its own lends them its share, one at a time."""
        if any(other.lender is parent for other in self.running.values()):
            return False
        gpus = [*self._free_gpus(allocation), *parent.gpus, *allocation.request["usable_gpus"]]
        allocation.gpus = list(dict.fromkeys(gpus))[: allocation.request["gpus"]]
        allocation.lender = parent
        return True
