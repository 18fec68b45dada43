"""A group as a submission: one call, with a rank and a stored callable for each bundle."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from jobkit.parameters.rules import reconcile
from jobkit.placement import PlacementGroup
from jobkit.placement.admission import Request
from jobkit.placement.group import check_is_group
from jobkit.previews import function_name
from jobkit.submitting.draft import Draft, Target
from jobkit.watcher import Followed
from jobkit.worker.groups import idle


def with_group(target: Target, group: PlacementGroup, **parameters: Any) -> Target:
    check_is_group(group)
    parameters = target.parameters | parameters | {"group": group.arguments()}
    return target._replace(parameters=reconcile(parameters, target.backend))


def submit(
    target: Target, group: PlacementGroup, callables: Iterable[Callable[[], Any]], name: str = ""
) -> Followed:
    """`target` comes from `with_group`."""
    if not isinstance(callables, Iterable):
        raise TypeError(f"expected a list of callables, one for each bundle, not {callables!r}")
    callables = list(callables)
    if not (callables or name):
        raise ValueError("submit_group needs a callable for each bundle, and was given none")
    for index, (fn, _) in enumerate(Request(group.bundles).bind(callables)):
        if not callable(fn):
            raise TypeError(f"bundle {index} needs a function to run, not {type(fn).__name__}")
    name = name or " + ".join(dict.fromkeys(map(function_name, callables)))
    with Draft(target) as draft:
        # Stored apart, so that an actor never loads the learner's model.
        for fn in [*callables, *[idle] * (len(group.bundles) - len(callables))]:
            draft.add(fn, (), {}, name)
        return draft.submit(is_lone=True, calls=1)
