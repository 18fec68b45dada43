"""Benchmarks. `python -m benchmarks` runs them all, with the peers in the same run."""
