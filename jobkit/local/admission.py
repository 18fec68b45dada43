"""Which waiting allocations start next. Pure: it holds the budget, and runs nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from jobkit.placement.budget import Budget, Grant
from jobkit.placement.resources import CPU, Resources


class Allocation:
    def __init__(self, name: str, request: dict[str, Any]) -> None:
        self.name = name
        self.job = name.partition("_")[0]
        self.request = request
        self.after: set[str] = set(request["after"])
        self.restarts = 0
        self.gpus: list[str] = []
        self.grant: Grant | None = None
        self.lender: Allocation | None = None  # whose share it runs on, in place of a grant


class Admission:
    def __init__(self, cpus: int) -> None:
        self.waiting: dict[str, Allocation] = {}
        self.running: dict[str, Allocation] = {}
        self._cpus = cpus
        self._budget = Budget(Resources.parse({CPU: cpus}))
        self._live_per_job: Counter[str] = Counter()

    def add(self, allocation: Allocation) -> None:
        self.waiting[allocation.name] = allocation
        self._live_per_job[allocation.job] += 1

    def remove(self, allocation: Allocation) -> None:
        self.waiting.pop(allocation.name, None)
        self.running.pop(allocation.name, None)
        self._live_per_job[allocation.job] -= 1
        if allocation.grant:
            self._budget.free(allocation.grant)
        allocation.grant, allocation.lender, allocation.gpus = None, None, []

    def admit(self) -> Iterator[Allocation]:
        """In order of arrival, so that small requests never starve a large one."""
        is_blocked = False
        for allocation in list(self.waiting.values()):
            parent = self.running.get(allocation.request["parent"])
            if (is_blocked and not parent) or not self._is_eligible(allocation):
                continue
            is_blocked = is_blocked or not self._acquire(allocation)
            if not is_blocked or (parent and self._borrow(allocation, parent)):
                self.running[allocation.name] = self.waiting.pop(allocation.name)
                yield allocation

    def _is_eligible(self, allocation: Allocation) -> bool:
        allocation.after = {name for name in allocation.after if self._is_live(name)}
        siblings = sum(other.job == allocation.job for other in self.running.values())
        return not allocation.after and siblings < allocation.request["parallelism"]

    def _is_live(self, name: str) -> bool:
        return name in self.waiting or name in self.running or self._live_per_job[name] > 0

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
