"""Operations on placement groups and pools. Each scenario takes a backend and a size."""

import socket

from measuring import measured, run_case
from workloads import configs

import jobkit

ROOM = {"CPU": 32, "GPU": 1}


def _learner():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with measured("in the job, `publish_address`"):
            jobkit.JobEnvironment().publish_address(port := server.getsockname()[1])
        return port


def _actor():
    environment = jobkit.JobEnvironment()
    if environment.bundle_index > 1:
        return environment.wait_for_address(0)[1]
    with measured("in the job, `wait_for_address`"):
        return environment.wait_for_address(0)[1]


def groups(cluster, count):
    executor = jobkit.AutoExecutor("logs", cluster, local_node_resources=ROOM)
    with measured("`PlacementGroup` of a GPU learner and CPU actors"):
        group = jobkit.PlacementGroup([{"CPU": 2, "GPU": 1}] + [{"CPU": 0.5}] * (count - 1))
    with measured("`placement.plan`"):
        jobkit.placement.plan(group, [jobkit.NodeType("gpu", {"CPU": 8, "GPU": 2})])
    with measured("`Executor.plan`"):
        plan = executor.plan(group)
    with measured("a plan's text and display"):
        assert str(plan) and plan._repr_html_()
    with measured("`submit_group`"):
        job = executor.submit_group(group, [_learner] + [_actor] * (count - 1))
    with measured("its `results`"):
        assert len(set(job.results())) == 1
    with measured("`reserve`"):
        pool = executor.reserve(group)
    with measured("`ready`"):
        assert pool.ready()
    with measured("`release`"):
        pool.release()


def _rate(config):
    return config["lr"]


def pool_tasks(cluster, count):
    executor = jobkit.AutoExecutor("logs", cluster, local_node_resources=ROOM)
    points = configs(count)
    with executor.reserve(jobkit.PlacementGroup([{"CPU": 1}] * 2)) as pool:
        pool.map_array(_rate, points[:2]).wait()
        with measured("`submit` to `result`, one after another"):
            rates = [pool.submit(_rate, point).result() for point in points]
        with measured("`submit` of all, then each `result`"):
            assert [job.result() for job in [pool.submit(_rate, one) for one in points]] == rates
        with measured("`map_array` to `results`"):
            assert pool.map_array(_rate, points).results() == rates


if __name__ == "__main__":
    run_case(globals())
