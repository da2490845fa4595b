"""Option values that the commands on simulations share: times, settings, and changes to a captured pool."""

from classad.cli.options import Arguments, Option
from classad.diagnostics import InputError
from matchmaker.output.units import seconds

FROM = Option(
    "from", "DIR", "a capture, in place of a scenario: its next day, with jobs like its history's", shortest=3
)
AUDIENCE_OPTIONS = (
    Option("role", "ROLE", "only the negotiator, schedd or startd reads the change; repeatable", shortest=2),
    Option("machines", "NAME", "only these machines read it; with * and ?; repeatable", shortest=2),
)
POOL_CHANGES = (
    Option("load", "FACTOR", "with a capture: so many times as many new jobs; 0 for none", shortest=2),
    Option("add", "N MACHINE", "with a capture: N more machines like this one; repeatable", shortest=2),
    Option("remove", "N MACHINE", "and N fewer of those so named, with * and ?; N may be `all`", shortest=3),
)


def scenario_of(arguments: Arguments, wanted: str) -> str:
    """The one scenario file, or the capture that stands for one."""
    folder = arguments.get("from")
    if len(arguments.words) != (0 if folder else 1):
        raise InputError(wanted)
    if folder:
        from matchmaker.capture.folder import open_folder

        open_folder(folder)
    return folder or arguments.words[0]


def settings_given(arguments: Arguments) -> dict[str, str]:
    """A change to a captured pool is a setting too: load, add:MACHINE or remove:MACHINE."""
    settings = dict(map(setting, arguments.all("set")))
    for given in arguments.given:
        if given.name in ("load", "add", "remove"):
            settings[":".join([given.name, *given.values[1:]])] = given.values[0]
    return settings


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
