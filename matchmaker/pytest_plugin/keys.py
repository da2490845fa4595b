"""What a test gives a fixture, as a scenario file would have it, and how its mistakes are shown."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

from classad.diagnostics import InputError
from matchmaker.output import units
from matchmaker.output.files import AnyPath
from matchmaker.scenario.values import KeyProblem

Settings: TypeAlias = Mapping[str, object]
_P = ParamSpec("_P")
_R = TypeVar("_R")


def blaming_the_test(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Bad input is shown at the test's own line, with none of our frames."""

    @wraps(method)
    def call(*arguments: _P.args, **keys: _P.kwargs) -> _R:
        __tracebackhide__ = True
        try:
            return method(*arguments, **keys)
        except KeyProblem as problem:
            raise InputError(problem.message) from None
        except InputError as error:
            raise error.with_traceback(None) from None

    return call


def as_toml(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {key: as_toml(value) for key, value in given.items()}
    if isinstance(given, list | tuple):
        return list(map(as_toml, given))
    if isinstance(given, timedelta):
        return given.total_seconds()
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def seconds_of(span: object, needed_by: str) -> int:
    try:
        return units.seconds(as_toml(span))
    except ValueError as wanted:
        raise InputError(f"{needed_by} needs {wanted}, not {span!r}") from None


def files_and_settings(
    config: Iterable[AnyPath | Settings], settings: Settings | None
) -> tuple[list[AnyPath], dict[str, str]]:
    """A dict among the files is settings too, and so is read after all of them."""
    files, knobs = list[AnyPath](), dict[str, str]()
    for each in (*config, settings or {}):
        if isinstance(each, Mapping):
            knobs |= {knob: _text(value) for knob, value in each.items()}
        else:
            files.append(each)
    return files, knobs


def submit_text(commands: Mapping[str, object]) -> str:
    """A dict of submit commands. Its `queue`, if it has one, is what follows that word."""
    lines = {name.lower(): f"{name} = {_text(value)}" for name, value in commands.items()}
    if any("\n" in line for line in lines.values()):
        raise InputError("a submit command must fit on one line")
    queue = lines.pop("queue", "").partition("=")[2]
    return "\n".join([*lines.values(), f"queue{queue}"])


def _text(value: object) -> str:
    return str(round(value.total_seconds()) if isinstance(value, timedelta) else value)
