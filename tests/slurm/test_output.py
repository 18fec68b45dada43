"""Reading what Slurm's commands print, in forms that the test cluster does not produce."""

import pytest

import jobkit
from jobkit.backend import ENDED, Answer, Restart
from jobkit.slurm.backend import Slurm
from jobkit.slurm.queries import parse_sacct, parse_squeue
from jobkit.slurm.sbatch import parse_job_id
from jobkit.slurm.standing import parse_standing
from jobkit.store.records import Cause


@pytest.mark.parametrize(
    ("printed", "cluster"),
    [("Submitted batch job 71\n", ""), ("71", ""), ("71;site\n", "site"), ("Quota: 5\n71\n", "")],
)
def test_sbatch(printed, cluster):
    assert parse_job_id(printed) == ("71", cluster)


def test_sbatch_without_an_id():
    with pytest.raises(jobkit.FailedSubmissionError, match="only a banner"):
        parse_job_id("only a banner\n")


def test_sacct():
    rows = [
        "5|CANCELLED by 1000|0:15|n1|a|b",
        "5.0|FAILED|1:0|n1|python",
        "5.ext+|COMPLETED|0:0|n1|extern",
        "9_2|RUNNING|0:0|n2|x",
        "9_0||||x",
        "9_[2-4%25]|PENDING|0:0|None assigned|x",
        "7+1|RUNNING|0:0|n3|x",
        "the rest of a name with a line break",
    ]
    parsed = parse_sacct("\n".join(rows))
    assert {name: row.answer.state for name, row in parsed.items()} == {
        "5": "CANCELLED",
        "9_0": "UNKNOWN",
        "9_2": "RUNNING",
        "9_3": "PENDING",
        "9_4": "PENDING",
        "7+1": "RUNNING",
    }
    assert parsed["5"] == (Answer("CANCELLED", 0, 15, "n1"), "a|b")


def test_squeue_on_a_named_cluster():
    rows = parse_squeue("CLUSTER: far\n3_[0-4:4]|PENDING|0||Priority|/a|\nb.sh|jobkit-end\n")
    assert rows == dict.fromkeys(
        ["3_0", "3_4"], (Answer("PENDING", reason="Priority"), "/a|\nb.sh")
    )


def test_squeue_among_other_lines():
    text = "squeue: warning: a|b\n3|RUNNING|0|n1|None|/a.sh|jobkit-end\nBye\n"
    assert parse_squeue(text) == {"3": (Answer("RUNNING", nodes="n1"), "/a.sh")}
    with pytest.raises(jobkit.SchedulerError, match="cannot read"):
        parse_squeue("3 RUNNING /a.sh|jobkit-end")


@pytest.mark.slow
@pytest.mark.parametrize(
    "error", ["Rate limit exceeded, please retry later", "Zero Bytes were transmitted or received"]
)
def test_a_requeue_outlasts_a_passing_error(fake_command, tmp_path, error):
    asked = tmp_path / "asked"
    fake_command(
        "scontrol", f'echo $* >>{asked}; (($(wc -l <{asked}) > 1)) || ! echo "{error}" >&2'
    )
    Slurm("", None).requeue("7_1", Restart(revive=False))
    assert asked.read_text() == "requeue Incomplete 7_1\n" * 2


@pytest.mark.parametrize(
    "state",
    """PENDING RUNNING SUSPENDED COMPLETING STAGE_OUT CONFIGURING RESIZING REQUEUED REQUEUE_FED
    REQUEUE_HOLD SPECIAL_EXIT STOPPED REVOKED RESV_DEL_HOLD SIGNALING EXPEDITING UNKNOWN
    SOMETHING_NEW""".split(),  # noqa: SIM905
)
def test_states_that_are_not_final(state):
    assert state not in ENDED


@pytest.mark.parametrize(
    ("fields", "cause", "is_requeued"),
    [
        ("JobState=RUNNING Reason=None Restarts=1", None, False),
        ("JobState=SOMETHING_NEW Reason=None Restarts=1", None, False),
        ("JobState=RUNNING Reason=None Restarts=1 RunTime=INVALID", None, False),
        ("JobState=SIGNALING Reason=None Restarts=1 PreemptTime=2027", Cause.PREEMPTED, False),
        ("JobState=COMPLETING Reason=None Restarts=2 PreemptTime=None", Cause.REQUEUED, True),
        ("JobState=COMPLETING Reason=TimeLimit Restarts=1", Cause.TIMEOUT, False),
        ("JobState=COMPLETING Reason=None Restarts=1 PreemptTime=None", Cause.CANCELLED, False),
    ],
)
def test_standing(fields, cause, is_requeued):
    text = (
        f"JobId=1 JobName=JobState=X Restarts=9 UserId=me(1) {fields} RunTime=00:01:00 "
        "TimeLimit=UNLIMITED Comment=UserId=you Restarts=7"
    )
    standing = parse_standing(text, restarts=1)
    assert (standing.cause, standing.is_requeued) == (cause, is_requeued)


def test_an_id_that_slurm_does_not_list_yet(folder, fake_command):
    fake_command("sbatch", "echo 71")
    for command in ("sacct", "squeue"):
        fake_command(command, "true")
    job = jobkit.SlurmExecutor(folder).submit(int)
    assert (job.job_id, job.get_info()["State"], job.done(force_check=True)) == (
        "71",
        "UNKNOWN",
        False,
    )
