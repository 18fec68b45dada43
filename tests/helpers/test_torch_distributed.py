import os
from types import SimpleNamespace

import pytest

from jobkit.helpers.torch_distributed import TORCH_VARIABLES, TorchDistributedEnvironment


@pytest.fixture
def rank_of(mocker):
    """Makes this process one of four ranks on two nodes."""
    mocker.patch.dict(os.environ, clear=True)
    environment = mocker.patch("jobkit.helpers.torch_distributed.JobEnvironment")

    def become(job_id="7", rank=3):
        environment.return_value = SimpleNamespace(
            job_id=job_id,
            hostnames=["b", "a"],
            num_nodes=2,
            num_tasks=4,
            global_rank=rank,
            local_rank=rank % 2,
        )
        return TorchDistributedEnvironment()

    return become


def test_export_describes_the_rank(rank_of):
    port = str(rank_of().export().master_port)
    assert [os.environ[name] for name in TORCH_VARIABLES] == ["b", port, "3", "4", "1", "2"]


@pytest.mark.parametrize("job_id", ["{}", "7_{}", "k3f-{}"])
def test_ranks_share_a_port_and_jobs_do_not(rank_of, job_id):
    ports = [{rank_of(job_id.format(n), rank).master_port for rank in (0, 3)} for n in range(300)]
    assert all(len(of_job) == 1 for of_job in ports)
    assert len(set.union(*ports)) == 300


def test_a_port_that_the_user_chose_is_kept(rank_of):
    os.environ["MASTER_PORT"] = "1234"
    assert rank_of().export().master_port == 1234


def test_another_value_is_replaced_only_on_request(rank_of):
    os.environ["RANK"] = "0"
    with pytest.raises(RuntimeError, match=r"RANK is already set.*overwrite=True"):
        rank_of().export()
    assert "MASTER_ADDR" not in os.environ
    rank_of().export(overwrite=True)
    assert os.environ["RANK"] == "3"


@pytest.mark.parametrize(("visible", "chosen"), [(None, "1"), ("4,6", "6"), ("5", "5"), ("", "")])
def test_a_rank_keeps_one_of_its_own_gpus(rank_of, visible, chosen):
    if visible is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    rank_of().export(set_cuda_visible_devices=False)
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible
    rank_of().export()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == chosen
