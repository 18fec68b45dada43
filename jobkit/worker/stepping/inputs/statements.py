"""Following a value through the statements of a function, and into the user's other functions."""

from __future__ import annotations

import ast
import contextlib
import os
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from jobkit.worker.stepping.inputs.binding import bind, parameters_of
from jobkit.worker.stepping.inputs.expressions import Expressions
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.library import Arguments
from jobkit.worker.stepping.inputs.operand import ANY, SAME, Grade, Operand, merged
from jobkit.worker.stepping.inputs.syntax import body_of, constant_key, last_name
from jobkit.worker.stepping.inputs.vocabulary import LOOKS_FOR

_DEEPEST_CALL = 12


def read_source(flow: Flow) -> None:
    try:
        flow.read(_read_frame(flow, flow.depth or 0, SAME))
    except RecursionError:
        _give_up(flow, flow.source, f"{flow.line}, which is nested too deeply to follow")


def _read_frame(flow: Flow, depth: int, given: Operand) -> Operand:
    """Read a running frame from its top. Each of its arguments may be what is `given`."""
    frame = flow.frames[depth].frame
    code = frame.f_code
    arguments = dict.fromkeys([*parameters_of(code), *code.co_freevars], given)
    reader = _Reader(flow, code, frame.f_globals, arguments, None, depth)
    held = merged(*map(reader.variable, [*reader.running_variables, *code.co_names]))
    if (body := body_of(code, code.co_filename)) is not None:
        reader.block(body)
    elif code.co_name.startswith("<"):  # a lambda or a comprehension, which only passes values on
        reader.go_inward(held)
    else:
        _give_up(flow, held, f"{code.co_name}, for all that can be told without its source")
    return reader.result


def _give_up(flow: Flow, held: Operand, where: str) -> None:
    flow.restore()
    if held.grade > Grade.NAME:
        flow.steers_steps = where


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
        self._shared = {*code.co_cellvars, *code.co_freevars}
        self._scope = scope
        self._variables = arguments
        self._callers: list[_Reader] = [*caller._callers, caller] if caller else []
        self._depth = depth
        self._is_at_call = False  # the statement that is being read is the one that is running

    def variable(self, name: str) -> Operand:
        flow, found = self.flow, self._variables.get(name, SAME)
        if name not in self._variables and name not in self._code.co_varnames:
            is_source = flow.depth is None and name == flow.name
            found = (flow.source if is_source else SAME)._replace(known=self._scope.get(name))
        if self._depth is None or name not in self.running_variables:
            return found
        found = found._replace(known=self.running_variables[name])
        if flow.is_restored:
            return found
        if (self._depth, name) == (flow.depth, flow.name):
            return flow.source._replace(known=found.known)
        suspects = flow.frames[self._depth].suspects.get(name)
        return found if suspects is None else found.within(suspects)

    def assign(self, target: ast.expr, value: Operand) -> None:
        match target:
            case ast.Name():
                self._variables[target.id] = merged(value, self.guard)
                if id(self.running_variables.get(target.id)) in self.flow.state_ids:
                    self.flow.change_state(self.variable(target.id))
            case ast.Tuple() | ast.List():
                is_starred = any(isinstance(each, ast.Starred) for each in target.elts)
                for at, each in enumerate(target.elts):
                    self.assign(each, value.part(None if is_starred else repr(at)))
            case ast.Starred():
                self.assign(target.value, value)
            case ast.Attribute() | ast.Subscript():
                key = constant_key(target)
                index = SAME if key else self.value(getattr(target, "slice", target))
                stored = merged(value, self.flow.compute(self.guard, index))
                self.add_to(target.value, stored, key or ANY)

    def add_to(self, holder: ast.expr, value: Operand, key: str = ANY) -> None:
        if self.value(holder).is_state:
            self.flow.change_state(value)
            return
        value = value.under(key)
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
        bound = bind(code, arguments) | dict(self._closure_of(function))
        depth = self._depth_of(code)
        is_given = any(each.paths for each in (*bound.values(), self.guard))
        if not is_given and depth is None and flow.depth is not None:
            return SAME
        given = [each._replace(known=id(each.known)) for each in (*bound.values(), self.guard)]
        key = (code, depth, flow.is_restored, flow.in_loop, flow.in_step, *given)
        if key not in flow.calls:
            flow.calls[key] = SAME  # for a function that calls itself
            reader = _Reader(flow, code, function.__globals__, bound, self, depth)
            line = flow.line
            reader.block(body)
            flow.line = line
            instance = next(iter(reader._variables.values()), SAME)
            flow.calls[key] = instance if makes else reader.result
        return flow.calls[key]

    def block(self, statements: list[ast.stmt]) -> None:
        guard, file = self.guard, os.path.basename(self._code.co_filename)
        for statement in statements:
            self.flow.line = f"{file}:{statement.lineno}"
            self._statement(statement)
        self.guard = guard

    def go_inward(self, given: Operand) -> None:
        """On to the next running frame, or from the last to the loop's entry."""
        assert self._depth is not None
        if self._depth + 1 < len(self.flow.frames):
            _read_frame(self.flow, self._depth + 1, given.copied())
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
                    flow.change_state(merged(value, self.guard))
                self.assign(node.target, flow.compute(old, value)._replace(is_state=old.is_state))
            case ast.Return(value=ast.expr() as given) | ast.Expr(ast.Yield(ast.expr() as given)):
                value = self._head(node, given)
                value = value if isinstance(node, ast.Return) else value.under(ANY)
                self.result = merged(self.result, value, self.guard)
            case ast.Expr():
                self._head(node, node.value)
            case ast.If():
                self._if(node)
            case ast.Match():
                subject = self._head(node, node.subject).at_least(Grade.VALUE)
                self._branches(subject, [*(each.body for each in node.cases), []])
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break() if flow.open_loops[-1] in flow.loops_around[-1:]:
                flow.change_state(self.guard)
            case ast.With():
                for item in node.items:
                    value = self._head(item.context_expr, item.context_expr)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value)
                self.block(node.body)
                # Leaving it may mark what it gave as done.
                flow.read(*(self.value(item.optional_vars or ast.Pass()) for item in node.items))
            case ast.Try():
                self.block(node.body)
                self._branches(SAME, [node.orelse, *(each.body for each in node.handlers)])
                self.block(node.finalbody)

    def _head(self, statement: ast.stmt | ast.expr, node: ast.expr) -> Operand:
        """The value of the expression that a statement begins with, which may be running now."""
        is_running = not self.flow.is_restored and self._is_running(statement.lineno, node)
        self._is_at_call = is_running
        if is_running:
            self._variables |= {name: self.variable(name) for name in self.running_variables}
        is_alone = isinstance(statement, ast.Expr)
        value = self.call(node, is_alone) if isinstance(node, ast.Call) else self.value(node)
        self._is_at_call = False
        if is_running and not self.flow.is_restored:
            self.go_inward(value)
        return value

    def _if(self, node: ast.If) -> None:
        flow, test = self.flow, self._head(node, node.test)
        skips_turn = isinstance(node.body[-1], ast.Continue)
        if self._is_running(node.lineno, flow.open_loops[-1] if skips_turn else node):
            test = SAME  # both attempts have come to the loop past it, as by `if fold >= done`
        before = flow.reads_if_present
        flow.reads_if_present |= any(LOOKS_FOR.search(last_name(n)) for n in ast.walk(node.test))
        self._branches(test, [node.body, node.orelse])
        flow.reads_if_present = before
        if skips_turn:  # so it guards the rest of the block too
            self.guard = flow.decide_by(self.guard, test)

    def _branches(self, test: Operand, bodies: list[list[ast.stmt]]) -> None:
        before, outer, ends = self._variables, self.guard, []
        self.guard = self.flow.decide_by(outer, test)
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
        flow, guard, is_past_entry = self.flow, self.guard, self.flow.is_restored
        flow.open_loops.append(node)
        head = self._head(node, node.iter if isinstance(node, ast.For) else node.test)
        if is_past_entry and node in flow.loops_around:
            head = SAME
        elif is_past_entry:  # it decides how often the body runs
            self.guard = flow.decide_by(guard, head)
        for _ in range(2):  # a turn may hand the value to the next
            was_restored = flow.is_restored
            if isinstance(node, ast.For):
                self.assign(node.target, head.part(None))
            self.block(node.body)
            if flow.is_restored != was_restored:
                head = SAME  # each turn around the saved loop is a run of its own
        flow.open_loops.pop()
        self.guard = guard
        self.block(node.orelse)

    def _is_running(self, first_line: int, last: ast.stmt | ast.expr) -> bool:
        line = 0 if self._depth is None else self.flow.frames[self._depth].frame.f_lineno
        return first_line <= line <= (last.end_lineno or 0)

    def _depth_of(self, code: CodeType) -> int | None:
        if self._depth is None or not self._is_at_call:
            return None
        inner = range(self._depth + 1, len(self.flow.frames))
        return next((at for at in inner if self.flow.frames[at].frame.f_code is code), None)

    def _closure_of(self, function: FunctionType) -> Iterator[tuple[str, Operand]]:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            readers = (each for each in (self, *self._callers[::-1]) if name in each._shared)
            found = next((reader.variable(name) for reader in readers), SAME)
            with contextlib.suppress(ValueError):  # the cell is empty
                found = found._replace(known=cell.cell_contents)
            yield name, found
