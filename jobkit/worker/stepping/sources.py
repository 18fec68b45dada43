"""Where a loop's items come from, seen through wrappers such as `enumerate` and `zip`."""

from __future__ import annotations

import gc
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

from jobkit.worker.stepping.frames import variables_of

_PLAIN_WRAPPERS: tuple[type, ...] = (enumerate, zip, itertools.islice)
_WRAPPERS = (*_PLAIN_WRAPPERS, map, filter)
_OBJECTS_SEARCHED = 200
DICT_VIEWS: tuple[type, ...] = (type({}.values()), type({}.items()))
_OVER_CONTAINERS: tuple[type, ...] = tuple(type(iter(each())) for each in (list, tuple, set))


def sources(items: Iterable[Any], wrappers: tuple[type, ...] = _WRAPPERS) -> Iterator[Any]:
    if isinstance(items, _OVER_CONTAINERS):
        yield from gc.get_referents(items)
    elif isinstance(items, wrappers):
        for held in gc.get_referents(items):
            for part in held if type(held) is tuple else [held]:
                if isinstance(part, Iterator):
                    yield from sources(part, wrappers)
    elif isinstance(items, GeneratorType) and items.gi_code.co_name == "__iter__":
        # As in `enumerate(tqdm(loader))`, where only the object knows its length.
        yield variables_of(items.gi_frame).get("self", items) if items.gi_frame else items
    else:
        yield items


def is_sized(items: Iterable[Any]) -> bool:
    """Only a sized source may share a generator with the steps, since its draws are kept."""
    return all(
        isinstance(source, itertools.count)
        or (operator.length_hint(source, -1) >= 0 and not _loads_a_stream(source))
        for source in sources(items)
    )


def is_collection(source: object) -> bool:
    """Whether its items exist already, so that looking at them changes nothing."""
    kind = type(source)
    return kind in (list, tuple, *DICT_VIEWS) or kind.__name__ in ("ndarray", "Tensor")


def is_stored(items: Iterable[Any]) -> bool:
    """Whether no code of the user's runs to make the items."""
    counters = (itertools.count, type(iter(range(0))))
    return all(is_collection(s) or type(s) in counters for s in sources(items, _PLAIN_WRAPPERS))


def refers_to(items: Iterable[Any], ids: set[int]) -> bool:
    """Whether the code that makes the items has one of these objects close at hand."""
    near: list[Any] = [items]
    for each in itertools.islice(near, _OBJECTS_SEARCHED):
        kind = type(each)
        if kind is GeneratorType and each.gi_frame:
            near += map(each.gi_frame.f_globals.get, each.gi_code.co_names)
            near += variables_of(each.gi_frame).values()
        elif kind is FunctionType:
            near += [*map(each.__globals__.get, each.__code__.co_names), each.__closure__]
        elif not issubclass(kind, ModuleType | type):
            near += gc.get_referents(each)[:_OBJECTS_SEARCHED]
    return not ids.isdisjoint(map(id, near))


def _loads_a_stream(source: object) -> bool:
    """A torch `IterableDataset` may shuffle through a buffer, even if it knows its length."""
    stream = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())
    return isinstance(source, stream) or isinstance(getattr(source, "dataset", None), stream)
