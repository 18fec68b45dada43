"""Following a value through the statements of a function, and into the user's other functions."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from jobkit.worker.stepping.inputs.expressions import Arguments, Expressions
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.operand import ANY, DIFFERENT, KEPT, SAME, Operand, merged
from jobkit.worker.stepping.inputs.syntax import body_of, constant_key

_DEEPEST_CALL = 12


def read_frame(flow: Flow, depth: int, given: Operand = SAME) -> Operand:
    """Read a running frame from its top. Each of its arguments may be what is `given`."""
    frame = flow.frames[depth].frame
    code = frame.f_code
    arguments = dict.fromkeys([*_parameters(code), *code.co_freevars], given)
    reader = _Reader(flow, code, frame.f_globals, arguments, None, depth)
    if (body := body_of(code, code.co_filename)) is not None:
        reader.block(body)
    elif code.co_name.startswith("<"):  # a lambda or a comprehension, which only passes values on
        reader.go_inward(merged(*map(reader.variable, reader.running_variables)))
    else:
        flow.restore()
        flow.steers_steps = flow.is_read_later = depth == flow.depth or given.differs
    return reader.result


class _Reader(Expressions):
    def __init__(
        self,
        flow: Flow,
        code: CodeType,
        scope: dict[str, Any],
        arguments: dict[str, Operand],
        caller: _Reader | None,
        depth: int | None = None,  # among the running frames, if it is one
    ) -> None:
        self.flow = flow
        self.guard = caller.guard if caller else SAME
        self.result = SAME
        self.running_variables = {} if depth is None else flow.frames[depth].variables
        self._code = code
        self._scope = scope
        self._variables = arguments
        self._callers: list[_Reader] = [*caller._callers, caller] if caller else []
        self._depth = depth
        self._is_at_call = False  # the statement that is being read is the one that is running

    def variable(self, name: str) -> Operand:
        flow, found = self.flow, self._variables.get(name, SAME)
        if name not in self._variables and name not in self._code.co_varnames:
            is_source = flow.depth is None and name == flow.name
            found = Operand(frozenset([flow.path] * is_source), known=self._scope.get(name))
        if self._depth is None or name not in self.running_variables:
            return found
        found = found._replace(known=self.running_variables[name])
        if flow.is_restored:
            return found
        if (self._depth, name) == (flow.depth, flow.name):
            return found._replace(paths=frozenset([flow.path]))
        suspects = flow.frames[self._depth].suspects.get(name)
        return found if suspects is None else found.within(suspects)

    def assign(self, target: ast.expr, value: Operand) -> None:
        match target:
            case ast.Name():
                self._variables[target.id] = merged(value, self.guard)
            case ast.Tuple() | ast.List():
                is_starred = any(isinstance(each, ast.Starred) for each in target.elts)
                for at, each in enumerate(target.elts):
                    self.assign(each, value.part(None if is_starred else repr(at)))
            case ast.Starred():
                self.assign(target.value, value)
            case ast.Attribute() | ast.Subscript():
                key = constant_key(target)
                index = SAME if key else self.value(getattr(target, "slice", target))
                if key and type(target) is ast.Attribute and () not in value.paths:
                    key = KEPT + key
                stored = merged(value, self.flow.use(self.guard, index))
                self.add_to(target.value, stored.under(key or ANY))

    def add_to(self, holder: ast.expr, value: Operand) -> None:
        if self.value(holder).is_state:
            self.flow.change_state(value)
        while isinstance(holder, ast.Attribute | ast.Subscript):
            value = value.under(constant_key(holder) or ANY)
            holder = holder.value
        if isinstance(holder, ast.Name) and value.paths:
            self._variables[holder.id] = merged(self.variable(holder.id), value)

    def follow(self, function: FunctionType, arguments: Arguments, makes: bool) -> Operand | None:
        flow, code = self.flow, function.__code__
        body = body_of(code, code.co_filename)
        if body is None or len(self._callers) > _DEEPEST_CALL:
            return None
        bound = _bind(code, arguments) | dict(self._closure_of(function))
        depth = self._depth_of(code)
        is_given = any(each.paths for each in (*bound.values(), self.guard))
        if not is_given and depth is None and flow.depth is not None:
            return SAME
        given = [
            (each.paths, each.is_state, id(each.known), each.made_by) for each in bound.values()
        ]
        key = (code, depth, self.guard.paths, flow.is_restored, flow.in_loop, *given)
        if key not in flow.calls:
            flow.calls[key] = SAME  # for a function that calls itself
            reader = _Reader(flow, code, function.__globals__, bound, self, depth)
            reader.block(body)
            instance = next(iter(reader._variables.values()), SAME)
            flow.calls[key] = instance if makes else reader.result
        return flow.calls[key]

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def go_inward(self, given: Operand) -> None:
        """On to the next running frame, or from the last to the loop's entry."""
        assert self._depth is not None
        if self._depth + 1 < len(self.flow.frames):
            read_frame(self.flow, self._depth + 1, DIFFERENT if given.differs else SAME)
        if not self.flow.is_restored:
            self.flow.restore()

    def _statement(self, node: ast.stmt) -> None:
        flow = self.flow
        match node:
            case ast.Assign() | ast.AnnAssign() if node.value:
                value = self._head(node, node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.assign(target, value)
            case ast.AugAssign():
                old, value = self.value(node.target), self._head(node, node.value)
                if old.is_state:
                    flow.change_state(value, self.guard)
                self.assign(node.target, flow.use(old, value)._replace(is_state=old.is_state))
            case ast.Return(value=ast.expr() as given) | ast.Expr(ast.Yield(ast.expr() as given)):
                value = self._head(node, given)
                value = value if isinstance(node, ast.Return) else value.under(ANY)
                self.result = merged(self.result, value, self.guard)
            case ast.Expr():
                self._head(node, node.value)
            case ast.If():
                self._branches(self._head(node, node.test), [node.body, node.orelse])
            case ast.Match():
                self._branches(self._head(node, node.subject), [c.body for c in node.cases] + [[]])
            case ast.For() | ast.While():
                self._loop(node)
            case ast.With():
                for item in node.items:
                    value = self._head(item.context_expr, item.context_expr)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value)
                self.block(node.body)
                # Leaving it may mark what it gave as done.
                flow.use(*(self.value(item.optional_vars or ast.Pass()) for item in node.items))
            case ast.Try():
                self.block(node.body)
                self._branches(SAME, [node.orelse, *(each.body for each in node.handlers)])
                self.block(node.finalbody)

    def _head(self, statement: ast.stmt | ast.expr, node: ast.expr) -> Operand:
        """The value of the expression that a statement begins with, which may be running now."""
        self._is_at_call = is_running = (
            self._depth is not None
            and not self.flow.is_restored
            and statement.lineno <= self.flow.frames[self._depth].frame.f_lineno
            and self.flow.frames[self._depth].frame.f_lineno <= (node.end_lineno or 0)
        )
        if is_running:
            self._variables |= {name: self.variable(name) for name in self.running_variables}
        is_alone = isinstance(statement, ast.Expr)
        value = self.call(node, is_alone) if isinstance(node, ast.Call) else self.value(node)
        self._is_at_call = False
        if is_running and not self.flow.is_restored:
            self.go_inward(value)
        return value

    def _branches(self, test: Operand, bodies: list[list[ast.stmt]]) -> None:
        before, outer, ends = self._variables, self.guard, []
        self.guard = self.flow.use(outer, test)
        for body in bodies:
            self._variables = dict(before)
            was_restored = self.flow.is_restored
            self.block(body)
            if self.flow.is_restored != was_restored:  # this is the branch that was taken
                self.guard = outer
                return
            ends.append(self._variables)
        names = {name: None for end in ends for name in end}
        self._variables = {n: merged(*(end[n] for end in ends if n in end)) for n in names}
        self.guard = outer

    def _loop(self, node: ast.For | ast.While) -> None:
        self.flow.open_loops.append(node)
        items = self._head(node, node.iter) if isinstance(node, ast.For) else SAME
        for _ in range(2):  # a turn may hand the value to the next
            if isinstance(node, ast.For):
                self.assign(node.target, items.part(None))
            else:
                self._head(node, node.test)
            self.block(node.body)
        self.flow.open_loops.pop()
        self.block(node.orelse)

    def _depth_of(self, code: CodeType) -> int | None:
        if self._depth is None or not self._is_at_call:
            return None
        inner = range(self._depth + 1, len(self.flow.frames))
        return next((at for at in inner if self.flow.frames[at].frame.f_code is code), None)

    def _closure_of(self, function: FunctionType) -> Iterator[tuple[str, Operand]]:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            owners = (
                each for each in (self, *self._callers[::-1]) if name in each._code.co_cellvars
            )
            found = next((owner.variable(name) for owner in owners), SAME)
            if name in self._code.co_freevars:
                found = self.variable(name)
            with contextlib.suppress(ValueError):  # the cell is empty
                found = found._replace(known=cell.cell_contents)
            yield name, found


def _parameters(code: CodeType) -> list[str]:
    names, rest, keywords = inspect.getargs(code)
    return [*names, *filter(None, (rest, keywords))]


def _bind(code: CodeType, arguments: Arguments) -> dict[str, Operand]:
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
