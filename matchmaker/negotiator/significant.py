"""Which attributes of jobs the negotiator asks the schedds for: those that slots and its own knobs read."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from classad.ad import EMPTY
from classad.columns.table import REQUIREMENTS
from classad.references import reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Call, Expr, Node, Reference, Select, Subscript
from classad.values import fold
from matchmaker.negotiator import consumption, preemption
from matchmaker.negotiator.slots import Slots
from matchmaker.negotiator.submitter_attributes import SUPPLIED
from schedd.autocluster import AutoclusterFamily

# Slot attributes that policies name bare although some slots lack them. HTCondor never asks a job for these.
_NEVER_SIGNIFICANT: Final = SUPPLIED.union(
    ["currenttime", "lastheardfrom", "remoteuser", "remoteowner", "remoteuserprio", "remotegroupquota"],
    ["remoteuserresourcesinuse", "remotegroupresourcesinuse", "totaljobruntime", "machinelastmatchtime"],
    ["jobcurrentstartdate", "jobstate", "mips", "kflops", "slotid", "dslotid", "partitionableslot"],
    ["dynamicslot", "offline", "pelicanpluginversion"],
)


class SignificantAttributes:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self.keys = frozenset[str]()  # it only grows
        self.read = frozenset[str]()  # all that is read of a job, whether or not it is asked for
        self._figures_to_match = frozenset[str]()  # those of `SUPPLIED` that Requirements and ranks read
        self.figures_to_preempt = frozenset[str]()
        self._read_by_jobs = frozenset[str]()
        self._without_figures = frozenset[str]()  # slot attributes that are known to lead to none
        self._basis: object = None

    def expect(self, slot_keys: frozenset[str]) -> None:
        """Jobs read these attributes of slots, which may in turn read the job."""
        if not slot_keys <= self._read_by_jobs:
            self._read_by_jobs |= slot_keys

    def update(self) -> None:
        """Look again, if the slots have come to hold other expressions."""
        slots, settings = self._slots, self._slots.settings
        slots.lay_out()
        assets = slots.by_assets().keys()
        if self._basis == (basis := (slots.table.epoch, self._read_by_jobs, assets)):
            return
        self._basis = basis
        matching: list[Expr] = [REQUIREMENTS, settings.pre_job_rank, settings.post_job_rank]
        matching += [consumption.policy(key) for keys in assets for key in keys]
        preempting: list[Expr] = []
        if settings.preemption:
            matching.append(preemption.RANK)
            preempting = [settings.preemption_requirements, settings.preemption_rank]
        to_match, to_preempt = slots.table.reads(matching).target, slots.table.reads(preempting).target
        self._figures_to_match, self.figures_to_preempt = to_match & SUPPLIED, to_preempt & SUPPLIED
        through_slots = self._read_through(self._read_by_jobs)
        self._without_figures = self._read_by_jobs if through_slots.isdisjoint(SUPPLIED) else frozenset()
        read = to_match | to_preempt | through_slots
        asked = {key for key in read - _NEVER_SIGNIFICANT if not settings.is_removed(key)}
        self.read = read - SUPPLIED
        if "globaljobid" in asked:
            exprs = [*matching, *preempting, *_own(self._read_by_jobs)]
            if not any(map(_reads_job_id, [*exprs, *slots.table.expressions(exprs)])):
                asked.remove("globaljobid")  # it is sent anyway, and would make each job an autocluster
        asked |= reads_through([settings.job_constraint], EMPTY).my
        if not asked <= self.keys:
            self.keys |= asked

    def figures(self, family: AutoclusterFamily) -> frozenset[str]:
        """Those of `SUPPLIED` that either side's Requirements and ranks read."""
        read = family.keys
        if not family.slot_keys <= self._without_figures:
            self.expect(family.slot_keys)
            read |= self._read_through(family.slot_keys)
        return self._figures_to_match | read & SUPPLIED

    def _read_through(self, slot_keys: frozenset[str]) -> frozenset[str]:
        return self._slots.table.reads(_own(slot_keys)).target


def _own(keys: Iterable[str]) -> list[Expr]:
    return [Select(Reference("MY"), key) for key in keys]


@lru_cache(maxsize=1024)
def _reads_job_id(expr: Expr) -> bool:
    """Whether it reads more of GlobalJobId than the schedd's name, which HTCondor's own policies do not."""
    if not isinstance(expr, Node) or "globaljobid" not in reads(expr).every:
        return False
    match expr:
        case Subscript(Call(name, (Reference() | Select(), "#")), 0) if fold(name) == "split":
            return False
        case Reference() | Select() | Call(_, (str(),)):
            return True
    return any(map(_reads_job_id, nodes.children(expr)))
