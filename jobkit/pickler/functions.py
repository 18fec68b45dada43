"""Putting a function together again, without the import of cloudpickle.

That import would be a quarter of a short job's time, and far more on a shared file system.
"""

import builtins
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any


def make(code: CodeType, namespace: dict[str, Any], *rest: Any) -> FunctionType:
    namespace["__builtins__"] = builtins
    return FunctionType(code, namespace, *rest)


def fill(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, slots = state
    vars(function).update(attributes)
    function.__globals__.update(slots.pop("__globals__"))
    for cell, loaded in zip(
        function.__closure__ or (), slots.pop("__closure__") or (), strict=True
    ):
        try:
            cell.cell_contents = loaded.cell_contents
        except ValueError:
            continue  # a variable that had no value yet
    del slots["_cloudpickle_submodules"]  # loading the list has imported them
    for name, value in slots.items():
        setattr(function, name, value)


def make_cell(*contents: Any) -> CellType:
    return CellType(*contents)


def import_module(name: str) -> ModuleType:
    __import__(name)
    return sys.modules[name]


def named(name: str) -> Any:
    """One of the functions above."""
    return globals()[name]
