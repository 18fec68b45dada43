"""Who has changed a source since the submission: the job, a command that it ran, or an editor.

A job must import what it generates, and must not import an edit. Its own Python is seen writing.
Of a command only the time is known, and an editor may have saved in that time too.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time

from jobkit.store import rewrites
from jobkit.worker import unfrozen
from jobkit.worker.context import CALL_VARIABLE
from jobkit.worker.hooks import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_KERNEL_TICK_S = 0.01


def watch(on_write: Callable[[str], None]) -> None:
    """Call `on_write` with each Python source that this process is about to write."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                report(arguments[0])
        elif event == "os.rename":
            report(arguments[1])

    def report(file: str | bytes | os.PathLike[str] | int) -> None:
        if not isinstance(file, int) and (path := os.fsdecode(file)).endswith(".py"):
            on_write(os.path.abspath(path))

    sys.addaudithook(audit)
    _time_system()
    when_imported("subprocess", lambda subprocess: _time_popen(subprocess.Popen))


def claim(source: str) -> None:
    """Through the folder, so that other ranks, children and later attempts know it too."""
    if unfrozen.stamp:
        rewrites.note(os.path.dirname(unfrozen.stamp), source)


def is_claimed(source: str) -> bool:
    return bool(unfrozen.stamp) and rewrites.is_noted(os.path.dirname(unfrozen.stamp), source)


def refuse_if_in_doubt(source: str) -> None:
    if _changed_during_a_command(source):
        # Not an ImportError, which code that has a fallback would swallow.
        raise RuntimeError(
            f"{source} changed while this job ran a command, so it may be the command's output or "
            "an edit. If the command writes it, run that before submitting, or pass "
            "snapshot=False. If you edited it, retry to run it as it is now."
        )


def _changed_during_a_command(source: str) -> bool:
    if not (unfrozen.stamp and os.path.exists(source)):
        return False
    changed_at = os.stat(source).st_ctime
    slack = _KERNEL_TICK_S if changed_at % 1 else 1  # Lustre keeps whole seconds
    spans = rewrites.commands(os.path.dirname(unfrozen.stamp), _call())
    return any(began - slack <= changed_at <= ended + slack for began, ended in spans)


def _note_command(began: float) -> None:
    if unfrozen.stamp:
        with contextlib.suppress(OSError):  # a full disk is no reason to fail the command
            rewrites.note_command(os.path.dirname(unfrozen.stamp), _call(), began)


def _call() -> str:
    return os.environ.get(CALL_VARIABLE, "0")


def _time_system() -> None:
    untimed = os.system

    def system(command: Any) -> int:
        began = time.monotonic()
        status = untimed(command)
        _note_command(began)
        return status

    system.__module__, system.__qualname__ = "os", "system"  # so that it pickles by that name
    os.system = system


def _time_popen(popen: Any) -> None:
    """Only commands that are seen to end count: one that runs beside the job generates nothing."""
    start = popen.__init__

    @functools.wraps(start)
    def begin(self: Any, *args: Any, **kwargs: Any) -> None:
        self._jobkit_began = time.monotonic()
        start(self, *args, **kwargs)

    def set_status(self: Any, status: int | None) -> None:
        vars(self)["returncode"] = status
        if status is not None and (began := vars(self).pop("_jobkit_began", None)):
            _note_command(began)

    popen.__init__ = begin
    # `wait`, `poll` and asyncio all end by setting it.
    popen.returncode = property(lambda self: vars(self).get("returncode"), set_status)
