"""The attributes of an ordinary object, read as pickle would and written back into that object."""

from __future__ import annotations

import types
from typing import Any


def is_ordinary(kind: Any) -> bool:
    """Whether pickle would make a blank instance and fill in its attributes."""
    makers = ("__new__", "__reduce__", "__reduce_ex__")
    return kind is types.SimpleNamespace or (
        bool(kind.__dictoffset__ or getattr(kind, "__slots__", None))
        and all(getattr(kind, name) is getattr(object, name) for name in makers)
    )


def chooses_its_state(kind: type) -> bool:
    return getattr(kind, "__getstate__", None) is not getattr(object, "__getstate__", None)


def attributes_of(value: Any) -> dict[str, Any]:
    return _flatten(read(value)) if hasattr(value, "__slots__") else vars(value)


def read(value: Any) -> Any:
    return value.__reduce_ex__(4)[2]


def write(value: Any, saved: Any) -> None:
    kind, own = type(value), getattr(value, "__dict__", {})
    if saved is not None and hasattr(kind, "__setstate__"):
        own.clear()
        value.__setstate__(saved)
        return
    # Nothing would rebuild what `__getstate__` leaves out, such as a data set, so that stays.
    for name in list(own):
        if hasattr(kind, name) or not chooses_its_state(kind):
            del own[name]
    for name, attribute in _flatten(saved).items():
        if isinstance(getattr(kind, name, None), types.MemberDescriptorType):
            object.__setattr__(value, name, attribute)
        else:
            own[name] = attribute


def _flatten(state: Any) -> dict[str, Any]:
    """With `__slots__`, the state is a pair."""
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}
