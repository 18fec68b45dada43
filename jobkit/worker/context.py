"""What a running call knows about itself, and the flags it shares with its supervisor."""

from __future__ import annotations

import mmap
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

CALL_VARIABLE = "JOBKIT_CALL"  # its place in its submission

# Bytes of shared memory, so that a check costs nanoseconds and no signal handler can hide one.
STOP = 0  # set by the supervisor: save at the next safe point
RESUMABLE = 1  # set by the call: it has a way to save, so a stop waits for it
SAVED = 2  # set by the call: it has saved, and may be ended at any moment
DECLINED = 3  # set by the call: its `checkpoint` returned None, so it is not to run again
TERMINATED = 4  # set by the supervisor: the stop is a SIGTERM, not just a warning
LEAVES_ALONE = 5  # set by the call: the other ranks will not stop unless they are ended
NUDGED = 6  # set by the runner: it has heard of the stop
FLAG_COUNT = 7


class Stopped(BaseException):
    """Unwinds a function whose state is saved. Not an `Exception`, so that handlers let it pass."""


class CallContext:
    """One rank of one attempt at one call."""

    def __init__(
        self, checkpoints: str, attempt: str, rank: int, ranks: int, flags: mmap.mmap
    ) -> None:
        self.checkpoints = checkpoints  # the call's own folder, made by whoever first saves there
        self.attempt = attempt  # the same on every rank, and never used again
        self.rank = rank
        self.ranks = ranks
        self.flags = flags
        self.began = time.monotonic()
        self.edition = ""  # of its code; it changes when a retry brings an edit
        self.uses_steps = False
        self.requeue_on_timeout = False
        self.save: Callable[[], None] | None = None  # the `checkpoint` protocol, if the call has it
        self.on_warning: list[Callable[[int], None]] = []  # called with a signal that is passed on
        self._pid = os.getpid()

    def begin_steps(self) -> None:
        """From now on `steps` does the saving, and the callable's `checkpoint` is left alone."""
        self.uses_steps = True
        self.flags[RESUMABLE] = 1

    def stop(self) -> NoReturn:
        """End the attempt. The supervisor sees to it, even if the exception is swallowed."""
        self.flags[SAVED] = 1
        raise Stopped


_current: CallContext | None = None


def new_flags() -> mmap.mmap:
    return mmap.mmap(-1, FLAG_COUNT)


def enter(context: CallContext | None) -> CallContext | None:
    """Make `context` the current one, and give the one that it replaces."""
    global _current
    outer, _current = _current, context
    return outer


def current() -> CallContext | None:
    """The call that this very process owns: none outside a job, or in a child that it forked."""
    return _current if _current and _current._pid == os.getpid() else None
