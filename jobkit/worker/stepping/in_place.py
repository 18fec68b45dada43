"""Objects that are restored in place, so that other references to them stay good."""

from __future__ import annotations

import array
import collections
import io
import operator
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jobkit.worker.stepping import instances

_METHODS = ("state_dict", "load_state_dict")
_LOCKS = type(threading.Lock()), type(threading.RLock())


class Kind(NamedTuple):
    read: Callable[[Any], Any]  # gives an object other than its argument, and copies no array
    write: Callable[[Any, Any], object]


def has_state_dict(value: object) -> bool:
    # A dict may answer for its keys as attributes, and make up those that it lacks.
    owner = type(value) if isinstance(value, dict) else value
    try:
        return not isinstance(value, type) and all(hasattr(owner, name) for name in _METHODS)
    except Exception:  # from a `__getattr__` that forwards to such a dict
        return False


def kind_of(value: Any, is_attribute: bool = False) -> Kind | None:
    """An attribute is saved whole, as its owner is, even if its `state_dict` would hold less."""
    is_ordinary = instances.is_ordinary(type(value))
    if has_state_dict(value) and not (is_attribute and is_ordinary):
        if _is(value, "torch.nn", "Module"):
            return Kind(_read_model, _write_model)
        return _by_methods("state_dict", "load_state_dict")
    if isinstance(value, list | collections.deque):
        return _container(value, list, "extend")
    if isinstance(value, bytearray | array.array):
        return Kind(lambda buffer: buffer[:], _write_buffer)
    if isinstance(value, dict):
        return _container(value, dict, "update")
    if isinstance(value, set):
        return _container(value, list, "update")
    if type(value) is random.Random:
        return _by_methods("getstate", "setstate")
    if _is(value, "torch", "Generator") or _is(value, "numpy.random", "RandomState"):
        return _by_methods("get_state", "set_state")
    if _is(value, "numpy.random", "Generator"):
        return Kind(_read_numpy_generator, _write_numpy_generator)
    if _is(value, "numpy", "ndarray") and not hasattr(value, "mask") and value.flags.writeable:
        return Kind(operator.methodcaller("view"), sys.modules["numpy"].copyto)
    if _is(value, "torch", "Tensor") and value.is_leaf:
        return Kind(
            lambda tensor: (tensor.detach(), tensor.grad, tensor.requires_grad), _write_tensor
        )
    if _holds_nothing_to_save(value):
        return Kind(lambda _: None, lambda _value, _saved: None)
    return Kind(instances.read, instances.write) if is_ordinary else None


def parameters_of(value: Any) -> Iterator[Any]:
    """A `state_dict` leaves out gradients, which a loop may accumulate over several steps."""
    if _is(value, "torch.nn", "Module"):
        yield from value.parameters()
    elif _is(value, "torch.optim", "Optimizer"):
        for group in value.param_groups:
            yield from group["params"]


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _container(value: Any, read: Callable[[Any], Any], method: str) -> Kind:
    refill = _refill(method)
    if type(value).__module__ in ("builtins", "collections") or not hasattr(value, "__dict__"):
        return Kind(read, refill)

    def write(container: Any, saved: Any) -> None:
        refill(container, saved[0])
        vars(container).update(saved[1])

    return Kind(lambda container: (read(container), dict(vars(container))), write)


def _holds_nothing_to_save(value: Any) -> bool:
    """These cannot be pickled, and the ones that a restart makes are as good as the old."""
    is_file = isinstance(value, io.TextIOWrapper | io.BufferedWriter)
    return isinstance(value, _LOCKS) or (is_file and "a" in getattr(value, "mode", ""))


def _by_methods(read: str, write: str) -> Kind:
    return Kind(operator.methodcaller(read), lambda value, saved: getattr(value, write)(saved))


def _refill(method: str) -> Callable[[Any, Any], None]:
    def write(container: Any, saved: Any) -> None:
        container.clear()
        getattr(container, method)(saved)

    return write


def _write_buffer(buffer: Any, saved: Any) -> None:
    buffer[:] = saved


def _read_numpy_generator(generator: Any) -> Any:
    return generator.bit_generator.__reduce__()[2]  # unlike `state`, it counts what was spawned


def _write_numpy_generator(generator: Any, saved: Any) -> None:
    generator.bit_generator.__setstate__(saved)


def _read_model(model: Any) -> Any:
    """A `state_dict` leaves out what `eval()` sets, and numbers such as an annealed temperature."""
    settings = {
        name: {
            key: value
            for key, value in vars(part).items()
            if isinstance(value, int | float) and not key.startswith("_")
        }
        for name, part in model.named_modules()
    }
    return model.state_dict(), settings


def _write_model(model: Any, saved: Any) -> None:
    weights, settings = saved
    model.load_state_dict(weights)
    for name, part in model.named_modules():
        vars(part).update(settings.get(name, {}))


def _write_tensor(tensor: Any, saved: tuple[Any, Any, bool]) -> None:
    values, gradient, requires_grad = saved
    if (tensor.shape, tensor.dtype) == (values.shape, values.dtype):
        if tensor.layout is sys.modules["torch"].strided and 0 in tensor.stride():
            # An expanded tensor refuses a write that would reach one element twice.
            once = tuple(slice(None if stride else 1) for stride in tensor.stride())
            tensor.detach()[once].copy_(values[once])
        else:
            tensor.detach().copy_(values)
    else:
        tensor.data = values
    tensor.requires_grad_(requires_grad).grad = gradient
