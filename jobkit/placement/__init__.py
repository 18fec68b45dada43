"""The scheduler core: pure functions and values, with no I/O.

Names load on first use, since workers need only `resources` and `budget`.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jobkit.placement.errors import ImpossibleError, PlacementError, UndecidedError
    from jobkit.placement.group import PlacementGroup
    from jobkit.placement.node_type import NodeType
    from jobkit.placement.planner import plan
    from jobkit.placement.plans import Plan, PlannedNode
    from jobkit.placement.recovery import Failures, Health
    from jobkit.placement.resources import Resources

_MODULES = {
    "errors": ("ImpossibleError", "PlacementError", "UndecidedError"),
    "group": ("PlacementGroup",),
    "node_type": ("NodeType",),
    "planner": ("plan",),
    "plans": ("Plan", "PlannedNode"),
    "recovery": ("Failures", "Health"),
    "resources": ("Resources",),
}
__all__ = [
    "Failures",
    "Health",
    "ImpossibleError",
    "NodeType",
    "PlacementError",
    "PlacementGroup",
    "Plan",
    "PlannedNode",
    "Resources",
    "UndecidedError",
    "plan",
]


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
