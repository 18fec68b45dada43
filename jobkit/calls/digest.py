"""Digests of arguments by value, the same in every process.

Every value has an encoding that no other value's begins with: a small scalar's spells it out,
and anything else's is a hash of its parts' encodings.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from jobkit.calls import definitions
from jobkit.calls.cycles import Cycles
from jobkit.calls.forms import form
from jobkit.ownership import is_users_module

_LARGE = 1024  # bytes of hashing that make an object worth remembering

_SCALARS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: b"n",
    bool: lambda value: b"T" if value else b"F",
    int: lambda value: b"i%x;" % value,
    float: lambda value: b"f%a;" % value,
    str: lambda value: b"s%d:%b" % (len(value), value.encode(errors="surrogatepass")),
    bytes: lambda value: b"b%d:%b" % (len(value), value),
}


class _Known(NamedTuple):
    value: object  # held, so that its id is not reused
    encoding: bytes
    cycle: dict[int, object]


class Digester:
    """Serves one batch of arguments, which must not change meanwhile."""

    def __init__(self) -> None:
        self._met: dict[int, Any] = {}
        self._known: dict[int, _Known] = {}
        self._newly_known: list[int] = []
        self._cycles = Cycles()
        self._hashed = 0

    @property
    def code(self) -> list[Any]:
        """The user's functions, classes and modules met so far, which count only by name."""
        return [met for met in self._met.values() if is_users_module(definitions.module_of(met))]

    def digest(self, args: tuple[Any, ...]) -> bytes:
        """16 bytes. Raises as pickle would for an argument that cannot be pickled."""
        try:
            return hashlib.sha256(b"".join(map(self._encode, args))).digest()[:16]
        except BaseException:
            self._cycles = Cycles()
            raise
        finally:
            self._forget_temporaries()

    def _encode(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _SCALARS and (kind not in (str, bytes) or len(value) < _LARGE):
            return _SCALARS[kind](value)
        if reference := self._cycles.refer_to(value):
            return reference
        known = self._known.get(id(value))
        # A cycle's encoding depends on where it is entered.
        if known and not self._cycles.is_inside(known.cycle):
            return known.encoding
        before = self._hashed
        self._cycles.enter(value)
        tag, content = self._content(value)
        cycle = self._cycles.leave()
        hasher = hashlib.sha256(tag)
        hasher.update(content)
        encoding = b"#" + hasher.digest()
        self._hashed += len(content)
        is_costly = self._hashed - before >= _LARGE or id(value) in self._met
        # A remembered view would keep the temporary array behind it alive.
        if is_costly and cycle is not None and kind is not memoryview:
            self._known[id(value)] = _Known(value, encoding, cycle)
            self._newly_known.append(id(value))
        return encoding

    def _content(self, value: Any) -> tuple[bytes, bytes | memoryview]:
        kind = type(value)
        if kind is tuple or kind is list:
            return b"(" if kind is tuple else b"[", b"".join([self._encode(x) for x in value])
        if kind is dict:
            return b"{", self._unordered(value.items())
        if kind is set or kind is frozenset:
            return b"<" if kind is set else b">", self._unordered((x, None) for x in value)
        if kind is str:
            return b"s", _SCALARS[str](value)
        if kind is bytes:
            return b"b", value
        if kind is memoryview:
            is_plain = value.format == "B" and value.ndim == 1 and value.contiguous
            return b"m", value if is_plain else value.tobytes()
        return b"o", b"".join([self._encode(part) for part in self._parts(value)])

    def _unordered(self, pairs: Iterable[tuple[Any, Any]]) -> bytes:
        """References within a cycle depend on the order of visits, so that is fixed first."""
        ordered = sorted(pairs, key=lambda pair: _sketch(pair[0]))
        encodings = [self._encode(key) + self._encode(value) for key, value in ordered]
        return b"".join(encodings if self._cycles.is_on_cycle() else sorted(encodings))

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, ModuleType):
            self._met[id(value)] = value
            return "module", value.__name__
        if isinstance(value, FunctionType | type):
            self._met[id(value)] = value
            return "definition", definitions.name_of(value), self._beyond_name(value)
        parts = form(value)
        if not isinstance(parts, str):
            return parts
        module = getattr(value, "__module__", None)
        if module in sys.modules and module != "__main__":
            self._met[id(sys.modules[module])] = sys.modules[module]
        return "global", module, parts, getattr(value, "__wrapped__", None)

    def _beyond_name(self, definition: FunctionType | type) -> object:
        """What tells a definition from its namesakes, such as one lambda from another."""
        depth = definitions.depth_under_name(definition)
        return definitions.contents(definition) if depth is None else depth

    def _forget_temporaries(self) -> None:
        """Free the copies made in taking objects apart: outer ones first, as they hold others."""
        while self._newly_known:
            key = self._newly_known.pop()
            if key in self._known and sys.getrefcount(self._known[key].value) <= 2:
                del self._known[key]


def _sketch(value: Any, depth: int = 2) -> bytes:
    """A shallow description to sort by."""
    if type(value) in _SCALARS:
        return _SCALARS[type(value)](value)
    if not depth:
        return b""
    if isinstance(value, tuple):
        return b"".join(_sketch(item, depth - 1) for item in value)
    fields = getattr(value, "__dict__", {}).items()
    return b"".join(sorted(_sketch(field, depth - 1) for field in fields))
