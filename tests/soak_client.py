"""The soak's user. Whenever it is killed it starts again, and picks up its work by key and id."""

import functools
import json
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

import jobkit
from jobkit.store import files

SHARES = {"plain": 0.12, "checkpointing": 0.04, "packed": 0.76, "dependent": 0.05, "grouped": 0.03}
EXPECTED_FAILURES = 11  # every eleventh call raises


def value_of(kind, number):
    generator, total = random.Random(number), 0.0
    for _ in range(30):
        total = total * 0.9 + generator.random()
    return total if kind == "checkpointing" else f"{kind} {number}"


def call(kind, number, upstream=None):
    Path(f"pids/{os.getpid()}").touch()
    if kind == "checkpointing":
        random.seed(number)
        state = {"total": 0.0}
        for _ in jobkit.steps(30, state, every_s=0.5):
            state["total"] = state["total"] * 0.9 + random.random()
            time.sleep(0.1)
        value = state["total"]
    else:
        time.sleep(random.Random(number).uniform(0, 0.6 if kind == "packed" else 3))
        value = value_of(kind, number)
    assert kind != "dependent" or upstream[0] == value_of("packed", number * EXPECTED_FAILURES + 1)
    job = jobkit.JobEnvironment()
    with open(f"runs/{kind}.{number}.{job.global_rank}", "a") as file:
        file.write(f"{job.job_id} {job.attempt}\n")
    if kind in ("plain", "packed") and number % EXPECTED_FAILURES == 0:
        raise KeyError(number)
    return value, job.job_id, job.attempt


def submit(calls):
    """Each kind's jobs. What an earlier life of this process submitted is not submitted again."""
    counts = {kind: max(1, round(calls * share)) for kind, share in SHARES.items()}
    executor = jobkit.SlurmExecutor("logs").options(retries=100, mem="200M", snapshot=False)
    folder, jobs = Path("logs"), {}

    def sweep(kind, *more, **parameters):
        count = counts[kind]
        if folder.exists() and kind in jobkit.open(folder):
            found = jobkit.open(folder)[kind]
            found.counts()
            if not any(isinstance(j.exception(), jobkit.NeverSubmittedError) for j in found.failed):
                return found
        return executor.map_array(call, [kind] * count, range(count), *more, key=kind, **parameters)

    jobs["packed"] = sweep("packed", workers=3, cpus_per_task=2, partition="scavenge")
    jobs["plain"] = sweep("plain", array_parallelism=4, partition="graceful")
    jobs["checkpointing"] = sweep("checkpointing", array_parallelism=3, partition="scavenge")
    upstream = jobs["packed"][1::EXPECTED_FAILURES][: counts["dependent"]]
    jobs["dependent"] = sweep("dependent", upstream, array_parallelism=8)
    jobs["grouped"] = []
    group = jobkit.PlacementGroup([{"CPU": 1}] * 2, strategy="STRICT_SPREAD")
    for number in range(counts["grouped"]):
        note = Path(f"group{number}")
        if not note.exists():
            member = functools.partial(call, "grouped", number)
            after = f"afterany:{jobs['grouped'][-2].job_id}" if number > 1 else None
            job = executor.options(mem=None, dependency=after).submit_group(group, [member] * 2)
            files.publish(str(note.absolute()), job.job_id.encode())
        jobs["grouped"].append(jobkit.open(folder)[note.read_text()])
    return jobs


def check(kind, number, job):
    """How the job ended, if that is right."""
    error = job.exception()
    if kind in ("plain", "packed") and number % EXPECTED_FAILURES == 0:
        assert isinstance(error, KeyError) and error.args == (number,), error
        return "its own exception"
    assert error is None, error
    for rank, (value, job_id, attempt) in enumerate(job.results()):
        assert (value, job_id) == (value_of(kind, number), job.job_id), (job, value)
        # A stop may come between a function's last line and the storing of its value. But no
        # attempt may follow the one whose value was stored.
        runs = Path(f"runs/{kind}.{number}.{rank}").read_text().splitlines()
        later = [
            run for run in runs[runs.index(f"{job_id} {attempt}") + 1 :] if job_id in run.split()
        ]
        assert not later, (job, runs)
    assert [attempt.cause for attempt in job.attempts].count("completed") == 1, job.attempts
    return "its value"


if __name__ == "__main__":
    submitted = submit(int(sys.argv[1]))
    ends = Counter(
        f"{kind}: {check(kind, number, job)}"
        for kind, own in submitted.items()
        for number, job in enumerate(own)
    )
    again = sum(len(job.attempts) > 1 for own in submitted.values() for job in own)
    print(json.dumps({**ends, "needed more than one attempt": again}))
