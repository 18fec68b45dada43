"""Run Python functions on Slurm, or on this machine.

`__init__.pyi` lists the names for type checkers.
"""

from jobkit.lazy import exports

__version__ = "0.1.0"
__all__, __getattr__ = exports(
    __name__,
    {
        "executor": "AutoExecutor DebugExecutor Executor LocalExecutor SlurmExecutor",
        "debug_job": "DebugJob",
        "job": "Job LocalJob SlurmJob",
        "sweep": "Sweep",
        "folder": "Folder open",
        "groups.pool": "Pool",
        "helpers": "helpers",
        "placement": "NodeType PlacementGroup placement",
        "worker.environment": "JobEnvironment",
        "worker.stepping.loop": "steps",
        "errors": """
            CodeChangedError DependencyError FailedJobError FailedSubmissionError FailedSweepError
            JobCancelledError JobCrashedError JobOutOfMemoryError JobPreemptedError JobTimeoutError
            NeverSubmittedError NodeFailureError QueueFullError SchedulerError UncompletedJobError
            UnreadableResultError
        """,
    },
)
__all__.remove("open")  # which a star import would put over the built-in


def __dir__() -> list[str]:
    return [*__all__, "open"]
