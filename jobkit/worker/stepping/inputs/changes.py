"""The values that differ from those of a saved run, and whether resuming it would mix the two."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from jobkit.worker.stepping import reach
from jobkit.worker.stepping.contents import CONTAINERS, is_configuration, parts_of
from jobkit.worker.stepping.identity import GLOBAL, ROOM, Identity, Traits
from jobkit.worker.stepping.inputs.flow import Flow, Running
from jobkit.worker.stepping.inputs.operand import Grade, Operand, Path
from jobkit.worker.stepping.inputs.statements import read_source
from jobkit.worker.stepping.inputs.syntax import assignment_of, body_of, last_name
from jobkit.worker.stepping.inputs.vocabulary import CIRCUMSTANCE, GATHERS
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

    def mixture(self, changes: list[Change], *, is_over: bool) -> tuple[Change, str] | None:
        """One that would mix the runs, and how. `is_over`: the saved run had served its purpose."""
        flows = {change: self._follow(change) for change in changes}
        for change, flow in flows.items():
            if flow.steers_steps:
                return change, f"which the steps depend on at {flow.steers_steps}"
            if is_over and flow.touches_state:
                return change, f"which goes into the state at {flow.touches_state}"
            if flow.builds_state:
                built = f"which shapes the state at {flow.builds_state}"
                for other in self._chosen_with(change, changes):
                    if later := flows[other].is_read_later:
                        return change, f"{built}, while {other} is read at {later}"
        return None

    def _follow(self, change: Change) -> Flow:
        source = Operand(change.grade, frozenset([change.path]))
        flow = Flow(self._frames, self._state_ids, change.depth, change.variable, source)
        read_source(flow)
        return flow

    def _chosen_with(self, change: Change, changes: list[Change]) -> list[Change]:
        """Itself, and what the same call gave, as `task = claim()` gives a seed and a name."""
        origin = self._origin(change)
        return [change, *(other for other in changes if origin and self._origin(other) is origin)]

    def _origin(self, change: Change) -> ast.stmt | None:
        code = self._frames[change.depth or 0].frame.f_code
        body = body_of(code, code.co_filename) or []
        found = assignment_of(body, change.names[-1]) or assignment_of(body, change.variable)
        value = getattr(found, "value", None)
        is_gathered = isinstance(value, ast.Dict | ast.Tuple) or (
            isinstance(value, ast.Call) and GATHERS.search(last_name(value.func))
        )
        return None if is_gathered else found

    def _compare(self, prefix: str, depth: int | None, name: str, value: Any) -> set[Path]:
        """Note its changes, and give the parts that are not known to be the same."""
        suspects, restored = set(), []
        for path, part, is_leaf in _parts(value):
            keys = tuple(path[1:-1].split("][")) if path else ()
            now, saved = (each.get(prefix + name + path) for each in (self._now, self._saved))
            if id(part) in self._state_ids and not isinstance(part, tuple):
                restored.append(path)
            if is_leaf and (now is None or now != saved):
                suspects.add(keys)
            if now is None or saved is None or now == saved or path.startswith((*restored,)):
                continue
            grade = Grade.NAME if isinstance(part, str | PurePath) else Grade.VALUE
            if not CIRCUMSTANCE.search((change := Change(depth, name, keys, grade)).names[-1]):
                self.changes.append(change)
        is_plain = issubclass(type(value), CONTAINERS) or is_configuration(type(value))
        return suspects if is_plain or not suspects else {()}


def _parts(value: Any) -> Iterator[tuple[str, Any, bool]]:
    parts = parts_of(value, ROOM) or [("", value)]
    holders = {path[: path.rfind("[")] for path, _ in parts if path}
    for path, part in parts:
        is_empty = type(part) in CONTAINERS and not part
        yield path, part, path not in holders and not is_empty
