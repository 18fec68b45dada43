"""Packages whose names load on first use, so that a job imports only what it runs."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def exports(package: str, homes: dict[str, str]) -> "tuple[list[str], Callable[[str], object]]":
    """A package's `__all__` and `__getattr__`, from the names that each of its modules holds."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = f"jobkit.{home_of[name]}"
        __import__(module)
        value = sys.modules[module] if name == home_of[name] else getattr(sys.modules[module], name)
        return vars(sys.modules[package]).setdefault(name, value)

    return sorted(home_of), load
