"""The names of slots, and of the attributes that STARTD_SLOT_ATTRS makes from them.

A slot's label begins both, so a label that is an identifier gives names that any expression can read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Final

from classad.diagnostics import Diagnostic, InputError, Location
from classad.values import fold

CROSS_SLOT_KNOBS: Final = ("STARTD_SLOT_ATTRS", "STARTD_SLOT_EXPRS", "SYSTEM_STARTD_SLOT_ATTRS")
_IDENTIFIER: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def joined(*parts: str | int) -> str:
    """`slot1_2` from a partitionable slot and a number, and `slot1_2_State` from that and an attribute."""
    return "_".join(map(str, parts))


def as_identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", text)


def require_identifier(text: str, what: str, location: Location | None) -> None:
    if not _IDENTIFIER.fullmatch(text):
        message = (
            f"{what} {text!r} is not an identifier, so no expression could name the attributes made from it"
        )
        raise InputError(
            Diagnostic(message, location, code="cross-slot-name", fix=f"write {as_identifier(text)}")
        )


def require_distinct(slots: Iterable[tuple[str, bool, Location | None]], crossed: bool) -> None:
    """Refuse labels that two slots, or two slots' attributes, could come to share.

    Each slot is its label, whether it is partitionable, and where its prefix is set.
    """
    known: dict[str, tuple[str, bool, Location | None]] = {}
    for slot in slots:
        if other := known.get(fold(slot[0])):
            raise _clash(f"two slots would be named {slot[0]}", slot[2] or other[2])
        known[fold(slot[0])] = slot
    for key, (label, _, location) in known.items():
        for cut in re.finditer("_", key):
            shorter = known.get(key[: cut.start()])
            if shorter and shorter[1] and key[cut.end() :].isdigit():
                raise _clash(f"a dynamic slot of {shorter[0]} would also be named {label}", location)
            if shorter and crossed:
                raise _clash(f"the attributes of {shorter[0]} and {label} could share a name", location)


def _clash(message: str, location: Location | None) -> InputError:
    fix = "use a prefix with no digits"
    return InputError(Diagnostic(message, location, code="cross-slot-name", fix=fix))


def cross_name_pattern(labels: Iterable[str], attributes: Mapping[str, str]) -> re.Pattern[str]:
    """Matches the key of any attribute that these slots, or their dynamic slots, may publish.

    Its groups are the label and the dynamic slot's number.
    """
    slots, keys = "|".join(map(fold, labels)), "|".join(attributes)
    return re.compile(f"({slots})(?:_([0-9]+))?_(?:{keys})")
