"""`jobkit.helpers`, and freezing the user's sources. The scenario takes a backend and a size."""

import os
import random
import sys
from pathlib import Path

from measuring import measured, run_case

import jobkit


def _train(steps):
    random.seed(0)
    state = {"total": 0.0}
    for _ in jobkit.steps(steps, state):
        state["total"] += random.random()
    return state["total"]


def _write_project(modules):
    """A git repository with a package of this many modules, of 4 KB each."""
    Path("project/models").mkdir(parents=True)
    Path("project/models/__init__.py").touch()
    for number in range(modules):
        layers = (f"def layer_{n}(x):\n    return x * {n} + {number}\n\n\n" for n in range(100))
        Path(f"project/models/model_{number}.py").write_text("".join(layers))
    author = "-c user.name=bench -c user.email=bench@example.org"
    script = f"git init -q && git add . && git {author} commit -qm models"
    jobkit.helpers.run_cmd(script, shell=True, cwd="project")


def helpers(cluster, count):
    executor = jobkit.AutoExecutor("logs", cluster)
    lines = ["seq", str(count * 1000)]
    with measured("`CommandFunction` that prints 1,000 times as many lines, to `result`"):
        output = executor.submit(jobkit.helpers.CommandFunction(lines)).result()
    with measured("`run_cmd` of the same"):
        assert jobkit.helpers.run_cmd(lines) == output
    with measured("`FunctionSequence`, to `result`"):
        sequence = jobkit.helpers.FunctionSequence()
        for number in range(count):
            sequence.add(pow, number, 2)
        assert len(executor.submit(sequence).result()) == count
    with measured("`check_resume`"):
        jobkit.helpers.check_resume(_train, count)
    with measured("`clean_env` and `environment_variables`, as often"):
        for seed in range(count):
            with jobkit.helpers.clean_env(), jobkit.helpers.environment_variables(SEED=seed):
                pass

    _write_project(count)
    for operation in "`RsyncSnapshot`", "the same again":
        with measured(operation), jobkit.helpers.RsyncSnapshot("copy", "project"):
            assert len(os.listdir("models")) == count + 1
    sys.path.insert(0, os.path.abspath("project"))
    from models.model_1 import layer_1

    for operation in "`submit` that freezes as many modules, to `result`", "the same, unchanged":
        with measured(operation):
            assert executor.submit(layer_1, 2).result() == 3


if __name__ == "__main__":
    run_case(globals())
