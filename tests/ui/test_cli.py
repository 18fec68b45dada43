"""The subcommands that look at jobs and steer them."""

import json
import math
import pickle
import shutil
import subprocess
import sys

import pytest

import jobkit
from jobkit.ui.cli import main
from tests import work
from tests.ui.work import HOSTILE, chat, echo, invert, needs
from tests.waiting import wait_until


@pytest.fixture
def instant(folder) -> jobkit.Executor:
    return jobkit.DebugExecutor(folder)


@pytest.fixture
def mixed(instant) -> jobkit.Sweep:
    return instant.map_array(invert, [1, 0, 4, 0], key="mixed").wait()


def test_ls_lists_sweeps_oldest_first(cli, mixed, instant):
    job = instant.submit(work.add, 1, 2)
    job.wait()
    heading, first, second = cli("ls").out.splitlines()
    assert heading.split() == ["name", "function", "submitted", "calls", "states"]
    assert first.startswith("mixed") and "2 COMPLETED" in first and "2 FAILED" in first
    assert second.split()[:2] == [job.job_id, "add"]
    assert [(row["name"], row["counts"]) for row in cli("ls", "--json", "--failed").json] == [
        ("mixed", {"COMPLETED": 2, "FAILED": 2})
    ]


def test_ls_of_a_sweep_lists_its_calls(cli, mixed):
    rows = cli("ls", "mixed", "--json").json
    assert [(row["arguments"]["x"], row["result"]) for row in rows] == [
        *((1, 1), (0, None), (4, 0.25), (0, None))
    ]
    failed = cli("ls", "mixed", "--failed").out.splitlines()[1:]
    assert [line.split()[0] for line in failed] == [job.job_id for job in mixed.failed]


def test_show_groups_failures_and_explains_a_job(cli, mixed):
    status, out, _ = cli("show", "mixed")
    assert status == 1 and "2 raised ZeroDivisionError" in out
    status, out, _ = cli("show", mixed[1].job_id)
    assert status == 1 and "invert(x=0)" in out and "return 1 / x" in out
    status, out, _ = cli("show", mixed[2].job_id)
    assert status == 0 and "Returned 0.25" in out


def test_looking_never_unpickles(cli, mixed, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, lambda *_: pytest.fail("something was unpickled"))
    for command in ("ls", "show", "logs", "usage", "wait"):
        for name in ("mixed", mixed[1].job_id):
            assert cli(command, name).out


def test_json_is_strict(cli, instant):
    instant.map_array(echo, [math.nan, math.inf], key="odd").wait()
    assert [row["result"] for row in cli("ls", "odd", "--json").json] == ["nan", "inf"]


def test_text_from_jobs_is_neither_markup_nor_escapes(cli, instant, folder, terminal):
    instant.map_array(echo, [HOSTILE], key="returned").wait()
    failed = instant.map_array(work.fail, [HOSTILE], key=HOSTILE).wait()[0].job_id
    for words in (["ls"], ["ls", "returned"], ["show", HOSTILE], ["show", failed]):
        out = cli(*words).out
        assert "[bold]<script>" in out and out.replace("\n", "").isprintable()
    for command, name in (("show", failed), ("logs", "returned")):
        shown = terminal("-m", "jobkit", command, folder, name)
        shown.finish()
        assert "[bold]<script>alert(1)</script>[/nope]" in shown.screen
        assert not any(bad in shown.screen for bad in ("\x1b]", "\x1b[31m", "\x9b", "\u202e"))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["show", "nothing"], "holds no sweep or job named 'nothing'"),
        (["retry", "mixed", "mem"], "write it like mem_gb=32"),
        (["retry", "mixed", "mem_bg=3"], "Did you mean 'mem_gb'"),
        (["cancel"], "--all"),
        (["logs", "mixed", "-f"], "takes one job"),
        (["logs", "mixed", "--rank=3"], "has ranks [0]"),
    ],
)
def test_bad_arguments_are_explained(cli, mixed, words, complaint):
    status, out, err = cli(*words)
    assert (status, out) == (2, "") and complaint in err


@pytest.mark.parametrize("words", [["logs", "mixed", "--tail=-1"], ["wait", "--timeout=soon"]])
def test_a_bad_number_is_refused(cli, mixed, capsys, words):
    with pytest.raises(SystemExit):
        cli(*words)
    assert "is not a" in capsys.readouterr().err


def test_cancelling_many_jobs_tells_slurm_once(cli, on_slurm, fake_command, tmp_path):
    held = on_slurm.options(additional_parameters={"hold": True})
    jobs = [held.submit(int) for _ in range(3)]
    fake_command("scancel", f'echo >>{tmp_path}/asked; exec {shutil.which("scancel")} "$@"')
    assert len(cli("cancel", "--all", "--json").json) == 3
    assert all(job.cancelled() for job in jobs) and (tmp_path / "asked").read_text() == "\n"


def test_a_missing_folder_is_not_made(cli, folder):
    assert cli("ls").status == 2 and not folder.exists()


def test_help_names_every_command(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    commands = {"ls", "show", "logs", "wait", "cancel", "retry", "usage", "clean", "doctor"}
    assert commands <= set(capsys.readouterr().out.split())


def test_a_reader_that_leaves_early_is_no_error(mixed, folder):
    words = [sys.executable, "-m", "jobkit", "ls", folder]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_logs_of_a_job_or_a_sweep(cli, mixed):
    assert cli("logs", mixed[0].job_id).out == "inverting 1\n"
    last = cli("logs", mixed[1].job_id, "--stream=err", "--tail=1").out
    assert last == "ZeroDivisionError: division by zero\n"
    assert cli("logs", "mixed", "--failed", "--stream=out").out == "".join(
        f"==> {job.job_id} <==\ninverting 0\n" for job in mixed.failed
    )
    assert cli("logs", "mixed", "--json").json[2]["stdout"] == "inverting 4\n"


@pytest.mark.slow
def test_following_prints_a_log_while_the_job_runs(executor, folder, tmp_path, terminal):
    job = executor.submit(chat, tmp_path / "go")
    shown = terminal("-m", "jobkit", "logs", folder, job.job_id, "--follow")
    shown.expect("first")
    (tmp_path / "go").touch()
    assert shown.finish() == 0
    assert shown.screen.splitlines() == ["first", "ésecond", "a warning"]


@pytest.mark.slow
def test_wait_and_cancel(cli, executor, tmp_path):
    gate = work.Gate(tmp_path)
    sweep = executor.map_array(gate, range(2), key="held")
    gate.await_entry()
    assert cli("wait", "held", "--timeout=0.1").status == cli("show", "held").status == 3
    assert cli("cancel", sweep[1].job_id).out == f"Cancelled 1 call of {sweep[1].job_id}.\n"
    assert cli("cancel", "--all", "--json").json == [{"name": "held", "cancelled": 1}]
    status, out, _ = cli("wait")
    assert status == 1 and "2 CANCELLED" in out
    assert cli("cancel", "held").out == "Nothing was left to cancel.\n"


@pytest.mark.slow
def test_retry_with_other_parameters_and_wait_by_the_old_id(cli, on_slurm, tmp_path):
    job = on_slurm.submit(needs, tmp_path / "input")
    assert cli("wait", job.job_id).status == 1
    (tmp_path / "input").write_text("there")
    (new,) = cli("retry", job.job_id, "mem_gb=2", "timeout_min=1:00:00", "--json").json["job_ids"]
    assert cli("wait", job.job_id).status == 0
    assert f"Retried as job {new}." in cli("show", job.job_id).out
    measures = cli("usage", job.job_id, "--json").json["measures"]
    assert (measures["memory"]["asked"], measures["seconds"]["asked"]) == (2 * 2**30, 3600)
    assert 2**20 < measures["memory"]["most"] < 2**30
    assert "has failed" in cli("retry", job.job_id).out


@pytest.mark.slow
def test_retry_from_elsewhere_runs_the_fixed_module(run_script, tmp_path, folder):
    (tmp_path / "model.py").write_text("def fit(x):\n    return 1 / x\n")
    submit = """
        import sys, jobkit, model
        print(jobkit.LocalExecutor("logs").map_array(model.fit, [0, 1], key="k").wait().counts())
    """
    assert "'FAILED': 1" in run_script(submit)
    (tmp_path / "model.py").write_text("def fit(x):\n    return 'fixed'\n")
    subprocess.run([sys.executable, "-m", "jobkit", "retry", folder, "k"], check=True)
    assert jobkit.open(folder)["k"].results() == ["fixed", 1]


def test_show_says_why_a_job_is_pending(cli, on_slurm):
    job = on_slurm.options(additional_parameters={"hold": True}).submit(work.add, 1, 2)
    status, out, _ = cli("show", job.job_id)
    assert status == 3 and "Pending: held" in out


def test_a_scheduler_that_fails_has_its_own_status(cli, on_slurm, fake_command):
    job = on_slurm.options(additional_parameters={"hold": True}).submit(work.add, 1, 2)
    fake_command("scancel", "echo 'Unable to contact slurm controller' >&2; exit 1")
    status, _, err = cli("cancel", job.job_id)
    fake_command("scancel", 'PATH=${PATH#*:} exec scancel "$@"')
    assert status == 4 and "Unable to contact" in err and not job.done()


@pytest.mark.parametrize("what", ["--all", "k"])
def test_calls_that_a_key_has_dropped_are_listed_and_cancelled(cli, instant, what):
    dropped = instant.map_array(invert, [1, 2, 4], key="k")
    instant.map_array(invert, [1], key="k").wait()
    assert {line["name"]: line["calls"] for line in cli("ls", "--json").json} == {
        "k": 1,
        "k (dropped)": 2,
    }
    cli("cancel", what)
    assert dropped.counts() == {"CANCELLED": 2, "COMPLETED": 1}
    assert len(cli("ls", "--json").json) == 1


def test_the_last_line_of_a_failure_on_slurm_is_its_exception(cli, on_slurm, slurm):
    job = on_slurm.submit(work.fail, "the cause")
    job.wait()
    assert "the cause" in cli("logs", job.job_id, "--stream=err", "--tail=1").out


def test_ranks_logs_do_not_run_together(cli, local):
    job = local.options(tasks_per_node=2).submit(print, "a", end="")
    job.wait()
    assert cli("logs", job.job_id).out == "a\na\n"


def _states_in_a_new_process(folder):
    words = [sys.executable, "-m", "jobkit", "ls", folder, "--json"]
    return json.loads(subprocess.check_output(words))[0]["counts"]


@pytest.mark.slow
def test_one_command_sees_that_a_pending_element_was_cancelled(slurm, folder, run_script):
    held = "jobkit.SlurmExecutor('logs').options(additional_parameters={'hold': True})"
    array = run_script(f"import jobkit; print({held}.map_array(abs, range(3)).name)")
    slurm.run("scancel", f"{array}_1")
    wait_until(lambda: _states_in_a_new_process(folder) == {"PENDING": 2, "CANCELLED": 1})


@pytest.mark.slow
def test_commands_add_up_their_patience_for_a_torn_outcome(on_slurm, folder):
    on_slurm.submit(int).wait()
    (end,) = folder.rglob("end.0")
    end.write_bytes(b"")
    wait_until(lambda: _states_in_a_new_process(folder) and list(folder.rglob("heard.*")))
    (note,) = folder.rglob("heard.*")
    heard = json.loads(note.read_text())
    note.write_text(json.dumps({name: at - 80 for name, at in heard.items()}))
    assert _states_in_a_new_process(folder) == {"FAILED": 1}
