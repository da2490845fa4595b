"""Calling the pool, and the errors that come back. matchmaker/live/calls.py answers."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, NoReturn

from . import connection


class HTCondorException(Exception):
    pass


class ClassAdException(Exception):
    pass


class NotEmulated(NotImplementedError, AttributeError):
    """An AttributeError too, so that `hasattr` still tells a program what it may use."""


_ERRORS = {
    kind.__name__: kind for kind in (HTCondorException, ClassAdException, KeyError, TypeError, ValueError)
}


def lacking(name: str) -> NoReturn:
    raise NotEmulated(f"{name} is not available under `matchmaker run`")


class Emulated:
    """Its other methods, which the real class may have, raise an error that names them."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        lacking(f"{type(self).__name__}.{name}")


def call(name: str, *arguments: object, with_environment: bool = False) -> Any:
    folder = os.environ.get(connection.POOL_VARIABLE)
    if not folder:
        raise HTCondorException(f"there is no pool: {connection.POOL_VARIABLE} is not set")
    verb, errors, output = connection.ask(
        folder, ["python", name], b"+" + json.dumps(arguments).encode(), with_environment
    )
    if verb != b"0":
        raise HTCondorException(os.fsdecode(errors).strip().removeprefix("ERROR: "))
    if errors:
        sys.stderr.write(os.fsdecode(errors))
    error, result = json.loads(output)
    if error:
        raise _ERRORS[error](result)
    return result
