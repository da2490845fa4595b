"""Putting a new startd into the state that a real one's slot ads show."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from operator import add, sub
from typing import Final

from classad.ad import Ad
from classad.memo import SignedJob, Subject
from classad.values import as_float, as_str, fold
from classad.vocabulary import VANILLA
from startd import claim as causes
from startd import states
from startd.claim import NO_JOB, Claim, Client
from startd.claim_checks import TERMS
from startd.dumped import Found, devices_of, number, size_of
from startd.machine import Drain, Machine
from startd.resources import Size
from startd.slot import Devices, Slot
from startd.startd import Startd
from startd.statistics import since

_DAY: Final = 24 * 60  # minutes
_TIMES: Final = {phase: "totaltime" + fold(phase.replace("/", "")) for phase in states.POLICY if phase}
_SENDING: Final = 3  # seconds from a change to its ad, at most
_USAGE: Final = ("imagesize", "residentsetsize", "memoryusage")  # the startd hears of these first
_TO_IDLE_STATE: Final = {"Owner": states.OWNER_RETURNS, "Unclaimed": states.OWNER_LEAVES}
_FROM_BUSY: Final = {
    "Suspended": states.SUSPEND,
    "Retiring": states.PREEMPT,
    "Vacating": states.RETIREMENT_OVER,
    "Killing": states.KILL,
}


def zone_of(ad: Ad) -> tzinfo:
    """The machine's time zone, to a quarter of an hour, by its ClockMin."""
    minute, instant = ad.expr("clockmin"), ad.expr("mycurrenttime")
    if type(minute) is not int or type(instant) is not int:
        return UTC
    ahead = (minute - instant // 60 + 10 * 60) % _DAY - 10 * 60
    return timezone(timedelta(minutes=15 * round(ahead / 15)))


def is_claimed(ad: Ad) -> bool:
    return ad.expr("state") in ("Claimed", "Preempting")


def resume(startd: Startd, found: Sequence[Found]) -> list[tuple[Slot, Ad]]:
    """All but the claims. Returns each slot with its ad."""
    machine, first, now = startd.machine, found[0].ad, startd.env.now
    machine.advance(now)
    machine.started = min(now, number(first, "daemonstarttime", now))
    machine.timers.updates_from = _last_update(found, machine)
    machine.statistics.starts = number(first, "jobstarts")
    if "keyboardidle" in first:
        idle = since(_sent(first, machine) - number(first, "keyboardidle"))
        machine.keyboard_idle = machine.no_keyboard_idle = idle
    machine.drain_started = number(first, "lastdrainstarttime") or None
    machine.drain_stopped = number(first, "lastdrainstoptime") or None
    if any(each.ad.expr("draining") is True or each.ad.expr("state") == "Drained" for each in found):
        reason = as_str(first.expr("drainreason"), "by command")
        machine.drain = Drain(True, reason.startswith("Defrag"), reason, None)
    machine.reconfigure()
    pairs = []
    for slot, each in zip(machine.roots, found, strict=True):
        pairs += [(slot, each.ad), *_carve(slot, each.children)]
    for slot, ad in pairs:
        if slot.parent and not is_claimed(ad):
            machine.move(slot, states.BORN)
        if not is_claimed(ad):
            _rest(machine, slot, ad)
            _restore_times(slot, ad)
        machine.touch(slot)
    return pairs


def keep_beat(startd: Startd, ad: Ad) -> None:
    """For a machine that starts empty: its updates come when those of the real one did."""
    machine, timers = startd.machine, startd.machine.timers
    if started := number(ad, "daemonstarttime"):
        now = machine.env.now
        timers.updates_from = now - (now - started - machine.settings.update_offset) % timers.update_interval


def _sent(ad: Ad, machine: Machine) -> int:
    """When the collector got this ad. A dump whose ads are older than an update is taken as fresh."""
    now = machine.env.now
    sent = number(ad, "mycurrenttime") or number(ad, "lastheardfrom", now)
    return sent if now - machine.settings.update_interval < sent <= now else now


def _last_update(found: Sequence[Found], machine: Machine) -> int:
    """An ad that was sent well after its slot last changed shows it. Or else the timer has kept its beat."""
    for ad in [ad for each in found for ad in (each.ad, *each.children.values())]:
        changed = max(number(ad, "enteredcurrentactivity"), number(ad, "numdynamicslotstime"))
        sent = _sent(ad, machine)
        if changed and sent > changed + _SENDING and sent == number(ad, "mycurrenttime", sent):
            return sent
    return machine.started + machine.settings.update_offset - machine.settings.update_interval


def _carve(parent: Slot, children: dict[int, Ad]) -> Iterator[tuple[Slot, Ad]]:
    family, resources = parent.family, parent.machine.settings.resources
    if not (family and children):
        return
    nothing = Size.of([0] * len(parent.size.amounts())), devices_of([], resources)
    gaps = []
    for sub_number in range(1, max(children) + 1):
        if ad := children.get(sub_number):
            slot = parent.carve(size_of(ad, resources), devices_of([ad], resources))
            parent.machine.slots[slot.name] = slot
            yield slot, ad
        else:
            gaps.append(parent.carve(*nothing))
    for gap in gaps:
        parent.absorb(gap)


def _rest(machine: Machine, slot: Slot, ad: Ad) -> None:
    state = as_str(ad.expr("state"))
    if state == "Drained":
        machine.move(slot, states.DRAIN)
        if ad.expr("activity") == "Idle":
            machine.move(slot, states.DRAIN_COMPLETE)
    elif state in _TO_IDLE_STATE and state != slot.state:
        machine.move(slot, _TO_IDLE_STATE[state])


def _restore_times(slot: Slot, ad: Ad) -> None:
    now = slot.machine.env.now
    slot.entered_activity = min(now, number(ad, "enteredcurrentactivity", now))
    slot.measured = (slot.entered_activity, ad.expr("loadavg"), ad.expr("condorloadavg"))
    slot.entered_state = min(now, number(ad, "enteredcurrentstate", slot.entered_activity))
    slot.sent = sent = _sent(ad, slot.machine)
    if slot.family:
        slot.family.changed = number(ad, "numdynamicslotstime", now)
    for phase, key in _TIMES.items():
        seconds = number(ad, key) if key in ad else 0
        if phase == slot.phase:
            seconds -= sent - slot.entered_activity
        if seconds > 0:
            slot.times = {**slot.times, phase: seconds}


def withhold(slot: Slot, ad: Ad) -> Callable[[int], None] | None:
    """Take from a partitionable slot what went to dynamic slots that the dump lacks. Returns the undoing.

    Where it lacks none, the rest was never the slot's to give, as when its disk has filled up.
    """
    if slot.family is None:
        return None
    resources = slot.machine.settings.resources
    left = size_of(ad, resources)
    missing = [max(0, lack) for lack in map(sub, _left(slot), left.amounts())]
    if not any(missing):
        return None
    taken: Devices = tuple(
        tuple(sorted(free, key=lambda device: device.attribute not in str(ad.expr(f"available{each.key}"))))[
            has:
        ]
        for each, free, has in zip(resources, slot.free_devices, left.custom, strict=True)
    )

    def change(how: Callable[[int, int], int]) -> None:
        slot.cpus, slot.memory, slot.disk, slot.custom = Size.of(list(map(how, _left(slot), missing)))
        slot.free_devices = tuple(
            tuple(device for device in every if (device in free) != (device in moved))
            for every, free, moved in zip(slot.devices, slot.free_devices, taken, strict=True)
        )

    def give_back(now: int) -> None:
        slot.machine.advance(now)
        change(add)
        slot.machine.resize(slot)

    change(sub)
    return (
        give_back
        if number(ad, "numdynamicslots", len(slot.family.children) + 1) > len(slot.family.children)
        else None
    )


def _left(slot: Slot) -> tuple[int, ...]:
    return (slot.cpus, slot.memory, slot.disk, *slot.custom)


def stand_in(slot: Slot, ad: Ad) -> Ad:
    """The job of a claimed slot, as far as the slot's ad tells."""
    id = re.fullmatch(r"([0-9]{1,18})\.([0-9]{1,18})", as_str(ad.expr("jobid")))
    keys = ("globaljobid", "jobstart", *slot.slot_config.settings.job_attrs)
    known = {ad.spelling(key): expr for key in keys if (expr := ad.expr(key)) is not None}
    ids = {"ClusterId": int(id[1]) if id else 0, "ProcId": int(id[2]) if id else 0}
    requests = {"RequestCpus": slot.cpus, "RequestMemory": slot.memory, "RequestDisk": slot.disk}
    user = as_str(ad.expr("remoteowner") or ad.expr("remoteuser"))
    return Ad.of(
        {"Owner": user.partition("@")[0], "User": user, "JobUniverse": VANILLA, **ids, **requests, **known}
    )


def resume_claim(slot: Slot, ad: Ad, job: Subject | None) -> Claim:
    """The slot's claim, with the job that runs under it."""
    machine, now = slot.machine, slot.machine.env.now
    machine.advance(now)

    def text(key: str) -> str | None:
        return as_str(ad.expr(key)) or None

    client = Client(
        text("remoteuser") or text("remoteowner") or "nobody",
        text("remotescheddname") or text("clientmachine") or "",
        accounting_group=text("accountinggroup"),
        group=text("remotegroup"),
        negotiating_group=text("remotenegotiatinggroup"),
        autoregroup=ad.expr("remoteautoregroup") is True if "remoteautoregroup" in ad else None,
        limits=text("concurrencylimits"),
        project=text("remoteproject"),
    )
    claim = Claim(slot, client, NO_JOB, as_float(ad.expr("currentrank")))
    machine.begin_claim(slot, claim)
    machine.move(slot, states.CLAIM if slot.phase else states.CARVED)
    machine.note_first_ad(slot)
    if job:
        _resume_job(claim, ad, job)
    _restore_times(slot, ad)
    claim.began = slot.entered_state
    if job:
        claim.job_start = min(now, number(ad, "jobstart", slot.entered_activity))
        claim.job_suspend_time = number(ad, "totaljobsuspendtime")
        claim.since = max(claim.job_start, slot.sent)
        claim.job_run_time = max(0, claim.since - claim.job_start - claim.job_suspend_time)
        claim.run_time = max(claim.job_run_time, number(ad, "totalclaimruntime"))
        claim.retirement, _ = slot.promised_retirement()
    machine.touch(slot)
    return claim


def _resume_job(claim: Claim, ad: Ad, job: Subject) -> None:
    slot, machine, activity = claim.slot, claim.slot.machine, as_str(ad.expr("activity"))
    usage = ad.exprs(_USAGE)
    claim.job = SignedJob(Ad(job.ad.attrs | usage, job.ad.base, job.ad.names), job.signature)
    claim.activations, claim.since = 1, machine.env.now
    claim.pledged_vacate_time = slot.slot_config.internal_ad.ask(TERMS, slot, job, machine.env).vacate_time
    claim.running, claim.suspended = activity in ("Busy", "Retiring"), activity == "Suspended"
    claim.accepted_while_draining = ad.expr("acceptedwhiledraining") is True
    machine.move(slot, states.ACTIVATE)
    if activity == "Retiring" and machine.drain:
        machine.move(slot, states.RETIRE)
    elif activity in _FROM_BUSY:
        machine.move(slot, _FROM_BUSY[activity])
        if activity != "Suspended":
            claim.may_unretire, claim.cause = False, causes.PREEMPTED
