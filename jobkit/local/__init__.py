"""This machine as a one-node cluster, and the in-process debug backend."""
