"""Reaching the local queue, and starting it when there is none."""

from __future__ import annotations

import fcntl
import json
import os
import socket
import subprocess
import sys
import time
import zlib
from typing import Any

from jobkit.errors import SchedulerError
from jobkit.local import machine
from jobkit.script import IMPORT_FROM_HOME, PACKAGE_HOME

FOLDER_VARIABLE = "JOBKIT_LOCAL_QUEUE"
_PATIENCE_S = 30.0
_START = f"import sys; {IMPORT_FROM_HOME}; from jobkit.local.queue import main; main()"


def default_folder() -> str:
    """Clients share a queue when its jobs would run with the same code, CPUs and lifetime."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return os.path.abspath(folder)
    setting = (PACKAGE_HOME, machine.cpu_count(), os.environ.get("SLURM_JOB_ID"))
    # Not TMPDIR: a socket's path is short, and must not be on a shared file system.
    return f"/tmp/jobkit-{os.getuid()}-{zlib.crc32(repr(setting).encode()):08x}"


def ask(folder: str, method: str, *arguments: Any) -> Any:
    _make_private(folder)
    deadline = time.monotonic() + _PATIENCE_S
    while (reply := _exchange(folder, [method, *arguments])) is None:
        if time.monotonic() > deadline:
            raise SchedulerError(f"the local queue does not answer; see {folder}/log")
        if not _start_queue(folder):
            time.sleep(0.01)
    if "error" in reply:
        raise SchedulerError(reply["error"])
    return reply["value"]


def _make_private(folder: str) -> None:
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise SchedulerError(
            f"{folder} is open to other users, who could then run code as you. "
            f"Set {FOLDER_VARIABLE} to a folder of your own."
        )


def _exchange(folder: str, request: list[Any]) -> dict[str, Any] | None:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.path.join(folder, "socket"))
            connection.settimeout(_PATIENCE_S)
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as stream:
                line = stream.readline()
        except (FileNotFoundError, ConnectionError):
            return None
        except OSError as error:
            raise SchedulerError(f"cannot reach the local queue in {folder}: {error}") from None
    return json.loads(line) if line else None


def _start_queue(folder: str) -> bool:
    path = os.path.join(folder, "socket")
    with (
        open(os.path.join(folder, "lock"), "wb") as lock,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if os.path.exists(path):
            os.unlink(path)
        listener.bind(path)
        os.chmod(path, 0o600)
        listener.listen(socket.SOMAXCONN)
        descriptors = (listener.fileno(), lock.fileno())
        arguments = map(str, (PACKAGE_HOME, folder, machine.cpu_count(), *descriptors))
        with open(os.path.join(folder, "log"), "wb") as log:
            subprocess.run(
                [sys.executable, "-S", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                pass_fds=descriptors,
                start_new_session=True,
                check=False,
            )
    return True
