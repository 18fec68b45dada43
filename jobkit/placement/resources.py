"""Exact amounts of named resources. Workers import this, so it imports little."""

from __future__ import annotations

import math
from numbers import Real

from jobkit.units import format_size, parse_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

CPU, GPU, MEMORY = "CPU", "GPU", "memory"
ONE = 10_000  # Amounts are whole ten-thousandths, so that sums of fractions are exact.

_MISSPELLINGS = {"cpu": CPU, "cpus": CPU, "gpu": GPU, "gpus": GPU, "mem": MEMORY, "memory": MEMORY}


class Resources:
    """An immutable set of amounts. Zero and absent are the same thing."""

    __slots__ = ("_units",)

    def __init__(self, units: Mapping[str, int]) -> None:
        """Takes ten-thousandths, unchecked. What a user wrote goes through `parse`."""
        self._units = {name: count for name, count in units.items() if count}

    @classmethod
    def parse(
        cls, amounts: Mapping[str, float | str] | Resources, what: str = "resources"
    ) -> Resources:
        """Read `{"CPU": 2, "memory": "16G"}`. Errors call the mapping `what`."""
        if isinstance(amounts, Resources):
            return amounts
        if not hasattr(amounts, "items"):
            raise ValueError(f"{what} must be a dict such as {{'CPU': 1}}, not {amounts!r}")
        units = {}
        for name, amount in amounts.items():
            try:
                units[name] = _to_units(name, amount)
            except ValueError as error:
                raise ValueError(f"{what} has {name!r}: {amount!r}, but {error}") from None
        return cls(units)

    @classmethod
    def sum(cls, parts: Iterable[Resources]) -> Resources:
        units: dict[str, int] = {}
        for part in parts:
            for name, count in part._units.items():
                units[name] = units.get(name, 0) + count
        return cls(units)

    @property
    def units(self) -> Mapping[str, int]:
        """The amounts in ten-thousandths, for exact arithmetic."""
        return self._units

    def amounts(self) -> dict[str, float]:
        """The amounts as users write them. `parse` reads them back unchanged."""
        return {name: self.amount(name) for name in self._units}

    def amount(self, name: str) -> float:
        count = self._units.get(name, 0)
        return count / ONE if count % ONE else count // ONE

    def fits_in(self, total: Resources) -> bool:
        return all(count <= total._units.get(name, 0) for name, count in self._units.items())

    def __add__(self, other: Resources) -> Resources:
        return Resources.sum((self, other))

    def __sub__(self, other: Resources) -> Resources:
        """What is left once `other`, which must fit, is taken."""
        return Resources({name: n - other._units.get(name, 0) for name, n in self._units.items()})

    def __mul__(self, times: int) -> Resources:
        return Resources({name: count * times for name, count in self._units.items()})

    def __bool__(self) -> bool:
        return bool(self._units)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self._units == other._units

    def __hash__(self) -> int:
        return hash(frozenset(self._units.items()))

    def __repr__(self) -> str:
        return f"Resources.parse({self.amounts()})"

    def __str__(self) -> str:
        parts = [
            f"{format_size(amount) if name == MEMORY else amount} {name}"
            for name, amount in self.amounts().items()
        ]
        return " + ".join(parts) or "nothing"


def thread_count(resources: Resources) -> int:
    """The value of `OMP_NUM_THREADS` for a task that holds `resources`."""
    return max(1, resources.units.get(CPU, 0) // ONE)


def per_gpu(resources: Resources) -> tuple[int, ...]:
    """The GPU amount split by device, in ten-thousandths: two GPUs are `(ONE, ONE)`."""
    whole, fraction = divmod(resources.units.get(GPU, 0), ONE)
    return (ONE,) * whole + (fraction,) * bool(fraction)


def _to_units(name: object, amount: object) -> int:
    if not isinstance(name, str) or not name:
        raise ValueError("a resource's name must be a non-empty string")
    spelling = _MISSPELLINGS.get(name.lower(), name)
    if spelling != name:
        raise ValueError(f"that resource is spelled {spelling!r}")
    if name == MEMORY and isinstance(amount, str):
        return parse_size(amount, bare_unit=1) * ONE
    if isinstance(amount, bool) or not isinstance(amount, (int, float, Real)):
        raise ValueError("an amount must be a number")
    number = float(amount)
    if not 0 <= number < math.inf:
        raise ValueError("an amount must be finite and not negative")
    whole, fraction = divmod(number, 1)
    # Rounding down lets six sixths fit in one; the nudge keeps 0.57 from becoming 0.5699.
    units = int(whole) * ONE + int(fraction * ONE + 1e-3)
    if 0 < number < 1 / ONE:
        raise ValueError(f"the smallest amount is {1 / ONE}")
    if name == GPU and units > ONE and units % ONE:
        raise ValueError("more than one GPU must be a whole number of them")
    return units
