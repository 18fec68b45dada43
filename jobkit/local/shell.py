"""One running job script: its process, its time limit and its signals."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import subprocess
import time

from jobkit.local.admission import Allocation
from jobkit.store.records import Cause
from jobkit.store.submission import Submission

PARENT_VARIABLE = "JOBKIT_LOCAL_ALLOCATION"
_KILL_WAIT_S = 30.0  # Slurm's default


class Shell:
    def __init__(self, allocation: Allocation, submission: Submission) -> None:
        request = allocation.request
        self.allocation = allocation
        self.cause: Cause | None = None  # why it is being ended
        self.restarts_afterwards = False
        self.deadline = time.monotonic() + (request["limit_s"] or math.inf)
        self._warn_at = self.deadline - request["lead_s"] if request["lead_s"] else math.inf
        self._kill_at = math.inf
        variables = request["variables"] | {PARENT_VARIABLE: allocation.name}
        if allocation.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(allocation.gpus)
        out, err = (submission.log(allocation.name, 0, stream) for stream in ("out", "err"))
        os.umask(request["umask"])
        os.makedirs(os.path.dirname(out), exist_ok=True)
        with open(out, "ab") as stdout, open(err, "ab") as stderr:
            self._process = subprocess.Popen(
                ["bash", request["script"], allocation.name, str(allocation.restarts)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=request["cwd"],
                env=variables,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def next_alarm(self) -> float:
        return self._kill_at if self.cause else min(self._warn_at, self.deadline)

    def on_alarm(self) -> None:
        if self.cause:
            self._kill_at = math.inf
            self._signal_group(signal.SIGKILL)
        elif self._warn_at < self.deadline:
            self._warn_at = math.inf
            self._process.send_signal(self.allocation.request["warning"])
        else:
            self.stop(Cause.TIMEOUT)

    def stop(self, cause: Cause) -> None:
        if not self.cause:
            self._kill_at = time.monotonic() + _KILL_WAIT_S
            self._signal_group(signal.SIGTERM)
        if not self.cause or cause == Cause.CANCELLED:
            self.cause = cause
            self.restarts_afterwards = cause == Cause.PREEMPTED

    def exit_code(self) -> int | None:
        code = self._process.poll()
        if code is not None:
            self._signal_group(signal.SIGKILL)  # whatever `setup` left behind
        return code

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
