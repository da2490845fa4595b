"""The exceptions of both versions of HTCondor's bindings, and `lastError`."""

from classad.diagnostics import ClassAdException, ClassAdParseError, Diagnostic

_latest = ""


class UnreadableText(ClassAdParseError, ValueError, SyntaxError):
    """What the API raises for bad text: `classad2` raises ValueError, and version 1 SyntaxError."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.msg = str(diagnostic)


class ClassAdValueError(ClassAdException, ValueError):
    """A value that cannot be converted."""


class ClassAdTypeError(ClassAdException, TypeError):
    """An argument of the wrong type."""


class ClassAdEnumError(ClassAdTypeError):
    """A number that is no member of the enumeration."""


class ClassAdEvaluationError(ClassAdTypeError):
    """An expression that gave error where Python needs a value."""


class ClassAdInternalError(ClassAdValueError):
    """Never raised; scripts for version 1 name it in `except` clauses."""


class ClassAdOSError(ClassAdException, OSError):
    """Never raised; scripts for version 1 name it in `except` clauses."""


def note_error(message: str) -> None:
    global _latest
    _latest = message


def unreadable(error: ClassAdParseError) -> UnreadableText:
    note_error(error.diagnostic.message)
    return UnreadableText(error.diagnostic)


def lastError() -> str:
    """Why the latest parse failed, or why the latest evaluation that was given up is error."""
    return _latest
