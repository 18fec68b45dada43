"""A list of bundles that are placed together, and the rules for placing them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from jobkit.placement.labels import Selector
from jobkit.placement.resources import Resources

Strategy = Literal["PACK", "STRICT_PACK", "SPREAD", "STRICT_SPREAD"]
Amounts = Mapping[str, float | str] | Resources


@dataclass(frozen=True, init=False)
class PlacementGroup:
    """Bundles of resources, placed whole or not at all.

    `strategy` is `PACK` (the default: as few nodes as possible), `STRICT_PACK` (one node),
    `SPREAD` (distinct nodes where possible) or `STRICT_SPREAD` (a node each).
    `label_selectors` holds a dict for each bundle, such as `{"gpu": "in(a100,h100)"}`.
    `topology={"node": "SPREAD", "rack": "STRICT_PACK"}` replaces `strategy`, and also keeps the
    group inside one value of the label `rack`.
    """

    bundles: tuple[Resources, ...]
    strategy: Strategy
    selectors: tuple[Selector, ...]  # One for each bundle.
    topology_label: str | None  # All of the group's nodes share one value of this label.

    def __init__(
        self,
        bundles: Sequence[Amounts],
        strategy: Strategy | None = None,
        *,
        label_selectors: Sequence[Mapping[str, str]] | None = None,
        topology: Mapping[str, Strategy] | None = None,
    ) -> None:
        label = None
        if topology is not None:
            if strategy is not None:
                raise ValueError(
                    "give strategy or topology, not both; topology['node'] is the strategy"
                )
            label = _topology_label(topology)
            strategy = topology.get("node")
        vars(self).update(
            bundles=parse_bundles(bundles),
            strategy=parse_strategy("PACK" if strategy is None else strategy),
            selectors=_parse_selectors(label_selectors, len(bundles)),
            topology_label=label,
        )

    def arguments(self) -> dict[str, Any]:
        """Plain values from which the constructor makes an equal group."""
        within = {self.topology_label: "STRICT_PACK"} if self.topology_label else {}
        return {
            "bundles": [bundle.amounts() for bundle in self.bundles],
            "label_selectors": [selector.entries() for selector in self.selectors],
            "topology": {"node": self.strategy, **within},
        }

    def __repr__(self) -> str:
        within = f" within one {self.topology_label}" if self.topology_label else ""
        total = Resources.sum(self.bundles)
        return f"<PlacementGroup of {len(self.bundles)}, {self.strategy}{within}: {total}>"


def parse_bundles(bundles: object, first_may_be_empty: bool = False) -> tuple[Resources, ...]:
    if not isinstance(bundles, list) or not bundles:
        raise ValueError(f"bundles must be a non-empty list like [{{'CPU': 1}}], not {bundles!r}")
    parsed = tuple(Resources.parse(bundle, f"bundles[{i}]") for i, bundle in enumerate(bundles))
    for index, bundle in enumerate(parsed):
        if not bundle and not (index == 0 and first_may_be_empty):
            raise ValueError(f"bundles[{index}] asks for nothing: {bundles[index]!r}")
    return parsed


def parse_strategy(strategy: Strategy, what: str = "strategy") -> Strategy:
    if strategy not in get_args(Strategy):
        raise ValueError(f"{what} must be one of {', '.join(get_args(Strategy))}, not {strategy!r}")
    return strategy


def _parse_selectors(selectors: object, bundle_count: int) -> tuple[Selector, ...]:
    if selectors is None or selectors == []:
        return (Selector(),) * bundle_count
    if not isinstance(selectors, list):
        raise ValueError(f"label_selectors must be a list of dicts, not {selectors!r}")
    if len(selectors) != bundle_count:
        raise ValueError(
            f"label_selectors has {len(selectors)} entries for {bundle_count} bundles; "
            "give one for each, with {} for a bundle that may go anywhere"
        )
    return tuple(Selector.parse(each, f"label_selectors[{i}]") for i, each in enumerate(selectors))


def _topology_label(topology: object) -> str | None:
    if not isinstance(topology, Mapping):
        raise ValueError(
            f"topology must be a dict like {{'rack': 'STRICT_PACK'}}, not {topology!r}"
        )
    for key, strategy in topology.items():
        if not isinstance(key, str) or not key:
            raise ValueError(f"topology has the key {key!r}; use 'node' or the name of a label")
        parse_strategy(strategy, f"topology[{key!r}]")
        if key != "node" and strategy != "STRICT_PACK":
            raise ValueError(f"topology[{key!r}] is {strategy}, but a label takes only STRICT_PACK")
    labels: list[str] = [key for key in topology if key != "node"]
    if len(labels) > 1:
        raise ValueError(f"topology takes one label besides 'node', not {labels}")
    return labels[0] if labels else None


def check_is_group(group: object) -> None:
    if not isinstance(group, PlacementGroup):
        raise TypeError(
            f"expected a PlacementGroup, such as PlacementGroup([{{'CPU': 1}}]), not {group!r}"
        )
