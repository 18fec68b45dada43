"""Slurm: script text, commands, queries, ids and host lists."""
