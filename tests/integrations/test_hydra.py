"""`hydra/launcher=jobkit`, under Hydra itself."""

import pytest

import jobkit
from tests.waiting import wait_until

APPLICATION = """
    import pathlib, time
    import hydra
    from hydra.core.hydra_config import HydraConfig
    from omegaconf import OmegaConf

    OmegaConf.register_new_resolver("double", lambda x: 2 * x)

    @hydra.main(version_base=None)
    def main(config):
        while "until" in config and not pathlib.Path(config.until).exists():
            time.sleep(0.05)
        run = HydraConfig.get()
        twice = OmegaConf.create({"it": f"${{double:{config.x}}}"}).it
        pathlib.Path(run.runtime.output_dir, "seen").write_text(f"{run.job.id} {twice}")
        return 1 / config.x

    main()
"""


@pytest.fixture
def multirun(slurm, start_script):
    def run(*overrides, **settings):
        launcher = [f"hydra.launcher.{name}={value}" for name, value in settings.items()]
        words = ["--multirun", "hydra/launcher=jobkit", "hydra.sweep.dir=runs", *launcher]
        process = start_script(APPLICATION, *words, *overrides)
        return process.communicate()[0], process.returncode

    return run


def test_the_submitit_launchers_settings_and_a_failed_run(multirun, slurm, tmp_path):
    settings = {"timeout_min": 7, "mem_gb": 1, "partition": "main", "gpus_per_node": 0}
    settings |= {"submitit_folder": "'own/%j'", "setup": "['echo set up']", "max_num_timeout": 1}
    nice = "+hydra.launcher.additional_parameters.nice=5"
    output, status = multirun("+x=4,0", nice, **settings)
    good, bad = jobkit.open(tmp_path / "own").sweeps()[0]
    assert status == 1 and f"#1 (job {bad.job_id}) : +x=0" in output
    assert good.result().return_value == 0.25 and "set up" in good.stdout()
    assert (tmp_path / "runs/0/seen").read_text() == f"{good.job_id} 8"
    assert {"#SBATCH --time=7", "#SBATCH --nice=5"} <= set(
        good.paths.submission_file.read_text().splitlines()
    )
    assert isinstance(bad.exception(), ZeroDivisionError)
    slurm.wait_for_state(bad.job_id, "FAILED")
    slurm.wait_for_state(good.job_id, "COMPLETED")


def test_it_can_submit_and_leave(multirun, tmp_path):
    output, status = multirun("+x=1", f"+until='{tmp_path}/go'", wait="false")
    (sweep,) = jobkit.open(tmp_path / "runs/jobs").sweeps()
    assert status == 0 and "jobkit show" in output and not sweep.done()
    (tmp_path / "go").touch()
    wait_until((tmp_path / "runs/0/seen").exists)


def test_it_can_pack(multirun, tmp_path):
    assert multirun("+x=range(1,6)", workers=1)[1] == 0
    seen = [(tmp_path / f"runs/{number}/seen").read_text().split() for number in range(5)]
    assert [twice for _, twice in seen] == ["2", "4", "6", "8", "10"]
    assert len(list((tmp_path / "runs/jobs").glob("*_log.out"))) == 1
