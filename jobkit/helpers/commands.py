"""Running programs, with their output both shown as it comes and returned."""

import codecs
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from jobkit.errors import FailedJobError
from jobkit.worker import context

_TAIL_CHARACTERS = 4000


class CommandFailedError(subprocess.CalledProcessError, FailedJobError):
    """A program exited with an error. Callers may catch it by either of its bases."""

    def __str__(self) -> str:
        tail = (self.stderr or self.output)[-_TAIL_CHARACTERS:]
        return f"{super().__str__()}\n{tail}".strip()


class CommandFunction:
    """A command as a function that can be submitted, and that returns the command's stdout.

    `verbose` shows the command and its stdout; stderr is always shown. `env` replaces the whole
    environment. All output is held in memory, so use `subprocess.run` for a very talkative program.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        verbose: bool = True,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(command, str):
            raise TypeError(f"give the command as a list of words, like {command.split()}")
        self.command = list(command)
        self.verbose = verbose
        self.cwd = cwd
        self.env = env

    def __call__(self, *args: object, **kwargs: object) -> str:
        """Runs the command with `args` appended, then each keyword as `--key=value`."""
        options = [f"--{key}={value}" for key, value in kwargs.items()]
        words = [str(word) for word in (*self.command, *args, *options)]
        if self.verbose:
            print(f"Running {shlex.join(words)}", flush=True)
        echo = sys.stdout if self.verbose else None
        return _run(_start_and_pass_warnings, words, echo, cwd=self.cwd, env=self.env)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.command!r})"


def run_cmd(str_args: str | Sequence[str | os.PathLike[str]], **kwargs: Any) -> str:
    """The stripped stdout of a command. `kwargs` go to `subprocess.run`."""
    return _run(subprocess.run, str_args, sys.stdout, **kwargs)


def _start_and_pass_warnings(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    job = context.current()
    listeners = job.on_warning if job else []
    with subprocess.Popen(command, **options) as process:
        listeners.append(process.send_signal)
        try:
            process.wait()
        except BaseException:
            process.kill()
            raise
        finally:
            listeners.remove(process.send_signal)
    # A command that is told to save may well exit with 0, so its status cannot say that it is done.
    if job and job.requeue_on_timeout and job.flags[context.STOP]:
        job.stop()
    return process


def _run(start: Callable[..., Any], command: Any, echo: TextIO | None, **options: Any) -> str:
    out: list[str] = []
    err: list[str] = []
    with _pipe_to(out, echo) as stdout, _pipe_to(err, sys.stderr) as stderr:
        status = start(command, stdout=stdout, **{"stderr": stderr, **options}).returncode
    if status:
        raise CommandFailedError(status, command, "".join(out), "".join(err))
    return "".join(out).strip()


@contextmanager
def _pipe_to(captured: list[str], echo: TextIO | None) -> Iterator[int]:
    """A pipe with a reader of its own, so that a program never blocks on a full one."""
    source, sink = os.pipe()
    reader = threading.Thread(target=_drain, args=(source, captured, echo), daemon=True)
    reader.start()
    try:
        yield sink
    finally:
        os.close(sink)
    # Not after an interrupt or a timeout: the program's children may hold the pipe open for ever.
    reader.join()


def _drain(source: int, captured: list[str], echo: TextIO | None) -> None:
    with open(source, "rb") as pipe:
        # Chunks rather than lines, since a progress bar ends none.
        for text in codecs.iterdecode(iter(pipe.read1, b""), "utf-8", errors="replace"):
            captured.append(text)
            if echo:
                with suppress(OSError, ValueError):  # A broken display must not cut the result.
                    print(text, end="", file=echo, flush=True)
