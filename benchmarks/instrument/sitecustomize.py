"""Counts a process's file operations and Slurm commands, and can make each operation slow.

The harness puts this folder on PYTHONPATH, so that workers pay the delay as well as the client.
"""

import os
import sys
import time

counts = {"file operations": 0, "Slurm commands": 0}
_FOLDER = os.environ["BENCHMARK_HOME"] + "/logs"
_DELAY_S = float(os.environ["BENCHMARK_DELAY_S"])
_FILE_EVENTS = {
    *("os.listdir", "os.scandir", "os.mkdir", "os.rmdir", "os.rename", "os.link", "os.remove"),
    *("os.chmod", "os.truncate", "os.utime"),
}
_SLURM = {"sbatch", "sacct", "sacctmgr", "squeue", "scancel", "scontrol", "sinfo"}
_just_opened = None


def _charge(path):
    if isinstance(path, str | os.PathLike) and os.fspath(path).startswith(_FOLDER):
        counts["file operations"] += 1
        if _DELAY_S:
            time.sleep(_DELAY_S)


def _audit(event, arguments):
    global _just_opened
    if event == "open":
        # `open` with an opener reports the file, and then its opener does again.
        is_echo = arguments[1] is None and arguments[0] == _just_opened
        _just_opened = None if is_echo else arguments[0]
        if not is_echo:
            _charge(arguments[0])
    elif event in _FILE_EVENTS:
        _charge(arguments[0])
    elif event == "subprocess.Popen" and os.path.basename(arguments[0]) in _SLURM:
        counts["Slurm commands"] += 1


def _charging(function):
    def charged(path, *arguments, **options):
        _charge(path)
        return function(path, *arguments, **options)

    return staticmethod(charged)  # Python 3.10's pathlib keeps these functions in a class


sys.addaudithook(_audit)
# These raise no audit event.
os.stat, os.lstat, os.access = map(_charging, (os.stat, os.lstat, os.access))
