"""What calls used, beside what was asked for them, and what to ask for next time."""

from __future__ import annotations

import math
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jobkit.store.records import Cause, Report
from jobkit.ui.commands.common import Status, ask_scheduler, current
from jobkit.ui.terminal import Heading, table
from jobkit.ui.words import assignments, counted, one_line
from jobkit.units import GIB, MIB, format_duration, format_size

_MEMORY_MARGIN = 1.25
_TIME_MARGIN = 1.5
_START_UP_MIN = 2
_CPU_SLACK = 0.2  # a call that keeps 1.1 CPUs busy does not need a second one


class Measure(NamedTuple):
    asked: float | None
    median: float
    most: float


class Usage(NamedTuple):
    """Memory is in bytes. It and the CPUs are for one rank, or for one packed call."""

    name: str
    calls: int
    cpu_seconds: float
    measures: dict[str, Measure]
    suggested: dict[str, Any]


def run(arguments: Namespace) -> tuple[Usage, Status]:
    (sweep,) = current(arguments.folder, [arguments.name])
    ask_scheduler([sweep])
    outcomes = [t.ledger.outcome(call) for t, call in sweep._calls() if t.ledger.causes[call]]
    # After a retry, the newest request is the one to improve on.
    manifests = (tracker.submission.manifest for tracker, _ in sweep._runs)
    manifest = max(manifests, key=lambda manifest: manifest.created)
    usage = assess(arguments.name, outcomes, manifest.parameters, manifest.ranks)
    return usage, Status.OK if usage.calls or sweep._has_ended() else Status.LIVE


def assess(name: str, outcomes: list[Report], parameters: dict[str, Any], ranks: int) -> Usage:
    ran = [report for report in outcomes if report.seconds]
    if not ran:
        return Usage(name, 0, 0, {}, {})
    cpu_seconds = sum(report.cpu_seconds for report in ran)
    seconds, peaks = [r.seconds for r in ran], [float(r.peak_memory) for r in ran]
    busy = [report.cpu_seconds / ranks / report.seconds for report in ran]
    if "group" in parameters or "pool" in parameters:
        # Their bundles differ, so no one request stands beside these figures.
        used = {"seconds": seconds, "cpus": busy, "memory": peaks}
        return Usage(name, len(ran), cpu_seconds, {n: _measure(0, u) for n, u in used.items()}, {})
    cpus = parameters.get("cpus_per_task", 1)
    each = parameters.get("each")
    share = each.get("CPU", 1) if each else cpus
    per_node = max(1, cpus // share) if each else math.ceil(ranks / parameters["nodes"])
    memory = parameters.get("mem") or parameters.get("mem_per_cpu", 0) * share * per_node
    limit = 0 if each else parameters.get("time", 0) * 60  # a worker's limit is not a call's
    measures = {
        "seconds": _measure(limit, seconds),
        "cpus": _measure(share, busy),
        "memory": _measure(memory * MIB / per_node, peaks),
    }
    causes = {report.cause for report in outcomes}
    needed = _needed(measures["memory"], _MEMORY_MARGIN, Cause.OUT_OF_MEMORY in causes)
    suggested: dict[str, Any] = {"mem_gb": max(1, math.ceil(needed * per_node / GIB * 2)) / 2}
    if not each:
        needed = _needed(measures["seconds"], _TIME_MARGIN, Cause.TIMEOUT in causes)
        suggested["timeout_min"] = math.ceil(needed / 60) + _START_UP_MIN
        # A call of a few milliseconds is charged for the CPU time of its start-up too.
        busiest = max(report.cpu_seconds / ranks / max(report.seconds, 1) for report in ran)
        suggested["cpus_per_task"] = max(1, math.ceil(busiest - _CPU_SLACK))
    return Usage(name, len(ran), cpu_seconds, measures, suggested)


def _measure(asked: float, used: list[float]) -> Measure:
    return Measure(asked or None, statistics.median(used), max(used))


def _needed(measure: Measure, margin: float, ran_out: bool) -> float:
    """A call that ran out shows only that it needs more, not how much."""
    return 2 * max(measure.asked or 0, measure.most) if ran_out else margin * measure.most


def render(usage: Usage) -> Iterator[str]:
    if not usage.calls:
        yield f"No call of {one_line(usage.name)} has run to its end."
        return
    total = f"{format_duration(usage.cpu_seconds)} of CPU time"
    yield Heading(f"{one_line(usage.name)}: {counted(usage.calls, 'call')} used {total}")
    rows = [
        _row("time", usage.measures["seconds"], format_duration),
        _row("busy CPUs", usage.measures["cpus"], "{:.1f}".format),
        _row("peak memory", usage.measures["memory"], format_size),
    ]
    yield from table(("each call", "asked", "median", "most", "most / asked"), rows)
    if usage.suggested:
        yield f"Suggested: {assignments(usage.suggested)}"


def _row(label: str, measure: Measure, word: Callable[[float], str]) -> list[str]:
    asked, median, most = measure
    share = f"{most / asked:.0%}" if asked else ""
    return [label, word(asked) if asked else "not set", word(median), word(most), share]
