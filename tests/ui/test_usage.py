"""The request that `jobkit usage` suggests."""

from jobkit.store.records import Cause, Report
from jobkit.ui.commands.usage import assess, render
from jobkit.units import GIB

ASKED = {"nodes": 1, "mem": 64 * 1024, "time": 600, "cpus_per_task": 8}


def used(minutes, cpus, gigabytes, cause=Cause.COMPLETED):
    seconds = minutes * 60
    return Report(cause, seconds=seconds, cpu_seconds=seconds * cpus, peak_memory=gigabytes * GIB)


def test_a_wasteful_request_shrinks_to_the_worst_call_with_a_margin():
    usage = assess("s", [used(10, 1, 2), used(20, 2.1, 4), used(12, 1, 3)], ASKED, 1)
    assert usage.suggested == {"mem_gb": 5, "timeout_min": 32, "cpus_per_task": 2}
    lines = [" ".join(line.split()) for line in render(usage)]
    assert "peak memory 64.0 GB 3.0 GB 4.0 GB 6%" in lines


def test_what_ran_out_is_doubled():
    outcomes = [used(1, 1, 10, Cause.OUT_OF_MEMORY), used(600, 1, 1, Cause.TIMEOUT)]
    suggested = assess("s", outcomes, ASKED, 1).suggested
    assert (suggested["mem_gb"], suggested["timeout_min"]) == (128, 1202)


def test_ranks_share_their_node_and_sum_their_cpu_time():
    suggested = assess("s", [used(10, 8, 2)], ASKED | {"nodes": 2}, 8).suggested
    assert (suggested["mem_gb"], suggested["cpus_per_task"]) == (10, 1)


def test_packed_calls_share_their_worker():
    usage = assess("s", [used(1, 1, 2)], ASKED | {"each": {"CPU": 2}}, 1)
    assert usage.measures["memory"].asked == 16 * GIB
    assert usage.suggested == {"mem_gb": 10}


def test_calls_that_never_ran_suggest_nothing():
    usage = assess("s", [Report(Cause.CANCELLED)], ASKED, 1)
    assert not usage.suggested and "No call" in next(render(usage))


def test_a_group_is_measured_but_gets_no_suggestion():
    usage = assess("s", [used(1, 1, 2)], {"nodes": 1, "group": {}}, 2)
    assert usage.measures["memory"] == (None, 2 * GIB, 2 * GIB)
    assert "Suggested" not in "".join(render(usage))
