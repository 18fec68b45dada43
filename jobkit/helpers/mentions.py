"""What the user's code says about other modules, read from its bytecode."""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from jobkit.calls import definitions
from jobkit.ownership import is_users_module
from jobkit.worker.stepping.sites import names_in, variables_in

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")
_STORES = ("STORE_GLOBAL", "STORE_NAME", "STORE_FAST", "STORE_DEREF")
ITEM = "[]"  # at the end of a path, it stands for any item
MISSING = object()


class Mention(NamedTuple):
    path: str  # such as `torch.backends.cudnn.benchmark`
    is_assigned: bool = False


def of_installed_code(code: frozenset[object]) -> set[Mention]:
    """By the user's functions and classes among these, and by all that those mention in turn."""
    return _search(code, len(sys.modules))


@functools.lru_cache(maxsize=64)
def _search(code: frozenset[object], _modules_imported: int) -> set[Mention]:
    found = {Mention(path) for each in code if (path := _path_of(each))}  # a call may be a setter
    seen, waiting = {}, list(code)
    while waiting:
        each: Any = waiting.pop()
        each = each.__func__ if _is_method(each) else each
        if id(each) in seen:
            continue
        seen[id(each)] = each
        if isinstance(each, FunctionType) and is_users_module(each.__globals__.get("__name__")):
            scope = collections.ChainMap(definitions.closure(each), each.__globals__)
            known = {name: scope[name] for name in names_in(each.__code__) if name in scope}
            paths = {name: _path_of(value) for name, value in known.items()}
            own = set(_scan(each.__code__, paths, scope.get("__package__")))
            waiting += [*known.values(), *(look_up(path) for path, _ in own if _is_users(path))]
            found |= own
        elif isinstance(each, type):
            if is_users_module(each.__module__):
                waiting += [*each.__bases__, *vars(each).values()]
        elif inspect.isroutine(each):
            waiting.append(getattr(each, "__wrapped__", None))
        else:
            waiting.append(type(each))
    return {mention for mention in found if not _is_users(mention.path)}


def look_up(path: str) -> Any:
    """Imports no package, since code that never ran may be mentioned."""
    package, *attributes = path.split(".")
    with contextlib.suppress(Exception):
        return functools.reduce(getattr, attributes, sys.modules[package])
    return MISSING


def globals_assigned_by(code: CodeType) -> set[str]:
    return variables_in(dis.get_instructions(code), "STORE", scopes="GLOBAL")


def _is_users(path: str) -> bool:
    return is_users_module(path.partition(".")[0])


def _is_method(value: object) -> bool:
    return inspect.ismethod(value) or isinstance(value, classmethod | staticmethod)


def _path_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    is_named = isinstance(value, type) or inspect.isfunction(value) or inspect.isbuiltin(value)
    return ".".join(definitions.name_of(value)) if is_named else ""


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
            yield Mention(f"{last}.{name}", is_assigned=True)
        elif last and index + 1 < len(program) and program[index + 1].opname == "STORE_SUBSCR":
            yield Mention(last + ITEM, is_assigned=True)
        elif last:
            yield Mention(last)
        if action.startswith(_LOADS) or action == "STORE_FAST_LOAD_FAST":
            path = paths.get(name[-1] if type(name) is tuple else name, "")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _scan(inner, paths, package)
