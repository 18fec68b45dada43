"""A fixed total that work draws on and gives back. Workers import this, so it imports little."""

from __future__ import annotations

from jobkit.placement.resources import GPU, ONE, Resources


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
        whole, fraction = divmod(total.units.get(GPU, 0), ONE)
        self._gpu_room = [ONE] * whole + [fraction] * bool(fraction)
        self._held: set[Grant] = set()

    def can_acquire(self, request: Resources) -> bool:
        return self._choose_gpus(request) is not None

    def acquire(self, request: Resources) -> Grant | None:
        """Take `request`, or nothing if it does not fit in what is left."""
        gpus = self._choose_gpus(request)
        if gpus is None:
            return None
        grant = Grant(request, gpus)
        self._held.add(grant)
        self.available -= request
        for gpu in gpus:
            self._gpu_room[gpu] -= _share_of_each_gpu(request)
        return grant

    def free(self, grant: Grant) -> None:
        if grant not in self._held:
            raise ValueError(f"{grant!r} was already freed, or came from another budget")
        self._held.remove(grant)
        self.available += grant.resources
        for gpu in grant.gpus:
            self._gpu_room[gpu] += _share_of_each_gpu(grant.resources)

    def _choose_gpus(self, request: Resources) -> tuple[int, ...] | None:
        if not request.fits_in(self.available):
            return None
        share = _share_of_each_gpu(request)
        if not share:
            return ()
        count = request.units[GPU] // share
        # The fullest first, so that fractions leave whole GPUs for those who need them.
        usable = sorted((room, gpu) for gpu, room in enumerate(self._gpu_room) if room >= share)
        return tuple(gpu for _, gpu in usable[:count]) if len(usable) >= count else None


def _share_of_each_gpu(request: Resources) -> int:
    return min(request.units.get(GPU, 0), ONE)
