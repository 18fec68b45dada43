"""Which bundle of a reserved group a task is sent to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from jobkit.placement.errors import ImpossibleError
from jobkit.placement.resources import GPU, Resources
from jobkit.placement.task import Demand
from jobkit.units import MIB

_UNKNOWN_SIZE = MIB


@dataclass
class Target:
    """A bundle, and what is known of its load. Bundles on one `node` share its cache."""

    total: Resources
    node: str
    node_cpus: float | None = None  # A node that declares 0 takes nothing.
    queued: int = 0
    idle_workers: int = 0
    recently_sent: int = 0
    room: Resources | None = None  # What is free, less what was sent since; None if unreported.

    def has_room(self, demand: Demand) -> bool:
        return self.room is None or demand.resources.fits_in(self.room)

    @property
    def cost(self) -> int:
        return self.recently_sent + self.queued - self.idle_workers


@dataclass(frozen=True)
class Posting:
    """A task, and the bundle that it was sent to."""

    demand: Demand
    inputs: Mapping[str, int | None]  # The bytes of each stored input, by name, where known.
    bundle: int
    hops: int = 0


class Dispatcher:
    """Sends each task to the cheapest target; or, given `random`, to any that qualifies."""

    def __init__(
        self, targets: Sequence[Target], random: Random | None = None, max_hops: int = 3
    ) -> None:
        self.targets = targets
        self._random = random
        self._max_hops = max_hops
        self._cached: defaultdict[str, set[str]] = defaultdict(set)

    def assign(self, demand: Demand, inputs: Mapping[str, int | None] | None = None) -> Posting:
        inputs = inputs or {}
        return Posting(demand, inputs, self._send(demand, inputs, self._qualifying(demand)))

    def has_room(self, demand: Demand) -> bool:
        """Whether some target could start the task at once, as far as is known."""
        return any(self.targets[bundle].has_room(demand) for bundle in self._qualifying(demand))

    def may_spill(self, posting: Posting) -> bool:
        """Once this is false, the target must keep the task however long it waits."""
        return posting.hops < self._max_hops

    def spill(self, posting: Posting) -> Posting:
        """Reassign a task that its target handed back."""
        if not self.may_spill(posting):
            return posting
        origin = self.targets[posting.bundle]
        origin.recently_sent = max(0, origin.recently_sent - 1)
        others = [i for i in self._qualifying(posting.demand) if i != posting.bundle]
        bundle = self._send(posting.demand, posting.inputs, others or [posting.bundle])
        return replace(posting, bundle=bundle, hops=posting.hops + 1)

    def record_load(
        self, bundle: int, queued: int, idle_workers: int, room: Resources | None = None
    ) -> None:
        """A target's own report, which accounts for what was sent to it before."""
        target = self.targets[bundle]
        target.queued, target.idle_workers, target.recently_sent = queued, idle_workers, 0
        target.room = room

    def record_cached(self, bundle: int, inputs: Iterable[str]) -> None:
        """This bundle's node has read or written these inputs."""
        self._cached[self.targets[bundle].node].update(inputs)

    def _qualifying(self, demand: Demand) -> list[int]:
        bundles = [
            index
            for index, target in enumerate(self.targets)
            if target.node_cpus != 0 and demand.allows(index, target.total)
        ]
        if not bundles:
            raise ImpossibleError(f"No bundle can run a task that asks for {demand.resources}")
        return bundles

    def _send(self, demand: Demand, inputs: Mapping[str, int | None], bundles: list[int]) -> int:
        if self._random:
            bundle = self._random.choice(bundles)
        else:
            bundle = min(bundles, key=lambda i: self._drawbacks(self.targets[i], demand, inputs))
        target = self.targets[bundle]
        target.recently_sent += 1
        if target.room is not None and target.has_room(demand):
            target.room -= demand.resources
        return bundle

    def _drawbacks(
        self, target: Target, demand: Demand, inputs: Mapping[str, int | None]
    ) -> tuple[int, ...]:
        wastes_gpu = GPU in target.total.units and GPU not in demand.resources.units
        # Sparing a GPU bundle is worth passing over its idle workers, but not worth waiting for.
        is_ideal = target.cost < 0 and not wastes_gpu
        cached_bytes = sum(
            _UNKNOWN_SIZE if size is None else size
            for name, size in inputs.items()
            if name in self._cached[target.node]
        )
        return not target.has_room(demand), not is_ideal, target.cost, wastes_gpu, -cached_bytes
