"""Giving a call's arguments to a function's parameters."""

from __future__ import annotations

import inspect
from types import CodeType

from jobkit.worker.stepping.inputs.library import Arguments
from jobkit.worker.stepping.inputs.operand import SAME, Operand, merged


def parameters_of(code: CodeType) -> list[str]:
    names, rest, keywords = inspect.getargs(code)
    return [*names, *filter(None, (rest, keywords))]


def bind(code: CodeType, arguments: Arguments) -> dict[str, Operand]:
    names, rest, keywords = inspect.getargs(code)
    left = dict(arguments)
    starred, unpacked = left.pop("*", SAME), left.pop("**", SAME)
    bound = {}
    for at, name in enumerate(names):
        key = at if at in left and at < code.co_argcount else name
        bound[name] = left.pop(key, merged(starred.part(None), unpacked.part(repr(name))))
    for collector, whole, kind in ((rest, starred, int), (keywords, unpacked, str)):
        if collector:
            extra = (value.under(repr(key)) for key, value in left.items() if type(key) is kind)
            bound[collector] = merged(whole, *extra)
    return bound
