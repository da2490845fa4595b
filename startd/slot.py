"""One slot: its resources, its claim, and the values of its policies."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from attrs import Factory, define

from classad.syntax.nodes import Expr
from classad.values import Value, as_int, fold
from startd.claim import NO_CLAIM, Claim
from startd.names import joined
from startd.resources import Device, Size

if TYPE_CHECKING:
    from startd.history import Image
    from startd.machine import Machine
    from startd.slot_config import SlotConfig

Devices = tuple[tuple[Device, ...], ...]  # for each custom resource
NEVER: Final = math.inf
_NO_TIMES: Final[Mapping[str, int]] = {}


@define(eq=False)
class Slot:
    machine: Machine
    slot_config: SlotConfig
    label: str  # the name up to the @
    name: str
    number: int
    size: Size
    cpus: int  # this and the next four are what a partitionable slot has left
    memory: int
    disk: int
    custom: tuple[int, ...]
    free_devices: Devices
    devices: Devices
    entered_state: int
    entered_activity: int
    parent: Slot | None = None
    sub_number: int | None = None
    family: Family | None = None  # of a partitionable slot
    phase: str = ""  # "State/Activity"; empty before its birth and after its deletion
    state: str | None = "Owner"
    activity: str | None = "Idle"
    claim: Claim = NO_CLAIM
    waiting: Claim = NO_CLAIM  # the preempting claim
    due: float = NEVER  # no rule can come to apply sooner, unless something changes
    ad_age: int = 0  # the number of cross-slot refreshes before its ad was last built anew
    sent: int = 0  # the last second in which its ad was sent, leaving aside the periodic updates
    changed: int = 0  # the last second in which its ad changed, sent or not
    image: Image | None = None  # as it was at the end of that second
    times: Mapping[str, int] = _NO_TIMES  # seconds in each earlier phase
    latches: Mapping[str, tuple[int | None, int]] | None = None  # each one's value, and when that changed
    lingers: bool = False  # its resources go to a larger job before it has gone (pslot-preemption-over-time)
    facts: object = None  # of a captured slot: the attributes that are its own (`alike.py`)
    # And its EnteredCurrentActivity, LoadAvg and CondorLoadAvg in the dump.
    measured: tuple[int, Expr | None, Expr | None] | None = None

    @property
    def is_claimed(self) -> bool:
        return self.claim is not NO_CLAIM

    @property
    def is_draining(self) -> bool:
        return self.machine.drain is not None

    def ask(self, policy: str) -> tuple[Value, float]:
        """A policy's value for the present job, and the first second at which the clock could change it."""
        slot_config = self.slot_config
        constant = slot_config.constants.get(policy)
        if constant is not None:
            return constant, NEVER
        env, job, parts = self.machine.env, self.claim.job, slot_config.in_two_parts.get(policy)
        quick = parts.unless_true(self, job, env) if parts and self.machine.shortcuts else None
        value, lasts = quick or slot_config.internal_ad.ask(slot_config.policies[policy], self, job, env)
        return value, env.now + lasts

    def device_ads(self) -> dict[str, Expr]:
        """The nested ads of its devices, by key."""
        return {
            fold(each.attribute): each.properties
            for some in self.devices
            for each in some
            if each.is_published
        }

    def has_preempting_claim(self) -> bool:
        return self.waiting is not NO_CLAIM

    def in_retirement(self) -> bool:
        return self.waiting is not NO_CLAIM or not self.claim.may_unretire or self.machine.drain is not None

    def promised_retirement(self) -> tuple[int, float]:
        """In seconds, with its deadline as in `ask`. A job may ask for less than the machine offers."""
        value, until = self.ask("MaxJobRetirementTime")
        if not (offered := as_int(value)):
            return 0, until
        asked, asked_until = self.ask("job's retirement")
        return min(offered, as_int(asked, offered)), min(until, asked_until)

    def wanted_vacate_time(self) -> tuple[int, float]:
        asked, until = self.ask("job's vacate time")
        return as_int(asked, self.claim.pledged_vacate_time), until

    def vacate_time(self) -> int:
        """A job gets more than the machine's vacate time only out of its retirement."""
        claim = self.claim
        if claim.job_start is None:
            return 0
        most = max(claim.pledged_vacate_time, claim.retirement_left(self.machine.env.now))
        return min(self.wanted_vacate_time()[0], most)

    def carve(self, size: Size, devices: Devices) -> Slot:
        """Give part of a partitionable slot to a new dynamic slot, which takes the lowest free number."""
        family, now = self.family, self.machine.env.now
        assert family
        while family.lingering and family.lingering[0][0] < now:
            heapq.heappush(family.free_numbers, family.lingering.pop(0)[1])
        number = heapq.heappop(family.free_numbers) if family.free_numbers else len(family.names) + 1
        if number > len(family.names):
            label = joined(self.label, number)
            family.names.append((label, f"{label}@{self.machine.name}"))
        label, name = family.names[number - 1]
        cpus, memory, disk, custom = size
        family.children[number] = child = Slot(
            self.machine, self.slot_config.child, label, name, self.number, size,
            cpus, memory, disk, custom, devices, devices, now, now, self, number,
        )  # fmt: skip
        self._add(child, -1)
        return child

    def absorb(self, child: Slot) -> None:
        family = self.family
        assert family and child.sub_number
        del family.children[child.sub_number]
        if child.lingers:
            family.lingering.append((self.machine.env.now, child.sub_number))
        else:
            heapq.heappush(family.free_numbers, child.sub_number)
        self._add(child, 1)

    def _add(self, child: Slot, sign: int) -> None:
        assert self.family
        self.family.changed = self.machine.env.now
        self.cpus += sign * child.cpus
        self.memory += sign * child.memory
        self.disk += sign * child.disk
        if self.custom:
            self.custom = tuple(
                own + sign * part for own, part in zip(self.custom, child.custom, strict=True)
            )
            self.free_devices = tuple(
                tuple(device for device in every if (device in free) != (device in moved))
                for every, free, moved in zip(self.devices, self.free_devices, child.devices, strict=True)
            )

    def children(self) -> list[Slot]:
        children = self.family.children if self.family else {}
        return [*map(children.__getitem__, sorted(children))]


@define(eq=False)
class Family:
    """The dynamic slots of a partitionable slot."""

    changed: int
    children: dict[int, Slot] = Factory(dict)
    free_numbers: list[int] = Factory(list)  # a heap
    lingering: list[tuple[int, int]] = Factory(list)  # numbers that are free after that second
    names: list[tuple[str, str]] = Factory(list)  # the label and name for each number used so far
