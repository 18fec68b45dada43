"""Following a value through the expressions of one function."""

from __future__ import annotations

import abc
import ast
import dataclasses
import inspect
import re
from types import FunctionType, ModuleType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.stepping.contents import is_configuration
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.operand import ANY, SAME, Operand, merged
from jobkit.worker.stepping.inputs.syntax import constant_key, last_name

# Of a library's function only the name tells whether it changes what it is given.
_OUTPUT = re.compile(
    r"(^|_)(save\w*|dump\w*|write\w*|print|export|log|info|debug|warning|report|track|watch|upload"
    r"|plot|imshow|imwrite|scatter|hist)($|_)|^(to|add|set)_(csv|json|parquet|pickle|scalars?"
    r"|images?|histogram|text|figure|graph|postfix|description)"
)
_OUTPUT_KEYWORD = re.compile(r"(out|log|save|project|run|cache|ckpt|checkpoint)\w*(dir|name|path)")
_PASSES_ON = ("list", "tuple", "iter", "reversed", "sorted", "tqdm", "track", "islice")
_COPIES = ("vars", "asdict", "deepcopy", "copy", "to_container")


class Arguments(dict[int | str, Operand]):
    """By position or keyword. Under `*` and `**` is what was unpacked."""


class Expressions(abc.ABC):
    flow: Flow
    guard: Operand  # the conditions under which this code runs

    @abc.abstractmethod
    def variable(self, name: str) -> Operand: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Operand) -> None: ...

    @abc.abstractmethod
    def add_to(self, holder: ast.expr, value: Operand) -> None: ...

    @abc.abstractmethod
    def follow(self, function: FunctionType, arguments: Arguments, makes: bool) -> Operand | None:
        """Its result, or the instance that it `makes`. None if it cannot be read."""

    def value(self, node: ast.AST) -> Operand:
        match node:
            case ast.Name():
                return self._unless_restored(self.variable(node.id))
            case ast.Attribute() | ast.Subscript():
                return self._part(node, self.value(node.value))
            case ast.Call():
                return self.call(node)
            case ast.Tuple() | ast.List():
                return merged(*(self.value(n).under(repr(at)) for at, n in enumerate(node.elts)))
            case ast.Dict():
                return merged(*map(self._entry, node.keys, node.values))
            case ast.IfExp() | ast.BoolOp():
                test = [self.flow.use(self.value(node.test))] if type(node) is ast.IfExp else []
                options = node.values if type(node) is ast.BoolOp else _children(node)[1:]
                return merged(*test, *map(self.value, options))
            case ast.NamedExpr():
                self.assign(node.target, value := self.value(node.value))
                return value
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                for loop in node.generators:
                    self.assign(loop.target, self.value(loop.iter).part(None))
        return self.flow.use(*map(self.value, _children(node)))

    def call(self, node: ast.Call, is_statement: bool = False) -> Operand:
        owner, name = SAME, last_name(node.func)
        if isinstance(node.func, ast.Attribute):
            callee = self._part(node.func, owner := self.value(node.func.value))
        else:
            callee = self.value(node.func)
        arguments = Arguments()
        for at, each in enumerate(node.args):
            key, given = ("*", each.value) if isinstance(each, ast.Starred) else (at, each)
            arguments[key] = self.value(given)
        arguments.update({each.arg or "**": self.value(each.value) for each in node.keywords})
        if name == "steps":
            self.flow.change_state(arguments.get(1, SAME), arguments.get("state", SAME))
            return arguments.get(0, SAME)._replace(known=None)
        if (result := self._call_users(callee, owner, name, arguments)) is not None:
            return result
        if (result := _rearranged(node, callee.known, owner, arguments)) is not None:
            return result
        return self._call_library(node, callee, owner, arguments, is_statement)

    def _call_users(
        self, callee: Operand, owner: Operand, name: str, arguments: Arguments
    ) -> Operand | None:
        function, makes = callee.known, isinstance(callee.known, type)
        instance = None
        if makes:
            function, instance = _attribute(function, "__init__"), SAME
        elif type(function) is FunctionType and _attribute(owner.kind, name) is function:
            instance = owner
        elif type(function) is not FunctionType:
            function, instance = _attribute(callee.kind, "__call__"), callee
        if type(function) is FunctionType:
            function = inspect.unwrap(function)
        if type(function) is not FunctionType or not is_users_module(function.__module__):
            return None
        if instance is not None:
            shifted = {key + 1 if type(key) is int else key: v for key, v in arguments.items()}
            arguments = Arguments({0: instance} | shifted)
        result = self.follow(function, arguments, makes)
        return result._replace(made_by=callee.known) if result and makes else result

    def _call_library(
        self, node: ast.Call, callee: Operand, owner: Operand, given: Arguments, is_statement: bool
    ) -> Operand:
        flow, name = self.flow, last_name(node.func)
        flow.use(*given.values())
        inputs = flow.use(*(v for key, v in given.items() if not _OUTPUT_KEYWORD.search(str(key))))
        result = flow.use(inputs, owner, callee)
        if _OUTPUT.search(name):
            return result
        if "seed" in name and inputs.differs and not flow.is_restored:
            flow.seeds = True
        is_method = not isinstance(owner.known, ModuleType)
        acts_on_first = is_statement and given.get(0, SAME).is_state
        if owner.is_state or acts_on_first or name == "backward" or "seed" in name:
            flow.change_state(result, self.guard if is_statement else SAME)
        elif is_statement and is_method and isinstance(node.func, ast.Attribute):
            self.add_to(node.func.value, flow.use(inputs, self.guard))
        return result._replace(is_state=owner.is_state)

    def _part(self, node: ast.Attribute | ast.Subscript, whole: Operand) -> Operand:
        part = whole.part(constant_key(node))
        if isinstance(node, ast.Attribute):
            part = part._replace(
                known=_attribute(whole.made_by if whole.known is None else whole.known, node.attr)
            )
            if self.flow.depth is None and node.attr == self.flow.name:  # as in `settings.SEED`
                part = part._replace(paths=part.paths | {self.flow.path})
        else:
            key = getattr(node.slice, "value", None) if constant_key(node) else None
            known = whole.known.get(key) if type(whole.known) is dict else None
            part = merged(part._replace(known=known), self.flow.use(self.value(node.slice)))
        return self._unless_restored(part)

    def _entry(self, key: ast.expr | None, node: ast.expr) -> Operand:
        value = self.value(node)
        if isinstance(key, ast.Constant):
            return value.under(repr(key.value))
        return self.flow.use(self.value(key), value) if key else Operand(value.paths)

    def _unless_restored(self, operand: Operand) -> Operand:
        if id(operand.known) not in self.flow.state_ids:
            return operand
        return operand._replace(
            paths=SAME.paths if self.flow.is_restored else operand.paths, is_state=True
        )


def _rearranged(node: ast.Call, callee: Any, owner: Operand, given: Arguments) -> Operand | None:
    """For a call that only wraps, builds, copies or reads, and so keeps the parts apart."""
    name, first = last_name(node.func), next(iter(node.args), None)
    if name == "get" and isinstance(first, ast.Constant):
        return merged(owner.part(repr(first.value)), given.get(1, SAME))
    if name == "getattr" and len(node.args) > 1 and isinstance(node.args[1], ast.Constant):
        return merged(given.get(0, SAME).part(repr(node.args[1].value)), given.get(2, SAME))
    if name in _PASSES_ON and first:
        return given.get(0, SAME)._replace(known=None)
    if name in ("enumerate", "zip"):
        columns = enumerate(given.values(), start=name == "enumerate")
        rows = merged(*(each.part(None).under(repr(at)) for at, each in columns)).under(ANY)
        return rows._replace(is_state=any(each.is_state for each in given.values()))
    if name in _COPIES and len(node.args) <= 1:
        return Operand(given.get(0, owner).paths)
    if name in ("dict", "replace") or (isinstance(callee, type) and is_configuration(callee)):
        fields = dataclasses.fields(callee) if dataclasses.is_dataclass(callee) else ()
        names: dict[int | str, int | str] = {at: each.name for at, each in enumerate(fields)}
        named = {names.get(key, key): value for key, value in given.items()}
        entries = (
            value.under(repr(key)) if str(key).isidentifier() else Operand(value.paths)
            for key, value in named.items()
        )
        return merged(Operand(owner.paths), *entries)
    return None


def _attribute(owner: object, name: str) -> Any:
    """Without running any of the owner's code."""
    return None if owner is None else inspect.getattr_static(owner, name, None)


def _children(node: ast.AST) -> list[ast.AST]:
    return list(ast.iter_child_nodes(node))
