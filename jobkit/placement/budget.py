"""A fixed total that work draws on and gives back. Workers import this, so it imports little."""

from __future__ import annotations

from jobkit.placement.resources import Resources, per_gpu


class Grant:
    """What one `acquire` took. `gpus` counts the total's GPUs from 0."""

    __slots__ = ("gpus", "resources")

    def __init__(self, resources: Resources, gpus: tuple[int, ...]) -> None:
        self.resources = resources
        self.gpus = gpus

    def __repr__(self) -> str:
        return f"<Grant of {self.resources}, gpus={self.gpus}>"


class Budget:
    """GPUs are tracked one by one, since a fraction cannot straddle two. Not thread-safe."""

    def __init__(self, total: Resources) -> None:
        self.total = total
        self.available = total
        self.gpu_room = list(per_gpu(total))
        self._held: set[Grant] = set()

    def acquire(self, request: Resources) -> Grant | None:
        """Take `request`, or nothing if it does not fit in what is left."""
        gpus = self._choose_gpus(request)
        return None if gpus is None else self.take(request, gpus)

    def take(self, request: Resources, gpus: tuple[int, ...]) -> Grant:
        """Take `request` on these GPUs. The caller has checked that it fits."""
        grant = Grant(request, gpus)
        self._held.add(grant)
        self.available -= request
        for gpu, share in zip(gpus, per_gpu(request), strict=True):
            self.gpu_room[gpu] -= share
        return grant

    def free(self, grant: Grant) -> None:
        if grant not in self._held:
            raise ValueError(f"{grant!r} was already freed, or came from another budget")
        self._held.remove(grant)
        self.available += grant.resources
        for gpu, share in zip(grant.gpus, per_gpu(grant.resources), strict=True):
            self.gpu_room[gpu] += share

    def _choose_gpus(self, request: Resources) -> tuple[int, ...] | None:
        if not request.fits_in(self.available):
            return None
        shares = per_gpu(request)
        if not shares:
            return ()
        # The fullest first, so that fractions leave whole GPUs for those who need them.
        usable = sorted((room, gpu) for gpu, room in enumerate(self.gpu_room) if room >= shares[0])
        chosen = tuple(gpu for _, gpu in usable[: len(shares)])
        return chosen if len(chosen) == len(shares) else None
