"""What jobkit adds to cloudpickle, type by type."""

from __future__ import annotations

import functools
from types import CodeType
from typing import Any

import cloudpickle

from jobkit.pickler import bytecode, definitions

_CachedFunction = type(functools.cache(len))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value what the other side cannot import."""

    carries_code = False
    """Whether anything was pickled as bytecode, which only this version of Python can load."""

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:
            self.carries_code = True
            return bytecode.reduce(obj)
        if kind is functools.cached_property:  # holds a lock before Python 3.12
            return kind, (obj.func,), {"attrname": obj.attrname}
        if kind is _CachedFunction:
            return definitions.reduce_cached(obj)
        reduced = super().reducer_override(obj)
        return reduced if reduced is NotImplemented else definitions.adapt(obj, reduced)
