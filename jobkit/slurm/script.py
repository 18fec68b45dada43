"""The text of an sbatch script."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from typing import Any, NamedTuple

from jobkit import script
from jobkit.parameters import directives_of
from jobkit.slurm import shell_proxy
from jobkit.store import logs
from jobkit.store.choices import choices_in
from jobkit.store.records import WORKERS, Part
from jobkit.store.submission import Submission
from jobkit.worker import stops

Options = dict[str, str | None]  # sbatch's long options; None for a bare flag

_FIRST_COMPONENT_ONLY = ("dependency", "licenses", "mail-type", "mail-user", "output", "error")


class Script(NamedTuple):
    text: str
    options: Options  # of every component, and the first's value where they differ
    arguments: list[str]  # options that no directive can express


def render(submission: Submission, part: Part) -> Script:
    manifest = submission.manifest
    parameters = part.grown(manifest.parameters)
    # A choice says where to run. A group's may have several components, of which one leads.
    first, *others = (
        choices_in(parameters)[part.choice].components if "choices" in parameters else [{}]
    )
    options, *later = options_by_component(_options(submission, part, parameters), [first, *others])
    inline = {name: value for name, value in options.items() if _fits_a_directive(value)}
    lines = [
        "#!/bin/bash",
        *(_directive(name, value) for name, value in inline.items()),
        *(line for component in later for line in _component(component)),
        "",
        "jobkit_restarts=${SLURM_RESTART_COUNT:-0}",
        # One element's raw id equals the array's, and requeueing that id restarts every element.
        "jobkit_allocation="
        + ("${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if part.size > 1 else "$SLURM_JOB_ID"),
        *([] if _slurm_can_open_logs(submission) else _redirection(submission)),
        script.body(
            submission.path,
            manifest,
            part,
            _srun(parameters, manifest.ranks, [first, *others]) if parameters["use_srun"] else "",
            _settle_through_shell(parameters) if "python" in parameters else "",
        ),
    ]
    arguments = [f"--{name}={value}" for name, value in options.items() if name not in inline]
    return Script("\n".join(lines), dict(ChainMap(options, *later)), arguments)


def options_by_component(options: Options, components: list[dict[str, str]]) -> list[Options]:
    """The job's own options, with each component's on top."""
    shared = {name: value for name, value in options.items() if name not in _FIRST_COMPONENT_ONLY}
    return [options | components[0], *(shared | component for component in components[1:])]


def _options(submission: Submission, part: Part, parameters: dict[str, Any]) -> Options:
    options = directives_of(parameters)
    if part.size > 1:
        throttle = part.size if part.kind == WORKERS else parameters["array_parallelism"]
        options["array"] = f"0-{part.size - 1}%{min(throttle, part.size)}"
    if lead := math.ceil(stops.lead_s(parameters)):
        recipient = "" if parameters["use_srun"] else "B:"
        warning = stops.warning_signal(parameters)
        # sbatch knows only the common signals by name.
        name = int(warning) if warning == stops.QUIET_WARNING else warning.name[3:]
        options["signal"] = f"{recipient}{name}@{lead}"
    if parameters.get("is_pool"):
        options["no-requeue"] = None
    if "no-requeue" not in options:
        options.setdefault("requeue", None)
    options.setdefault("open-mode", "append")
    streams = {"output": "out"} | ({} if parameters.get("stderr_to_stdout") else {"error": "err"})
    for option, stream in streams.items():
        name = logs.log_name("%A_%a" if part.size > 1 else "%j", 0, stream)
        path = f"{submission.root.replace('%', '%%')}/{name}"
        options.setdefault(option, path if _slurm_can_open_logs(submission) else "/dev/null")
    return options


def _slurm_can_open_logs(submission: Submission) -> bool:
    # A backslash turns Slurm's own placeholders off, and before 23.02 it makes no folders.
    return "\\" not in submission.root and not submission.manifest.logs


def _redirection(submission: Submission) -> list[str]:
    values = {
        "%j": '"$jobkit_allocation"',
        "%t": "0",
        "%A": '"${jobkit_allocation%_*}"',
        "%a": '"${SLURM_ARRAY_TASK_ID:-0}"',
    }
    tokens = filter(None, logs.PLACEHOLDER.split(submission.manifest.logs))
    folder = script.quote(submission.root + "/")
    folder += "".join(values.get(token) or script.quote(token) for token in tokens)
    streams = ("out", submission.stream("err"))
    out, err = (logs.log_name("${jobkit_allocation}", 0, stream) for stream in streams)
    return [
        f"jobkit_logs={folder}",
        f'[[ -d {script.quote(submission.root)} ]] && mkdir -p "$jobkit_logs" || exit 1',
        f'exec >>"$jobkit_logs/{out}" 2>>"$jobkit_logs/{err}"',
    ]


def _component(options: Options) -> list[str]:
    options = {"exclude": ""} | options  # or it would inherit the one before's
    lines = (_directive(name, value) for name, value in options.items() if _fits_a_directive(value))
    return ["#SBATCH hetjob", *lines]


def _srun(parameters: dict[str, Any], ranks: int, components: list[dict[str, str]]) -> str:
    ends_together = ["--kill-on-bad-exit=1", "--wait=0"] if ranks > 1 else []
    # In 22.05 and 23.02 a step does not inherit its CPUs from the job.
    shapes = [{"ntasks": ranks, "cpus-per-task": parameters.get("cpus_per_task")}]
    if "group" in parameters:
        shapes = [_one_process_per_node(c, i, len(components)) for i, c in enumerate(components)]
    steps = []
    for shape in shapes:
        own = [f"--{name}={value}" for name, value in shape.items() if value is not None]
        words = ["--export=ALL", *own, *ends_together, *parameters.get("srun_args", [])]
        steps.append(" ".join(map(script.quote, words)))
    return f"srun {' : '.join(steps)} "


def _one_process_per_node(component: dict[str, str], index: int, count: int) -> dict[str, Any]:
    # Spelled out, because newer Slurm gives every component the first one's number of tasks.
    return {
        "het-group": index if count > 1 else None,
        "nodes": component["nodes"],
        "ntasks": component["nodes"],
        "cpus-per-task": component["cpus-per-task"],
    }


def _settle_through_shell(parameters: dict[str, Any]) -> str:
    command = f'{script.worker_command(parameters)} settle-through-shell "${{jobkit_words[@]}}"'
    return shell_proxy.SERVE.replace("{command}", command)


def _fits_a_directive(value: str | None) -> bool:
    return not value or value.isprintable()


def _directive(name: str, value: str | None) -> str:
    if value is None:
        return f"#SBATCH --{name}"
    # Not shell quoting: sbatch takes a backslash as an escape inside single quotes too.
    if not value or any(character in value for character in " \"'\\#"):
        value = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    # In 20.11, "hetjob" or "packjob" anywhere in a directive starts a new component.
    value = re.sub(r"(?i)(het|pack)(?=job)", r"\1\\", value)
    return f"#SBATCH --{name}={value}"
