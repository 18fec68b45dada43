"""A kind of node that a plan may use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from jobkit.placement.group import Amounts
from jobkit.placement.resources import Resources


@dataclass(frozen=True, init=False)
class NodeType:
    """`max_count=None` means as many as needed. A higher `priority` wins among equal fits."""

    name: str
    resources: Resources
    labels: Mapping[str, str] = field(hash=False)
    max_count: int | None
    priority: int

    def __init__(
        self,
        name: str,
        resources: Amounts,
        labels: Mapping[str, str] | None = None,
        max_count: int | None = None,
        priority: int = 0,
    ) -> None:
        if max_count is not None and (not isinstance(max_count, int) or max_count < 0):
            raise ValueError(f"max_count of {name!r} must be 0 or more, or None, not {max_count!r}")
        vars(self).update(
            name=name,
            resources=Resources.parse(resources, f"node type {name!r}"),
            labels=dict(labels or {}),
            max_count=max_count,
            priority=priority,
        )

    def __str__(self) -> str:
        count = "any number" if self.max_count is None else self.max_count
        labels = "".join(f", {key}={value}" for key, value in self.labels.items())
        return f"{self.name}: {count} of {self.resources}{labels}"
