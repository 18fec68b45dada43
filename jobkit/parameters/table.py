"""Every parameter: how it is read, what it becomes in Slurm, and what the manual says of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jobkit.parameters import kinds


class Parameter(NamedTuple):
    name: str
    read: Callable[[Any], Any]
    meaning: str
    option: str = ""  # sbatch's
    same_as: str = ""  # the parameter that this is another spelling of
    default: Any = None

    @property
    def key(self) -> str:
        return self.same_as or self.name


def _slurm(name: str, read: Callable[[Any], Any], meaning: str) -> Parameter:
    return Parameter(name, read, meaning, name.replace("_", "-"))


P = Parameter
# fmt: off
SECTIONS = {
    "Resources": [
        P("name", kinds.label, "The job's name in the queue.", "job-name", default="jobkit"),
        P("job_name", kinds.label, "The same as `name`.", same_as="name"),
        P("time", kinds.minutes, 'The time limit: `90` (minutes), `"1:30:00"`, `"2-00:00"` or `"2h"`. 0 is no limit.', "time"),
        P("timeout_min", kinds.minutes, "The same as `time`.", same_as="time"),
        P("mem", kinds.megabytes, 'Memory for each node: `"16G"`, `"1.5gb"` or a number of MB. 0 is all of it.', "mem"),
        P("mem_gb", kinds.gigabytes, "The same as `mem`, but a bare number counts GB.", same_as="mem"),
        P("nodes", kinds.positive, "Nodes for each call.", "nodes", default=1),
        P("tasks_per_node", kinds.positive, "Ranks on each node.", "ntasks-per-node"),
        P("ntasks_per_node", kinds.positive, "The same as `tasks_per_node`.", same_as="tasks_per_node"),
        _slurm("cpus_per_task", kinds.positive, "CPUs for each rank."),
        _slurm("gpus_per_node", kinds.gpus, 'GPUs on each node: `2` or `"a100:2"`.'),
    ],
    "Running": [
        P("setup", kinds.shell_code, "Shell lines to run first. One that fails, as `set -e` sees it, fails the job."),
        P("teardown", kinds.shell_code, "Shell lines to run last, however the call ended."),
        P("python", kinds.text, "Shell code that starts Python, such as a container's. By default, this interpreter."),
        P("snapshot", kinds.flag, "Freeze your own Python sources at submission.", default=True),
        P("stderr_to_stdout", kinds.flag, "Keep one log for each rank, not two.", default=False),
        P("max_pickle_size_gb", kinds.gigabytes, "The most that one pickled call may weigh.", same_as="max_pickle_size", default=1024),
    ],
    "Stops": [
        P("max_num_timeout", kinds.count, "How often a call that can resume is requeued at its time limit.", default=3),
        P("signal_delay_s", kinds.lead, "Seconds of warning before the limit, or a quarter of the limit if that is less.", default=90),
        P("signal", kinds.signal_name, "The warning: `USR1`, `USR2` or `HUP`.", default="USR2"),
        P("requeue_on_timeout", kinds.flag, "The function keeps its own checkpoints: pass the warning on, and requeue it.", default=False),
        P("handle_signals", kinds.flag, "`False` passes the warning and SIGTERM on, and leaves the rest to a framework.", default=True),
        P("retries", kinds.count, "How often a call whose process crashed is run again.", default=0),
        P("max_mem_gb", kinds.gigabytes, "A call that runs out of memory runs again with twice as much, up to this.", same_as="max_mem"),
        P("max_timeout_min", kinds.minutes, "A call that runs out of time runs again with twice as much, up to this.", same_as="max_time"),
    ],
    "Sweeps": [
        P("array_parallelism", kinds.positive, "How many calls of a sweep may run at once, unless it is packed.", default=256),
        P("workers", kinds.positive, "Pack the calls into this many allocations."),
        P("each", kinds.share, 'A packed call\'s share of its allocation. By default `{"CPU": 1}`.'),
        P("submit_wait_min", kinds.minutes, "How long to wait for room when a submit limit lets nothing in.", default=0),
    ],
    "Placement": [
        P("partitions", kinds.priorities, 'Partitions by priority, the highest tried first: `{"owned": 10, "shared": 0}`.'),
        P("start_within_min", kinds.patience, "How long work may stay pending before it falls back on its next choice."),
        P("feature_labels", kinds.patterns, 'Labels whose values are node features: `{"rack": "rack*"}`.'),
        P("idle_min", kinds.minutes, "A pool is released after this long without a task. 0 is never.", default=10),
        P("dispatch", kinds.dispatch_rule, 'How a pool picks a task\'s bundle: by `"cost"`, the default, or at `"random"`.'),
        P("resources", kinds.amounts, 'What a task takes of its bundle in a pool. By default `{"CPU": 1}`.'),
        P("bundle", kinds.count, "The bundle of a pool that a task runs in. By default, any."),
        P("pool", kinds.pool, "Set by `reserve`. `retry(pool=None)` runs failed tasks as jobs of their own."),
    ],
    "Slurm only": [
        _slurm("partition", kinds.names, "One partition, or several."),
        _slurm("account", kinds.text, "The account to charge."),
        _slurm("qos", kinds.text, "The quality of service."),
        _slurm("constraint", kinds.text, "Features that the nodes must have."),
        _slurm("gres", kinds.names, "Generic resources on each node."),
        _slurm("gpus_per_task", kinds.gpus, "GPUs for each rank."),
        _slurm("cpus_per_gpu", kinds.positive, "CPUs for each GPU."),
        _slurm("mem_per_cpu", kinds.megabytes, "Memory for each CPU."),
        _slurm("mem_per_gpu", kinds.megabytes, "Memory for each GPU."),
        _slurm("ntasks", kinds.positive, "Ranks in all, where they are not spread evenly."),
        _slurm("nodelist", kinds.hosts, "Nodes to use."),
        _slurm("exclude", kinds.hosts, "Nodes to avoid."),
        _slurm("exclusive", kinds.exclusive, "Share no node with other jobs."),
        _slurm("dependency", kinds.text, "A Slurm dependency. Passing a job as an argument is sturdier."),
        _slurm("comment", kinds.label, "Free text."),
        _slurm("wckey", kinds.text, "The workload characterisation key."),
        _slurm("mail_type", kinds.names, "When to send mail."),
        _slurm("mail_user", kinds.names, "Where to send it."),
        P("additional_parameters", kinds.sbatch_options, "Any other sbatch options, as a dict. `True` is a bare flag."),
        P("srun_args", kinds.words, "More arguments for `srun`."),
        P("use_srun", kinds.flag, "`False` starts one rank from the script itself: faster, but with no notice when grace time begins.", default=True),
    ],
    "Local only": [
        P("visible_gpus", kinds.gpu_indices, "The GPUs that jobs may be given."),
        P("node_resources", kinds.amounts, 'What groups may take this machine to have: `{"CPU": 16, "licence": 2}`.'),
    ],
}
# fmt: on

TABLE = {parameter.name: parameter for section in SECTIONS.values() for parameter in section}
BY_OPTION = {parameter.option: parameter for parameter in TABLE.values() if parameter.option}
DEFAULTS = {p.key: p.default for p in TABLE.values() if p.default is not None}

# Options that would break the way in which jobkit submits and follows jobs, and what to use.
RESERVED_OPTIONS = {
    "array": "map_array and array_parallelism",
    "signal": "signal and signal_delay_s",
    "wait": "job.wait()",
    "test-only": "executor.script()",
    "wrap": "helpers.CommandFunction",
    "quiet": "nothing",
}
