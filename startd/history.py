"""A machine's last few minutes, so that an ad need not be built until someone reads it.

The collector has each slot's ad as it was when last sent, which is up to an UPDATE_INTERVAL ago, and most ads
are replaced unread. So nothing is built for an update. At the end of each second in which a slot changed, its
changing fields are noted as a tuple, and `rewound` puts older ones back for as long as an ad is built.

Say slot1 was last sent at second 100, and at 130 the job in slot1_1 exited. Rewound to 100, slot1_1 is Busy
again, and slot1's TotalLoadAvg and ChildActivity come out as the collector has them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from startd.claim import NO_CLAIM

if TYPE_CHECKING:
    from startd.machine import Machine
    from startd.slot import Slot

_Values: TypeAlias = tuple[Any, ...]
_Undo: TypeAlias = "list[tuple[_Fields, object, _Values]]"
Image: TypeAlias = tuple[_Values, _Values]  # of a slot and its claim


class _Fields:
    """The fields that an ad is built from, and that change. Their values never do."""

    def __init__(self, names: str) -> None:
        self.names = names.split()
        self.of = attrgetter(*self.names)

    def put(self, owner: object, values: _Values, undo: _Undo) -> None:
        undo.append((self, owner, present := self.of(owner)))
        for name, value, now in zip(self.names, values, present, strict=True):
            if value is not now:
                setattr(owner, name, value)


_SLOT: Final = _Fields(
    """cpus memory disk custom free_devices entered_state entered_activity phase state activity
    claim waiting times latches"""
)
_CLAIM: Final = _Fields(
    """job rank activations job_start since running suspended job_run_time job_suspend_time run_time
    suspend_time retirement pledged_vacate_time accepted_while_draining"""
)
_NO_CLAIM: Final = _CLAIM.of(NO_CLAIM)
_STATISTICS: Final = _Fields(
    "starts by_rank by_priority recent_starts recent_by_rank recent_by_priority tallies older"
)
_SLOTS: Final = _Fields("slots roots")  # `attrgetter` gives a tuple only for two names or more
_PHASE: Final = _Fields("phase state")
_CHILDREN: Final = _Fields("children changed")


class History:
    def __init__(self, first: int, span: int) -> None:
        self.first, self.span = first, span  # it cannot go back before `first`, nor further than `span`
        self.latest = first  # the last second in which anything changed
        self.changed: dict[Slot, Image | None] = {}  # in that second while it lasts, as each was before
        self._statistics: _Values = ()  # the rest of a machine changes only as all its ads are sent
        self._log: list[tuple[int, dict[Slot, Image | None], _Values]] = []

    def end_second(self, machine: Machine) -> None:
        log, second = self._log, self.latest
        for slot in self.changed:
            if slot.phase:  # a deleted slot never changes again
                claim = slot.claim
                slot.image = _SLOT.of(slot), _NO_CLAIM if claim is NO_CLAIM else _CLAIM.of(claim)
            else:
                slot.image = None
        if second > self.first:
            log.append((second, self.changed, self._statistics))
            while log[0][0] <= second - self.span:
                del log[0]
        self.changed, self._statistics = {}, _STATISTICS.of(machine.statistics)

    @contextmanager
    def rewound(self, machine: Machine, second: int) -> Iterator[None]:
        """The machine as it was at the end of that second. Only read it."""
        slots: dict[Slot, Image | None] = {}
        statistics: _Values = ()
        for changed_at, changed, before in (
            (self.latest, self.changed, self._statistics),
            *reversed(self._log),
        ):
            if changed_at <= max(second, self.first):
                break
            slots.update(changed)
            statistics = before
        undo: _Undo = []
        present, machine.env.now = machine.env.now, second
        try:
            if slots:
                _STATISTICS.put(machine.statistics, statistics, undo)
                _put_back(machine, slots, undo)
                machine.cross.forget(slots)
            yield
        finally:
            for fields, owner, values in reversed(undo):
                fields.put(owner, values, [])
            machine.cross.forget(slots)
            machine.env.now = present


def _put_back(machine: Machine, slots: dict[Slot, Image | None], undo: _Undo) -> None:
    came_or_went = False
    for slot, image in slots.items():
        exists = bool(slot.phase)
        if image:
            _SLOT.put(slot, image[0], undo)
            _CLAIM.put(slot.claim, image[1], undo)
        else:  # not yet born
            _PHASE.put(slot, ("", None), undo)
        came_or_went = came_or_went or exists != bool(slot.phase)
    if came_or_went:
        then = {slot.name: slot for slot in (*machine.slots.values(), *slots) if slot.phase}
        _SLOTS.put(machine, (then, machine.roots), undo)
        for parent in slots:
            if parent.family:
                children = {slot.sub_number: slot for slot in then.values() if slot.parent is parent}
                _CHILDREN.put(parent.family, (children, parent.family.changed), undo)
