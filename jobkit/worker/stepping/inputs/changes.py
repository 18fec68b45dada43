"""The values that differ from those of a saved run, and whether resuming it would mix the two."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from jobkit.worker.stepping import randomness, reach
from jobkit.worker.stepping.contents import CONTAINERS, parts_of
from jobkit.worker.stepping.identity import GLOBAL, HINT, ROOM, VALUE, Identity, Traits
from jobkit.worker.stepping.inputs.flow import Flow, Running
from jobkit.worker.stepping.inputs.operand import Path
from jobkit.worker.stepping.inputs.statements import read_frame
from jobkit.worker.stepping.named_globals import globals_of


class Change(NamedTuple):
    depth: int | None  # of its frame; None for a global
    variable: str
    path: str
    is_text: bool

    def __str__(self) -> str:
        return self.variable + self.path


class Comparison:
    def __init__(self, identity: Identity, saved: Traits, state: Mapping[Any, Any]) -> None:
        self._now, self._saved = identity.traits, saved
        self._state_ids = {id(state), *(id(v) for _, v in reach.objects_in(state, reach.ROOM))}
        self.changes: list[Change] = []
        self._frames = []
        for depth, (frame, variables, prefix) in enumerate(identity.frames):
            suspects = {n: self._compare(prefix, depth, n, value) for n, value in variables.items()}
            self._frames.append(Running(frame, variables, suspects))
        for home, variables in globals_of([each.frame for each in self._frames]).items():
            for name, value in variables.items():
                self._compare(f"{GLOBAL}{home}.", None, name, value)

    def would_mix(self, change: Change, *, is_over: bool) -> bool:
        """`is_over` says that the function had done all that it does with the saved run."""
        flow = Flow(
            self._frames, self._state_ids, change.depth, change.variable, _keys(change.path)
        )
        flow.use(read_frame(flow, change.depth or 0))
        # Text that seems to build the state is often a folder with nothing in it to load.
        builds_state = flow.builds_state and (not change.is_text or self._begins_otherwise())
        return flow.steers_steps or (
            (flow.seeds or builds_state) and (flow.is_read_later or is_over)
        )

    def _compare(self, prefix: str, depth: int | None, name: str, value: Any) -> set[Path]:
        """Note its changes, and give the parts that are not known to be the same."""
        suspects, restored = set(), []
        for path, part, is_leaf in _parts(value):
            now, saved = (each.get(prefix + name + path) for each in (self._now, self._saved))
            if id(part) in self._state_ids and not isinstance(part, tuple):
                restored.append(path)
            if is_leaf and (now is None or now != saved):
                suspects.add(_keys(path))
            if now is None or saved is None or now == saved or path.startswith((*restored,)):
                continue
            if not (name + path).strip("']").endswith("attempt"):  # which always differs
                self.changes.append(Change(depth, name, path, isinstance(part, str | PurePath)))
        return suspects

    def _begins_otherwise(self) -> bool:
        generators = {HINT + name for name in randomness.capture()}
        return any(
            name.startswith((VALUE + "state", HINT)) and self._now.get(name, saved) != saved
            for name, saved in self._saved.items()
            if name not in generators
        )


def _parts(value: Any) -> Iterator[tuple[str, Any, bool]]:
    parts = parts_of(value, ROOM) or [("", value)]
    holders = {path[: path.rfind("[")] for path, _ in parts if path}
    for path, part in parts:
        is_empty = type(part) in CONTAINERS and not part
        yield path, part, path not in holders and not is_empty


def _keys(path: str) -> Path:
    return tuple(path[1:-1].split("][")) if path else ()
