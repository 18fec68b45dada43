"""Running Slurm's commands, out of reach of the variables that would change their meaning."""

from __future__ import annotations

import os
import re
import selectors
import subprocess
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jobkit.errors import SchedulerError
from jobkit.variables import inheritable

_STEERING = ("SACCT_", "SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_", "SBATCH_", "SLURM_CLUSTERS")
_TIMEOUT_S = 60.0
_TIMED_OUT = "no answer in time"
_UNANSWERED = re.compile(
    rf"Socket timed out|Zero Bytes were|\((receive|send|shutdown) failure\)|{_TIMED_OUT}"
    r"|Connection reset by peer|Broken pipe|Communication \w+ failure"
)
_UNHEARD = re.compile(r"\(connect failure\)|standby mode|Rate limit exceeded")
# sbatch would go on like this for two minutes, and nothing was accepted.
QUEUE_FULL = "sleeping and retrying"


class Output(NamedTuple):
    status: int
    out: str
    err: str


def run(words: Sequence[str], conf: str | None, keep: Collection[str] = ()) -> Output:
    """Run a command with no steering variables but those to `keep`."""
    variables = {
        name: value
        for name, value in inheritable().items()
        if name in keep or not name.startswith(_STEERING)
    }
    variables |= {"SLURM_CONF": conf} if conf else {}
    # Without it, Slurm cuts long array ranges short.
    return execute(words, variables | {"SLURM_BITSTR_LEN": "0"})


def check(words: Sequence[str], conf: str | None) -> str:
    status, out, err = run(words, conf)
    if status:
        raise SchedulerError(f"{words[0]} failed: {(err or out).strip()}")
    return out


def check_patiently(words: Sequence[str], conf: str | None, patience_s: float) -> str:
    """Outlasts a restart of the controller. For commands that may safely be repeated."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            return check(words, conf)
        except SchedulerError as error:
            if not may_pass(str(error)) or time.monotonic() >= deadline:
                raise
        time.sleep(2)


def may_have_acted(error: str) -> bool:
    """Whether it was only the controller's answer that got lost."""
    return bool(_UNANSWERED.search(error))


def may_pass(error: str) -> bool:
    """Whether the same command is worth trying again."""
    return may_have_acted(error) or bool(_UNHEARD.search(error))


def execute(words: Sequence[str], variables: dict[str, str]) -> Output:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=variables
        )
    except OSError as error:
        return Output(127, "", f"cannot run {words[0]}: {error.strerror}")
    with process:
        try:
            out, err = _read_until_done(process)
        except BaseException:
            process.kill()
            raise
    return Output(process.returncode, os.fsdecode(out), os.fsdecode(err))


def _read_until_done(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
    assert process.stdout and process.stderr
    out, err = bytearray(), bytearray()
    deadline = time.monotonic() + _TIMEOUT_S
    with selectors.DefaultSelector() as streams:
        streams.register(process.stdout, selectors.EVENT_READ, out)
        streams.register(process.stderr, selectors.EVENT_READ, err)
        while streams.get_map() and QUEUE_FULL.encode() not in err:
            ready = streams.select(deadline - time.monotonic())
            if not ready:
                err += _TIMED_OUT.encode()
                break
            for stream, _ in ready:
                if data := os.read(stream.fd, 1 << 16):
                    stream.data.extend(data)
                else:
                    streams.unregister(stream.fd)
        if streams.get_map():
            process.kill()
    return bytes(out), bytes(err)
