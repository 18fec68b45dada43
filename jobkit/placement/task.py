"""What a task asks of a reserved group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jobkit.placement.group import Amounts
from jobkit.placement.resources import CPU, Resources

DEFAULT_RESOURCES = {CPU: 1}


class Demand(NamedTuple):
    resources: Resources
    bundle: int | None = None  # None means any.

    @classmethod
    def within(
        cls,
        bundles: Sequence[Resources],
        resources: Amounts | None = None,
        bundle: int | None = None,
    ) -> Demand:
        """Checked at submission, since a task that can never start would wait for ever."""
        asked = Resources.parse(DEFAULT_RESOURCES if resources is None else resources)
        if bundle is None:
            if not any(asked.fits_in(each) for each in bundles):
                shapes = "; ".join(map(str, dict.fromkeys(bundles)))
                raise ValueError(
                    f"The task asks for {asked}, which fits no bundle. They have: {shapes}"
                )
        elif type(bundle) is not int or not 0 <= bundle < len(bundles):
            raise ValueError(
                f"bundle must be from 0 to {len(bundles) - 1}, or None, not {bundle!r}"
            )
        elif not asked.fits_in(bundles[bundle]):
            raise ValueError(
                f"The task asks for {asked}, but bundle {bundle} has {bundles[bundle]}"
            )
        return cls(asked, bundle)

    def allows(self, bundle: int, total: Resources) -> bool:
        return self.bundle in (None, bundle) and self.resources.fits_in(total)
