"""One node's part of a group: a supervisor for each bundle, or one for a pool's tasks."""

from __future__ import annotations

from jobkit.store.choices import discard_environment
from jobkit.worker import status
from jobkit.worker.assignment import Assignment
from jobkit.worker.groups.layout import Layout, MisplacedError, confine_to
from jobkit.worker.lone import run_lone
from jobkit.worker.ranks import fork_ranks
from jobkit.worker.run import fail_to_start


def run_node(assignment: Assignment) -> int:
    discard_environment(assignment.submission)
    try:
        layout = Layout(assignment)
    except MisplacedError as error:
        return fail_to_start(assignment, str(error))
    if assignment.parameters.get("is_pool"):
        from jobkit.worker.groups.pool_node import PoolNode

        is_over = assignment.is_cancelled() or not assignment.is_first_round
        return status.DONE if is_over else PoolNode(assignment, layout).run()

    def run_bundle(bundle: int) -> int:
        grant = layout.grants[bundle]
        confine_to(grant)
        return run_lone(assignment, bundle, lambda lease: layout.seat(lease, bundle, grant))

    return fork_ranks(assignment, layout.grants, run_bundle)
