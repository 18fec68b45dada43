"""How quickly a warm pool answers, and how evenly it hands out tasks."""

import random
import statistics
import time

import measuring

import jobkit

BUNDLES = 4


def _reserve(cluster, **parameters):
    executor = jobkit.AutoExecutor("logs", cluster, local_node_resources={"CPU": BUNDLES})
    group = jobkit.PlacementGroup([{"CPU": 1}] * BUNDLES, strategy="SPREAD")
    return executor.reserve(group, **parameters)


def _median_and_95th(pool, count, pause_s):
    taken = []
    for number in range(count):
        time.sleep(pause_s)
        began = time.perf_counter()
        assert pool.submit(abs, -number).result() == number
        taken.append(time.perf_counter() - began)
    return statistics.median(taken), sorted(taken)[count * 95 // 100]


def round_trips(cluster):
    with _reserve(cluster) as pool:
        pool.map_array(time.sleep, [0.1] * BUNDLES).wait()  # until every bundle has a runner
        return {
            "back to back": _median_and_95th(pool, 200, pause_s=0),
            "one a second": _median_and_95th(pool, 10, pause_s=1),
        }


def uneven_tasks(rule):
    pauses = random.Random(0).choices([0.02, 0.4], weights=[9, 1], k=200)
    with _reserve("slurm", dispatch=rule) as pool:
        pool.ready()
        began = time.perf_counter()
        pool.map_array(time.sleep, pauses).results()
        return {"seconds": time.perf_counter() - began, "ideal": sum(pauses) / BUNDLES}


if __name__ == "__main__":
    measuring.run_case(globals())
