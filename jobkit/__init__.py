"""Run Python functions on Slurm, or on this machine."""
