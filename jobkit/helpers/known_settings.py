"""Where Python and the usual libraries keep their settings, and how each is read and written."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Table(NamedTuple):
    """Both take the module. Reading changes nothing, and only what differs is written."""

    read: Callable[[Any], dict[str, Any]]
    write: Callable[[Any, str, Any], object]


def _by_functions(**getter_of_setter: str) -> Table:
    return Table(
        lambda module: {key: getattr(module, name)() for key, name in getter_of_setter.items()},
        lambda module, setter, value: getattr(module, setter)(value),
    )


def _by_keywords(getter: str, setter: str) -> Table:
    return Table(
        lambda module: dict(getattr(module, getter)()),
        lambda module, key, value: getattr(module, setter)(**{key: value}),
    )


def _attributes(*names: str) -> Table:
    return Table(lambda module: {name: getattr(module, name) for name in names}, setattr)


def _flattened(options: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _read_logging(logging: Any) -> dict[str, Any]:
    """What `basicConfig` makes. A handler holds a lock, so it is described instead."""
    handlers = {_destination(each): (each.level, each.formatter) for each in logging.root.handlers}
    # With only some of them back, a later `basicConfig` would not add the rest.
    return {"level": logging.root.level} | ({} if "" in handlers else handlers)


def _destination(handler: Any) -> str:
    streams = {id(sys.stdout): "stdout", id(sys.stderr): "stderr"}
    stream = streams.get(id(getattr(handler, "stream", None)), "")
    return str(getattr(handler, "baseFilename", stream))


def _write_logging(logging: Any, key: str, value: Any) -> None:
    if key == "level":
        logging.root.setLevel(value)
    elif key not in map(_destination, logging.root.handlers):
        with contextlib.suppress(OSError):  # its folder may have been the last node's
            handler = (
                logging.FileHandler(key)
                if os.path.isabs(key)
                else logging.StreamHandler(getattr(sys, key))
            )
            handler.level, handler.formatter = value
            logging.root.addHandler(handler)


def _write_warnings(warnings: Any, _key: str, filters: list[Any]) -> None:
    warnings.resetwarnings()  # which also forgets what was shown under the old ones
    warnings.filters.extend(filters)


_TORCH = _by_functions(
    set_default_dtype="get_default_dtype",
    set_deterministic_debug_mode="get_deterministic_debug_mode",
    set_grad_enabled="is_grad_enabled",
    set_num_threads="get_num_threads",
    set_default_device="get_default_device",
    set_float32_matmul_precision="get_float32_matmul_precision",
)
KNOWN = [
    ("sys", _by_functions(setrecursionlimit="getrecursionlimit")),
    ("decimal", _by_functions(setcontext="getcontext")),
    ("logging", Table(_read_logging, _write_logging)),
    ("warnings", Table(lambda warnings: {"filters": list(warnings.filters)}, _write_warnings)),
    (
        "multiprocessing",
        Table(
            lambda module: {"method": module.get_start_method(allow_none=True)},
            lambda module, _, method: module.set_start_method(method, force=True),
        ),
    ),
    ("numpy", _by_keywords("geterr", "seterr")),
    ("numpy", _by_keywords("get_printoptions", "set_printoptions")),
    ("sklearn", _by_keywords("get_config", "set_config")),
    (
        "pandas",
        Table(
            lambda pandas: dict(_flattened(pandas.options.d)),
            lambda pandas, key, value: pandas.set_option(key, value),
        ),
    ),
    (
        "matplotlib",
        Table(
            # Until it is chosen, the backend is a marker whose lookup would choose one.
            lambda module: {k: v for k, v in dict.items(module.rcParams) if type(v) is not object},
            lambda module, key, value: module.rcParams.update({key: value}),
        ),
    ),
    ("jax", Table(lambda jax: dict(jax.config.values), lambda jax, *new: jax.config.update(*new))),
    ("torch", _TORCH),
    ("torch.backends.cudnn", _attributes("benchmark", "deterministic", "enabled")),
]
