"""What runs on the nodes of a group or a pool. A plain job imports none of it."""


def idle() -> None:
    """What a bundle runs that was given no callable. Stored calls name it."""
