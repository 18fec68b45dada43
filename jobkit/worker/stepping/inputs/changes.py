"""The values that differ from those of a saved run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from jobkit.worker.stepping import reach
from jobkit.worker.stepping.contents import CONTAINERS, is_configuration, parts_of
from jobkit.worker.stepping.identity import GLOBAL, ROOM, Identity, Traits
from jobkit.worker.stepping.inputs import vocabulary as says
from jobkit.worker.stepping.inputs.flow import Running
from jobkit.worker.stepping.inputs.operand import Grade, Path
from jobkit.worker.stepping.inputs.syntax import assigned_to, body_of, last_name
from jobkit.worker.stepping.named_globals import globals_of


class Change(NamedTuple):
    depth: int | None  # of its frame; None for a global
    variable: str
    path: Path
    grade: Grade

    @property
    def names(self) -> list[str]:
        """`["args", "out"]`"""
        return [self.variable, *(key.strip("'") for key in self.path if key.startswith("'"))]

    def __str__(self) -> str:
        return ".".join(self.names)


class Comparison:
    def __init__(
        self, identity: Identity, saved: Traits, state: Mapping[Any, Any], settled: Iterable[int]
    ) -> None:
        """`settled` is the ids of objects that need no comparing."""
        self._now, self._saved = identity.traits, saved
        self.state_ids = {id(state), *(id(v) for _, v in reach.objects_in(state, reach.ROOM))}
        self._skipped = self.state_ids.union(settled)
        self.changes: list[Change] = []
        self.frames: list[Running] = []
        for depth, (frame, variables, prefix) in enumerate(identity.frames):
            self.frames.append(running := Running(frame, variables, {}))
            if not frame.f_globals.get("__name__", "").startswith("jobkit."):
                for name, value in variables.items():
                    running.suspects[name] = self._compare(prefix, depth, name, value)
        for home, variables in globals_of([each.frame for each in self.frames]).items():
            for name, value in variables.items():
                self._compare(f"{GLOBAL}{home}.", None, name, value)

    def chosen_with(self, change: Change) -> Iterator[Change]:
        """Itself, and what the same call gave, as `task = claim()` gives a seed and a name."""
        yield change
        origin = self._origin(change)
        is_gathered = isinstance(origin, ast.Dict | ast.Tuple) or (
            isinstance(origin, ast.Call) and says.GATHERS.search(last_name(origin.func))
        )
        if origin and not is_gathered:
            yield from (other for other in self.changes if self._origin(other) is origin)

    def _origin(self, change: Change) -> ast.expr | None:
        code = self.frames[change.depth or 0].frame.f_code
        body = body_of(code, code.co_filename) or []
        return assigned_to(body, change.names[-1]) or assigned_to(body, change.variable)

    def _is_circumstance(self, change: Change) -> bool:
        name, origin = change.names[-1], self._origin(change)
        calls = (each for each in ast.walk(origin or ast.Pass()) if isinstance(each, ast.Call))
        is_measured = any(says.MEASURES.search(last_name(each.func)) for each in calls)
        return bool(says.CIRCUMSTANCE.search(name)) or (is_measured and "seed" not in name)

    def _compare(self, prefix: str, depth: int | None, name: str, value: Any) -> set[Path]:
        """Note its changes, and give the parts that are not known to be the same."""
        suspects, skipped = set(), []
        for path, part, is_leaf in _parts(value):
            keys = tuple(path[1:-1].split("][")) if path else ()
            now, saved = (each.get(prefix + name + path) for each in (self._now, self._saved))
            if id(part) in self._skipped and not isinstance(part, tuple):
                skipped.append(path)
            if is_leaf and (now is None or now != saved or callable(part)):  # it may hold a value
                suspects.add(keys)
            if now is None or saved is None or now == saved or path.startswith((*skipped,)):
                continue
            change = Change(depth, name, keys, Grade.VALUE)
            if isinstance(part, str | PurePath) and not says.WORK.search(change.names[-1]):
                change = change._replace(grade=Grade.NAME)
            if not self._is_circumstance(change):
                self.changes.append(change)
        is_plain = issubclass(type(value), CONTAINERS) or is_configuration(type(value))
        return suspects if is_plain or not suspects else {()}


def _parts(value: Any) -> Iterator[tuple[str, Any, bool]]:
    parts = parts_of(value, ROOM) or [("", value)]
    holders = {path[: path.rfind("[")] for path, _ in parts if path}
    for path, part in parts:
        is_empty = type(part) in CONTAINERS and not part
        yield path, part, path not in holders and not is_empty
