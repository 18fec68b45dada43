"""python -m benchmarks [SUITE ...]    prints Markdown tables. It needs root, for the cluster."""

import argparse
import importlib

from benchmarks.harness import bench

SUITES = ("jobs", "sweeps", "others", "width")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
with bench() as running:
    for suite in parser.parse_args().suites or SUITES:
        importlib.import_module(f"benchmarks.{suite}").run(running)
