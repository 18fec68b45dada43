"""The subcommands. Each module has `run`, which gives a result, and `render`, which words it."""
