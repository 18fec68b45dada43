"""Parameters, and the directives that they become."""

import os

import pytest

import jobkit


def directives(cluster="slurm", **parameters):
    script = jobkit.AutoExecutor("/logs", cluster=cluster).options(**parameters).script()
    return [line[len("#SBATCH ") :] for line in script.splitlines() if line.startswith("#SBATCH")]


def test_only_what_was_asked_for():
    assert directives() == [
        "--job-name=jobkit",
        "--nodes=1",
        "--signal=USR2@90",
        "--requeue",
        "--open-mode=append",
        "--output=/logs/%j_0_log.out",
        "--error=/logs/%j_0_log.err",
    ]


@pytest.mark.parametrize(
    ("parameters", "added"),
    [
        ({"mem_gb": 3.5}, ["--mem=3584MB"]),
        ({"mem_gb": 0}, ["--mem=0GB"]),
        ({"mem_gb": "16G"}, ["--mem=16GB"]),
        ({"slurm_mem": "1.5gb", "mem_gb": 64}, ["--mem=1536MB"]),
        ({"mem_gb": None, "additional_parameters": {"mem_per_gpu": 12}}, ["--mem-per-gpu=12MB"]),
        ({"mem_gb": 1, "additional_parameters": {"--mem": "2G"}}, ["--mem=2GB"]),
        ({"timeout_min": 90}, ["--time=90"]),
        ({"slurm_time": "1:30:00"}, ["--time=90"]),
        ({"time": "2-00:00"}, ["--time=2880"]),
        ({"timeout_min": 0.5}, ["--time=1", "--signal=USR2@15"]),
        ({"gpus_per_node": 2}, ["--gpus-per-node=2"]),
        ({"gpus_per_node": "a100:2"}, ["--gpus-per-node=a100:2"]),
        ({"gpus_per_node": 0}, []),
        ({"exclusive": True}, ["--exclusive"]),
        ({"exclusive": False}, []),
        ({"cpus_per_task": "4"}, ["--cpus-per-task=4"]),
        ({"partition": ["a", "b"]}, ["--partition=a,b"]),
        ({"local_cpus_per_task": 4}, []),
        ({"comment": 'say "#1" \\'}, ['--comment="say \\"#1\\" \\\\"']),
        ({"comment": "HetJob,packjob"}, ["--comment=Het\\Job,pack\\job"]),
        ({"additional_parameters": {"requeue": "expedite"}}, ["--requeue=expedite"]),
        ({"signal": "SIGUSR1", "use_srun": False}, ["--signal=B:USR1@90"]),
        (
            {"additional_parameters": {"nice": 5, "hold": True, "x11": False}},
            ["--nice=5", "--hold"],
        ),
        ({"workers": 1, "each": {"GPU": 0.25}}, ["--cpus-per-task=1", "--gpus-per-node=1"]),
    ],
)
def test_directives(parameters, added):
    assert [line for line in directives(**parameters) if line not in directives()] == added


def test_no_separate_error_log():
    assert not any(line.startswith("--error") for line in directives(stderr_to_stdout=True))


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({"slurm_partiton": "a"}, r"(?s)Did you mean 'slurm_partition'.*cpus_per_task, dependency"),
        ({"mem_gb": "lots"}, "write it like '16G'"),
        ({"mem_gb": -1}, "zero or more"),
        ({"timeout_min": "1:xx"}, "'1:30:00'"),
        ({"nodes": 0}, "1 or more"),
        ({"cpus_per_task": 1.5}, "whole number"),
        ({"cpus_per_task": True}, "whole number"),
        ({"name": "x" * 2000}, "at most 1024 bytes"),
        ({"name": "a\0"}, "NUL"),
        ({"exclude": "n[1-99999999]"}, "exclude="),
        ({"mem_gb": 1, "mem_per_cpu": "1G"}, "set mem_gb=None"),
        ({"time": 5, "timeout_min": 6}, "time and timeout_min are the same"),
        ({"additional_parameters": {"array": "0-3"}}, "use map_array"),
        ({"additional_parameters": {"a b\n": 1}}, "not the long name"),
        ({"each": {"CPU": 1}}, "also set workers="),
        ({"workers": 2, "each": {"CPU": 4}, "cpus_per_task": 2}, "raise cpus_per_task"),
        ({"workers": 2, "each": {"cpu": 4}}, "spelled 'CPU'"),
        ({"workers": 2, "nodes": 2}, "one rank"),
        ({"max_mem_gb": 64}, "set mem_gb too"),
        ({"signal": "KILL"}, "USR1, USR2"),
        ({"teardown": ['echo "open']}, "teardown=.*unexpected EOF"),
        ({"slurm_num_gpus": 1}, "Did you mean .slurm_gpus_per_node"),
    ],
)
def test_a_bad_parameter_is_refused_before_anything_is_written(folder, parameters, text):
    with pytest.raises(ValueError, match=text):
        jobkit.SlurmExecutor(folder).options(**parameters).submit(int)
    assert not folder.exists()


def test_options_copies_and_none_unsets():
    executor = jobkit.AutoExecutor("/logs", cluster="slurm", slurm_max_num_timeout=1)
    setup = ["a"]
    executor.update_parameters(timeout_min=5, setup=setup)
    setup.append("b")
    other = executor.options(timeout_min=None, mem_gb=2)
    assert executor.parameters == {"slurm_max_num_timeout": 1, "timeout_min": 5, "setup": ["a"]}
    assert other.parameters == {"slurm_max_num_timeout": 1, "mem_gb": 2, "setup": ["a"]}
    assert (executor.name(), jobkit.SlurmExecutor.name()) == ("auto", "slurm")


def test_several_nodes_on_this_machine_are_refused(local):
    with pytest.raises(ValueError, match="local_nodes=1"):
        local.options(nodes=2).submit(int)


def test_a_name_that_looks_like_a_separator(on_slurm):
    job = on_slurm.options(name="a HetJob").submit(lambda: os.environ["SLURM_JOB_NAME"])
    assert job.result() == "a HetJob"


def test_a_shells_default_overrides_no_component(on_slurm, monkeypatch):
    monkeypatch.setenv("SBATCH_GRES", "gpu:2")
    group = jobkit.PlacementGroup(
        [{"CPU": 1}, {"GPU": 1}],
        strategy="STRICT_SPREAD",
        label_selectors=[{"rack1": "true"}, {}],
    )
    job = on_slurm.submit_group(group, [lambda: os.environ.get("CUDA_VISIBLE_DEVICES")] * 2)
    assert job.results()[1] == "0"
