"""The ClassAd language, under the names of HTCondor's own bindings, and the policy library.

Every import from this package runs this file, so each name is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from classad.api.errors import lastError
    from classad.api.objects import ClassAd, ExprTree, Value
    from classad.diagnostics import ClassAdException, ClassAdParseError

_NAMES = {
    "api.errors": "lastError",
    "api.objects": "ClassAd ExprTree Value",
    "diagnostics": "ClassAdException ClassAdParseError",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = ["ClassAd", "ClassAdException", "ClassAdParseError", "ExprTree", "Value", "lastError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'classad' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"classad.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
