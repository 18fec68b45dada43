"""Looking into functions and classes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from types import FunctionType, ModuleType
from typing import Any

_METHODS = (FunctionType, classmethod, staticmethod, property, functools.cached_property)
_BOOKKEEPING = {"_abc_impl", "_value2member_map_"}
_MOST_WRAPPERS = 20
_HEAP_TYPE = 1 << 9


def module_of(code: Any) -> str:
    return code.__name__ if inspect.ismodule(code) else getattr(code, "__module__", None) or ""


def name_of(definition: Any) -> tuple[str, str]:
    return module_of(definition), definition.__qualname__


def depth_under_name(definition: Any) -> int | None:
    """How many decorators lie between a definition and its name. None if it is not there."""
    module, name = name_of(definition)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if isinstance(definition, type):
        # Instances outlive the class when its cell is run again, and are no different for it.
        return 0 if isinstance(found, type) else None
    found = found.__func__ if inspect.ismethod(found) else found
    for depth in range(_MOST_WRAPPERS):
        if found is definition:
            return depth
        found = getattr(found, "__wrapped__", None)
    return None


def defaults(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    values = reversed(function.__defaults__ or ())
    return dict(zip(positional, values, strict=False)) | (function.__kwdefaults__ or {})


def closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def attributes(definition: FunctionType | type | ModuleType) -> dict[str, Any]:
    """Methods and data, without the notes that Python and libraries keep there."""
    return {
        name: value
        for name, value in vars(definition).items()
        if isinstance(value, _METHODS)
        or name == "__pydantic_fields__"  # the only place where such a model keeps its defaults
        or not (name.startswith("__") or name in _BOOKKEEPING)
    }


def contents(definition: FunctionType | type) -> tuple[Any, ...]:
    if isinstance(definition, type):
        if not definition.__flags__ & _HEAP_TYPE:  # written in C, so there is only one
            return ()
        return definition.__bases__, attributes(definition)
    return definition.__code__, defaults(definition), closure(definition), attributes(definition)
