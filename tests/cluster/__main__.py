"""Start or stop a test cluster by hand: eval "$(python -m tests.cluster up /tmp/lab)"."""

import argparse
import shlex
from pathlib import Path

from tests.cluster import Cluster
from tests.cluster.requirements import unmet_requirement

parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
actions = parser.add_subparsers(dest="action", required=True)
up = actions.add_parser("up", help="start a cluster and print the line that selects it")
up.add_argument("folder", type=Path, help="a new folder")
up.add_argument("conf_lines", nargs="*", help="more lines for slurm.conf, like MaxArraySize=11")
up.add_argument("--no-accounting", dest="accounting", action="store_false")
down = actions.add_parser("down", help="end a cluster's jobs and daemons, keeping its folder")
down.add_argument("folder", type=Path)
arguments = parser.parse_args()

cluster = Cluster(arguments.folder)
if problem := unmet_requirement():
    parser.error(problem)
elif arguments.action == "down":
    cluster.down()
elif cluster.folder.exists():
    parser.error(f"{cluster.folder} exists; name a new folder")
else:
    cluster.up(*arguments.conf_lines, accounting=arguments.accounting)
    print(f"export SLURM_CONF={shlex.quote(str(cluster.conf))}")
