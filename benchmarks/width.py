"""Every public operation: on both backends, small and large, and on a slow file system."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.harness import Bench, Sample, SampleFailedError
from benchmarks.tables import LINEAR, Row, Table, duration, failed, figure, target
from jobkit.units import format_size

DELAY_S = 0.002
_TOO_SHORT_TO_JUDGE_S = 0.1
_BACKENDS = ("local", "slurm")


class Scenario(NamedTuple):
    """A function of cases/ that takes a backend and a size, and measures several operations."""

    case: str
    small: int
    large: int
    unit: str
    is_long: bool = False  # then it runs on Slurm only with `--full`, and never on slow files

    def __call__(self, bench: Bench) -> Iterator[Row]:
        yield (f"**{self.small:,} → {self.large:,} {self.unit}**",)
        samples: dict[tuple[str, str], Sample] = {}
        for backend, name, size, delay_s in self._passes(bench):
            samples[backend, name], error = _sample(bench, self.case, backend, size, delay_s)
            if error:
                bench.failures.add(self.case)
                yield f"{backend}, {name}", failed(error)
        for operation in dict.fromkeys(name for sample in samples.values() for name in sample):
            measured = {key: own[operation] for key, own in samples.items() if operation in own}
            yield operation, *self._cells(measured)

    def _passes(self, bench: Bench) -> Iterator[tuple[str, str, int, float]]:
        for backend in _BACKENDS:
            if self.is_long and backend == "slurm" and not bench.options.full:
                continue
            yield backend, "small", self.small, 0
            if not bench.options.small:
                yield backend, "large", self.large, 0
            if not self.is_long:
                yield backend, "slow files", self.small, DELAY_S

    def _cells(self, measured: dict[tuple[str, str], Sample]) -> Iterator[str]:
        def pair(backend: str, name: str) -> list[float]:
            keys = (backend, "small"), (backend, "large")
            return [measured[key][name] for key in keys if key in measured]

        def counts(backend: str, name: str) -> str:
            return " → ".join(f"{count:,}" for count in pair(backend, name))

        for backend in _BACKENDS:
            seconds = pair(backend, "seconds")
            cell = " → ".join(map(duration, seconds))
            if len(seconds) == 2:
                is_met = self._is_linear(*seconds) or seconds[1] < _TOO_SHORT_TO_JUDGE_S
                cell = target(f"{cell} ({figure(round(seconds[1] / seconds[0], 1))}x)", is_met)
            yield cell
        slow = (own for (_, name), own in measured.items() if name == "slow files")
        yield ", ".join(duration(own["seconds"]) for own in slow)
        yield from (counts(backend, "file operations") for backend in _BACKENDS)
        yield counts("slurm", "Slurm commands")
        memory = [pair(backend, "memory") for backend in _BACKENDS]
        is_met = all(self._is_linear(*peaks) for peaks in memory if len(peaks) == 2)
        yield target(format_size(max(own["memory"] for own in measured.values())), is_met)

    def _is_linear(self, small_cost: float, large_cost: float) -> bool:
        return large_cost / small_cost <= LINEAR * self.large / self.small


@functools.cache  # one scenario's large size can be the next one's small size
def _sample(
    bench: Bench, case: str, backend: str, size: int, delay_s: float
) -> tuple[Sample, SampleFailedError | None]:
    try:
        return bench.sample(case, backend, size, delay_s=delay_s), None
    except SampleFailedError as error:
        return error.partial, error


SCENARIOS = {
    "lone_jobs": Scenario("width_jobs.lone_jobs", 100, 1000, "lone jobs in a folder"),
    "crowded_folder": Scenario("width_jobs.lone_jobs", 1000, 10_000, "of the same", is_long=True),
    "one_job": Scenario("width_jobs.one_job", 10_000, 100_000, "records in one job's argument"),
    "large_data": Scenario("width_jobs.large_data", 100, 1000, "MB as argument and result"),
    "long_log": Scenario("width_jobs.long_log", 10, 100, "MB of log"),
    "ranks": Scenario("width_jobs.ranks", 6, 64, "ranks"),
    "checkpoints": Scenario("width_jobs.checkpoints", 10, 100, "MB of state"),
    "pending_array": Scenario("width_sweeps.pending_array", 1000, 10_000, "pending calls"),
    "packed_sweep": Scenario("width_sweeps.packed_sweep", 10_000, 100_000, "calls, 1% failing"),
    "waiting": Scenario("width_sweeps.waiting", 1000, 10_000, "packed calls, submit to end"),
    "with_joblib": Scenario("width_sweeps.with_joblib", 1000, 10_000, "joblib tasks"),
    "with_hydra": Scenario("width_sweeps.with_hydra", 4, 40, "Hydra runs"),
    "groups": Scenario("width_groups.groups", 3, 30, "bundles"),
    "pool_tasks": Scenario("width_groups.pool_tasks", 20, 200, "tasks in a pool"),
    "helpers": Scenario("width_helpers.helpers", 100, 1000, "files, steps or calls"),
}
COLUMNS = (
    "Operation",
    "Local",
    "Slurm",
    "Slow files: local, Slurm",
    "File operations, local",
    "on Slurm",
    "Slurm commands",
    "Memory",
)
LEGEND = f"""\
These are single samples, small → large. A time or a memory that grows over {LINEAR} times as fast \
as the work is marked as missed, unless the time stays under {duration(_TOO_SHORT_TO_JUDGE_S)}. \
"Slow files" is the small size with {duration(DELAY_S)} added to each open, stat, listing, rename, \
link and removal in the job folder, in the client and in the workers. The counts and the peak \
memory are those of the process that does the operation. Commands, and operations "in a new \
process", include their imports."""
TABLE = Table("Operations, small and large", COLUMNS, SCENARIOS, LEGEND)
