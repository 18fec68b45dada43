"""Prints the tables of docs/benchmarks.md. It needs root, for the cluster."""

import argparse
import sys
from pathlib import Path

from benchmarks import jobs, others, sweeps, width
from benchmarks.harness import start_bench

GROUPS = {"jobs": jobs.TABLE, "sweeps": sweeps.TABLE, "others": others.TABLE, "width": width.TABLE}


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {group}: {' '.join(table.cases)}" for group, table in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"groups and their cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or cases; by default, all")
    parser.add_argument("--instances", type=Path, metavar="FILE", help="packing instances, in JSON")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--small", action="store_true", help="leave out width's large sizes")
    extent.add_argument(
        "--full", action="store_true", help="add 10,000 lone jobs on Slurm, in over 10 minutes"
    )
    options = parser.parse_args()
    known = {*GROUPS, *(case for table in GROUPS.values() for case in table.cases)}
    if unknown := set(options.names) - known:
        parser.error(f"nothing is named {', '.join(sorted(unknown))}; there are\n{listing}")
    if options.instances and not options.instances.is_file():
        parser.error(f"there is no file {options.instances}")
    return options


def main() -> None:
    options = parse_options()
    wanted = set(options.names or GROUPS)
    with start_bench(options) as bench:
        for group, table in GROUPS.items():
            if cases := [case for case in table.cases if wanted & {group, case}]:
                table.show(bench, cases)
    if bench.failures:
        sys.exit(f"\nThese failed: {', '.join(sorted(bench.failures))}")


main()
