"""The slots of a format-1 run at any second.

States come from the slots' changes, and a claim's owner and size from the jobs that ran under it. What never
changes, such as the policy, comes from the machine's ads at the end, or at a kept moment if it had left.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from attrs import Factory, define

from classad.ad import EMPTY, Ad
from classad.syntax.nodes import Expr
from classad.values import as_int, as_str
from classad.vocabulary import job_id
from matchmaker.runs import schema
from matchmaker.runs.format1.script import StoredScenario
from startd.names import parent_of

if TYPE_CHECKING:
    from classad.config import Config
    from matchmaker.runs.reading import StoredRun

# What 0.1.0 kept beside the fixed attributes, though it changes: the machine's counters and clocks.
_OF_THE_MOMENT: Final = re.compile(
    r"""(?x) totalslots | total(condor)?loadavg | (recent)?job(starts|.*preemptions|busytime.*|duration.*)
    | mycurrenttime | clock(min|day) | (keyboard|console)idle | daemon.*time | lastheardfrom
    | expectedmachine.*"""
)
_OF_THE_TYPE: Final = ("slottype", "partitionableslot", "dynamicslot")
_RESOURCES: Final = ("Cpus", "Memory", "Disk", "GPUs")
_UPDATE_INTERVAL, _CLASSAD_LIFETIME = 300, 900  # as 0.1.0 took them if they were not set
_Size = dict[str, int]


class _Attempt(NamedTuple):
    started: int
    owner: str
    submitter: str
    schedd: str
    size: _Size


@define
class _Slot:
    name: str
    born: int
    state: str = ""
    activity: str = ""
    entered_state: int = 0
    entered_activity: int = 0
    claimed: int | None = None  # when its claim began
    has_run: bool = False  # whether a job has started under that claim
    seen: int = 0  # the second as of which all this holds


@define
class _Machine:
    name: str
    joined: int
    size: _Size
    slots: dict[str, _Slot] = Factory(dict)
    silent_since: int | None = None


def slots_at(run: StoredRun, script: StoredScenario, config: Config, jobs: Sequence[Ad], t: int) -> list[Ad]:
    machines = {
        name: _Machine(name, at, dict(zip(_RESOURCES, size, strict=True)))
        for at, name, _, *size in run.rows(schema.MACHINE_EVENTS, "t <= ? AND event = 'joined'", (t,))
    }
    for name, began in script.silences(t, list(machines)):
        machines[name].silent_since = began
    heard = _follow(run, machines, t)
    maker = _AdMaker(run, script, jobs, t)
    shown = [each for each in heard if each.silent_since is None or t < _forgotten_at(each, config)]
    shown.sort(key=lambda machine: machine.silent_since is not None)
    return [ad for machine in shown for ad in maker.ads(machine)]


def _follow(run: StoredRun, machines: dict[str, _Machine], t: int) -> list[_Machine]:
    """Those that were in the pool, in the order in which their startds had started."""
    paths = defaultdict(list)
    for path, _, state, activity, because, _ in run.rows(schema.SLOT_PATHS):
        paths[path].append((state, activity, because))
    present: dict[str, _Machine] = {}
    for at, name, path in run.rows(schema.SLOT_CHANGES, "t <= ?", (t,)):
        machine = machines[name.partition("@")[2]]
        silent = machine.silent_since
        for state, activity, because in paths[path]:
            if silent is not None and (at > silent or (at == silent and "left the pool" in because)):
                break
            if state is None:
                del machine.slots[name]
                if not machine.slots:
                    del present[machine.name]
                continue
            present.setdefault(machine.name, machine)
            slot = machine.slots.setdefault(name, _Slot(name, at))
            if state != slot.state:
                slot.entered_state = at
                if state != "Preempting":
                    slot.claimed, slot.has_run = (at if state == "Claimed" else None), False
            slot.state, slot.activity, slot.entered_activity = state, activity, at
            slot.has_run |= activity == "Busy"
            slot.seen = t if silent is None else silent
    return list(present.values())


def _forgotten_at(machine: _Machine, config: Config) -> int:
    """When 0.1.0's collector dropped the ads of a silent machine."""
    assert machine.silent_since is not None
    interval, lifetime = (
        max(1, config.integer(knob)) if config.is_set(knob) else default
        for knob, default in (("UPDATE_INTERVAL", _UPDATE_INTERVAL), ("CLASSAD_LIFETIME", _CLASSAD_LIFETIME))
    )
    heard = machine.silent_since - (machine.silent_since - machine.joined) % interval
    return (heard // lifetime + 2) * lifetime


class _AdMaker:
    def __init__(self, run: StoredRun, script: StoredScenario, jobs: Sequence[Ad], t: int) -> None:
        self._run, self._script, self._t = run, script, t
        self._set_later = script.keys_set_after(t)
        self._jobs = {job.expr("remotehost"): job for job in jobs}
        self._whole = {ad.expr("name"): ad for kept in run.kept_moments() for ad in run.ads("slots", kept)}
        self._attempts: dict[str, list[_Attempt]] = defaultdict(list)
        for row in run.rows(schema.ATTEMPTS):
            schedd, _, _, owner, submitter, _, _, _, slot, cpus, memory, gpus, started, _, _, _ = row
            size = {"Cpus": cpus, "Memory": memory, "GPUs": gpus}
            self._attempts[slot].append(_Attempt(max(0, started), owner, submitter, schedd, size))

    def ads(self, machine: _Machine) -> Iterator[Ad]:
        families: dict[str, dict[int, _Slot]] = {}
        for slot in machine.slots.values():
            label = slot.name.partition("@")[0]
            if (parts := parent_of(label)) and parts[0] in families:
                families[parts[0]][parts[1]] = slot
            else:
                families[label] = {}
        for label, children in families.items():
            root = machine.slots[f"{label}@{machine.name}"]
            whole = self._whole.get(root.name) or self._script.captured_slots.get(root.name, EMPTY)
            fixed = self._fixed(whole, machine)
            sizes = {number: self._size_of_claim(slot) for number, slot in children.items()}
            total = self._total(root, whole, machine, len(families))
            left = {
                name: amount - sum(size[name] for size in sizes.values())
                for name, amount in total.items()
                if all(name in size for size in sizes.values())
            }
            own = self._own(root, machine, left)
            own |= {f"TotalSlot{name}": total[name] for name in total if name in own}
            own |= {
                whole.spelling(key): expr for key in _OF_THE_TYPE if (expr := whole.expr(key)) is not None
            }
            if children or whole.expr("partitionableslot"):
                own.update(SlotType="Partitionable", PartitionableSlot=True, NumDynamicSlots=len(children))
            yield fixed.updated(own)
            for number, slot in sorted(children.items()):
                own = self._own(slot, machine, sizes[number])
                yield fixed.updated(own | {"SlotType": "Dynamic", "DynamicSlot": True, "DSlotId": number})

    def _fixed(self, whole: Ad, machine: _Machine) -> Ad:
        unknown = {*_OF_THE_TYPE, *self._set_later}
        if whole.expr("draining") or any(slot.state == "Drained" for slot in machine.slots.values()):
            unknown |= {"requirements", "start"}  # a drain replaces them
        of_other_slots = tuple(name.partition("@")[0].lower() + "_" for name in machine.slots)
        attrs = {
            key: expr
            for key, expr in whole.base.items()
            if not (key in unknown or key.startswith(of_other_slots) or _OF_THE_MOMENT.fullmatch(key))
        }
        if "slotid" in whole.attrs:
            attrs["slotid"] = whole.attrs["slotid"]
        return Ad({}, attrs if whole.expr("name") in self._whole else {}, whole.names)

    def _total(self, root: _Slot, whole: Ad, machine: _Machine, roots: int) -> _Size:
        """The size of a slot that is not dynamic."""
        if whole is EMPTY and (attempts := self._attempts.get(root.name)):
            return attempts[0].size
        if (
            whole is EMPTY
            and roots == 1
            and not re.search(r"(?i)slot_type_|_slots\b", self._script.config_text)
        ):
            return machine.size
        whole = self._twin(root, machine) if whole is EMPTY else whole
        sizes = {name: whole.expr(f"totalslot{name.lower()}") for name in _RESOURCES}
        return {name: as_int(size) for name, size in sizes.items() if size is not None}

    def _twin(self, root: _Slot, machine: _Machine) -> Ad:
        """For a machine that left: the same slot of one with the same size and configuration."""
        wanted = re.sub("(?<=@).*", lambda host: re.sub("[0-9]+", "", host[0]), root.name)
        for name, ad in self._whole.items():
            label, _, host = as_str(name).partition("@")
            is_alike = self._script.has_one_config or wanted.endswith("@" + re.sub("[0-9]+", "", host))
            size = as_int(ad.expr("totalcpus")), as_int(ad.expr("totalmemory"))
            if is_alike and wanted.startswith(f"{label}@") and size == tuple(machine.size.values())[:2]:
                return ad
        return EMPTY

    def _attempt(self, slot: _Slot) -> _Attempt | None:
        """The last job that had started under the slot's claim."""
        if slot.claimed is None or not slot.has_run:
            return None
        attempts = [each for each in self._attempts[slot.name] if slot.claimed <= each.started <= slot.seen]
        return max(reversed(attempts), key=lambda attempt: attempt.started, default=None)

    def _job(self, slot: _Slot) -> Ad:
        """A job that has lost touch with its slot may still name it."""
        job = self._jobs.get(slot.name, EMPTY)
        started = as_int(job.expr("jobcurrentstartdate"), self._run.start) - self._run.start
        is_here = slot.claimed is not None and slot.activity != "Idle" and started >= slot.claimed
        return job if is_here else EMPTY

    def _as_captured(self, slot: _Slot) -> Ad:
        is_same = slot.born == 0 and not slot.claimed
        return self._script.captured_slots.get(slot.name, EMPTY) if is_same else EMPTY

    def _size_of_claim(self, slot: _Slot) -> _Size:
        captured, attempt = self._as_captured(slot), self._attempt(slot)
        size = {name: as_int(captured.expr(name.lower())) for name in _RESOURCES if name.lower() in captured}
        job = self._job(slot)
        size |= {
            name: as_int(job.expr(key)) for name in _RESOURCES if (key := f"{name}provisioned".lower()) in job
        }
        attempt = attempt or self._later_attempt(slot)
        return size | attempt.size if attempt else size

    def _later_attempt(self, slot: _Slot) -> _Attempt | None:
        """The next job on a dynamic slot, if it started before the slot was deleted."""
        where = "slot = ? AND t > ? AND path IN (SELECT path FROM slot_paths WHERE state IS NULL)"
        deleted = next(self._run.rows(schema.SLOT_CHANGES, where, (slot.name, slot.seen)), [math.inf])[0]
        return next((each for each in self._attempts[slot.name] if slot.seen < each.started < deleted), None)

    def _own(self, slot: _Slot, machine: _Machine, size: _Size) -> dict[str, Expr]:
        start = self._run.start
        own: dict[str, Expr] = {
            "MyType": "Machine",
            "Name": slot.name,
            "Machine": machine.name,
            "State": slot.state,
            "Activity": slot.activity,
            "MyCurrentTime": start + slot.seen,
            "LastHeardFrom": start + slot.seen,
            **{name: amount for name, amount in size.items() if name != "GPUs" or machine.size["GPUs"]},
        }
        if slot.entered_state or not self._script.captured_slots:
            own["EnteredCurrentState"] = start + slot.entered_state
        if slot.entered_activity or not self._script.captured_slots:
            own["EnteredCurrentActivity"] = start + slot.entered_activity
        if attempt := self._attempt(slot):
            user = f"{attempt.owner}@{attempt.submitter.rpartition('@')[2]}"
            own.update(RemoteUser=user, RemoteOwner=user, RemoteScheddName=attempt.schedd)
            if attempt.submitter != user:
                own["AccountingGroup"] = attempt.submitter
        elif slot.claimed is not None:
            names = ("RemoteUser", "RemoteOwner", "AccountingGroup")
            own |= {name: expr for name, expr in self._as_captured(slot).spelt_items() if name in names}
        if slot.state == "Preempting":
            own["Requirements"] = False
        if (job := self._job(slot)) is not EMPTY:
            own["JobId"] = job_id(job)
            if (submitted_by := job.expr("user")) is not None and "RemoteUser" not in own:
                own.update(RemoteUser=submitted_by, RemoteOwner=submitted_by)
        return own
