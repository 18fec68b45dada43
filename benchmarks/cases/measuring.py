"""How a sample starts, measures and reports. The files beside this one are scripts of samples."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

FAILED, LIVE = 1, 3  # exit statuses of the `jobkit` command


def run_case(functions):
    """Call the function that the harness names, and report what it returns."""
    report(functions[sys.argv[1]](*json.loads(sys.argv[2])) or {})
    os._exit(0)  # the peers' own shutdown is not what is measured, and takes a while


def report(figures):
    """Through a file, so that jobs can report too, and a failure loses no earlier figure."""
    with open(os.environ["BENCHMARK_HOME"] + "/figures", "a") as file:
        file.write(json.dumps(figures) + "\n")


def reset_peak_memory():
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")


def peak_memory():
    with open("/proc/self/status") as file:
        return int(re.search(r"VmHWM:\s*(\d+)", file.read())[1]) * 1024


@contextlib.contextmanager
def measured(operation):
    """Makes the block a row of the width table. It works inside jobs too."""
    from sitecustomize import counts  # which only an instrumented sample has

    reset_peak_memory()
    before, began = dict(counts), time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    spent = {name: count - before[name] for name, count in counts.items()}
    report({operation: {"seconds": seconds, "memory": peak_memory(), **spent}})


def in_new_process(operation, code):
    """`measured`, in a process that has not seen the folder."""
    assert not subprocess.call([sys.executable, __file__, operation, code]), f"{operation} failed"


def command(words, *arguments, status=0):
    """`measured`, for `jobkit WORDS logs ARGUMENTS`."""
    line = [*words.split(), "logs", *arguments]
    code = f"from jobkit.ui.cli import main; status = main({line})"
    in_new_process(f"`jobkit {words}`", f"{code}; assert status == {status}, status")


if __name__ == "__main__":
    with measured(sys.argv[1]):
        exec(sys.argv[2])
