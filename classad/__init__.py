"""The ClassAd language, under the names of HTCondor's own bindings, and the policy library."""

from typing import TYPE_CHECKING

from classad.doors import lazy
from classad.release import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from classad.api.builders import Attribute as Attribute
    from classad.api.builders import Function as Function
    from classad.api.builders import Literal as Literal
    from classad.api.builders import register as register
    from classad.api.classad2 import ClassAd as ClassAd
    from classad.api.classad2 import ExprTree as ExprTree
    from classad.api.classad2 import Value as Value
    from classad.api.errors import ClassAdEnumError as ClassAdEnumError
    from classad.api.errors import ClassAdEvaluationError as ClassAdEvaluationError
    from classad.api.errors import ClassAdInternalError as ClassAdInternalError
    from classad.api.errors import ClassAdOSError as ClassAdOSError
    from classad.api.errors import ClassAdTypeError as ClassAdTypeError
    from classad.api.errors import ClassAdValueError as ClassAdValueError
    from classad.api.errors import lastError as lastError
    from classad.api.parsing import Parser as Parser
    from classad.api.parsing import ParserType as ParserType
    from classad.api.parsing import parseAds as parseAds
    from classad.api.parsing import parseNext as parseNext
    from classad.api.parsing import parseOne as parseOne
    from classad.api.parsing import quote as quote
    from classad.api.parsing import read_ads as read_ads
    from classad.api.parsing import unquote as unquote
    from classad.api.parsing import version as version
    from classad.api.parsing import write_ads as write_ads
    from classad.config import Audience as Audience
    from classad.config import Config as Config
    from classad.config import load_config as load_config
    from classad.diagnostics import ClassAdException as ClassAdException
    from classad.diagnostics import ClassAdParseError as ClassAdParseError
    from classad.diagnostics import InputError as InputError
    from classad.policy import AdCollection as AdCollection
    from classad.policy import Dependencies as Dependencies
    from classad.policy import Policies as Policies
    from classad.policy import Policy as Policy
    from classad.policy import constraint as constraint
    from classad.policy import load_policies as load_policies
else:
    __all__, __getattr__, __dir__ = lazy(
        globals(),
        {
            "api.builders": ["Attribute", "Function", "Literal", "register"],
            "api.classad2": ["ClassAd", "ExprTree", "Value"],
            "api.errors": [
                "ClassAdEnumError",
                "ClassAdEvaluationError",
                "ClassAdInternalError",
                "ClassAdOSError",
                "ClassAdTypeError",
                "ClassAdValueError",
                "lastError",
            ],
            "api.parsing": [
                "Parser",
                "ParserType",
                "parseAds",
                "parseNext",
                "parseOne",
                "quote",
                "read_ads",
                "unquote",
                "version",
                "write_ads",
            ],
            "config": ["Audience", "Config", "load_config"],
            "diagnostics": ["ClassAdException", "ClassAdParseError", "InputError"],
            "policy": ["AdCollection", "Dependencies", "Policies", "Policy", "constraint", "load_policies"],
        },
    )
