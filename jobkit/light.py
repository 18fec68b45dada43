"""What every job needs of `typing`, `json` and `pickle`, without importing them.

Those three, and `re` behind them, would take a sixth of a short job's time. Code that not every
job runs imports them as usual. Type checkers read `light.pyi`, which gives the real names.
"""

import _json
import _pickle as pickle  # noqa: F401 - the same classes and functions that `pickle` offers
from collections import namedtuple
from types import SimpleNamespace

TYPE_CHECKING = False
Any = BinaryIO = NoReturn = TextIO = object


def TypeVar(name):
    return object


class _TupleMaker(type):
    def __new__(cls, name, bases, body):
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields = type(name, (), body).__annotations__
        defaults = [body.pop(field) for field in fields if field in body]
        return type(name, (namedtuple(name, fields, defaults=defaults),), body | {"__slots__": ()})


class NamedTuple(metaclass=_TupleMaker):
    """A class that derives from this becomes a `namedtuple` of its annotated names."""


def _refuse(value):
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


_encode = _json.make_encoder(
    markers=None,
    default=_refuse,
    encoder=_json.encode_basestring_ascii,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=True,
)
_scan = _json.make_scanner(
    SimpleNamespace(
        strict=True,
        object_hook=None,
        object_pairs_hook=None,
        parse_float=float,
        parse_int=int,
        parse_constant=float,
    )
)


def encode_json(value):
    return "".join(_encode(value, 0))


def decode_json(data):
    """The value in these bytes. A `ValueError` says that they are not JSON."""
    text = data.decode().strip()
    try:
        value, end = _scan(text, 0)
    # The second is what Python 3.10 and 3.11 raise while `json`, with its own error, is not loaded.
    except (StopIteration, SystemError):
        raise ValueError("not JSON") from None
    if end < len(text):
        raise ValueError("more than one JSON value")
    return value
