"""`hydra/launcher=jobkit`. Hydra takes launchers only from this namespace package.

Every Hydra application imports this file as it starts, so the rest of jobkit is left for later.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from jobkit.parameters.table import TABLE

SETTINGS: dict[str, Any] = dict.fromkeys(TABLE) | {
    "_target_": f"{__name__}.JobkitLauncher",
    "folder": "${hydra.sweep.dir}/jobs",
    "cluster": None,
    "wait": True,
    # As in the submitit launcher, so that its configs mean the same here.
    "submitit_folder": None,
    "name": "${hydra.job.name}",
    "timeout_min": 60,
    "signal_delay_s": 120,
    "max_num_timeout": 0,
    "additional_parameters": {},
}
del SETTINGS["time"], SETTINGS["job_name"]  # other spellings would clash with those defaults
ConfigStore.instance().store("jobkit", SETTINGS, group="hydra/launcher", provider="jobkit")


class JobkitLauncher(Launcher):
    def __init__(self, **settings: Any) -> None:
        self._settings: dict[str, Any] = {
            name: OmegaConf.to_container(value, resolve=True)
            if OmegaConf.is_config(value)
            else value
            for name, value in settings.items()
        }

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._application = hydra_context, task_function, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from jobkit.integrations.hydra import launch

        return launch(self._application, job_overrides, initial_job_idx, **self._settings)
