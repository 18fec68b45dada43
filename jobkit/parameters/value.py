"""A frozen, validated set of parameters."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from jobkit.parameters.rules import reconcile
from jobkit.parameters.table import BY_OPTION, DEFAULTS, RESERVED_OPTIONS, TABLE, Parameter

BACKENDS = ("slurm", "local", "debug")


class Parameters(Mapping[str, Any]):
    """As a mapping, the parameters as they were typed."""

    def __init__(self) -> None:
        self._typed: dict[str, Any] = {}
        self._read: dict[tuple[str, str], Any] = {}  # by backend (or ""), and key; None unsets

    def __getitem__(self, name: str) -> Any:
        return copy.deepcopy(self._typed[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._typed)

    def __len__(self) -> int:
        return len(self._typed)

    def __repr__(self) -> str:
        return repr(self._typed)

    def updated(self, changes: Mapping[str, Any]) -> Parameters:
        read: dict[tuple[str, str], Any] = {}
        for name, value in changes.items():
            place, parameter = _place(name), _look_up(name)[1]
            value = None if value is None else _read(name, parameter, value)
            if None not in (value, read.get(place)) and read[place] != value:
                both = " and ".join(other for other in changes if _place(other) == place)
                raise ValueError(f"{both} are the same parameter; give only one")
            read[place] = read.get(place) if value is None else value
        new = Parameters()
        new._read = self._read | read
        new._typed = {name: v for name, v in self._typed.items() if _place(name) not in read}
        new._typed |= {
            name: _keep(v, read[_place(name)]) for name, v in changes.items() if v is not None
        }
        return new

    def resolve(self, backend: str, base: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """What applies on one backend, by key and in stored form, on top of `base`."""
        resolved = dict(base or {})
        applying = [
            (key, v) for scope in ("", backend) for (s, key), v in self._read.items() if s == scope
        ]
        for key, value in applying:
            if value is None:
                resolved.pop(key, None)
        resolved |= {key: value for key, value in applying if value is not None}
        extra = resolved.pop("additional_parameters", {})
        if backend == "slurm":
            resolved |= _fold(extra)
        reconciled = reconcile(DEFAULTS | resolved, backend)
        for name in self._typed if base else ():  # a change that was asked for must have an effect
            if _place(name)[0] in ("", backend) and _place(name)[1] in resolved.keys() - reconciled:
                raise ValueError(f"bundles replace {name}; submit a group that asks for it instead")
        return reconciled


def _keep(typed: Any, read: Any) -> Any:
    """A copy that later changes to the user's own list cannot reach."""
    return read if isinstance(typed, Iterator) else copy.deepcopy(typed)


def _look_up(name: str) -> tuple[str, Parameter]:
    prefix, _, rest = name.partition("_")
    backend, bare = (prefix, rest) if prefix in BACKENDS else ("", name)
    if bare in TABLE:
        return backend, TABLE[bare]
    import difflib

    closest = [known for known in TABLE if known.startswith(bare.removeprefix("num_"))]
    closest += difflib.get_close_matches(bare, TABLE, n=1, cutoff=0.4)
    guess = f" Did you mean {name.removesuffix(bare) + closest[0]!r}?" if closest else ""
    raise ValueError(
        f"Unknown parameter {name!r}.{guess} Other sbatch options go in additional_parameters.\n"
        f"Valid parameters, each also with slurm_ or local_ before it: {', '.join(sorted(TABLE))}"
    )


def _place(name: str) -> tuple[str, str]:
    backend, parameter = _look_up(name)
    return backend, parameter.key


def _read(name: str, parameter: Parameter, value: Any) -> Any:
    try:
        read = parameter.read(value)
        if parameter.key == "additional_parameters":
            _fold(read)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}={value!r:.200}: {error}") from None
    return read


def _fold(extra: dict[str, Any]) -> dict[str, Any]:
    """Options that are also parameters become those, so that each is asked for once."""
    for option in extra.keys() & RESERVED_OPTIONS.keys():
        raise ValueError(
            f"jobkit cannot pass --{option} on; use {RESERVED_OPTIONS[option]} instead"
        )
    known = {BY_OPTION[o].key: BY_OPTION[o].read(v) for o, v in extra.items() if o in BY_OPTION}
    others = {option: value for option, value in extra.items() if option not in BY_OPTION}
    return known | ({"additional_parameters": others} if others else {})
