"""Finding a run's own mark by its traits, which `identity` explains."""

from __future__ import annotations

from jobkit.store.checkpoints import Mark
from jobkit.worker.stepping.identity import (
    ARGUMENT,
    CHOICE,
    HINT,
    LABEL,
    PLACE,
    VALUE,
    WHOLE_PLACE,
    Identity,
    Traits,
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
        _refuse_other_work(traits, marks[found], marks[found + 1 :])
        return found
    fitting = [index for index in (found, *in_place) if not conflict(VALUE, traits, marks[index])]
    if not fitting:
        raise CheckpointMismatchError(
            f"{loop} was saved with another value of {conflict(VALUE, traits, marks[found])}, "
            f"so perhaps for another run. {_ADVICE}"
        )
    hints = {trait for trait in traits.items() if trait[0].startswith(HINT)}
    matches = [len(hints & marks[index].traits.items()) for index in fitting]
    if matches.count(max(matches)) > 1:
        raise CheckpointMismatchError(f"nothing tells the saved runs of {loop} apart. {_ADVICE}")
    return fitting[matches.index(max(matches))]


def visits(identity: Identity, marks: list[Mark]) -> int:
    return sum(mark.traits.get(WHOLE_PLACE) == identity.traits[WHOLE_PLACE] for mark in marks)


def conflict(kind: str, traits: Traits, mark: Mark) -> str:
    """A variable in which the two differ. One that either lacks says nothing."""
    return next((_variable_of(name) for name in _differences(kind, traits, mark)), "")


def other_work(loop: str, variable: str) -> CheckpointMismatchError:
    return CheckpointMismatchError(
        f"{loop} was saved with another value of {variable}, so perhaps for other work. Choose "
        "the work in a `for` statement, as in `for seed in seeds`. If it is the same work, begin "
        "that name with an underscore, and continue with retry(fn=...)"
    )


def _refuse_other_work(traits: Traits, mark: Mark, later: list[Mark]) -> None:
    if all(each.finished for each in (mark, *later)):
        return  # it can run again, with no progress lost
    if variable := conflict(ARGUMENT, traits, mark):
        raise other_work(mark.loop, variable)
    # As in `seed = todo[turn]`, once the list has lost what is done.
    for name in _differences(CHOICE, traits, mark):
        if any(each.traits.get(name) == traits[name] for each in later):
            raise other_work(mark.loop, _variable_of(name))


def _differences(kind: str, traits: Traits, mark: Mark) -> list[str]:
    return [
        name
        for name, value in mark.traits.items()
        if name.startswith(kind)
        and traits.get(name, value) != value
        and (LABEL + name not in traits or traits[LABEL + name] != mark.traits.get(LABEL + name))
    ]


def _variable_of(trait: str) -> str:
    return trait[1:].split(": ", 1)[-1]
