"""Pickling what a call returned or raised."""

from __future__ import annotations

import pickle
import sys
from typing import Any

from jobkit.store.payloads import PayloadWriter, Spill, inline

_SCALARS = (type(None), bool, int, float)


class _ByNameOnly(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # The submitter's definitions are in this process's `__main__`, but in no later one's.
        if getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError
        return NotImplemented


def dump(value: Any, spill: Spill) -> bytes:
    if type(value) in _SCALARS:
        return inline(pickle.dumps(value, 5))
    if "cloudpickle" not in sys.modules:
        # Most values do without it, and its import would be a quarter of a short job's time.
        try:
            return _dump_with(_ByNameOnly, value, spill)
        except (pickle.PicklingError, AttributeError, TypeError):
            pass
    from jobkit.pickler import Pickler

    return _dump_with(Pickler, value, spill)


def _dump_with(pickler: Any, value: Any, spill: Spill) -> bytes:
    writer = PayloadWriter(spill.put)
    pickler(writer, protocol=5).dump(value)
    spill.sync()
    return writer.finish()


def dump_exception(error: BaseException, spill: Spill) -> bytes:
    """As much of an exception as will pickle: itself, else its class and text, else nothing."""
    for form in (_whole, _without_init, _class_and_text):
        try:
            return dump(form(error), spill)
        except Exception:
            continue
    return b""


def _whole(error: BaseException) -> Any:
    import copy

    # Pickle calls the class with `args`, which many a constructor with its own signature refuses.
    if copy.copy(error).args != error.args:
        raise ValueError
    return error


def _without_init(error: BaseException) -> Any:
    return _Rebuilt(type(error), error.args, vars(error))


def _class_and_text(error: BaseException) -> Any:
    return _Rebuilt(type(error), (str(error),), {})


class _Rebuilt:
    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> Any:
        return rebuild_exception, self._parts


def rebuild_exception(kind: Any, args: tuple[Any, ...], state: dict[str, Any]) -> BaseException:
    """An instance of `kind`, made without its own constructor."""
    builtin = kind
    # `__new__` demands the base whose layout it has, which may not be the first in its MRO.
    while builtin.__module__ != "builtins":
        builtin = builtin.__base__
    error: BaseException = builtin.__new__(kind, *args)
    error.args = args
    vars(error).update(state)
    return error
