"""A limit on search that counts work, not time, so that the same input gives the same plan."""


class OutOfSteps(Exception):
    pass


class Steps:
    def __init__(self, limit: float) -> None:
        self._left = limit

    def spend(self, count: int = 1) -> None:
        self._left -= count
        if self._left < 0:
            raise OutOfSteps
