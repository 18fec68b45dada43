"""Which GPU each share goes on. A fraction cannot straddle two, so the sum does not settle it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from jobkit.placement.resources import ONE, Resources, per_gpu
from jobkit.placement.steps import OutOfSteps, Steps

Units = tuple[int, ...]
_QUICK_BACKTRACKS = 20
_SPARING_STEPS = 5000


def assign_few_gpus(bundles: Sequence[Resources], rooms: Units) -> list[tuple[int, ...]]:
    """As `assign_gpus` for bundles that are known to fit, sparing the last GPUs if it can."""
    total = sum(sum(per_gpu(bundle)) for bundle in bundles)
    for count in range(total // ONE, len(rooms)):
        with suppress(OutOfSteps):
            if assigned := assign_gpus(bundles, rooms[:count], Steps(_SPARING_STEPS)):
                return assigned
    assigned = assign_gpus(bundles, rooms, Steps(math.inf))
    assert assigned is not None
    return assigned


def assign_gpus(
    bundles: Sequence[Resources], rooms: Units, steps: Steps
) -> list[tuple[int, ...]] | None:
    """The GPUs of each bundle, as indices into `rooms`, or None if there is no way."""
    wanted = [(share, index) for index, bundle in enumerate(bundles) for share in per_gpu(bundle)]
    wanted.sort(key=lambda pair: -pair[0])
    layout = lay_out(tuple(share for share, _ in wanted), rooms, steps)
    if layout is None:
        return None
    gpus: list[tuple[int, ...]] = [()] * len(bundles)
    for (_, index), gpu in zip(wanted, layout, strict=True):
        gpus[index] += (gpu,)
    return gpus


def lay_out(shares: Units, rooms: Units, steps: Steps) -> Units | None:
    """A GPU for each of `shares`, which come largest first, or None if there is no way."""
    stack: list[tuple[Units, Units, int]] = [((), rooms, sum(shares))]
    seen = set()
    while stack:
        layout, rooms, wanted = stack.pop()
        waiting = len(shares) - len(layout)
        if not waiting:
            return layout
        usable = sorted(room for room in rooms if room >= shares[-1])
        state = (waiting, *usable)
        if state in seen or sum(usable) < wanted or sum(r // shares[-1] for r in usable) < waiting:
            continue
        seen.add(state)
        steps.spend()
        share = shares[len(layout)]
        # GPUs with equal room are interchangeable. The tightest goes on last, to be tried first.
        for room in sorted({room for room in usable if room >= share}, reverse=True):
            gpu = rooms.index(room)
            after = (*rooms[:gpu], room - share, *rooms[gpu + 1 :])
            stack.append(((*layout, gpu), after, wanted - share))
    return None


@lru_cache(maxsize=4096)
def easily_laid_out(shares: Units, rooms: Units) -> bool:
    """For heuristics, which ask often: False may only mean that no way was found quickly."""
    # A share is turned away only when every GPU has less room than that, which bounds the loss.
    if not shares or sum(shares) <= sum(room - shares[0] for room in rooms):
        return True
    try:
        return lay_out(shares, rooms, Steps(len(shares) + _QUICK_BACKTRACKS)) is not None
    except OutOfSteps:
        return False
