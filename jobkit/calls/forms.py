"""Takes an object apart into simpler values that say all about it, and nothing incidental."""

from __future__ import annotations

import collections
import enum
import functools
import pathlib
import sys
from types import CodeType
from typing import Any, TypeVar

from jobkit.calls.outline import outline
from jobkit.pickler import Pickler


def form(value: Any) -> tuple[Any, ...] | str:
    """As with `__reduce__`, a string means that the object is the global of that name."""
    if isinstance(value, enum.Enum):
        return "enum", type(value), value.name, value.value
    if isinstance(value, pathlib.PurePath) and type(value).__module__.startswith("pathlib"):
        return "path", str(value)
    if isinstance(value, CodeType):
        return "code", outline(value)
    if isinstance(value, TypeVar):
        return "type variable", value.__name__
    if isinstance(value, functools.cached_property):
        return "cached property", value.func
    if isinstance(value, set | frozenset):
        return "set", type(value), set(value), getattr(value, "__dict__", None)
    return _numpy(value) or _torch(value) or _pandas(value) or _reduced(value)


def _numpy(value: Any) -> tuple[Any, ...] | None:
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    if isinstance(value, numpy.generic):
        return "numpy scalar", numpy.asarray(value)
    if type(value) not in (numpy.ndarray, numpy.memmap):
        return None
    dtype = value.dtype
    # Records and long doubles have padding, whose bytes are arbitrary.
    if dtype.names:
        content: object = [(name, value[name]) for name in dtype.names]
    elif dtype.char in "gG":
        content = value.astype(str)
    elif dtype.hasobject:
        content = value.ravel().tolist()
    else:
        content = memoryview(numpy.ascontiguousarray(value).reshape(-1).view("u1"))
    return "array", dtype.str, value.shape, content


def _torch(value: Any) -> tuple[Any, ...] | None:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return None
    content = None
    if not value.is_meta:
        plain = value.dequantize() if value.is_quantized else value.detach()
        flat = plain.cpu().resolve_conj().resolve_neg().reshape(-1)
        # A lone element counts as contiguous whatever its stride, but cannot be viewed as bytes.
        content = flat.contiguous().as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    traits = str(value.dtype), tuple(value.shape), value.device.type, value.requires_grad
    return "tensor", type(value), traits, content, vars(value)


def _pandas(value: Any) -> tuple[Any, ...] | None:
    """Their pickles show how columns happen to be grouped in memory."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return None
    if type(value) is pandas.DataFrame:
        columns = [_column(column) for _, column in value.items()]
        return "frame", value.columns, value.index, columns, value.attrs
    if type(value) is pandas.Series:
        return "series", value.name, value.index, _column(value), value.attrs
    if isinstance(value, pandas.Index):
        return "index", list(value.names), _column(value), getattr(value, "freqstr", None)
    return None


def _column(values: Any) -> tuple[Any, ...]:
    dtype = values.dtype
    if dtype.name == "category":
        return dtype.categories, dtype.ordered, values.array.codes
    is_numpy = isinstance(dtype, sys.modules["numpy"].dtype)
    return str(dtype), values.to_numpy(dtype=None if is_numpy else object)


def _reduced(value: Any) -> tuple[Any, ...] | str:
    kind: type = type(value)
    reduce = Pickler.dispatch_table.get(kind)
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    make, arguments, state, items, pairs, setter = (*reduced, None, None, None, None)[:6]
    if type(state) is dict:
        cached = _cached_properties(kind)
        state = {name: part for name, part in state.items() if name not in cached} or None
    unordered = isinstance(value, dict) and not isinstance(value, collections.OrderedDict)
    pairs = (dict if unordered else list)(pairs or ())
    return "object", make, arguments, state, list(items or ()), pairs, setter


@functools.lru_cache(maxsize=1024)
def _cached_properties(cls: type) -> set[str]:
    members = {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}
    return {name for name in members if isinstance(members[name], functools.cached_property)}
