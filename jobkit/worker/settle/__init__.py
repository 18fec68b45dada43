"""What the job script runs between rounds: why did that end, and what comes next?

It runs once for the allocation, after every rank has exited. So it sees all of their reports,
it can ask the scheduler for the cause, and it works even when the supervisor was killed.
"""
