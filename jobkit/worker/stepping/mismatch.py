"""The error of a restart that cannot be sure of resuming exactly."""


class CheckpointMismatchError(RuntimeError):
    """The function did not retrace the loops that its checkpoint describes."""

    def __str__(self) -> str:
        return (
            f"Cannot resume: {self.args[0]}. Has the code changed, or does its path depend on "
            "a value that is not in the loops' state? To start over, use retry(resume=False)."
        )
