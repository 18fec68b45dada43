"""The settings that a call makes inside installed packages, such as torch's default dtype."""

from __future__ import annotations

import pickle
import pkgutil
import re
from collections.abc import Iterable
from typing import Any

from jobkit.helpers import mentions
from jobkit.helpers.mentions import Mention
from jobkit.ownership import is_users_module
from jobkit.pickler.core import dumps

_SETTER = re.compile(r"set(_\w+)?|use(_\w+)?|(enable|disable|register|configure)\w*|update")
# These are put back in other ways, or report rather than set.
_NO_SETTING = re.compile(
    r"(os\.environ|sys\.path|sys\.modules|jobkit|wandb)\b|.*(seed|set_?(rng_)?state)\w*$"
)
_TWINS = {"torch.use_deterministic_algorithms": "torch.set_deterministic_debug_mode"}


def made_by(function: object, code: Iterable[object]) -> set[Mention]:
    """Those that `function`, or the user's part of the `code` that it holds, may make.

    Anything at all may hide in a module that is not imported yet.
    """
    found, home = mentions.of_installed_code(code), getattr(function, "__module__", None)
    if not is_users_module(home):
        found.add(Mention(f"{home}.{getattr(function, '__name__', '')}", "read"))
    return {
        each._replace(path=_TWINS.get(each.path, each.path))
        for each in found
        if not _NO_SETTING.match(each.path)
        and (each.how != "read" or _is_setter(each.path) or not each.is_imported)
    }


class Settings:
    """Their present values, as far as those can be read."""

    def __init__(self, made: set[Mention]) -> None:
        self._values: dict[Mention, bytes] = {}
        self.unreadable = set()
        for setting in sorted(made):
            if setting.is_imported:
                try:
                    self._values[setting] = dumps(value := _read(setting))
                    _write(setting, value)  # which shows that the two belong together
                except Exception:
                    self._values.pop(setting, None)
                    self.unreadable.add(setting)

    def repeat(self) -> None:
        for setting, value in self._values.items():
            _write(setting, pickle.loads(value))


def _is_setter(path: str) -> bool:
    name = path.rpartition(".")[2]
    return bool(_SETTER.fullmatch(name) or (name.startswith("set") and _getter_for(path)))


def _getter_for(setter: str) -> Any:
    owner, _, name = setter.rpartition(".")
    subject = name.removeprefix("set")
    getters = (mentions.look_up(f"{owner}.{verb}{subject}") for verb in ("get", "is", "current"))
    return next(filter(callable, getters), None) if subject != name else None


def _read(setting: Mention) -> Any:
    if setting.how == "assigned":
        owner, _, name = setting.path.rpartition(".")
        value = getattr(mentions.look_up(owner), name)
        # Such a patch would be pickled as a mere name, that of what it replaced.
        if callable(value):
            raise pickle.PicklingError
        return value
    return _getter_for(setting.path)()


def _write(setting: Mention, value: Any) -> None:
    path, _, name = setting.path.rpartition(".")
    owner = pkgutil.resolve_name(path)
    if setting.how == "assigned":
        setattr(owner, name, value)
    elif type(value) is dict:  # as with `numpy.seterr`
        getattr(owner, name)(**value)
    else:
        getattr(owner, name)(value)
