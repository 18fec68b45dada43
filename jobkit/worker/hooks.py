"""Ways to reach modules and spawned children that cost nothing in jobs that have none."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    _Describe = Callable[[], tuple[Callable[..., object], tuple[Any, ...]]]

_preparations: list[_Describe] = []
_patches: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, patch: Callable[[ModuleType], None]) -> None:
    """Patch a module now if it is imported, and otherwise as soon as it is."""
    if name in sys.modules:
        patch(sys.modules[name])
        return
    if not _patches:
        sys.meta_path.insert(0, _Patcher())
    _patches.setdefault(name, []).append(patch)


def in_spawned_children(describe: _Describe, *, first: bool = False) -> None:
    """Have every spawn or forkserver child begin by calling `describe()`'s function."""
    if not _preparations:
        when_imported("multiprocessing.spawn", _extend_preparation)
    _preparations.insert(0 if first else len(_preparations), describe)


class _Patcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _patches:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            for patch in _patches[name]:
                patch(module)

        spec.loader.exec_module = execute_and_patch
        return spec  # type: ignore[no-any-return]


class _RunWhenLoaded:
    def __init__(self, describe: _Describe) -> None:
        self._describe = describe

    def __reduce__(self) -> tuple[Any, ...]:
        return self._describe()


def _extend_preparation(spawn: Any) -> None:
    original = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = original(name)
        # The child loads all of this before it applies any, and may need the path to find jobkit.
        set_path = exec, ("import sys; sys.path[:] = path", {"path": data["sys_path"]})
        steps = [lambda: set_path, *_preparations]
        return {**data, "jobkit": [_RunWhenLoaded(step) for step in steps]}

    spawn.get_preparation_data = get_preparation_data
