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
_DYNAMIC: Final = re.compile(r"(.+)[_.]([1-9][0-9]{0,4})")
_IDENTIFIER: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def split_name(name: str) -> tuple[str, str]:
    """A slot's label, and its startd's name. A machine of one slot may have no label."""
    label, at, startd = name.partition("@")
    return (label, startd) if at else ("slot1", name)


def parent_of(name: str) -> tuple[str, int] | None:
    """`slot1_2@host` is number 2 of `slot1@host`, and so is the old `slot1.2@host`. A label will do too."""
    label, at, startd = name.partition("@")
    parts = _DYNAMIC.fullmatch(label)
    return (parts[1] + at + startd, int(parts[2])) if parts else None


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
        if (parts := parent_of(key)) and (parent := known.get(parts[0])) and parent[1]:
            raise _clash(f"a dynamic slot of {parent[0]} would also be named {label}", location)
        for cut in re.finditer("_", key):
            if crossed and (shorter := known.get(key[: cut.start()])):
                raise _clash(f"the attributes of {shorter[0]} and {label} could share a name", location)


def _clash(message: str, location: Location | None) -> InputError:
    fix = "use a prefix with no digits"
    return InputError(Diagnostic(message, location, code="cross-slot-name", fix=fix))


def cross_names(label: str, attributes: Iterable[str]) -> dict[str, str]:
    """The key and spelling under which every slot has each of these attributes of one slot."""
    return {fold(name): name for name in [joined(label, attribute) for attribute in attributes]}


def copied_attribute(name: str, labels: Iterable[str]) -> str | None:
    """`State`, if the name is `slot1_State`, `slot1_2_State` or the old `slot1.2_State` and slot1 a label."""
    parts = re.fullmatch(rf"(?i:{'|'.join(labels)})(?:[_.][0-9]+)?_([A-Za-z_]\w*)", name)
    return parts[1] if parts else None


def cross_name_pattern(labels: Iterable[str], attributes: Mapping[str, str]) -> re.Pattern[str]:
    """Matches the key of any attribute that these slots, or their dynamic slots, may publish."""
    slots, keys = "|".join(map(fold, labels)), "|".join(attributes)
    return re.compile(f"(?:{slots})(?:_[0-9]+)?_(?:{keys})")
