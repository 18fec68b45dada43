"""Short stand-ins for values, kept as JSON so that looking at a job never unpickles."""

import reprlib
from typing import Any

_LENGTH = 120
_ENTRIES = 24

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = _LENGTH


def preview(value: Any, depth: int = 1) -> Any:
    """The value itself if it is a scalar or a small dict of them, else a short description."""
    kind = type(value)
    if value is None or kind is float or kind is bool or (kind is int and value.bit_length() < 64):
        return value
    if kind is str:
        return value if len(value) <= _LENGTH else value[: _LENGTH - 3] + "..."
    if kind is dict and depth and len(value) <= _ENTRIES and all(type(k) is str for k in value):
        return {preview(key): preview(entry, depth - 1) for key, entry in value.items()}
    try:
        return _describe(value)
    except Exception:  # the user's own `repr`, which must not cost them the call
        return f"<{kind.__name__}>"


def _describe(value: Any) -> Any:
    if isinstance(value, bytes | bytearray) and len(value) > _LENGTH:
        return f"<{len(value):,} bytes>"
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        if not shape and isinstance(scalar := value.item(), int | float | str):
            return preview(scalar)
        return f"<{type(value).__name__} {tuple(shape)}>"
    if getattr(type(value).__repr__, "__objclass__", None) is object:
        return f"<{type(value).__name__}>"
    return preview(_repr.repr(value))


def function_name(function: Any) -> str:
    while hasattr(function, "func") and hasattr(function, "keywords"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def describe_call(name: str, arguments: dict[str, Any]) -> str:
    """Such as `train, lr=0.3`."""
    text = ", ".join([name, *(f"{key}={_as_typed(value)}" for key, value in arguments.items())])
    return str(preview(text))


def _as_typed(shown: Any) -> str:
    is_description = isinstance(shown, str) and shown.endswith((">", ")", "]", "}"))
    return shown if is_description else repr(shown)
