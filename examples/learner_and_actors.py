"""A GPU learner and six CPU actors that start together and exchange messages.

    python examples/learner_and_actors.py

On Slurm this is one heterogeneous job. Without Slurm, it is rehearsed on this machine.
"""

import argparse
import json
import random
import socket
import statistics
from contextlib import ExitStack
from functools import partial

import jobkit

ACTORS = 6
ROUNDS = 20


def learn(host: str | None) -> float:
    """Send out the weight, and step along the mean of the gradients that come back."""
    job = jobkit.JobEnvironment()
    with socket.create_server((host or job.hostname, 0)) as server, ExitStack() as connections:
        # The port is bound before it is published, so no other process can take it.
        job.publish_address(server.getsockname()[1], host=host)
        sockets = [connections.enter_context(server.accept()[0]) for _ in range(ACTORS)]
        actors = [connections.enter_context(each.makefile("rw")) for each in sockets]
        weight = 0.0
        for _ in range(ROUNDS):
            for actor in actors:
                print(json.dumps(weight), file=actor, flush=True)
            weight -= 0.5 * statistics.mean(json.loads(actor.readline()) for actor in actors)
    return weight


def act() -> str:
    """Answer each weight with a noisy gradient that points towards 3."""
    job = jobkit.JobEnvironment()
    noise = random.Random(job.bundle_index)
    with socket.create_connection(job.wait_for_address(0)) as link, link.makefile("rw") as learner:
        while line := learner.readline():
            print(json.dumps(json.loads(line) - noise.gauss(3, 0.01)), file=learner, flush=True)
    return job.hostname


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default="logs")
    parser.add_argument("--host", help="to listen on; 127.0.0.1 where all nodes are one machine")
    arguments = parser.parse_args()

    executor = jobkit.AutoExecutor(
        arguments.folder, timeout_min=10, local_node_resources={"CPU": 16, "GPU": 1}
    )
    group = jobkit.PlacementGroup([{"CPU": 4, "GPU": 1}] + [{"CPU": 2}] * ACTORS, strategy="PACK")
    print(executor.plan(group))
    job = executor.submit_group(group, [partial(learn, arguments.host)] + [act] * ACTORS)
    weight, *hosts = job.results()
    print(f"Learned {weight:.1f}, with actors on {', '.join(sorted(set(hosts)))}")


if __name__ == "__main__":
    main()
