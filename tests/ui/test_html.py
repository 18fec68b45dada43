"""What notebooks draw."""

import threading
from html.parser import HTMLParser

import pytest

import jobkit
from jobkit.placement import plan
from jobkit.store.events import Events
from jobkit.store.journal import Journal
from jobkit.store.records import Cause, Report
from jobkit.ui.reasons import in_plain_words
from tests import work
from tests.ui.work import HOSTILE, echo, invert
from tests.waiting import wait_until

OUR_TAGS = {"div", "span", "b", "table", "tr", "td", "details", "summary"}


class Page(HTMLParser):
    def __init__(self, subject) -> None:
        super().__init__()
        self.tags, self.titles, self.text = set(), [], ""
        self.source = subject._repr_html_()
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.titles += [value for name, value in attrs if name == "title"]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def instant(folder) -> jobkit.Executor:
    return jobkit.DebugExecutor(folder)


def test_a_sweep_shows_its_states_and_groups_its_failures(instant):
    sweep = instant.map_array(invert, [4, 0, 0, "a", 0, 0], key="k").wait()
    text = Page(sweep).text
    assert "6 calls of invert" in text and "1 COMPLETED" in text and "5 FAILED" in text
    assert text.index("4 raised ZeroDivisionError") < text.index("1 raised TypeError")
    assert "and 1 more in sweep.failed" in text and "0.25" in text


def test_all_text_is_escaped(instant, folder):
    returned = instant.map_array(echo, [HOSTILE], key=HOSTILE).wait()
    raised = instant.map_array(work.fail, [HOSTILE]).wait()
    node = jobkit.NodeType("<script>alert(1)", {"CPU": 4})
    planned = plan(jobkit.PlacementGroup([{"CPU": 1}]), [node])
    for subject in (returned, returned[0], raised, raised[0], jobkit.open(folder), planned):
        page = Page(subject)
        assert page.tags <= OUR_TAGS and "<script>alert" in page.text and "\x1b" not in page.source


def test_drawing_runs_and_submits_nothing(instant, tmp_path):
    with instant.batch():
        job = instant.submit(work.note, tmp_path / "ran")
        assert job._repr_html_() is None
    assert "PENDING" in Page(job).text and not (tmp_path / "ran").exists()
    assert "no calls" in Page(instant.map_array(invert, [])).text


def test_a_huge_sweep_stays_small_and_shows_its_rare_failure(instant):
    count = 30_000
    sweep = instant.map_array(invert, range(count))
    journal = Journal(Events(sweep[0]._submission), "worker", 0)
    raised = Report(Cause.EXCEPTION, preview="KeyError", message="raised KeyError").entry()
    for call in range(count - 1):
        journal.add(call, Cause.EXCEPTION, raised)
    journal.add(count - 1, Cause.OUT_OF_MEMORY, Report(Cause.OUT_OF_MEMORY).entry())
    journal.close()
    wait_until(sweep.done)
    page = Page(sweep)
    assert "29,999 FAILED" in page.text and "1 ran out of memory" in page.text
    assert len(page.source) < 25_000


@pytest.mark.slow
def test_a_job_has_a_timeline_of_its_attempts(local, tmp_path):
    gate = work.Gate(tmp_path)
    job = local.submit(gate)
    gate.await_entry()
    job.preempt()
    gate.await_entry(2)
    gate.open()
    job.wait()
    assert [title.split()[0] for title in Page(job).titles] == ["preempted", "completed"]


def test_drawing_gives_the_reason_to_wait_and_asks_slurm_nothing(on_slurm, folder, monkeypatch):
    from jobkit.slurm import commands

    sweep = on_slurm.map_array(invert, [1, 2], additional_parameters={"hold": True})
    askers, execute = set(), commands.execute

    def spy(*arguments):
        askers.add(threading.current_thread())
        return execute(*arguments)

    monkeypatch.setattr(commands, "execute", spy)
    assert "2 PENDING" in Page(jobkit.open(folder)).text
    for subject in (sweep, sweep[0]):
        wait_until(lambda: "Pending: held" in Page(subject).text)  # noqa: B023
    assert askers and threading.current_thread() not in askers


def test_a_plan_shows_nodes_and_what_lost():
    types = [jobkit.NodeType("big", {"CPU": 8, "GPU": 2}), jobkit.NodeType("tiny", {"CPU": 1})]
    page = Page(plan(jobkit.PlacementGroup([{"CPU": 4, "GPU": 2}] * 300), types))
    assert "300 x big" in page.text and "0-299" in page.text and "tiny: no bundle" in page.text
    assert sorted(page.titles) == ["100%", "50%"]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("DependencyNeverSatisfied", "can never start"),
        ("QOSMaxWallDurationPerJobLimit", "more than one job may have"),
        ("QOSMaxJobsPerUserLimit", "you are using all"),
        ("AssocGrpCPUMinutesLimit", "budget"),
        ("ReqNodeNotAvail, UnavailableNodes:n1", "down, drained or reserved"),
        ("SomethingNew", "SomethingNew"),
    ],
)
def test_reasons_in_plain_words(reason, words):
    assert words in in_plain_words(reason) and reason in in_plain_words(reason)


def test_an_executors_plan_shows_its_request(on_slurm):
    planned = on_slurm.plan(jobkit.PlacementGroup([{"CPU": 2, "GPU": 1}]))
    assert "--gres=gpu:1" in Page(planned).text
