"""The attributes of a slot that change (manual: "Machine ClassAd Attributes"), worked out when read.

What moves with the clock alone is an expression over `time()`, so that a horizon can be found for a policy
that reads it. `published` turns those into numbers.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, product
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad, Attributes, as_expr
from classad.evaluate import evaluate
from classad.horizon import start_of
from classad.memo import MORE, Getter
from classad.references import reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.values import LITERAL_TYPES, UNDEFINED, Value, fold
from startd import states
from startd.resources import Resource
from startd.statistics import NOW, PROBES, recent, since, until

if TYPE_CHECKING:
    from startd.settings import Settings
    from startd.slot import Slot
    from startd.slot_config import SlotConfig

TYPE_ATTRS: Final[dict[str, dict[str, Expr]]] = {
    "Static": {"SlotType": "Static"},
    "Partitionable": {"SlotType": "Partitionable", "PartitionableSlot": True, "PslotRollupInformation": True},
    "Dynamic": {
        "SlotType": "Dynamic",
        "DynamicSlot": True,
        "IsSplittable": True,
        "PslotRollupInformation": True,
    },
}
_IDENTITY: Final[dict[str, Getter]] = {
    "Name": "name",
    "Machine": "machine.name",
    "SlotID": "number",
    "Cpus": "cpus",
    "Memory": "memory",
    "Disk": "disk",
    "TotalSlotCpus": "size.cpus",
    "TotalSlotMemory": "size.memory",
    "TotalSlotDisk": lambda slot: float(slot.size.disk),
}
_INSTANTS: Final[dict[str, Getter]] = {
    "EnteredCurrentState": "entered_state",
    "EnteredCurrentActivity": "entered_activity",
    "JobStart": "claim.job_start",
    "LastDrainStartTime": "machine.drain_started",
    "LastDrainStopTime": "machine.drain_stopped",
}
_OF_THE_CLAIM: Final[dict[str, Getter]] = {
    "CurrentRank": "claim.rank",
    "RemoteUser": "claim.client.user",
    "RemoteOwner": "claim.client.user",
    "RemoteProject": "claim.client.project",
    "RemoteScheddName": "claim.client.schedd",
    "AccountingGroup": "claim.client.accounting_group",
    "RemoteGroup": "claim.client.group",
    "RemoteNegotiatingGroup": "claim.client.negotiating_group",
    "RemoteAutoregroup": "claim.client.autoregroup",
    "ConcurrencyLimits": "claim.client.limits",
    "AcceptedWhileDraining": "claim.accepted_while_draining",
    "PreemptingUser": "waiting.client.user",
    "PreemptingOwner": "waiting.client.owner",
    "PreemptingAccountingGroup": "waiting.client.accounting_group",
    "PreemptingConcurrencyLimits": "waiting.client.limits",
    "PreemptingRank": lambda slot: slot.waiting.rank if slot.has_preempting_claim() else None,
}
_CHILD_ATTRS: Final = (
    *("Name", "DSlotId", "CurrentRank", "RemoteUser", "RemoteOwner", "AccountingGroup", "State", "Activity"),
    *("EnteredCurrentState", "RetirementTimeRemaining", "Cpus", "Memory", "Disk"),
)


def _job_id(slot: Slot) -> str | None:
    job = slot.claim.job.ad
    return None if slot.claim.job_start is None else f"{job.expr('clusterid')}.{job.expr('procid')}"


def _total(total: str, counts_while: str, slot: Slot) -> Expr | None:
    """TotalJobRunTime and its like."""
    claim = slot.claim
    seconds: int = getattr(claim, total)
    return since(claim.since - seconds) if getattr(claim, counts_while) else seconds or None


def _retirement_left(slot: Slot) -> Expr:
    claim = slot.claim
    left = claim.retirement and claim.retirement_left(claim.since)
    if not (left and claim.running):
        return left
    return until(claim.since + left)


def _time_in(phase: str, slot: Slot) -> Expr | None:
    seconds = slot.times.get(phase, 0)
    return since(slot.entered_activity - seconds) if slot.phase == phase else seconds or None


def load(slot: Slot) -> float:
    return float(slot.cpus) if slot.claim.running else 0.0


def _total_load(slot: Slot) -> float:
    return float(sum([other.cpus for other in slot.machine.slots.values() if other.claim.running]))


def _statistic(name: str, slot: Slot) -> Expr | None:
    return slot.machine.statistics.attribute(name, slot.machine.env.now)


def _recent(kinds: str, slot: Slot) -> Expr:
    return recent(*[getattr(slot.machine.statistics, kind) for kind in kinds.split()])


def _idle(connected: str, slot: Slot) -> Expr:
    """A slot that is not connected to the keyboard, or to the console, never notices the owner."""
    machine = slot.machine
    return (
        machine.keyboard_idle
        if slot.number <= getattr(machine.settings, connected)
        else machine.no_keyboard_idle
    )


def _of_probes(probes: Iterable[str]) -> dict[str, Getter]:
    names = map("".join, product(("", "Recent"), probes, ("Count", "Avg", "Min", "Max")))
    return {name: partial(_statistic, name) for name in names}


_OF_THE_MACHINE: Final[dict[str, Getter]] = {
    "TotalSlots": lambda slot: len(slot.machine.slots),
    "TotalLoadAvg": _total_load,
    "TotalCondorLoadAvg": _total_load,
    "JobStarts": "machine.statistics.starts",
    "RecentJobStarts": partial(_recent, "recent_starts"),
    "RecentJobPreemptions": partial(_recent, "recent_by_rank recent_by_priority"),
    "RecentJobRankPreemptions": partial(_recent, "recent_by_rank"),
    "RecentJobUserPrioPreemptions": partial(_recent, "recent_by_priority"),
    "JobPreemptions": "machine.statistics.preemptions",
    "JobRankPreemptions": "machine.statistics.by_rank",
    "JobUserPrioPreemptions": "machine.statistics.by_priority",
}
_CLOCKS: Final[dict[str, Getter]] = {
    "MyCurrentTime": lambda slot: NOW,
    "ClockMin": "machine.clock_min",
    "ClockDay": "machine.clock_day",
    "KeyboardIdle": partial(_idle, "keyboard_slots"),
    "ConsoleIdle": partial(_idle, "console_slots"),
}
_TOTALS: Final[dict[str, Getter]] = {
    "TotalJobRunTime": partial(_total, "job_run_time", "running"),
    "TotalClaimRunTime": partial(_total, "run_time", "running"),
    "TotalJobSuspendTime": partial(_total, "job_suspend_time", "suspended"),
    "TotalClaimSuspendTime": partial(_total, "suspend_time", "suspended"),
    **{"TotalTime" + phase.replace("/", ""): partial(_time_in, phase) for phase in states.POLICY if phase},
}
_COMMON: Final[dict[str, Getter]] = {
    **_IDENTITY,
    **_INSTANTS,
    **_OF_THE_CLAIM,
    **_OF_THE_MACHINE,
    "State": "state",
    "Activity": "activity",
    **_CLOCKS,
    "LoadAvg": load,
    "CondorLoadAvg": load,
    "JobId": _job_id,
    "RetirementTimeRemaining": _retirement_left,
    **_TOTALS,
    "Draining": lambda slot: slot.is_draining or None,
    "DrainingRequestId": lambda slot: slot.machine.drain and str(slot.machine.drains),
    "DrainReason": lambda slot: slot.machine.drain and slot.machine.drain.reason,
}


def _expected_completion(graceful: bool, slot: Slot) -> int:
    return int(
        slot.machine.env.now + max(_time_to_stop(graceful, other) for other in slot.machine.slots.values())
    )


def _expected_badput(graceful: bool, slot: Slot) -> int:
    now, slots = slot.machine.env.now, slot.machine.slots.values()
    return int(
        sum(other.cpus * (other.claim.job_age(now) + _time_to_stop(graceful, other)) for other in slots)
    )


def _time_to_stop(graceful: bool, slot: Slot) -> int:
    claim = slot.claim
    left = claim.retirement_left(slot.machine.env.now) if graceful else 0
    return 0 if claim.job_start is None else max(left, claim.pledged_vacate_time)


# The daemon and the collector add these on the way out, so no policy sees them when the startd judges.
PUBLISHED_ONLY: Final[dict[str, Getter]] = {
    "DaemonStartTime": "machine.started",
    "DaemonLastReconfigTime": "machine.started",
    "LastHeardFrom": lambda slot: NOW,
    "ExpectedMachineGracefulDrainingCompletion": partial(_expected_completion, True),
    "ExpectedMachineQuickDrainingCompletion": partial(_expected_completion, False),
    "ExpectedMachineGracefulDrainingBadput": partial(_expected_badput, True),
    "ExpectedMachineQuickDrainingBadput": partial(_expected_badput, False),
}
_NO_CLOCKS: Final = LITERAL_TYPES | {nodes.List, nodes.Record}
STAMPS: Final = frozenset(map(fold, _INSTANTS))
FIXED: Final = frozenset(map(fold, (*_IDENTITY, "DSlotId", "DaemonStartTime")))  # while a claim lasts
ONLY_IF_CLAIMED: Final = frozenset(map(fold, (*_OF_THE_CLAIM, "JobStart", "JobId", "TotalJobRunTime"))) - {
    "currentrank",
    "acceptedwhiledraining",
}
# What may be an expression over `time()`, apart from those that tell of other slots.
CLOCKED: Final = frozenset(map(fold, (*_CLOCKS, *_TOTALS, "LastHeardFrom")))
# What tells of a slot's claim, its state or the time, and not of what it is.
PASSING: Final = frozenset(
    map(
        fold,
        (
            *_COMMON.keys() - _IDENTITY,
            *_of_probes(PROBES),
            *PUBLISHED_ONLY,
            "NumDynamicSlots",
            "NumDynamicSlotsTime",
        ),
    )
)
# What a change to one slot can change in the others.
MACHINE_WIDE: Final = frozenset(map(fold, _OF_THE_MACHINE | _of_probes(PROBES))) | {
    fold(name) for name in PUBLISHED_ONLY if name.startswith("Expected")
}
# What a claim can change in its own slot or in the others, at once.
MOVED_BY_CLAIMS: Final = MACHINE_WIDE.union(map(fold, _COMMON)).difference(
    map(fold, (*_IDENTITY, *_CLOCKS, "LoadAvg", "CondorLoadAvg"))
)
_SAME_IN_EVERY_SLOT: Final = MACHINE_WIDE.union(map(fold, (*_CLOCKS, *PUBLISHED_ONLY))) - {
    "keyboardidle",
    "consoleidle",
}


def getters(settings: Settings, slot_type: str, base: Ad) -> dict[str, Getter]:
    """How each changing attribute is found, by its name."""
    table = _COMMON | _of_probes(settings.probes)
    known = set(map(fold, table))
    copied = {"globaljobid": "GlobalJobId", **settings.job_attrs}
    table |= {name: partial(from_job, key) for key, name in copied.items() if key not in known}
    for index, resource in enumerate(settings.resources):
        table |= _of_resource(index, resource)
    for key, name in settings.latches.items():
        table[f"{name}Time"] = partial(_latch, name, 1)
        if isinstance(base.expr(key), Node):
            table[f"{name}Value"] = partial(_latch, name, 0)
    if slot_type == "Dynamic":
        table |= {"DSlotId": "sub_number", "ParentSlotId": "number"}
    if slot_type == "Partitionable":
        rolled_up = (
            *_CHILD_ATTRS,
            *(each.name for each in settings.resources),
            *settings.child_attrs.values(),
        )
        table |= {
            f"Child{name}": partial(_of_children, fold(name)) for name in rolled_up if settings.rolls_up
        }
        table |= {
            "NumDynamicSlots": lambda slot: len(slot.family.children),
            "NumDynamicSlotsTime": "family.changed",
        }
    return {**table, **settings.captured(slot_type)} if settings.captured else table


def when_empty(settings: Settings) -> dict[str, Getter]:
    """The getters, by key, that give a partitionable slot all its resources back."""
    table: dict[str, Getter] = {key: f"size.{key}" for key in ("cpus", "memory", "disk")}
    for index, resource in enumerate(settings.resources):
        table[resource.key] = _of_resource(index, resource)[f"TotalSlot{resource.name}"]
        if resource.devices:
            table[f"available{resource.key}"] = partial(_available, "devices", index)
    return table


def _available(which: str, index: int, slot: Slot) -> Expr:
    return nodes.List(tuple(nodes.Reference(device.attribute) for device in getattr(slot, which)[index]))


def shown_job(slot: Slot) -> Ad:
    """A claim's first job shows only as it starts, which is after the slot's leftovers have been claimed."""
    return slot.claim.job.ad if slot.claim.activations else EMPTY


def from_job(key: str, slot: Slot) -> Expr | None:
    return shown_job(slot).expr(key)


def _latch(name: str, part: int, slot: Slot) -> int | None:
    return slot.latches[name][part] if slot.latches and name in slot.latches else None


def _of_resource(index: int, resource: Resource) -> dict[str, Callable[[Slot], Expr | None]]:
    name = resource.name
    table: dict[str, Callable[[Slot], Expr | None]] = {
        name: lambda slot: slot.custom[index],
        f"TotalSlot{name}": lambda slot: slot.size.custom[index],
    }
    if resource.devices:
        table[f"Assigned{name}"] = lambda slot: ",".join(device.id for device in slot.devices[index]) or None
        table[f"Available{name}"] = partial(_available, "free_devices", index)
    return table


def _of_children(key: str, slot: Slot) -> Expr:
    children = slot.children()
    exprs: list[Expr | None] = []
    for slot_config, alike in groupby(children, attrgetter("slot_config")):
        exprs += slot_config.internal_ad.get_each(list(alike), key)
    if not LITERAL_TYPES.issuperset(map(type, exprs)):
        exprs = [as_expr(value_in(child, expr)) for child, expr in zip(children, exprs, strict=True)]
    return nodes.List(tuple(exprs))  # type: ignore[arg-type]


def value_in(slot: Slot, expr: Expr | None) -> Value:
    """An attribute's value in the ad in which the startd judges, with no job."""
    if not isinstance(expr, Node):
        return UNDEFINED if expr is None else expr
    ad = EMPTY if is_clocked(expr) else slot.slot_config.internal_ad.ad(slot)
    return evaluate(expr, ad, None, slot.machine.env)


def is_clocked(expr: Expr | None) -> bool:
    """Whether it reads the clock and nothing else."""
    found = reads(expr) if isinstance(expr, Node) else None
    return bool(found and found.clock and not (found.bare or found.my or found.target or found.unknown))


def seen(slot: Slot) -> Attributes:
    return slot.machine.cross.seen_by(slot)


def fresh(slot: Slot) -> Attributes:
    return slot.machine.cross.fresh()


def recalled(key: str, slot: Slot) -> Expr | None:
    return slot.claim.first_attrs.get(key)


def advertised(slot: Slot, keys: list[str] | None = None) -> Ad:
    """The ad for the collector, with these changing attributes or all, and its clocks still running."""
    form = slot.slot_config.published_ad
    ad = form.ad(slot) if keys is None else form.completed(slot, form.ad(slot, keys))
    if slot.state == "Preempting":
        ad.attrs["requirements"] = False
    return ad


def published(slot: Slot, keys: list[str] | None = None) -> Ad:
    """The ad as `condor_status -long` prints it."""
    return with_numbers(slot, advertised(slot, keys))


def with_numbers(slot: Slot, ad: Ad) -> Ad:
    """A new ad of this slot, with the clocks that the startd counts stopped at the present."""
    attrs, machine = ad.attrs, slot.machine
    names = ChainMap(machine.names, ad.names) if machine.names else ad.names  # type: ignore[arg-type]
    if _NO_CLOCKS.issuperset(map(type, attrs.values())):
        return Ad(attrs, ad.base, names)
    for key, expr in [item for item in attrs.items() if type(item[1]) not in _NO_CLOCKS]:
        if machine.cross.copies_a_clock(slot, key):
            if (start := start_of(expr)) is not None:
                attrs[key] = machine.env.now - start  # the usual case, which is new for each slot
            elif is_clocked(expr):
                attrs[key] = as_expr(evaluate(expr, EMPTY, None, machine.env))
                if attrs[key] is UNDEFINED:
                    del attrs[key]
    return Ad(attrs, ad.base, names)


def all_published(slots: Iterable[Slot]) -> Iterator[Ad]:
    """The same for one machine's slots. What they have in common is worked out once, and shared."""
    slot_configs: dict[SlotConfig, tuple[list[str], Ad]] = {}
    slots = list(slots)
    counts = Counter(slot.slot_config for slot in slots)
    for slot in slots:
        slot_config = slot.slot_config
        if counts[slot_config] <= 2:  # sharing would take more memory than it saves
            yield published(slot)
            continue
        if slot_config not in slot_configs:
            own = [key for key in slot_config.published_ad.getters if key not in _SAME_IN_EVERY_SLOT]
            shared = [key for key in slot_config.published_ad.getters if key in _SAME_IN_EVERY_SLOT]
            common = published(slot, [*shared, MORE])
            apart = {*own, *slot.device_ads(), "requirements"}
            attrs = {key: expr for key, expr in common.attrs.items() if key not in apart}
            slot_configs[slot_config] = own, Ad(common.base | attrs, names=common.names)
        own, common = slot_configs[slot_config]
        yield Ad(published(slot, [*own, *slot.device_ads()]).attrs, common.attrs, common.names)
