"""Each function here turns a value as users type it into its one stored form, or says why not."""

from __future__ import annotations

import math
import operator
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from typing import Any

from jobkit.placement.resources import CPU, GPU, MEMORY, Resources
from jobkit.slurm import hostlist
from jobkit.units import GIB, MIB, parse_minutes, parse_size

_LONGEST_LABEL = 1024  # bytes, in Slurm
_SIGNALS = ("USR1", "USR2", "HUP")


def count(value: Any, least: int = 0, most: int = 2**31) -> int:
    if isinstance(value, str | float) and re.fullmatch(r"\s*\d+(\.0)?\s*", str(value)):
        value = int(float(value))
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not (is_whole and least <= value <= most):
        limits = f"from {least} to {most}" if most < 2**31 else f"of {least} or more"
        raise ValueError(f"expected a whole number {limits}")
    return operator.index(value)


def positive(value: Any) -> int:
    return count(value, least=1)


def lead(value: Any) -> int:
    return count(value, most=65535)


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("expected True or False")
    return bool(value)


def minutes(value: Any) -> float:
    return parse_minutes(value)


def megabytes(value: Any) -> int:
    return math.ceil(parse_size(value, MIB) / MIB)


def gigabytes(value: Any) -> int:
    """Stored in megabytes, like every other size."""
    return math.ceil(parse_size(value, GIB) / MIB)


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise ValueError("expected text")
    if "\0" in str(value):
        raise ValueError("it cannot hold a NUL character")
    return str(value)


def pool(value: Any) -> str:
    return text(getattr(value, "_path", value))


def label(value: Any) -> str:
    if len(os.fsencode(text(value))) > _LONGEST_LABEL:
        raise ValueError(f"Slurm takes at most {_LONGEST_LABEL} bytes")
    return text(value)


def names(value: Any) -> str:
    """One name, several with commas between, or a list of them."""
    listed = value if isinstance(value, list | tuple) else text(value).split(",")
    return ",".join(text(name).strip() for name in listed)


def hosts(value: Any) -> str:
    if "/" not in names(value):  # which Slurm would read as a file's name
        hostlist.expand(names(value))
    return names(value)


def gpus(value: Any) -> int | str:
    if isinstance(value, str) and re.fullmatch(r"[\w.-]+:\d+(,[\w.-]+:\d+)*", value):
        return value
    try:
        return count(value)
    except ValueError:
        raise ValueError("expected a number of GPUs, or a type and a number: 'a100:2'") from None


def gpu_indices(value: Any) -> list[int]:
    listed = value.split(",") if isinstance(value, str) else value
    return [count(index) for index in (listed if isinstance(listed, Iterable) else [listed])]


def exclusive(value: Any) -> bool | str:
    if value in ("user", "mcs", "topo"):
        return str(value)
    return flag(value)


def lines(value: Any) -> list[str]:
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, Iterable) or isinstance(listed, Mapping):
        raise ValueError("expected a line of shell code, or a list of them")
    return [text(line).replace("\r\n", "\n").removesuffix("\r") for line in listed]


def shell_code(value: Any) -> list[str]:
    code = lines(value)
    check = ["bash", "-O", "extglob", "-n"]  # which reads the code, and runs none of it
    text = os.fsencode("\n".join(code))
    checked = subprocess.run(check, input=text, capture_output=True, env={"PATH": os.defpath})
    if checked.returncode:
        raise ValueError(os.fsdecode(checked.stderr).strip())
    return code


def words(value: Any) -> list[str]:
    return shlex.split(value) if isinstance(value, str) else lines(value)


def signal_name(value: Any) -> str:
    name = str(getattr(value, "name", value)).upper().removeprefix("SIG")
    if name not in _SIGNALS:
        raise ValueError(f"expected one of {', '.join(_SIGNALS)}")
    return name


def share(value: Any) -> dict[str, float]:
    amounts = Resources.parse(value, "it").amounts()
    if not amounts or not amounts.keys() <= {CPU, GPU, MEMORY}:
        raise ValueError(f"expected an amount of {CPU}, {GPU} or {MEMORY}")
    return amounts


def amounts(value: Any) -> dict[str, float]:
    return Resources.parse(value, "it").amounts()


def patience(value: Any) -> float:
    if not minutes(value):
        raise ValueError("expected a time above 0")
    return minutes(value)


def priorities(value: Any) -> dict[str, int]:
    if not (isinstance(value, Mapping) and value and all(type(v) is int for v in value.values())):
        raise ValueError("expected a whole number for each partition: {'owned': 10, 'shared': 0}")
    return {text(name): priority for name, priority in value.items()}


def patterns(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError("expected a pattern of features for each label: {'rack': 'rack*'}")
    return {text(name): text(pattern) for name, pattern in value.items()}


def dispatch_rule(value: Any) -> str:
    if value not in ("cost", "random"):
        raise ValueError("expected 'cost' or 'random'")
    return str(value)


def sbatch_options(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("expected a dict of sbatch options, such as {'nice': 10}")
    options = {}
    for name, setting in value.items():
        option = text(name).lstrip("-").replace("_", "-")
        if not re.fullmatch("[a-z][a-z0-9-]+", option):
            raise ValueError(f"{name!r} is not the long name of an sbatch option")
        if setting is not None and setting is not False:
            options[option] = setting if setting is True else text(setting)
    return options
