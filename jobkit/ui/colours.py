"""A colour for each state, legible on light and on dark backgrounds."""

GREEN, BLUE, GREY, AMBER, RED = "#2ea05a", "#3b8eea", "#8b929c", "#d99a1b", "#e5534b"

OF_STATE = {
    "COMPLETED": GREEN,
    **dict.fromkeys(["FAILED", "OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL"], RED),
    **dict.fromkeys(["CANCELLED", "PREEMPTED", "REQUEUED", "STOPPED"], AMBER),
    **dict.fromkeys(["RUNNING", "COMPLETING"], BLUE),
    "PENDING": GREY,
}


def of_state(state: str) -> str:
    return OF_STATE.get(state, GREY)


def of_attempt(cause: str) -> str:
    return OF_STATE.get(cause.upper(), RED)


def in_order(counts: dict[str, int]) -> list[tuple[str, int]]:
    """Ended states first, so that a bar fills from the left and its parts keep their places."""
    states = dict.fromkeys([*OF_STATE, *counts])
    return [(state, counts[state]) for state in states if state in counts]
