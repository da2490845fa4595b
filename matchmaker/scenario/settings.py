"""Settings that are given one by one, as with `-set`, and so pass no lint."""

from collections.abc import Iterable, Iterator

from classad.config.knobs import knobs
from classad.config.knobs.names import find_name
from classad.diagnostics import Diagnostic, nearest


def misspelt_settings(names: Iterable[str]) -> Iterator[Diagnostic]:
    """A slip would otherwise look like a change that makes no difference."""
    for name in names:
        if not find_name(name) and (meant := nearest(name, [knob.name for knob in knobs().values()], 0.85)):
            message = f"{name} is no setting that the pool reads; did you mean {meant}?"
            yield Diagnostic(message, None, "warning", "misspelt")
