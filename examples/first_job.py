"""Run a function and a sweep: on Slurm where there is one, otherwise on this machine."""

import jobkit


def power(base, exponent):
    return base**exponent


executor = jobkit.AutoExecutor("logs")
executor.update_parameters(timeout_min=5)

job = executor.submit(power, 2, exponent=10)
print(f"job {job.job_id} on {executor.cluster}: {job.result()}")

sweep = executor.map_array(power, range(1, 6), [2] * 5)
print(f"sweep {sweep.name}: {sweep.results()}")
