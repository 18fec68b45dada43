"""Which of the values that differ would make the result a mixture of two runs."""

from __future__ import annotations

from jobkit.worker.stepping.inputs.changes import Change, Comparison
from jobkit.worker.stepping.inputs.flow import Flow
from jobkit.worker.stepping.inputs.operand import Operand
from jobkit.worker.stepping.inputs.statements import read_source


def mixtures(comparison: Comparison, *, is_over: bool, is_stateless: bool) -> dict[str, str]:
    """How each does so, by its name. `is_over` says that the saved run has served its purpose."""
    flows = {change: _follow(comparison, change) for change in comparison.changes}
    found: dict[str, str] = {}
    for change, flow in flows.items():
        readers = (each for each in comparison.chosen_with(change) if flows[each].is_read_later)
        if flow.steers_steps:
            how = f"which the steps depend on at {flow.steers_steps}"
        elif is_stateless and flow.names_output:  # so the files are the whole result
            how = f"which goes into the steps' files at {flow.names_output}"
        elif is_over and flow.touches_state:
            how = f"which goes into the state at {flow.touches_state}"
        elif flow.builds_state and (other := next(readers, None)):
            how = (
                f"which shapes the state at {flow.builds_state}, "
                f"while {other} is read at {flows[other].is_read_later}"
            )
        else:
            continue
        found.setdefault(str(change), how)
    return found


def _follow(comparison: Comparison, change: Change) -> Flow:
    source = Operand(change.grade, frozenset([change.path]))
    flow = Flow(comparison.frames, comparison.state_ids, change.depth, change.variable, source)
    read_source(flow)
    return flow
