"""Changing environment variables for the length of a `with` block."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from jobkit.helpers.torch_distributed import TORCH_VARIABLES
from jobkit.variables import describes_parent_job


@contextmanager
def environment_variables(**kwargs: object) -> Iterator[None]:
    """Sets each variable to the `str` of its value."""
    with _changed({name: str(value) for name, value in kwargs.items()}):
        yield


@contextmanager
def clean_env(extra_names: Sequence[str] = ()) -> Iterator[None]:
    """Hides the variables of the current job, and `extra_names`, from what is started inside."""
    of_job = [
        name for name in os.environ if describes_parent_job(name) or name.startswith("SBATCH_")
    ]
    with _changed(dict.fromkeys([*of_job, *TORCH_VARIABLES, *extra_names])):
        yield


@contextmanager
def _changed(values: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    try:
        assign(values)
        yield
    finally:
        assign(before)


def assign(values: Mapping[str, str | None]) -> None:
    """`None` removes a variable."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
