"""What a new process pays: for its imports, and for listing a folder."""

import operator
import statistics
import subprocess
import sys
import time

import measuring

import jobkit


def statement(code):
    """In a new interpreter, whose own start is not counted."""
    timed = f"from time import perf_counter as now; began = now(); {code}; print(now() - began)"
    return {"seconds": float(subprocess.check_output([sys.executable, "-c", timed]))}


def ls(sweeps):
    def seconds(options):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "jobkit", "ls", "logs", *options], check=True)
        return time.perf_counter() - began

    # The debug backend leaves the same records as any other, and is the quickest to fill a folder.
    executor = jobkit.DebugExecutor("logs")
    for number in range(sweeps):
        key = f"sweep-{number}" if number % 2 else None
        executor.map_array(operator.neg, range(5), key=key).wait()
    return {
        " ".join(["jobkit ls", *options]): statistics.median(seconds(options) for _ in range(5))
        for options in ([], ["--json"])
    }


if __name__ == "__main__":
    measuring.run_case(globals())
