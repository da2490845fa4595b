"""The ClassAd language, under the names of HTCondor's own bindings, and the policy library.

Every import from this package runs this file, so each name is loaded when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AdCollection",
    "Attribute",
    "ClassAd",
    "ClassAdEnumError",
    "ClassAdEvaluationError",
    "ClassAdException",
    "ClassAdInternalError",
    "ClassAdOSError",
    "ClassAdParseError",
    "ClassAdTypeError",
    "ClassAdValueError",
    "Dependencies",
    "ExprTree",
    "Function",
    "InputError",
    "Literal",
    "Parser",
    "ParserType",
    "Policies",
    "Policy",
    "Value",
    "constraint",
    "lastError",
    "load_policies",
    "parseAds",
    "parseNext",
    "parseOne",
    "quote",
    "register",
    "unquote",
    "version",
]

_HOMES = (
    "diagnostics",
    "api.errors",
    "api.classad2",
    "api.parsing",
    "api.builders",
    "policy",
)  # cheapest first

if TYPE_CHECKING:
    from classad.api.builders import Attribute, Function, Literal, register
    from classad.api.classad2 import ClassAd, ExprTree, Value
    from classad.api.errors import (
        ClassAdEnumError,
        ClassAdEvaluationError,
        ClassAdInternalError,
        ClassAdOSError,
        ClassAdTypeError,
        ClassAdValueError,
        lastError,
    )
    from classad.api.parsing import Parser, ParserType, parseAds, parseNext, parseOne, quote, unquote, version
    from classad.diagnostics import ClassAdException, ClassAdParseError, InputError
    from classad.policy import AdCollection, Dependencies, Policies, Policy, constraint, load_policies
else:

    def __getattr__(name):
        for home in _HOMES if name in __all__ else ():
            found = getattr(import_module(f"classad.{home}"), name, None)
            if getattr(found, "__module__", "").startswith("classad."):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'classad' has no attribute {name!r}")

    def __dir__():
        return __all__
