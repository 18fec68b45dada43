"""Lets a job's `multiprocessing` children use what was defined in cells or a submitting script.

Those definitions are put in the job's `__main__`. Forked children inherit them, and spawned ones
get them once as they start, so globals set by a pool's initializer last as they do in a script.
"""

from __future__ import annotations

import io
import pickle
from types import FunctionType, ModuleType
from typing import Any

from jobkit.pickler import definitions, enter_job
from jobkit.pickler.core import Pickler


def restore_main(pickled: bytes) -> None:
    enter_job()
    pickle.loads(pickled)


def dump_main() -> bytes:
    main = list(definitions.in_main.values())
    try:
        return _dumps(main, Pickler)
    except Exception:
        return _dumps(main, _PicklerOfSoundGlobals)


def _dumps(value: object, pickler: type[Pickler]) -> bytes:
    file = io.BytesIO()
    pickler(file).dump(value)
    return file.getvalue()


class _PicklerOfSoundGlobals(Pickler):
    """Leaves out globals such as a pool or a lock, which a script's children would not get."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and reduced is not NotImplemented and len(reduced) > 2:
            _, (_, slots) = reduced[2]
            slots["__globals__"] = {
                name: value for name, value in slots["__globals__"].items() if _is_sound(value)
            }
        return reduced


def _is_sound(value: object) -> bool:
    try:
        return isinstance(value, FunctionType | type) or bool(_dumps(value, Pickler))
    except Exception:
        return False


def teach(reduction: ModuleType) -> None:
    reduction.ForkingPickler.reducer_override = _reduce_nameless


def _reduce_nameless(pickler: Any, obj: Any) -> Any:
    """Send by value what has no name in the child: a lambda, or one of two namesakes."""
    if type(obj) in pickler.dispatch_table or (callable(obj) and _is_in_main(obj)):
        return NotImplemented
    if not hasattr(pickler, "by_value"):
        pickler.by_value = Pickler(io.BytesIO())
    reduce = Pickler.dispatch_table.get(type(obj), pickler.by_value.reducer_override)
    return reduce(obj)


def _is_in_main(obj: object) -> bool:
    return any(obj is definition for definition in list(definitions.in_main.values()))
