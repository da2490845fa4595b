"""What the schedd decides by itself: which job takes a claim that it holds, or a slot's leftovers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple

from attrs import define

from classad.ad import Ad, Attributes, spellings
from classad.evaluate import Env, attribute
from classad.memo import LiveAd, Question, Subject, own
from classad.syntax.parser import parse
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, as_float, as_int, as_str, fold
from classad.vocabulary import VacateReason
from schedd.autocluster import Autocluster, AutoclusterFamily, Needs
from schedd.job import Job
from schedd.queue import JobRange, Queue
from schedd.records import Attempt

if TYPE_CHECKING:
    from schedd.restrictions import Restrictions

# If the startd has no RANK, its ad has none here, and `Rank` is the job's own (timelines/rank-unset-*).
SUITS: Final = parse("Requirements && TARGET.Requirements && (Rank < CurrentRank) =!= true")
_SIZE_KEYS: Final = ("cpus", "memory", "disk", "gpus")
_LIMITS: Final = Question(
    lambda slot, job, env: fold(as_str(attribute(job, "concurrencylimits", slot, env))),
    (),
    own("ConcurrencyLimits"),
)


@define(eq=False)
class MatchRecord:
    """A slot that the schedd has been given, and the job that has it for now.

    A job that runs on the access point has one too, which `is_local` and was closed from the start.
    """

    queue: Queue
    job: Job | None
    slot: LiveAd  # as the schedd last saw it
    limits: str = ""  # the concurrency limits that the negotiator counted for it
    is_leftover: bool = False
    attempt: Attempt | None = None  # while a shadow exists
    record: SlotRecord | None = None
    stop: tuple[str, VacateReason] | None = (
        None  # a policy's action, or "user" for a hold or removal by command
    )
    memory_used: int = 0
    keep_idle: int = 0  # seconds for which it is kept with no job
    idle_until: int = 0
    claim_id: tuple[bytes, int] = (
        b"",
        0,
    )  # of one that may be kept: its startd's address, and a serial number
    is_closed: bool = False
    is_local: bool = False
    has_starter: bool = True  # or else the job is only known to run somewhere
    is_throttled: bool = False  # its job waits for JOB_START_DELAY
    has_executed: bool = False  # in this attempt

    def slot_ad(self) -> Ad:
        return self.slot.form.ad(self.slot.source)


@define
class ScheddMessage:
    """`start` the match's job, `stop` or `kill` it, or `release` the claim."""

    kind: Literal["start", "stop", "kill", "release"]
    match: MatchRecord


def limits_of(job: Subject, slot: LiveAd, env: Env) -> str:
    return slot.form.ask(_LIMITS, slot.source, job, env) if "concurrencylimits" in job.ad else ""


def suits(job: Subject, slot: LiveAd, limits: str | None, env: Env) -> bool:
    """A job that takes over a claim must have its `limits`. Leftovers have none, and None allows any."""
    return slot.form.holds(SUITS, slot.source, job, env) and (
        limits is None or limits_of(job, slot, env) == limits
    )


def _amounts(slot: LiveAd) -> Needs:
    amounts = [slot.form.get(slot.source, key) for key in Needs._fields]
    return Needs(*[amount if type(amount) is int else math.inf for amount in amounts])


def _small_enough(queue: Queue, slot: LiveAd, ruled_out: set[AutoclusterFamily]) -> Iterator[JobRange]:
    """A shortcut for a queue of many sizes: its runs, less those that the slot is too small for."""
    has, least = _amounts(slot), queue.least
    ruled_out.update([family for family in least if not least[family].needs.fit(has)])
    for run in queue.requests:
        if len(ruled_out) == len(least):
            return
        if (
            run.autocluster.needs.memory <= has.memory
            and run.autocluster.family not in ruled_out
            and run.autocluster.needs.fit(has)
        ):
            yield run


def first_suitable(
    queue: Queue, slot: LiveAd, limits: str | None, env: Env, restrictions: Restrictions
) -> Job | None:
    """One refusal by the slot rules out a whole autocluster."""
    refused: set[Autocluster] = set()
    ruled_out: set[AutoclusterFamily] = set()
    is_varied = len(queue.counts) > 1 and queue.requests[0].members[0].signature is not None
    for run in _small_enough(queue, slot, ruled_out) if is_varied else queue.requests:
        if run.autocluster in refused:
            continue
        if not suits(job := run.members[0], slot, limits, env):
            if is_varied and run.autocluster.family.agrees_in(
                slot.form.refused_for(SUITS, slot.source, job, env)
            ):
                ruled_out.add(run.autocluster.family)
            refused.add(run.autocluster)
            if len(refused) == len(queue.counts):
                break
        elif not restrictions.apply:
            return run.members[0]
        else:
            for job in restrictions.candidates(queue, run):
                if restrictions.admits(job, slot):
                    return job
    return None


class SlotRecord(NamedTuple):
    """What a job's ad notes of the slot on which it starts."""

    attrs: Attributes
    names: dict[str, str]
    older: tuple[tuple[str, str], ...]  # MachineAttrX1 from MachineAttrX0 and so on, when the job goes idle
    size: tuple[int, int, int, int]  # cores, memory, disk and GPUs
    weight: float


@lru_cache(maxsize=256)
def slot_record(resources: str, wanted: str, length: int) -> Question[SlotRecord]:
    """`resources` is the slot's MachineResources, and `wanted` lists the job_machine_attrs."""
    sizes = [name for name in resources.split() or ("Cpus", "Memory", "Disk") if name != "Swap"]
    remembered = list(spellings(*re.findall(r"[^\s,]+", wanted)).values()) if length > 0 else []
    copied = {f"{name}Provisioned": name for name in sizes} | {
        f"Assigned{name}": f"Assigned{name}" for name in sizes[3:]
    }
    older = [
        (f"MachineAttr{name}{n}", f"MachineAttr{name}{n - 1}")
        for name in remembered
        for n in range(length - 1, 0, -1)
    ]
    names = spellings(*copied, *(f"MachineAttr{name}{n}" for name in remembered for n in range(length)))
    keys = tuple((fold(to), fold(source)) for to, source in older)

    provisioned = [(fold(to), fold(name)) for to, name in copied.items()]
    noted = [(fold(f"MachineAttr{name}0"), fold(name)) for name in remembered] + [("remoteslotid", "slotid")]
    read = sorted({key for _, key in provisioned + noted} | {*_SIZE_KEYS, "slotweight"})

    def answer(slot: Ad, job: Ad, env: Env) -> SlotRecord:
        values: dict[str, Any] = {}
        for key in read:
            found = attribute(slot, key, None, env)
            values[key] = found if type(found) in LITERAL_TYPES else slot.expr(key) or ERROR
        attrs = {to: values[key] for to, key in provisioned if values[key] is not UNDEFINED}
        attrs |= {to: values[key] for to, key in noted}
        cpus, memory, disk, gpus = map(as_int, map(values.get, _SIZE_KEYS))
        return SlotRecord(attrs, names, keys, (cpus, memory, disk, gpus), as_float(values["slotweight"], 1.0))

    return Question(answer, own(*read))
