import os

import pytest

from jobkit.helpers.variables import clean_env, environment_variables


def test_variables_are_set_and_put_back_even_after_an_error(monkeypatch):
    monkeypatch.setenv("OLD", "before")
    with pytest.raises(ZeroDivisionError), environment_variables(OLD=1, NEW=None):
        assert (os.environ["OLD"], os.environ["NEW"]) == ("1", "None")
        raise ZeroDivisionError
    assert os.environ["OLD"] == "before"
    assert "NEW" not in os.environ


def test_clean_env_hides_the_job_but_not_the_way_to_the_scheduler(monkeypatch):
    hidden = {"SLURM_JOB_ID", "SLURMD_NODENAME", "SRUN_DEBUG", "SBATCH_QOS", "JOBKIT_JOB", "RANK"}
    kept = {"SLURM_CONF", "JOBKIT_LOCAL_QUEUE", "CUDA_VISIBLE_DEVICES"}
    names = hidden | kept | {"CACHE"}
    for name in names:
        monkeypatch.setenv(name, name.lower())
    before = dict(os.environ)
    with clean_env(extra_names=["CACHE", "NEVER_SET"]):
        assert names & set(os.environ) == kept
    assert dict(os.environ) == before
