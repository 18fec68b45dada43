"""The shell part of a job script, which Slurm and the local queue share.

    setup; round 0: run, settle; round 1: run, settle; ...; teardown

Most jobs store a value in round 0, and are never settled.
"""

from __future__ import annotations

import os
import shlex
import sys
from typing import Any

from jobkit.store.records import WORKERS, Manifest, Part
from jobkit.worker import status, stops

PACKAGE_HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Takes that folder from the arguments. It comes first on the path for this one import only.
IMPORT_FROM_HOME = "sys.path.insert(0, sys.argv.pop(1)); import jobkit; del sys.path[0]"
_START = "from jobkit.worker.main import main; main()"
# The working directory must not shadow the standard library.
_DROP_CWD = "import sys; sys.path[:] = filter(None, sys.path)"


def quote(text: str) -> str:
    """One word for bash, in printable characters, since Slurm refuses a script with CRLF."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"


def worker_command(parameters: dict[str, Any]) -> str:
    if "python" in parameters:
        return f"{parameters['python']} -c {quote(f'{_DROP_CWD}; {_START}')}"
    # The same interpreter also finds the same jobkit, even one that was only on `sys.path`.
    code = f"{_DROP_CWD}; {IMPORT_FROM_HOME}; {_START}"
    return f"{quote(sys.executable)} -c {quote(code)} {quote(PACKAGE_HOME)}"


def body(path: str, manifest: Manifest, part: Part, launcher: str = "", settle: str = "") -> str:
    """The script after `jobkit_allocation` and `jobkit_restarts` have been set.

    `launcher` starts the ranks, and then the scheduler signals them directly.
    `settle` replaces the command that settles a round.
    """
    parameters = manifest.parameters
    warnings = {stops.warning_signal(parameters), stops.user_signal(parameters)}
    # During `setup` there is no child yet, and a failed `kill` would pass for a failed line.
    pass_on = ":" if launcher else 'kill -{} "${{jobkit_child-}}" 2>/dev/null || :'
    deafen = f"trap '' TERM {' '.join(s.name[3:] for s in sorted(warnings))}"
    lines = [
        f"jobkit_submission={quote(path)}",
        f"jobkit_part={part.ticket}",
        "# This shell outlives every signal, so that it can settle the job and tear down.",
        f"trap 'jobkit_stopped=1; {pass_on.format('TERM')}' TERM",
        *(f"trap '{pass_on.format(s.name[3:])}' {s.name[3:]}" for s in sorted(warnings)),
        "",
        *_exit_function(parameters.get("teardown", []), deafen),
        *_guarded_setup(parameters.get("setup", [])),
        "jobkit_setup_took=$SECONDS jobkit_round=0 jobkit_status=-1",
        "jobkit_describe() {",
        '  jobkit_words=("$jobkit_submission" "$jobkit_part"'
        ' "$jobkit_allocation.$jobkit_restarts.$jobkit_round"',
        '    "$SECONDS" "$jobkit_setup_took" "$jobkit_status")',
        "}",
        "jobkit_settle() {",
        "  jobkit_describe",
        # Some sites signal every process, again and again, and Python takes a moment to be ready.
        f"  ( {deafen}",
        settle or f'  {worker_command(parameters)} settle "${{jobkit_words[@]}}"',
        "  )",
        "  jobkit_status=$?",
        f"  ((jobkit_status == {status.AGAIN})) || jobkit_exit $jobkit_status",
        "}",
        *(["jobkit_settle"] if manifest.has_upstream else []),
        "while true; do",
        "  jobkit_describe",
        "  jobkit_status=143",
        "  if [[ -z ${jobkit_stopped-} ]]; then",
        f'    {launcher}{worker_command(parameters)} run "${{jobkit_words[@]}}" &',
        "    jobkit_child=$!",
        "    while wait $jobkit_child; jobkit_status=$?; kill -0 $jobkit_child 2>&-; do :; done",
        "    unset jobkit_child",
        "  fi",
        *([] if _always_settles(manifest, part) else ["  ((jobkit_status)) || jobkit_exit 0"]),
        "  unset jobkit_stopped",
        "  jobkit_settle",
        "  ((++jobkit_round))",
        "done",
    ]
    return "\n".join(lines) + "\n"


def _always_settles(manifest: Manifest, part: Part) -> bool:
    return (
        manifest.ranks > 1
        or manifest.is_group
        or part.kind == WORKERS
        or part.stop < manifest.calls
    )


def _exit_function(teardown: list[str], deafen: str) -> list[str]:
    # Not a trap, which `setup` may replace with its own.
    if not teardown:
        return ['jobkit_exit() { exit "$1"; }']
    return ["jobkit_exit() {", f"  ( {deafen}", *teardown, "  )", '  exit "$1"', "}"]


def _guarded_setup(setup: list[str]) -> list[str]:
    if not setup:
        return []
    return [
        "jobkit_abort() {",
        "  set +eu; trap - ERR; jobkit_setup_took=$SECONDS",
        '  echo "jobkit: setup ended with status $1${2:+ at: $2}" >&2',
        f"  jobkit_exit {status.SETUP_FAILED}",
        "}",
        "trap 'jobkit_status=$?; [[ ${jobkit_setup_took-} ]] || jobkit_abort $jobkit_status' EXIT",
        "# Only the lines below count: activation scripts are full of commands that may fail.",
        "trap 'jobkit_status=$?; ((${#BASH_SOURCE[@]} > 1)) ||"
        ' jobkit_abort $jobkit_status "$BASH_COMMAND"\' ERR',
        *setup,
        "set +eu; trap - ERR",
        "",
    ]
