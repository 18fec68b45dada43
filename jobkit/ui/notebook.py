"""How jobs, sweeps and folders look in a notebook."""

from __future__ import annotations

from typing import Any

from jobkit.folder import Folder
from jobkit.job import Job
from jobkit.record import Attempt
from jobkit.summaries import CallLine
from jobkit.sweep import Sweep
from jobkit.ui import columns, overviews
from jobkit.ui.charts import Timeline, badge, legend, state_bar
from jobkit.ui.markup import Html, block, card, code, folded, join, line, muted, table, tag
from jobkit.ui.overviews import FailureGroup
from jobkit.ui.words import counted, moment, one_line
from jobkit.units import format_duration, format_size
from jobkit.watcher import watcher

_LAST_ATTEMPTS = 10
_NEWEST_SWEEPS = 15
_LONGEST_TEXT = 4000


def job_html(job: Job[Any]) -> str:
    call, pending, explanation, retried_as, logs = overviews.of_job(job)
    parts = [
        _title(
            f"Job {call.job_id}", badge(call.state), muted(" · "), code(columns.signature(call))
        ),
        _pending(pending),
    ]
    if call.state == "COMPLETED":
        memory = f" at a peak of {format_size(call.peak_memory)}" if call.peak_memory else ""
        returned = (
            "Returned " if job._tracker.submission.manifest.ranks == 1 else "Rank 0 returned "
        )
        parts.append(line(muted(returned), code(columns.outcome(call, 400)), muted(memory)))
    if explanation:
        parts.append(block(_without_middle(explanation)))
    if retried_as:
        parts.append(line(f"Retried as job {retried_as}."))
    if call.attempts:
        parts.append(_attempts(call.attempts))
    if logs and not explanation:
        parts.append(line(muted("Log: ", code(logs[0]))))
    return card(*parts)


def sweep_html(sweep: Sweep[Any], *, with_calls: bool = True) -> str:
    about, pending, failures, calls = overviews.of_sweep(sweep)
    return card(
        _title(f"Sweep {one_line(about.name)}", muted(columns.description(about))),
        state_bar(about.counts),
        line(legend(about.counts)),
        _pending(pending),
        *(_failure_group(group, is_open=group is failures[0]) for group in failures),
        _calls(calls, about.calls) if calls and with_calls else "",
    )


def tally_html(sweep: Sweep[Any], seconds: float) -> str:
    return card(line(legend(sweep._count()), muted(f"after waiting {format_duration(seconds)}")))


def folder_html(folder: Folder) -> str:
    sweeps = folder.sweeps()
    watcher.glance()
    rows = [
        [
            tag("b", one_line(about.name, 40)),
            code(one_line(about.function, 40)),
            moment(about.submitted),
            state_bar(about.counts),
            legend(about.counts),
        ]
        for about in map(overviews.sweep_line, reversed(sweeps[-_NEWEST_SWEEPS:]))
    ]
    return card(
        _title(folder.root, muted(counted(len(sweeps), "sweep"))),
        table(("name", "function", "submitted", "states", ""), rows) if rows else "",
        _more(len(sweeps) - len(rows), "older; sweeps() lists all"),
    )


def _title(name: str, *rest: str) -> Html:
    return line(tag("b", name, style="margin-right:8px"), " ", *rest)


def _pending(reasons: list[str]) -> Html:
    return join(line(muted("Pending: "), reason) for reason in reasons)


def _more(count: int, words: str) -> str:
    return line(muted(f"and {count:,} {words}")) if count > 0 else ""


def _failure_group(group: FailureGroup, *, is_open: bool) -> Html:
    summary = join([tag("b", f"{group.calls:,} "), one_line(group.what)])
    if not group.examples:
        return line(summary)
    examples = [columns.example(call) for call in group.examples]
    unlisted = group.calls - len(examples)
    examples += [f"and {unlisted:,} more in sweep.failed"] if unlisted else []
    return folded(summary, block("\n".join(examples)), is_open=is_open)


def _calls(calls: list[CallLine], total: int) -> Html:
    timeline = Timeline(attempt for call in calls for attempt in call.attempts)
    rows = (
        [
            call.job_id,
            code(columns.arguments(call)),
            badge(call.state),
            code(columns.outcome(call, 40)) if call.state == "COMPLETED" else "",
            columns.took(call.seconds),
            timeline.track(call.attempts),
        ]
        for call in calls
    )
    span = f" over {format_duration(timeline.seconds)}" if timeline.seconds else ""
    headings = ("job", "arguments", "state", "result", "took", f"attempts{span}")
    return join([table(headings, rows), _more(total - len(calls), "more in sweep.table()")])


def _attempts(attempts: list[Attempt]) -> Html:
    shown = list(enumerate(attempts, 1))[-_LAST_ATTEMPTS:]
    timeline = Timeline(attempt for _, attempt in shown)
    rows = ([*columns.attempt_cells(n, attempt), timeline.track([attempt])] for n, attempt in shown)
    return table((*columns.ATTEMPT_HEADINGS, ""), rows)


def _without_middle(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}"
