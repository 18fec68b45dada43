"""What computes a result, as hashes under names that a message can show.

It follows what a job gets. Whatever a job imports counts by its source on disk, since the client's
state of a module never reaches the job. Whatever is pickled by value counts by value.
"""

from __future__ import annotations

import collections
import functools
import hashlib
import sys
from collections.abc import Iterable, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

from jobkit.calls import definitions, modules
from jobkit.calls.digest import Digester
from jobkit.calls.outline import uses
from jobkit.ownership import is_users_module


def fingerprint(fn: Any, arguments: Iterable[Any] = ()) -> dict[str, str]:
    """`arguments` is the `code` of the Digester that saw the calls' arguments."""
    survey = _Survey()
    survey.add_callable(fn)
    survey.follow()
    for code in arguments:
        # Without a name, it is part of its call's digest, and other calls need not share it.
        survey.add(code, itemise=isinstance(code, ModuleType) or _has_name(code))
    survey.follow()
    return survey.hashes()


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The names whose hashes differ.

    An entry comes or goes only with other arguments, or with a change in the entry that led to it.
    """
    return sorted(name for name in old.keys() & new.keys() if old[name] != new[name])


class _NamingDigester(Digester):
    """Leaves the insides of whatever a message could name to entries of their own."""

    def _beyond_name(self, definition: FunctionType | type) -> object:
        return definitions.contents(definition) if _is_anonymous(definition) else None

    def _parts(self, value: Any) -> tuple[Any, ...]:
        try:
            return super()._parts(value)
        except Exception:  # if it has to be pickled, that will say what is wrong
            return "opaque", type(value)


class _Survey:
    def __init__(self) -> None:
        self._digester = _NamingDigester()
        self._entries: dict[str, set[str]] = collections.defaultdict(set)
        self._added: set[int] = set()
        self._modules: set[str] = set()
        self._globals: set[tuple[int, str]] = set()

    def hashes(self) -> dict[str, str]:
        return {
            name: hashlib.sha256("".join(sorted(namesakes)).encode()).hexdigest()[:16]
            for name, namesakes in sorted(self._entries.items())
        }

    def add_callable(self, fn: Any) -> None:
        layers: list[object] = []
        while type(fn) in (functools.partial, MethodType):
            if isinstance(fn, MethodType):
                layers.append("method")
                self._record(f"object of {getattr(fn, '__name__', 'the method')}", fn.__self__)
                fn = fn.__func__
            else:
                layers.append((len(fn.args), set(fn.keywords)))
                for name, value in [*enumerate(fn.args, 1), *fn.keywords.items()]:
                    self._record(f"partial argument {name}", len(layers), value)
                fn = fn.func
        if isinstance(fn, FunctionType | type):
            self._record("function", layers, definitions.name_of(fn))
            self.add(fn, itemise=True, is_root=True)
        else:
            self._record("function", layers, type(fn))
            self._record(f"state of {type(fn).__name__}", fn)

    def follow(self) -> None:
        """Add the code that the recorded values hold, and so on."""
        while met := [code for code in self._digester.code if id(code) not in self._added]:
            for code in met:
                self.add(code, itemise=isinstance(code, ModuleType) or not _is_anonymous(code))

    def add(self, code: Any, *, itemise: bool, is_root: bool = False) -> None:
        if itemise and id(code) in self._added:
            return
        self._added.add(id(code))
        module = definitions.module_of(code)
        if isinstance(code, ModuleType):
            self._add_modules([module])
        elif module != "__main__" and _has_name(code):
            self._add_modules([module])
            summary = modules.summarise(module) if is_root else None
            if summary and code.__qualname__ in summary.definitions:
                self._record(f"code of {code.__qualname__}", summary.definitions[code.__qualname__])
        elif isinstance(code, FunctionType):
            self._add_surroundings(code)
            if itemise:
                self._add_function(code, is_root)
        elif itemise:
            attributes = definitions.attributes(code)
            self._record(f"class {code.__qualname__}", type(code), code.__bases__, set(attributes))
            self._record_each("attribute", attributes, f" of {code.__qualname__}")

    def _add_function(self, function: FunctionType, is_root: bool) -> None:
        of = f" of {function.__qualname__}"
        defaults = definitions.defaults(function)
        attributes = definitions.attributes(function)
        closure = definitions.closure(function)
        names = set(defaults), set(attributes), set(_globals(function))
        self._record(f"code{of}", function.__code__ if _is_users(function) else None, names)
        self._record_each("default", defaults, of)
        self._record_each("attribute", attributes, of)
        self._record_each("closure value", closure, "" if is_root else of)

    def _add_surroundings(self, function: FunctionType) -> None:
        if not _is_users(function):
            return
        used, namespace = uses(function.__code__), function.__globals__
        values = _globals(function)
        home = namespace.get("__name__", "__main__")
        for name, value in values.items():
            if (id(namespace), name) not in self._globals:
                self._globals.add((id(namespace), name))
                self._record(
                    f"global {name}" + ("" if home == "__main__" else f" of {home}"), value
                )
        for statement in used.imports:
            self._add_modules(statement.candidates(namespace.get("__package__")))
        for value in [*values.values(), *definitions.closure(function).values()]:
            if isinstance(value, ModuleType) and is_users_module(value.__name__):
                self._add_modules(_submodules(value.__name__, used.names))

    def _add_modules(self, names: Iterable[str]) -> None:
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name and name != "__main__" and name not in self._modules:
                self._modules.add(name)
                waiting.append(name.rpartition(".")[0])
                if summary := modules.summarise(name):
                    self._record(f"module {name}", summary.hash)
                    waiting += summary.imports

    def _record_each(self, kind: str, values: dict[str, Any], of: str) -> None:
        for name, value in values.items():
            self._record(f"{kind} {name}{of}", value)

    def _record(self, name: str, *values: object) -> None:
        self._entries[name].add(self._digester.digest(values).hex())


def _has_name(definition: Any) -> bool:
    return definitions.depth_under_name(definition) is not None


def _is_anonymous(definition: Any) -> bool:
    return "<" in definition.__qualname__


def _is_users(function: FunctionType) -> bool:
    """False for a library's wrapper, though it bears the name of what it wraps."""
    return is_users_module(function.__globals__.get("__name__"))


def _globals(function: FunctionType) -> dict[str, Any]:
    names = uses(function.__code__).globals & function.__globals__.keys()
    return {name: function.__globals__[name] for name in names}


def _submodules(package: str, attributes: frozenset[str]) -> list[str]:
    """The imported modules that code can reach from a package with these attribute names."""
    children = [child for name in attributes if (child := f"{package}.{name}") in sys.modules]
    return [name for child in children for name in (child, *_submodules(child, attributes))]
