"""Options whose value is a second of pool time."""

from classad.cli.options import Arguments
from classad.diagnostics import InputError
from matchmaker.pool.scenario.units import seconds


def times_given(arguments: Arguments, option: str) -> list[int]:
    times: list[int] = []
    for text in arguments.all(option):
        try:
            times.append(seconds(text))
        except ValueError as wanted:
            raise InputError(f"-{option} needs {wanted}, not {text!r}") from None
    return times
