"""Unpickling what the folder holds."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from jobkit.store import calls, files
from jobkit.store.payloads import open_payload
from jobkit.store.records import encode_json, join, split
from jobkit.store.submission import Submission

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

being_loaded: ContextVar[Submission] = ContextVar("being_loaded")
"""Whose call was last loaded, for the results of other jobs that are among its arguments."""


def load(submission: Submission, payload: bytes) -> Any:
    return pickle.load(open_payload(submission.path, payload))


def join_ranks(payloads: list[bytes]) -> bytes:
    if len(payloads) == 1:
        return payloads[0]
    return join(encode_json([len(payload) for payload in payloads]).encode(), b"".join(payloads))


def split_ranks(submission: Submission, payload: bytes) -> list[bytes]:
    """The payload of each rank's value, from that of the call's outcome."""
    if submission.manifest.ranks == 1:
        return [payload]
    sizes, data = split(payload)
    payloads, start = [], 0
    for size in json.loads(sizes):
        payloads.append(data[start : start + size])
        start += size
    return payloads


class StoredCalls:
    """Loads every call afresh, so that none sees another's changes to a shared object."""

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self._origins: dict[str, StoredCalls] = {}
        self._ahead: dict[int, tuple[bytes, bytes]] = {}

    @cached_property
    def _shared(self) -> bytes:
        return files.once_visible(lambda: calls.read_shared(self.submission.path))

    def read_ahead(self, indices: range) -> None:
        if not self.submission.manifest.has_origins:
            payloads = files.once_visible(
                lambda: calls.read_payloads(self.submission.path, indices)
            )
            self._ahead = dict(zip(indices, payloads, strict=True))

    def load(self, index: int, bundle: int = 0) -> Call:
        being_loaded.set(self.submission)
        if self.submission.manifest.has_origins:
            return self._load_origin(index, bundle)
        index += bundle  # a group has one call, and a record for each bundle
        if index not in self._ahead:
            self.read_ahead(range(index, index + 1))
        folder, (reference, payload) = self.submission.path, self._ahead[index]
        unpickler = _CallUnpickler(open_payload(folder, payload))
        if not self._shared:
            call: Call = unpickler.load()
            return call
        shared = calls.read_shared_among_some(folder, reference) if reference else self._shared
        unpickler.shared = pickle.Unpickler(open_payload(folder, shared))
        function = unpickler.shared.load()[0]
        return function, unpickler.load(), {}

    def function(self, index: int) -> Callable[..., Any]:
        """The function of a call of `map_array`, without loading the call's own arguments."""
        has_origins = self.submission.manifest.has_origins
        if has_origins and not self._shared:
            origin, original = self._origin(index)
            return origin.function(original)
        shared = load(self.submission, self._shared)
        return shared if has_origins else shared[0]  # type: ignore[no-any-return]

    def home_of_function(self, index: int) -> str:
        """The submission that stored it. A retry without `fn=` only borrows it."""
        if not self.submission.manifest.has_origins or self._shared:
            return self.submission.id
        origin, original = self._origin(index)
        return origin.home_of_function(original)

    def _load_origin(self, index: int, bundle: int) -> Call:
        origin, original = self._origin(index)
        function, args, kwargs = origin.load(original, bundle)
        return load(self.submission, self._shared) if self._shared else function, args, kwargs

    def _origin(self, index: int) -> tuple[StoredCalls, int]:
        name, original = self.submission.origins[index]
        if name not in self._origins:
            self._origins[name] = StoredCalls(self.submission.sibling(name))
        return self._origins[name], original


class _CallUnpickler(pickle.Unpickler):
    """A call names an object in the shared pickle by its number in that pickle's memo."""

    shared: pickle.Unpickler

    @cached_property
    def _shared_objects(self) -> dict[int, Any]:
        return self.shared.memo.copy()

    def persistent_load(self, number: int) -> Any:
        return self._shared_objects[number]
