"""Running a stored call in this process, under the debugger."""

from __future__ import annotations

import bdb
import os
import pdb
import sys
import traceback
from typing import Any

from jobkit.helpers.variables import environment_variables
from jobkit.record import Record
from jobkit.worker import upstream
from jobkit.worker.context import CALL_VARIABLE
from jobkit.worker.lease import Lease
from jobkit.worker.loading import StoredCalls
from jobkit.worker.runner import JOB_VARIABLE, announce


def replay(record: Record, rank: int | None, *, step: bool) -> Any:
    """Of a group, this runs the bundle that is named, or else the one that failed."""
    submission, call, job_id = record.ledger.submission, record.call, record.job_id
    if rank is None:
        rank = record.ledger.outcome(call).telling_rank if record.ledger.causes[call] else 0
    upstream.forget()
    bundle = rank if submission.manifest.is_group else 0
    function, args, kwargs = StoredCalls(submission).load(call, bundle)
    # `JobEnvironment` works, but there is no call context: the job's checkpoints stay as they are.
    with environment_variables(**{JOB_VARIABLE: "", CALL_VARIABLE: str(call)}):
        lease = Lease(submission.path, range(call, call + 1), "replay", job_id, 0, job_id)
        announce(_seated(lease, submission.manifest.parameters, bundle))
        try:
            return pdb.runcall(function, *args, **kwargs) if step else function(*args, **kwargs)
        except bdb.BdbQuit:
            raise
        except Exception as error:
            if not step:
                sys.stderr.writelines(traceback.format_exception_only(error))
                pdb.post_mortem(error.__traceback__)
            raise


def _seated(lease: Lease, parameters: dict[str, Any], bundle: int) -> Lease:
    """With the share that the call had. A bundle has no folder of addresses, since it is alone."""
    if "group" not in parameters:
        return lease._replace(resources=parameters.get("resources") or parameters.get("each"))
    bundles = parameters["group"]["bundles"]
    return lease._replace(
        rank=bundle,
        ranks=len(bundles),
        bundle=bundle,
        resources=bundles[bundle],
        hosts=[os.uname().nodename] * len(bundles),
    )
