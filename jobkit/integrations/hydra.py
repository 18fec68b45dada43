"""Hydra's runs as the calls of a sweep. `hydra_plugins.jobkit_launcher` is the way in."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, filter_overrides, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from jobkit.executor import AutoExecutor
from jobkit.helpers.checkpointable import Checkpointable
from jobkit.job import Job
from jobkit.worker.environment import JobEnvironment

log = logging.getLogger(__name__)


class Run:
    """The application, with all that Hydra needs to compose its config on a node."""

    def __init__(self, context: HydraContext, task: TaskFunction, config: DictConfig) -> None:
        self.__name__ = str(config.hydra.job.name)
        self._context, self._task, self._config = context, task, config
        self._singletons = Singleton.get_state()

    def __call__(self, number: int, overrides: list[str]) -> JobReturn:
        Singleton.set_state(self._singletons)
        setup_globals()
        config = self._context.config_loader.load_sweep_config(self._config, overrides)
        with open_dict(config):
            config.hydra.job.id, config.hydra.job.num = JobEnvironment().job_id, number
        outcome = run_job(
            self._task, config, "hydra.sweep.dir", "hydra.sweep.subdir", self._context
        )
        # Hydra catches what the application raises, and Slurm would show such a run as COMPLETED.
        _ = outcome.return_value
        return outcome


class RestartingRun(Run, Checkpointable):
    """Starts again after its time limit, for an application that keeps its own checkpoints."""


def launch(
    application: tuple[HydraContext, TaskFunction, DictConfig],
    runs: Sequence[Sequence[str]],
    first_number: int,
    *,
    folder: str,
    submitit_folder: str | None,
    wait: bool,
    **parameters: Any,
) -> list[JobReturn]:
    executor = AutoExecutor(submitit_folder or folder, **parameters)
    run = (RestartingRun if parameters.get("max_num_timeout") else Run)(*application)
    numbers = range(first_number, first_number + len(runs))
    sweep = executor.map_array(run, numbers, [list(overrides) for overrides in runs])
    log.info("Launching %d jobs on %s", len(runs), executor.cluster)
    for number, overrides, job in zip(numbers, runs, sweep, strict=True):
        log.info("\t#%d (job %s) : %s", number, job.job_id, " ".join(filter_overrides(overrides)))
    log.info("Follow them with: jobkit show %s %s", executor.folder, sweep.name)
    if not wait:
        return [JobReturn(overrides, status=JobStatus.COMPLETED) for overrides in runs]
    sweep.wait(progress=True)
    return [_outcome(job, overrides) for job, overrides in zip(sweep, runs, strict=True)]


def _outcome(job: Job[JobReturn], overrides: Sequence[str]) -> JobReturn:
    if error := job.exception():
        return JobReturn(overrides, status=JobStatus.FAILED, _return_value=error)
    return job.results()[0]
