"""What the user's code says about other modules, read from its bytecode."""

from __future__ import annotations

import contextlib
import dis
import functools
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

from jobkit.calls import definitions
from jobkit.ownership import is_users_module

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")
_STORES = ("STORE_GLOBAL", "STORE_NAME", "STORE_FAST", "STORE_DEREF")


class Mention(NamedTuple):
    path: str  # such as `torch.backends.cudnn.benchmark`
    how: Literal["read", "assigned", "item assigned"]

    @property
    def package(self) -> str:
        return self.path.partition(".")[0]

    @property
    def is_imported(self) -> bool:
        return self.package in sys.modules


def of_installed_code(objects: Iterable[object]) -> set[Mention]:
    """By the user's functions and classes among these, and by all that those mention in turn.

    What is not imported yet counts as installed.
    """
    found, seen = set(), {}
    waiting = list(objects)
    while waiting:
        each = waiting.pop()
        each = getattr(each, "__func__", each) if _is_method(each) else each
        if id(each) in seen:
            continue
        seen[id(each)] = each
        if isinstance(each, FunctionType) and is_users_module(each.__globals__.get("__name__")):
            known = each.__globals__ | definitions.closure(each)
            waiting += [known[name] for name in _names_in(each.__code__) if name in known]
            paths = {name: path for name, value in known.items() if (path := _path_of(value))}
            for mention in _scan(each.__code__, paths, known.get("__package__")):
                if mention.is_imported and is_users_module(mention.package):
                    waiting.append(look_up(mention.path))
                else:
                    found.add(mention)
        elif isinstance(each, type):
            if is_users_module(each.__module__):
                waiting += [*each.__bases__, *vars(each).values()]
        elif inspect.isroutine(each):
            waiting.append(getattr(each, "__wrapped__", None))
        else:
            waiting.append(type(each))
    return found


def look_up(path: str) -> Any:
    """None if it is not there. Imports nothing, since code that never ran may be mentioned."""
    package, *attributes = path.split(".")
    with contextlib.suppress(Exception):
        return functools.reduce(getattr, attributes, sys.modules[package])
    return None


def _is_method(value: object) -> bool:
    return inspect.ismethod(value) or isinstance(value, classmethod | staticmethod)


def _path_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    is_named = isinstance(value, type) or inspect.isfunction(value) or inspect.isbuiltin(value)
    return ".".join(definitions.name_of(value)) if is_named else ""


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _scan(code: CodeType, paths: dict[str, str], package: str | None) -> Iterator[Mention]:
    program = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    paths, path, imported = dict(paths), "", ""
    for index, each in enumerate(program):
        action, name, last = each.opname, each.argval, path
        path = ""
        if action == "IMPORT_NAME":
            level, names = (before.argval for before in program[index - 2 : index])
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level + name, package)
            path = imported = name if names else name.partition(".")[0]
        elif action == "IMPORT_FROM":
            path = f"{imported}.{name}"
            if not program[index + 1].opname.startswith(_STORES):
                imported = path  # on the way through `import a.b.c as d`
        elif action.startswith(_STORES):
            paths[name[0] if type(name) is tuple else name] = last
        elif action in ("LOAD_ATTR", "LOAD_METHOD"):
            path = last and f"{last}.{name}"
        elif last and action == "STORE_ATTR":
            yield Mention(f"{last}.{name}", "assigned")
        elif last and any(after.opname == "STORE_SUBSCR" for after in program[index : index + 2]):
            yield Mention(last, "item assigned")
        elif last and not _opens_a_block(program[index:]):
            yield Mention(last, "read")
        if action.startswith(_LOADS) or action == "STORE_FAST_LOAD_FAST":
            path = paths.get(name[-1] if type(name) is tuple else name, "")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _scan(inner, paths, package)


def _opens_a_block(rest: list[dis.Instruction]) -> bool:
    """What a `with` statement sets, it sets back."""
    for each in rest:
        if each.opname.endswith("_WITH") or each.opname == "LOAD_SPECIAL":
            return True
        if each.opname.startswith(("POP_TOP", "STORE_", "RETURN_")):
            break
    return False
