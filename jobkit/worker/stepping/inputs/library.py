"""Following a value through a call whose source is not read."""

from __future__ import annotations

import ast
import dataclasses
from types import ModuleType
from typing import NamedTuple

from jobkit.worker.stepping.contents import is_configuration
from jobkit.worker.stepping.inputs import vocabulary as says
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.operand import ANY, SAME, Grade, Operand, merged
from jobkit.worker.stepping.inputs.syntax import last_name

Arguments = dict[int | str, Operand]  # by position or keyword; under "*" and "**", what is unpacked


class Call(NamedTuple):
    node: ast.Call
    owner: Operand  # `model`, in `model.fit(x)`
    callee: Operand
    arguments: Arguments
    is_statement: bool  # so it is made for its effect

    @property
    def name(self) -> str:
        return last_name(self.node.func)

    @property
    def first(self) -> Operand:
        return self.arguments.get(0, SAME)

    def constant(self, key: int | str) -> object:
        nodes = dict(enumerate(self.node.args)) | {k.arg: k.value for k in self.node.keywords}
        return node.value if isinstance(node := nodes.get(key), ast.Constant) else None


def rearranged(call: Call) -> Operand | None:
    """The result of a call that only wraps, builds, copies or picks, and so keeps parts apart."""
    name, given, kind = call.name, call.arguments, call.callee.known
    if name == "get" and call.constant(0):
        return merged(call.owner.part(repr(call.constant(0))), given.get(1, SAME))
    if name == "getattr" and call.constant(1):
        return merged(call.first.part(repr(call.constant(1))), given.get(2, SAME))
    if name == "next":
        return call.first.part(None)
    if says.PASSES_ON.search(name):
        return call.first._replace(known=None)
    if name in ("enumerate", "zip"):
        columns = enumerate(given.values(), start=name == "enumerate")
        rows = merged(*(each.part(None).under(repr(at)) for at, each in columns)).under(ANY)
        return rows._replace(is_state=any(each.is_state for each in given.values()))
    if says.COPIES.search(name) and len(given) <= 1:
        return given.get(0, call.owner).copied()
    if name in ("dict", "replace") or (isinstance(kind, type) and is_configuration(kind)):
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        named = {
            fields[k].name if type(k) is int and fields[k:] else k: v for k, v in given.items()
        }
        entries = (v.under(repr(k)) if str(k).isidentifier() else v for k, v in named.items())
        return merged(call.owner, *entries).copied()
    return None


def result_of(call: Call, flow: Flow, guard: Operand) -> Operand:
    """`guard` is the conditions under which the call is made."""
    inputs = inputs_of(call)
    result = flow.compute(call.owner, call.callee, *inputs)
    if _is_output(call):
        flow.read(*inputs)
        flow.write(result if _writes(call) else SAME)
        return result
    if says.STAGES.search(call.name):
        flow.reads_own_files |= result.differs
    elif says.READS.search(call.name):
        result = _read(flow, result)
    elif says.CONVERTS.search(call.name):
        result = result.at_least(Grade.VALUE)
    if not (flow.is_restored or result.differs):
        result = merged(*inputs).copied()  # what is built from a configuration keeps it
    if _changes_state(call):
        flow.change_state(merged(result, guard if call.is_statement else SAME, *inputs))
    return result._replace(is_state=call.owner.is_state)


def inputs_of(call: Call) -> list[Operand]:
    if says.SETS_MODE.search(call.name) and call.name != "train":
        return []
    return [
        value.part(None) if key in ("*", "**") else value
        for key, value in call.arguments.items()
        if key != "desc" and not says.CIRCUMSTANCE.search(str(key))
    ]


def fills_owner(call: Call) -> bool:
    """As `rows.append(row)` does."""
    is_module = isinstance(call.owner.known, ModuleType)
    return call.is_statement and not (_is_output(call) or is_module or call.owner.is_state)


def _read(flow: Flow, place: Operand) -> Operand:
    """What is loaded only if it is there may be an earlier attempt's output, and so is no data."""
    if flow.reads_own_files or (flow.reads_if_present and not flow.is_restored):
        return SAME
    return flow.compute(place.at_least(Grade.VALUE if flow.reads_if_present else Grade.DATA))


def _changes_state(call: Call) -> bool:
    if says.SETS_MODE.search(call.name) and not inputs_of(call):
        return False
    is_implicit = call.name == "backward" or "seed" in call.name  # gradients, or a generator
    return is_implicit or call.owner.is_state or (call.is_statement and call.first.is_state)


def _writes(call: Call) -> bool:
    if call.name in ("open", "File"):
        modes = (str(call.constant(key)) for key in (0, 1, "mode"))
        return any(mode.strip("bt+") in ("w", "a", "x") for mode in modes)
    return bool(says.WRITES.search(call.name))


def _is_output(call: Call) -> bool:
    return _writes(call) or bool(says.REPORTS.search(call.name))
