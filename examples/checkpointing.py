"""A loop that is preempted halfway, and still gives the result of an undisturbed run."""

import random
import time

import jobkit


def walk(seconds_per_step=0.0):
    random.seed(0)
    state = {"position": 0.0}
    for step in jobkit.steps(200, state):
        state["position"] += random.gauss(0, 1)
        print("step", step)
        time.sleep(seconds_per_step)
    return state["position"]


job = jobkit.AutoExecutor("logs").options(timeout_min=10).submit(walk, 0.05)
while not (job.stdout() or job.done()):
    time.sleep(0.1)
job.preempt()

assert job.result() == walk()
print("the same result after", [attempt.cause for attempt in job.attempts])
