"""Following a value through the expressions of one function."""

from __future__ import annotations

import abc
import ast
import inspect
from types import FunctionType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.stepping.inputs import library
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.library import Arguments, Call
from jobkit.worker.stepping.inputs.operand import ANY, SAME, Grade, Operand, merged
from jobkit.worker.stepping.inputs.syntax import constant_key


class Expressions(abc.ABC):
    flow: Flow
    guard: Operand  # the conditions under which this code runs

    @abc.abstractmethod
    def variable(self, name: str) -> Operand: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Operand) -> None: ...

    @abc.abstractmethod
    def add_to(self, holder: ast.expr, value: Operand, key: str = ANY) -> None: ...

    @abc.abstractmethod
    def follow(self, function: FunctionType, arguments: Arguments, makes: bool) -> Operand | None:
        """Its result, or the instance that it `makes`. None if it cannot be read."""

    def value(self, node: ast.AST) -> Operand:
        flow = self.flow
        match node:
            case ast.Name():
                return self._unless_restored(self.variable(node.id))
            case ast.Attribute():
                return self._attribute(node, self.value(node.value))
            case ast.Subscript():
                return self._item(node)
            case ast.Call():
                return self.call(node)
            case ast.Tuple() | ast.List():
                return merged(*(self.value(n).under(repr(at)) for at, n in enumerate(node.elts)))
            case ast.Dict():
                return merged(*map(self._entry, node.keys, node.values))
            case ast.BoolOp():
                return merged(*map(self.value, node.values))
            case ast.IfExp():
                test = flow.decide_by(self.value(node.test))
                return merged(test, self.value(node.body), self.value(node.orelse))
            case ast.Compare() if all(getattr(each, "value", True) for each in node.comparators):
                return flow.compute(*self._children(node)).at_least(Grade.VALUE)
            case ast.FormattedValue():
                flow.read(self.value(node.value))
            case ast.NamedExpr():
                self.assign(node.target, value := self.value(node.value))
                return value
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                for loop in node.generators:
                    self.assign(loop.target, self.value(loop.iter).part(None))
        return flow.compute(*self._children(node))

    def call(self, node: ast.Call, is_statement: bool = False) -> Operand:
        if isinstance(node.func, ast.Attribute):
            callee = self._attribute(node.func, owner := self.value(node.func.value))
        else:
            callee, owner = self.value(node.func), SAME
        call = Call(node, owner, callee, self._arguments(node), is_statement)
        if call.name == "steps":
            self.flow.change_state(call.arguments.get(1) or call.arguments.get("state", SAME))
            return call.first._replace(known=None)
        if result := self._call_users(call) or library.rearranged(call):
            return result
        if isinstance(node.func, ast.Attribute) and library.fills_owner(call):
            self.add_to(node.func.value, self.flow.compute(self.guard, *library.inputs_of(call)))
        return library.result_of(call, self.flow, self.guard)

    def _children(self, node: ast.AST) -> list[Operand]:
        return [self.value(each) for each in ast.iter_child_nodes(node)]

    def _arguments(self, node: ast.Call) -> Arguments:
        arguments: Arguments = {}
        for at, each in enumerate(node.args):
            key, given = ("*", each.value) if isinstance(each, ast.Starred) else (at, each)
            arguments[key] = self.value(given)
        return arguments | {each.arg or "**": self.value(each.value) for each in node.keywords}

    def _call_users(self, call: Call) -> Operand | None:
        function, instance = call.callee.known, None
        makes = isinstance(function, type)
        if makes:
            function, instance = _look_up(function, "__init__"), SAME
        elif type(function) is staticmethod:
            function = function.__func__
        elif type(function) is not FunctionType:
            function, instance = _look_up(call.callee.kind, "__call__"), call.callee
        elif _look_up(call.owner.kind, call.name) is function:
            instance = call.owner
        if type(function) is FunctionType:
            function = inspect.unwrap(function)
        if type(function) is not FunctionType or not is_users_module(function.__module__):
            return None
        arguments = call.arguments
        if instance is not None:
            arguments = {k + 1 if type(k) is int else k: v for k, v in arguments.items()}
            arguments[0] = instance
        result = self.follow(function, arguments, makes)
        return result._replace(made_by=call.callee.known) if result and makes else result

    def _attribute(self, node: ast.Attribute, whole: Operand) -> Operand:
        known = _look_up(whole.made_by if whole.known is None else whole.known, node.attr)
        is_layout = node.attr in ("shape", "ndim", "dtype", "device")
        part = (SAME if is_layout else whole.part(constant_key(node)))._replace(known=known)
        if self.flow.depth is None and node.attr == self.flow.name:  # as in `settings.SEED`
            part = merged(part, self.flow.source)
        return self._unless_restored(part)

    def _item(self, node: ast.Subscript) -> Operand:
        whole = self.value(node.value)
        part = whole.part(constant_key(node))
        if isinstance(node.slice, ast.Constant):
            known = whole.known.get(node.slice.value) if type(whole.known) is dict else None
            return self._unless_restored(part._replace(known=known))
        is_stepped_through = any(isinstance(each, ast.Name) for each in ast.walk(node.slice))
        if is_stepped_through and self.flow.in_step and part.differs and part.grade > Grade.NAME:
            part = part.at_least(Grade.DATA)
        return merged(part, self.flow.compute(self.value(node.slice)).at_least(Grade.VALUE))

    def _entry(self, key: ast.expr | None, node: ast.expr) -> Operand:
        if isinstance(key, ast.Constant):
            return self.value(node).under(repr(key.value))
        if key:
            return merged(self.value(key), self.value(node)).under(ANY)
        return self.value(node)._replace(is_state=False, known=None)  # it is unpacked

    def _unless_restored(self, operand: Operand) -> Operand:
        if id(operand.known) not in self.flow.state_ids:
            return operand
        return (operand.at(()) if self.flow.is_restored else operand)._replace(is_state=True)


def _look_up(owner: object, name: str) -> Any:
    """Without running any of the owner's code."""
    return None if owner is None else inspect.getattr_static(owner, name, None)
