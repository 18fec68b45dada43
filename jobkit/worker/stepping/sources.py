"""Where a loop's items come from, seen through wrappers such as `enumerate` and `zip`."""

from __future__ import annotations

import gc
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any

_WRAPPERS = (enumerate, zip, map, filter, itertools.islice)
DICT_VIEWS: tuple[type, ...] = (type({}.values()), type({}.items()))
_OVER_CONTAINERS: tuple[type, ...] = tuple(type(iter(each())) for each in (list, tuple, set))


def sources(items: Iterable[Any]) -> Iterator[Any]:
    if isinstance(items, _OVER_CONTAINERS):
        yield from gc.get_referents(items)
    elif isinstance(items, _WRAPPERS):
        for held in gc.get_referents(items):
            for part in held if type(held) is tuple else [held]:
                if isinstance(part, Iterator):
                    yield from sources(part)
    else:
        yield items


def is_sized(items: Iterable[Any]) -> bool:
    """Sized sources are taken to settle their order by the first item, and to remember no draws."""
    return all(
        isinstance(source, itertools.count)
        or (operator.length_hint(source, -1) >= 0 and not _loads_a_stream(source))
        for source in sources(items)
    )


def is_collection(source: object) -> bool:
    """Whether its items exist already, so that looking at them changes nothing."""
    kind = type(source)
    return kind in (list, tuple, *DICT_VIEWS) or kind.__name__ in ("ndarray", "Tensor")


def _loads_a_stream(source: object) -> bool:
    """A torch `IterableDataset` may shuffle through a buffer, even if it knows its length."""
    stream = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())
    return isinstance(source, stream) or isinstance(getattr(source, "dataset", None), stream)
