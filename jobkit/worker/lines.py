"""The source lines that tracebacks, `inspect` and `pdb` show."""


def pin_lines(file: str, lines: list[str]) -> None:
    """Show these lines for a file, whatever is or will be on disk."""
    import linecache

    # An entry without a modification time is never checked against the disk.
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
