"""Regular expressions that users write in files, with their faults reported at that place."""

from classad.config.text import Text
from classad.values import from_bytes, to_bytes


def search(pattern: Text, subject: str, ignore_case: bool = False) -> list[str]:
    """The first match and its groups, or nothing."""
    from classad.functions.arguments import BadArgument
    from classad.functions.pcre import compiled

    data = to_bytes(subject)
    try:
        found = compiled(pattern.text, "i" * ignore_case).find(data)
    except BadArgument as refusal:
        raise pattern.error(str(refusal)) from None
    return [from_bytes(data[start:end]) for start, end in found[0]] if found else []
