"""The two answers other than "placed"."""


class PlacementError(ValueError):
    """No placement was found."""


class ImpossibleError(PlacementError):
    """No placement exists. The message sets what was asked beside what there is."""


class UndecidedError(PlacementError):
    """The search ran out of steps, so a placement may still exist."""
