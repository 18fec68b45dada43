"""Finding a run's own mark by its traits, which `identity` explains."""

from __future__ import annotations

from jobkit.store.checkpoints import Mark
from jobkit.worker.stepping.identity import (
    GLOBAL,
    HINT,
    LABEL,
    PLACE,
    VALUE,
    WHOLE_PLACE,
    Identity,
    Traits,
    variable_of,
)
from jobkit.worker.stepping.mismatch import CheckpointMismatchError

_ADVICE = "Repeat it with `for` over numbers or names, such as `for turn in itertools.count()`"


def recognise(loop: str, identity: Identity, marks: list[Mark], first: int) -> int:
    """Which of the marks from `first` on is this run's. Raises unless exactly one can be."""
    if marks[first].loop != loop:
        raise CheckpointMismatchError(f"{marks[first].loop} was saved, but {loop} is running")
    traits = identity.traits
    in_place = (
        index
        for index in range(first, len(marks))
        if marks[index].loop == loop and not conflict(PLACE, traits, marks[index])
    )
    found = next(in_place, None)
    if found is None:
        raise CheckpointMismatchError(
            f"{loop} was saved for another turn of a `for` around it, or from another line"
        )
    if visits(identity, marks) <= 1 and not identity.may_share_place:
        return found
    fitting = [index for index in (found, *in_place) if not conflict(VALUE, traits, marks[index])]
    if not fitting:
        raise CheckpointMismatchError(
            f"{loop} was saved with another value of {conflict(VALUE, traits, marks[found])}, "
            f"so perhaps for another run. {_ADVICE}"
        )
    hints = {trait for trait in traits.items() if trait[0].startswith((HINT, GLOBAL))}
    matches = [len(hints & marks[index].traits.items()) for index in fitting]
    if matches.count(max(matches)) > 1:
        raise CheckpointMismatchError(f"nothing tells the saved runs of {loop} apart. {_ADVICE}")
    return fitting[matches.index(max(matches))]


def visits(identity: Identity, marks: list[Mark]) -> int:
    return sum(mark.traits.get(WHOLE_PLACE) == identity.traits[WHOLE_PLACE] for mark in marks)


def conflict(kind: str, traits: Traits, mark: Mark) -> str:
    """A variable in which the two differ. One that either lacks says nothing."""
    return next((variable_of(name) for name in _differences(kind, traits, mark)), "")


def is_new_turn(loop: str, identity: Identity, marks: list[Mark]) -> bool:
    """Whether the function has skipped all these runs, and come to another turn of a `for`."""
    return any(mark.loop == loop for mark in marks) and all(
        conflict(PLACE, identity.traits, mark) for mark in marks if mark.loop == loop
    )


def _differences(kind: str, traits: Traits, mark: Mark) -> list[str]:
    return [
        name
        for name, value in mark.traits.items()
        if name.startswith(kind)
        and traits.get(name, value) != value
        and (LABEL + name not in traits or traits[LABEL + name] != mark.traits.get(LABEL + name))
    ]
