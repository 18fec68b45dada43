"""Whether a function may yet come to another loop, judged from its bytecode."""

from __future__ import annotations

import dis
from types import FrameType, FunctionType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.stepping.frames import variables_of
from jobkit.worker.stepping.sites import names_in, site_at, variables_in


def has_no_loop_ahead(frames: list[FrameType]) -> bool:
    """Whether these frames neither repeat what they are doing, nor name a `steps` loop after it."""
    for frame in frames:
        site = site_at(frame.f_code, frame.f_lasti)
        ahead = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
        names = variables_in(ahead, "LOAD", scopes="FAST|DEREF|GLOBAL|ATTR|METHOD")
        scope = frame.f_globals | variables_of(frame)
        if site.turns or site.is_in_while or _leads_to_steps(names, scope, set()):
            return False
    return True


def _leads_to_steps(names: set[str], scope: dict[str, Any], seen: set[object]) -> bool:
    functions = {each for each in map(scope.get, names) if type(each) is FunctionType} - seen
    seen |= functions
    return "steps" in names or any(
        _leads_to_steps(names_in(each.__code__), each.__globals__, seen)
        for each in functions
        if is_users_module(each.__module__)
    )
