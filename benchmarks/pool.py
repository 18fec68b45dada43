"""How long a task takes in a warm pool, from `submit` to `result`, and how tasks are dispatched.

python benchmarks/pool.py [--cluster slurm] [--folder SHARED_FOLDER]
"""

import argparse
import random
import statistics
import tempfile
import time

import jobkit

BUNDLES = 4


def latencies_ms(pool: jobkit.Pool, count: int, pause_s: float) -> list[float]:
    taken = []
    for number in range(count):
        time.sleep(pause_s)
        began = time.perf_counter()
        assert pool.submit(abs, -number).result() == number
        taken.append((time.perf_counter() - began) * 1000)
    return taken


def sweep_s(pool: jobkit.Pool, pauses: list[float]) -> float:
    began = time.perf_counter()
    pool.map_array(time.sleep, pauses).results()
    return time.perf_counter() - began


def measure(executor: jobkit.Executor) -> None:
    group = jobkit.PlacementGroup([{"CPU": 1}] * BUNDLES, strategy="SPREAD")
    with executor.reserve(group) as pool:
        sweep_s(pool, [0.1] * BUNDLES)  # until every bundle has a runner
        for label, count, pause_s in (("back to back", 200, 0), ("one a second", 15, 1)):
            taken = sorted(latencies_ms(pool, count, pause_s))
            median, high = statistics.median(taken), taken[len(taken) * 95 // 100]
            print(f"{label}: median {median:.1f} ms, 95th percentile {high:.1f} ms")
        print(f"1,000 empty tasks in one sweep: {1000 / sweep_s(pool, [0] * 1000):.0f} a second")

    pauses = random.Random(0).choices([0.02, 0.4], weights=[9, 1], k=200)
    print(f"200 uneven tasks, which need at least {sum(pauses) / BUNDLES:.2f} s:")
    for rule in ("cost", "random"):
        with executor.reserve(group, dispatch=rule) as pool:
            pool.ready()
            print(f"  dispatch={rule}: {sweep_s(pool, pauses):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", choices=["local", "slurm"], default="local")
    parser.add_argument("--folder", help="where the temporary job folder goes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        room = {"CPU": BUNDLES}
        measure(jobkit.AutoExecutor(folder, arguments.cluster, local_node_resources=room))


if __name__ == "__main__":
    main()
