"""Option values that the commands on simulations share: seconds of pool time, and settings."""

from classad.cli.options import Arguments
from classad.diagnostics import InputError
from matchmaker.output.units import seconds


def times_given(arguments: Arguments, option: str) -> list[int]:
    times: list[int] = []
    for text in arguments.all(option):
        try:
            times.append(seconds(text))
        except ValueError as wanted:
            raise InputError(f"-{option} needs {wanted}, not {text!r}") from None
    return times


def setting(text: str) -> tuple[str, str]:
    knob, equals, value = text.partition("=")
    if not equals or len(knob.split()) != 1:
        raise InputError(f"-set needs KNOB=VALUE, not {text!r}")
    return knob.strip(), value
