"""A package's `__init__` runs on every import from it, so it loads a public name only when that is used."""

from collections.abc import Callable
from importlib import import_module


def lazy(
    door: dict[str, object], modules: dict[str, list[str]]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__` for a package, given its globals and each module's names."""
    package = door["__name__"]
    homes = {name: f"{package}.{module}" for module, names in modules.items() for name in names}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return door.setdefault(name, getattr(import_module(homes[name]), name))

    return sorted(homes), load, lambda: sorted([*homes, "__version__"])
