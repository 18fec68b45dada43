import pytest

import jobkit


@pytest.fixture
def local(folder) -> jobkit.Executor:
    """The same machine wherever the tests run."""
    room = {"CPU": 8, "a": 2}
    return jobkit.AutoExecutor(folder, "local", node_resources=room, visible_gpus=[4, 5])
