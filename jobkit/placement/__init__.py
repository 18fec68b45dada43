"""The scheduler core: pure functions and values, with no I/O.

`__init__.pyi` lists the names for type checkers.
"""

from jobkit.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    {
        "placement.errors": "ImpossibleError PlacementError UndecidedError",
        "placement.group": "PlacementGroup",
        "placement.node_type": "NodeType",
        "placement.planner": "plan",
        "placement.plans": "Plan PlannedNode",
        "placement.recovery": "Failures Health",
        "placement.resources": "Resources",
    },
)
