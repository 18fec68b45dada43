"""A joblib backend: `with joblib.parallel_config(backend=JobkitBackend(executor), n_jobs=8)`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from joblib import ParallelBackendBase

from jobkit.executor import Executor
from jobkit.job import Job

Batch = Callable[[], list[Any]]


class JobkitBackend(ParallelBackendBase):  # type: ignore[misc]
    """Runs the tasks of each `Parallel` call as one sweep.

    A positive `n_jobs` packs them into that many allocations. Otherwise the executor's own
    parameters decide, which without `workers` gives each task an allocation.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, executor: Executor, **options: Any) -> None:
        if not isinstance(executor, Executor):
            raise TypeError(f"expected an executor, such as AutoExecutor('logs'), not {executor!r}")
        super().__init__(**options)
        self._executor = executor
        self._packing: dict[str, int] = {}
        self._gathered: list[tuple[Batch, Callable[[Job[Any]], object]]] = []

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs=0 has no meaning; give a number of allocations, or -1")
        if n_jobs and n_jobs > 0:
            return n_jobs
        parameters = self._executor._target().parameters
        # Told of only one, joblib would run the tasks in this process.
        return max(2, int(parameters.get("workers", parameters["array_parallelism"])))

    def configure(self, n_jobs: int = -1, parallel: Any = None, **_: Any) -> int:
        is_pool = "pool" in self._executor._parameters  # which has its allocation already
        self._packing = {"workers": n_jobs} if n_jobs > 0 and not is_pool else {}
        self.parallel = parallel
        return self.effective_n_jobs(n_jobs)

    def start_call(self) -> None:
        # joblib would hand over one task for each that ends, and each would cost an sbatch.
        self.parallel.pre_dispatch = "all"
        self._gathered = []

    def submit(self, func: Batch, callback: Callable[[Job[Any]], object]) -> None:
        self._gathered.append((func, callback))

    apply_async = submit  # its name before joblib 1.5

    @contextlib.contextmanager
    def retrieval_context(self) -> Iterator[None]:
        gathered, self._gathered = self._gathered, []
        sweep = self._executor.options(**self._packing).submit_array(b for b, _ in gathered)
        try:
            for job, (_, callback) in zip(sweep, gathered, strict=True):
                job.add_done_callback(callback)
            yield
        finally:
            # After an error or an interrupt, nobody is left to take the other results.
            sweep.cancel(check=False)

    def retrieve_result_callback(self, out: Job[list[Any]]) -> list[Any]:
        return out.results()[0]
