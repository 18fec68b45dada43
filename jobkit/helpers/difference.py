"""Where two results differ, to the last bit."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any

import cloudpickle


def difference(expected: Any, actual: Any) -> str | None:
    """The first difference, in words."""
    return _compare(expected, actual, "result", {})


def _compare(expected: Any, actual: Any, path: str, seen: dict[object, object]) -> str | None:
    pair = id(expected), id(actual)
    if expected is actual or pair in seen:
        return None
    seen[pair] = expected, actual  # held, so that their ids are not used again
    found = f"{path} is {reprlib.repr(actual)} instead of {reprlib.repr(expected)}"
    if type(expected).__qualname__ != type(actual).__qualname__:
        return found
    ours, theirs = _members(expected), _members(actual)
    if ours is None or theirs is None:
        return None if _are_equal(expected, actual) else found
    if ours.keys() != theirs.keys():
        return found
    inner = (_compare(ours[key], theirs[key], path + key, seen) for key in ours)
    return next(filter(None, inner), None)


def _members(value: Any) -> dict[str, Any] | None:
    if isinstance(value, type):
        return None
    if hasattr(value, "state_dict"):
        return {".state_dict()": value.state_dict()}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": member for key, member in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{index}]": member for index, member in enumerate(value)}
    if hasattr(value, "__dataclass_fields__"):
        return {f".{name}": getattr(value, name) for name in value.__dataclass_fields__}
    compares_by_identity = not any("__eq__" in vars(base) for base in type(value).__mro__[:-1])
    if compares_by_identity and getattr(value, "__dict__", None):
        return {f".{name}": member for name, member in vars(value).items()}
    return None


def _are_equal(expected: Any, actual: Any) -> bool:
    if hasattr(expected, "tolist"):  # arrays and tensors; `repr` is exact, and makes NaN equal
        return repr(expected.tolist()) == repr(actual.tolist())
    if hasattr(expected, "equals"):  # data frames
        return bool(expected.equals(actual))
    if isinstance(expected, float | complex):
        return repr(expected) == repr(actual)
    return bool(expected == actual or cloudpickle.dumps(expected) == cloudpickle.dumps(actual))
