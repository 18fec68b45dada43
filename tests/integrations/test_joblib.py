"""The joblib backend, under joblib and scikit-learn themselves."""

import joblib
import pytest
from joblib import Parallel, delayed

import jobkit
from jobkit.integrations.joblib import JobkitBackend
from tests import work


def where(_):
    return jobkit.JobEnvironment().raw_job_id


def test_a_grid_search_runs_on_slurm_as_one_sweep(on_slurm, folder):
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    def search():
        grid = GridSearchCV(SVC(), {"C": [0.01, 0.1, 1, 10]}, cv=3)
        return list(grid.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"])

    with joblib.parallel_config(backend=JobkitBackend(on_slurm), n_jobs=2):
        scores = search()
    assert scores == search()
    (sweep,) = jobkit.open(folder).sweeps()
    assert sweep.counts() == {"COMPLETED": 12}


def test_n_jobs_counts_allocations(on_slurm):
    with joblib.parallel_config(backend=JobkitBackend(on_slurm)):
        assert len(set(Parallel()(map(delayed(where), range(3))))) == 3
        assert len(set(Parallel(n_jobs=2)(map(delayed(where), range(9))))) <= 2


def test_an_error_keeps_its_type_and_cancels_the_rest(on_slurm, folder, tmp_path):
    tasks = [delayed(work.Gate(tmp_path))(), delayed(work.fail)()]
    with pytest.raises(ValueError, match="boom"):
        Parallel(backend=JobkitBackend(on_slurm), n_jobs=-1)(tasks)
    assert [job.state for job in jobkit.open(folder).sweeps()[0]] == ["CANCELLED", "FAILED"]


@pytest.mark.slow
def test_reuse_generators_and_no_tasks(local):
    backend = JobkitBackend(local.options(workers=1))
    with Parallel(backend=backend, return_as="generator") as parallel:
        for count in (5, 0, 2):
            squares = parallel(map(delayed(work.square), range(count)))
            assert list(squares) == [x * x for x in range(count)]
    assert len(jobkit.open(local.folder)) == 2


def test_a_pool_takes_any_n_jobs(local):
    with local.reserve(jobkit.PlacementGroup([{"CPU": 1}])) as pool:
        parallel = Parallel(backend=JobkitBackend(pool), n_jobs=2)
        assert parallel(map(delayed(work.square), range(3))) == [0, 1, 4]


def test_a_folder_is_not_an_executor():
    with pytest.raises(TypeError, match="expected an executor"):
        JobkitBackend("logs")
