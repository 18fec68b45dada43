"""The scheduler core: pure functions and values, with no I/O."""
