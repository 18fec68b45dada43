"""Running one call in this process, and making its outcome."""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

from jobkit.previews import preview
from jobkit.store.payloads import Spill
from jobkit.store.records import Cause, Report
from jobkit.store.submission import Submission
from jobkit.worker import context, output
from jobkit.worker.dumping import dump, dump_exception
from jobkit.worker.lease import Lease, Outcome
from jobkit.worker.loading import Call, StoredCalls
from jobkit.worker.surroundings import Surroundings

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_OWN_CODE = os.path.dirname(__file__)


class UpstreamFailure(Exception):
    """A job that was passed as an argument has no value to give."""


def usage(*used: resource.struct_rusage) -> tuple[float, int]:
    """CPU seconds and peak memory in bytes."""
    cpu = sum(part.ru_utime + part.ru_stime for part in used)
    return cpu, max(part.ru_maxrss for part in used) * _MAXRSS_UNIT


def _end_forked_child(error: BaseException | None) -> None:
    """A child that the function forked, and that came back here, must not report as well."""
    code = error.code if isinstance(error, SystemExit) else error
    output.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


class Execution:
    def __init__(self, submission: Submission, flags: mmap.mmap) -> None:
        self.calls = StoredCalls(submission)
        self.error: BaseException | None = None  # from the last call, with its live frames
        self._submission = submission
        self._is_group = submission.manifest.is_group
        is_rerun = submission.manifest.sweep != submission.id
        self._inherited = set(submission.calls_with_checkpoints() if is_rerun else ())
        self._flags = flags
        self._spill = Spill(submission.path)
        self._node = os.uname().nodename
        self._cpu_so_far = self._usage()[0]

    def run(self, lease: Lease, index: int, logs_at: tuple[int, int] = (0, 0)) -> Outcome:
        started, clock = time.time(), time.perf_counter()
        ending, payload = self._attempt(lease, index)
        seconds = time.perf_counter() - clock
        cpu, peak = self._usage()
        cpu, self._cpu_so_far = cpu - self._cpu_so_far, cpu
        out, err = output.offsets()
        log = (lease.shared_log, logs_at[0], out, logs_at[1], err) if lease.shared_log else None
        cause, shown, message, trace = ending
        report = Report(
            cause,
            lease.attempt,
            self._node,
            round(started, 3),
            round(seconds, 6),
            round(cpu, 6),
            peak,
            shown,
            log,
            message,
            trace,
            lease.rank,
            lease.number,
            resumable=bool(self._flags[context.RESUMABLE]),
        )
        return Outcome(index, cause, report.entry(payload))

    def _attempt(self, lease: Lease, index: int) -> tuple[tuple[Cause, Any, str, str], bytes]:
        os.environ[context.CALL_VARIABLE] = str(index)
        # The bundles of a group run different functions, so each saves as if it were alone.
        bundle = lease.rank if self._is_group else None
        rank, ranks = (0, 1) if self._is_group else (lease.rank, lease.ranks)
        folder = self._submission.checkpoints(index, bundle)
        current = context.CallContext(folder, lease.attempt, rank, ranks, self._flags)
        current.requeue_on_timeout = self._submission.manifest.parameters["requeue_on_timeout"]
        outer, pid = context.enter(current), os.getpid()
        doing = "could not be loaded:"
        try:
            function, args, kwargs = self._load(lease, index, bundle)
            sources = self._submission.manifest.sources
            current.edition = f"{self.calls.home_of_function(index)} {sources}"
            if callable(getattr(function, "checkpoint", None)):
                current.save = lambda: self._save(index, bundle, function.checkpoint, args, kwargs)  # type: ignore[attr-defined]
                self._flags[context.RESUMABLE] = 1
            doing = "raised"
            surroundings = Surroundings()
            try:
                value = function(*args, **kwargs)
            finally:
                if os.getpid() != pid:
                    _end_forked_child(sys.exc_info()[1])
                current.save = None
                if lease.shared_log or lease.has_own_log:  # other calls follow in this process
                    surroundings.restore()
            if current.uses_steps or current.ranks > 1:
                from jobkit.worker.stepping import session

                session.finish(current)
            if self._flags[context.SAVED]:
                raise context.Stopped  # it swallowed the stop, so its value is not the real one
            doing = "returned a value that cannot be stored:"
            return (Cause.COMPLETED, preview(value), "", ""), dump(value, self._spill)
        except UpstreamFailure as failure:
            return (Cause.DEPENDENCY, None, str(failure), ""), b""
        except BaseException as error:
            if self._flags[context.SAVED]:
                return (Cause.STOPPED, None, "", ""), b""
            return self._failure(doing, error)
        finally:
            context.enter(outer)

    def _load(self, lease: Lease, index: int, bundle: int | None) -> Call:
        if lease.number or index in self._inherited:
            try:
                with open(self._submission.saved_call(index, bundle), "rb") as file:
                    saved: Call = pickle.load(file)
                    return saved
            except FileNotFoundError as error:
                if error.filename != self._submission.saved_call(index, bundle):
                    raise
        return self.calls.load(index, bundle or 0)

    def _save(
        self, index: int, bundle: int | None, checkpoint: Callable[..., Any], args: Any, kwargs: Any
    ) -> None:
        from jobkit.worker.protocol import save_call

        if not save_call(self._submission.saved_call(index, bundle), checkpoint, args, kwargs):
            self._flags[context.DECLINED] = 1

    def _failure(
        self, doing: str, error: BaseException
    ) -> tuple[tuple[Cause, Any, str, str], bytes]:
        import traceback

        self.error = error
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
            frames = frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames))
        summary = "".join(traceback.format_exception_only(type(error), error)).strip()
        with contextlib.suppress(Exception):  # the function may have closed it
            sys.stderr.write(trace)
        payload = dump_exception(error, self._spill)
        return (Cause.EXCEPTION, type(error).__name__, f"{doing} {summary}", trace), payload

    @staticmethod
    def _usage() -> tuple[float, int]:
        own = resource.getrusage(resource.RUSAGE_SELF)
        return usage(own, resource.getrusage(resource.RUSAGE_CHILDREN))
