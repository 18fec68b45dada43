"""What jobkit adds to cloudpickle, type by type."""

from __future__ import annotations

import functools
import io
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from jobkit.pickler import bytecode, definitions, functions

_CachedFunction = type(functools.cache(len))
# cloudpickle never renames these, since old pickles name them.
_LIGHTER = {
    cloudpickle.cloudpickle._make_function: "make",
    cloudpickle.cloudpickle._function_setstate: "fill",
    cloudpickle.cloudpickle._make_cell: "make_cell",
    cloudpickle.cloudpickle._make_empty_cell: "make_cell",
    cloudpickle.cloudpickle.subimport: "import_module",
}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value what the other side cannot import."""

    carries_code = False
    """Whether anything was pickled as bytecode, which only this version of Python can load."""

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:
            self.carries_code = True
            return bytecode.reduce(obj)
        if kind is FunctionType and obj in _LIGHTER:
            return functions.named, (_LIGHTER[obj],)
        if kind is functools.cached_property:  # holds a lock before Python 3.12
            return kind, (obj.func,), {"attrname": obj.attrname}
        if kind is _CachedFunction:
            return definitions.reduce_cached(obj)
        reduced = super().reducer_override(obj)
        return reduced if reduced is NotImplemented else definitions.adapt(obj, reduced)


def dumps(value: object) -> bytes:
    Pickler(file := io.BytesIO(), protocol=5).dump(value)
    return file.getvalue()
