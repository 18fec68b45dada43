"""The error of a restart that cannot be sure of resuming exactly."""

_USUAL_CAUSES = (
    "Has the code changed, or does its path depend on a value that is not in the loops' state?"
)


class CheckpointMismatchError(RuntimeError):
    """The function did not retrace the loops that its checkpoint describes.

    Its arguments are the cause, and perhaps some advice.
    """

    def __str__(self) -> str:
        cause, advice = (*self.args, _USUAL_CAUSES)[:2]
        return f"Cannot resume: {cause}. {advice} To start over, use retry(resume=False)."
