"""Which waiting tasks can start in the bundles of a reserved group."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Mapping
from itertools import count
from typing import Generic, TypeVar

from jobkit.placement.budget import Budget, Grant
from jobkit.placement.resources import GPU, ONE, Resources
from jobkit.placement.task import Demand

Key = TypeVar("Key", bound=Hashable)


class Reservation(Generic[Key]):
    """`bundles` maps index to total, so that a node can hold just its own part of the group."""

    def __init__(self, bundles: Mapping[int, Resources]) -> None:
        self.ready = False  # Set once the allocation has started. Busy bundles are still ready.
        # Bundles without GPUs come first, to keep the others' CPUs for tasks that need a GPU.
        order = sorted(bundles, key=lambda index: GPU in bundles[index].units)
        self._budgets = {index: Budget(bundles[index]) for index in order}
        # A queue for each demand, so that one failed attempt speaks for all its tasks.
        self._waiting: dict[Demand, deque[tuple[int, Key]]] = {}
        self._running: dict[Key, tuple[int, Grant]] = {}
        self._arrivals = count()

    def submit(self, key: Key, demand: Demand) -> None:
        self._waiting.setdefault(demand, deque()).append((next(self._arrivals), key))

    def start(self) -> list[tuple[Key, int, Grant]]:
        """Admit all that fit, oldest first: each task with its bundle and what it holds there."""
        started = []
        hopeful = set(self._waiting) if self.ready else set()
        while hopeful:
            demand = min(hopeful, key=lambda demand: self._waiting[demand][0])
            place = self._acquire(demand)
            if place:
                _, key = self._waiting[demand].popleft()
                self._running[key] = place
                started.append((key, *place))
            if not self._waiting[demand]:
                del self._waiting[demand]
            if not place or demand not in self._waiting:
                hopeful.remove(demand)
        return started

    def withdraw(self, key: Key) -> None:
        """Take back a task that has not started."""
        kept = {d: deque(e for e in queue if e[1] != key) for d, queue in self._waiting.items()}
        self._waiting = {demand: queue for demand, queue in kept.items() if queue}

    def room(self, bundle: int) -> Resources:
        """The most that one more task could take. Fractions of different GPUs do not add up."""
        budget = self._budgets[bundle]
        gpus = budget.gpu_room.count(ONE) * ONE or max(budget.gpu_room, default=0)
        return Resources({**budget.available.units, GPU: gpus})

    def finish(self, key: Key) -> None:
        bundle, grant = self._running.pop(key)
        self._budgets[bundle].free(grant)

    def release(self) -> list[Key]:
        """End the reservation. Returns the tasks that were running or waiting."""
        unfinished = list(self._running)
        for key in unfinished:
            self.finish(key)
        unfinished += [key for queue in self._waiting.values() for _, key in queue]
        self._waiting.clear()
        self.ready = False
        return unfinished

    def _acquire(self, demand: Demand) -> tuple[int, Grant] | None:
        for index, budget in self._budgets.items():
            if demand.bundle in (None, index) and (grant := budget.acquire(demand.resources)):
                return index, grant
        return None
