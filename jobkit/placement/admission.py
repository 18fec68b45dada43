"""Requests of several bundles, admitted whole against one fixed budget."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from jobkit.placement.budget import Budget, Grant
from jobkit.placement.gpus import assign_gpus
from jobkit.placement.group import Amounts, Strategy, parse_bundles, parse_strategy
from jobkit.placement.resources import Resources
from jobkit.placement.steps import Steps

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    bundles: tuple[Resources, ...]
    strategy: Strategy = "PACK"

    @classmethod
    def parse(cls, bundles: Sequence[Amounts], strategy: Strategy = "PACK") -> Request:
        return cls(parse_bundles(bundles, first_may_be_empty=True), parse_strategy(strategy))

    @property
    def first_is_empty(self) -> bool:
        """True when the first callable only coordinates the others, and holds nothing."""
        return not self.bundles[0]

    def bind(self, callables: Sequence[T]) -> list[tuple[T, Resources]]:
        """Pair callables with bundles, in order. Later bundles may go without."""
        if len(callables) > len(self.bundles):
            raise ValueError(
                f"{len(callables)} callables were given for {len(self.bundles)} bundles; "
                "each needs a bundle of its own"
            )
        return list(zip(callables, self.bundles, strict=False))


class Admission:
    """Requesting reserves nothing, so a ready request may cease to be once another acquires."""

    def __init__(self, total: Resources, on_one_node: bool = False) -> None:
        self.budget = Budget(total)
        self._on_one_node = on_one_node
        self._requested: Counter[Request] = Counter()

    def request(self, request: Request) -> None:
        if request.strategy == "STRICT_SPREAD":
            raise RuntimeError("One budget cannot promise STRICT_SPREAD; use SPREAD")
        if request.strategy == "STRICT_PACK" and not self._on_one_node:
            raise RuntimeError(
                "This budget may span nodes, so it cannot promise STRICT_PACK; use PACK"
            )
        self._requested[request] += 1

    def cancel(self, request: Request) -> None:
        if self._requested[request] > 1:
            self._requested[request] -= 1
        else:
            del self._requested[request]

    def is_ready(self, request: Request) -> bool:
        return self._gpus_for(request) is not None

    def acquire(self, request: Request) -> list[Grant] | None:
        """A grant for each bundle, or None if not ready. The request stands until cancelled."""
        gpus = self._gpus_for(request)
        return None if gpus is None else list(map(self.budget.take, request.bundles, gpus))

    def free(self, grants: Sequence[Grant]) -> None:
        for grant in grants:
            self.budget.free(grant)

    def _gpus_for(self, request: Request) -> list[tuple[int, ...]] | None:
        fits = Resources.sum(request.bundles).fits_in(self.budget.available)
        if not fits or request not in self._requested:
            return None
        return assign_gpus(request.bundles, tuple(self.budget.gpu_room), Steps(math.inf))
