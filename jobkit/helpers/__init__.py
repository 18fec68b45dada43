"""What users call around their jobs. `__init__.pyi` lists the names for type checkers."""

from jobkit.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    {
        "delayed": "DelayedSubmission",
        "helpers.checkpointable": "Checkpointable FunctionSequence",
        "helpers.commands": "CommandFailedError CommandFunction run_cmd",
        "helpers.resume": "ResumeError check_resume",
        "helpers.snapshot": "RsyncSnapshot",
        "helpers.torch_distributed": "TorchDistributedEnvironment",
        "helpers.variables": "clean_env environment_variables",
        "helpers.waiting": "as_completed monitor_jobs",
    },
)
