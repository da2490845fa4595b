"""What a startd reports of its slots."""

from __future__ import annotations

from typing import NamedTuple

from attrs import define


class Step(NamedTuple):
    """A state and activity that a slot entered, and why. Both are None when the slot is deleted."""

    state: str | None
    activity: str | None
    because: str
    expression: str = ""  # the text of the policy that decided it, if one did


@define
class SlotChange:
    """The steps that one slot took at one instant. It stays in the last. A run has few distinct paths."""

    time: int  # since the epoch
    slot: str
    path: tuple[Step, ...]
