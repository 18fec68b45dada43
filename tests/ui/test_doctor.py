"""`jobkit doctor`, on clusters with and without faults."""

import json

import pytest

import jobkit
from jobkit.slurm.site import Site, read_site
from jobkit.ui.cli import main
from jobkit.ui.doctor.settings import explain
from jobkit.ui.doctor.trial import compare_pythons, describe_process


def verdicts(findings):
    return {finding["check"]: finding["verdict"] for finding in findings}


def details(findings):
    return "\n".join(finding["detail"] for finding in findings)


def test_a_sound_cluster(cli, slurm, folder):
    answer = cli("doctor", "--json")
    checks = ["job", "folder", "python", "accounting", "arrays", "submit limit", "preemption"]
    assert (answer.status, verdicts(answer.json)) == (0, dict.fromkeys(checks, "ok"))
    assert "jobs in graceful may be preempted" in details(answer.json)
    assert "30 s to save" in details(answer.json)
    assert not jobkit.open(folder)


def test_a_folder_that_nodes_cannot_see(node_local, capsys):
    assert main(["doctor", str(node_local), "--json"]) == 1
    findings = json.loads(capsys.readouterr().out)
    assert verdicts(findings)["folder"] == "FAILED" and "shared file system" in details(findings)


def test_a_refused_job(cli, slurm):
    status, out, _ = cli("doctor", "partition=nowhere")
    assert status == 1 and "nowhere" in out and "an array holds" in out


def test_a_job_that_does_not_start_is_cancelled(cli, slurm, folder):
    status, out, _ = cli("doctor", 'additional_parameters={"hold": true}', "--timeout=0.1")
    assert status == 1 and "held" in out
    assert jobkit.open(folder).sweeps()[0].counts() == {"CANCELLED": 1}


def test_a_cluster_without_accounting(cli, own_slurm):
    own_slurm("MaxArraySize=11", accounting=False)
    answer = cli("doctor", "--json")
    assert answer.status == 0 and verdicts(answer.json)["accounting"] == "warning"
    assert "an array holds 11 calls" in details(answer.json)


def test_submit_limits_that_are_enforced(own_slurm):
    cluster = own_slurm("AccountingStorageEnforce=limits")
    for change in (
        "add qos mine MaxSubmitJobsPerUser=25",
        "add qos others MaxSubmitJobsPerUser=1",
        "modify user root set MaxSubmitJobs=40 QOS=mine",
    ):
        cluster.run("sacctmgr", "-i", *change.split())
    assert read_site().submit_limits == [("account root", 40), ("QOS mine", 25)]


@pytest.mark.slow
def test_without_slurm(cli, monkeypatch):
    monkeypatch.setattr("jobkit.executor.is_available", lambda: False)
    found = verdicts(cli("doctor", "--json").json)
    assert found == {"slurm": "warning", "job": "ok", "folder": "ok", "python": "ok"}


def test_only_the_minor_version_of_python_must_match():
    here = describe_process() | {"python": "3.11.7"}
    assert compare_pythons(here, here | {"python": "3.11.2"}).verdict == "ok"
    assert compare_pythons(here, here | {"python": "3.12.7"}).verdict == "FAILED"
    assert compare_pythons(here, here | {"jobkit": "0.0"}).verdict == "warning"


def test_settings_that_the_test_cluster_lacks():
    config = {
        "MaxArraySize": "1001",
        "SchedulerParameters": "bf_continue,max_array_tasks=50",
        "PreemptType": "preempt/qos",
        "KillWait": "30 sec",
    }
    site = Site(config, {"spot": {"PreemptMode": "CANCEL"}}, [("QOS normal", 500)])
    arrays, limit, spot, qos = explain(site)
    assert "50 calls" in arrays.detail and "500 jobs under QOS normal" in limit.detail
    assert spot.verdict == "warning" and "QOS" in qos.detail
