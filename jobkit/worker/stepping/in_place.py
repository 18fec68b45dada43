"""Objects that are restored in place, so that other references to them stay good."""

from __future__ import annotations

import collections
import operator
import random
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Kind(NamedTuple):
    read: Callable[[Any], Any]  # gives an object other than its argument, and copies no array
    write: Callable[[Any, Any], object]


def has_state_dict(value: object) -> bool:
    methods = ("state_dict", "load_state_dict")
    return not isinstance(value, type) and all(hasattr(value, name) for name in methods)


def kind_of(value: Any) -> Kind | None:
    if has_state_dict(value):
        return _by_methods("state_dict", "load_state_dict")
    if isinstance(value, list | collections.deque):
        return Kind(list, _refill("extend"))
    if isinstance(value, dict):
        return Kind(dict, _refill("update"))
    if isinstance(value, set):
        return Kind(list, _refill("update"))
    if type(value) is random.Random:
        return _by_methods("getstate", "setstate")
    if _is(value, "torch", "Generator") or _is(value, "numpy.random", "RandomState"):
        return _by_methods("get_state", "set_state")
    if _is(value, "numpy.random", "Generator"):
        return Kind(_read_numpy_generator, _write_numpy_generator)
    if _is(value, "numpy", "ndarray") and not hasattr(value, "mask") and value.flags.writeable:
        return Kind(operator.methodcaller("view"), sys.modules["numpy"].copyto)
    if _is(value, "torch", "Tensor") and value.is_leaf:
        return Kind(lambda tensor: (tensor.detach(), tensor.grad), _write_tensor)
    if type(value) is types.SimpleNamespace or _is_plain(type(value)):
        return Kind(lambda plain: plain.__reduce_ex__(4)[2], _write_plain)
    return None


def parameters_of(value: Any) -> Iterator[Any]:
    """A `state_dict` leaves out gradients, which a loop may accumulate over several steps."""
    if _is(value, "torch.nn", "Module"):
        yield from value.parameters()
    elif _is(value, "torch.optim", "Optimizer"):
        for group in value.param_groups:
            yield from group["params"]


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_plain(kind: Any) -> bool:
    """Whether pickle would make a blank instance and fill in its attributes."""
    makers = ("__new__", "__reduce__", "__reduce_ex__")
    return (
        bool(kind.__dictoffset__)
        and all(getattr(kind, name) is getattr(object, name) for name in makers)
        and not any(vars(base).get("__slots__") for base in kind.__mro__)
    )


def _write_plain(value: Any, saved: Any) -> None:
    vars(value).clear()
    if saved is not None and hasattr(type(value), "__setstate__"):
        value.__setstate__(saved)
    else:
        vars(value).update(saved or {})


def _by_methods(read: str, write: str) -> Kind:
    return Kind(operator.methodcaller(read), lambda value, saved: getattr(value, write)(saved))


def _refill(method: str) -> Callable[[Any, Any], None]:
    def write(container: Any, saved: Any) -> None:
        container.clear()
        getattr(container, method)(saved)

    return write


def _read_numpy_generator(generator: Any) -> Any:
    return generator.bit_generator.__reduce__()[2]  # unlike `state`, it counts what was spawned


def _write_numpy_generator(generator: Any, saved: Any) -> None:
    generator.bit_generator.__setstate__(saved)


def _write_tensor(tensor: Any, saved: tuple[Any, Any]) -> None:
    values, gradient = saved
    if (tensor.shape, tensor.dtype) == (values.shape, values.dtype):
        tensor.detach().copy_(values)
    else:
        tensor.data = values
    tensor.grad = gradient
