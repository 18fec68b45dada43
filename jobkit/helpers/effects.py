"""What a call leaves behind in its process, so that skipping it after a restart loses nothing."""

from __future__ import annotations

import importlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

from jobkit.calls import definitions
from jobkit.calls.digest import Digester
from jobkit.helpers.settings import Settings
from jobkit.helpers.torch_distributed import TORCH_VARIABLES
from jobkit.helpers.variables import assign
from jobkit.ownership import is_users_module
from jobkit.pickler.core import dumps
from jobkit.worker.stepping import randomness

_OF_ONE_ALLOCATION = {*TORCH_VARIABLES, "CUDA_VISIBLE_DEVICES"}


class _Variable(NamedTuple):
    module: str
    owner: str  # a class in the module, or none for a global
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class _Unpicklable(NamedTuple):
    digest: bytes  # of the parts that can be pickled


class Baseline:
    """The process before a call."""

    def __init__(self, code: list[Any]) -> None:
        self.code = code  # the functions and classes that the call holds
        self.settings = Settings(code)
        self.packages = dict.fromkeys(filter(str.isidentifier, list(sys.modules)))
        self.modules = _users_modules()
        self.digests = {
            variable: _comparable(value) for variable, value in _variables(self.modules)
        }
        self.environment = dict(os.environ)
        self.folder = os.getcwd()
        self.search_path = list(sys.path)


class Effects:
    """The changes since a baseline to the user's modules, and to the settings of the process."""

    def __init__(self, before: Baseline) -> None:
        now = Baseline(before.code)
        self._settings = now.settings
        self._settings.drop_unchanged(before.settings)
        self._imported = [name for name in now.modules if name not in before.modules]
        # Importing an installed one may register things, as with the environments of a simulator.
        self._packages = [
            name
            for name in now.packages
            if name not in before.packages and name[0] != "_" and _can_be_found(name, sys.path)
        ]
        self._values = {
            variable: value
            for variable, value in _variables(now.modules)
            if before.digests.get(variable) != now.digests[variable]
            and not (variable.module in self._imported and _is_code(value))
        }
        self._deleted = before.digests.keys() - now.digests.keys()
        self._environment = {
            name: now.environment.get(name)
            for name in {*now.environment, *before.environment} - _OF_ONE_ALLOCATION
            if now.environment.get(name) != before.environment.get(name)
        }
        self._folder = now.folder if now.folder != before.folder else None
        self._search_path = now.search_path if now.search_path != before.search_path else None
        self._generators = randomness.capture()
        self.unpicklable = [
            str(each)
            for each, value in self._values.items()
            if isinstance(now.digests[each], _Unpicklable) or not _can_be_loaded(value)
        ]
        self.unpicklable += self._settings.unpicklable
        self.unpicklable += [
            f"sys.modules[{name!r}]"
            for name in self._imported
            if not _can_be_found(name.partition(".")[0], before.search_path)
        ]

    def repeat(self) -> None:
        if self._folder:
            os.chdir(self._folder)
        if self._search_path:
            sys.path[:] = self._search_path
        assign(self._environment)
        for module in (*self._packages, *self._imported):
            importlib.import_module(module)
        for variable, value in self._values.items():
            owner = _owner_of(variable)
            # What the import made by itself stays, since other objects may refer to it.
            if variable.name not in vars(owner) or not _is_same(vars(owner)[variable.name], value):
                setattr(owner, variable.name, value)
        for variable in self._deleted:
            if variable.name in vars(owner := _owner_of(variable)):
                delattr(owner, variable.name)
        self._settings.repeat()
        randomness.restore(self._generators)


class _Digester(Digester):
    is_whole = True

    def _parts(self, value: Any) -> tuple[Any, ...]:
        try:
            return super()._parts(value)
        except Exception:
            self.is_whole = False
            return "unpicklable", id(value)


def digest(value: object) -> bytes | _Unpicklable:
    """To compare within this process."""
    digester = _Digester()
    try:
        found = digester.digest((value,))
    except Exception:  # as when it is nested too deeply
        return _Unpicklable(b"%d" % id(value))
    return found if digester.is_whole else _Unpicklable(found)


def _comparable(value: object) -> object:
    return value if _is_code(value) else digest(value)


def _is_same(one: object, other: object) -> bool:
    return one is other or _comparable(one) == _comparable(other)


def _can_be_loaded(value: object) -> bool:
    try:
        pickle.loads(dumps(value))
    except Exception:
        return False
    return True


def _is_code(value: object) -> bool:
    checks = (inspect.isroutine, inspect.isclass, inspect.ismodule, inspect.isdatadescriptor)
    return any(check(value) for check in checks)


def _users_modules() -> list[str]:
    """Without `__main__`, whose functions carry their globals, and what libraries generate."""
    packages = {name: name.partition(".")[0] for name in list(sys.modules)}
    # Packages are asked first, because a few installed ones hold thousands of modules.
    users = set(filter(is_users_module, set(packages.values())))
    return [
        name
        for name, package in packages.items()
        if package in users
        and name not in ("__main__", "__mp_main__", "_remote_module_non_scriptable")
        and is_users_module(name)
    ]


def _can_be_found(package: str, search_path: list[str]) -> bool:
    """Whether a restart can import it in time to unpickle the objects that it defines."""
    return any(
        finder.find_spec(package, search_path if finder is PathFinder else None)
        for finder in sys.meta_path
        if hasattr(finder, "find_spec")  # an old `six` installs one without
    )


def _variables(modules: list[str]) -> Iterator[tuple[_Variable, Any]]:
    for module in modules:
        for name, value in definitions.attributes(sys.modules[module]).items():
            yield _Variable(module, "", name), value
            if isinstance(value, type) and definitions.name_of(value) == (module, name):
                for attribute, held in definitions.attributes(value).items():
                    yield _Variable(module, name, attribute), held


def _owner_of(variable: _Variable) -> Any:
    module = importlib.import_module(variable.module)
    return getattr(module, variable.owner) if variable.owner else module
