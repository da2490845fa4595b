"""Which slots are still to be had in a cycle, and the making of match lists from them."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import Final
from weakref import WeakKeyDictionary

import numpy as np
from attrs import define

from classad.ad import EMPTY, Ad
from classad.columns import Column, Mask, Reals, Rows, Table
from classad.columns.column import packed
from classad.columns.table import REQUIREMENTS
from classad.evaluate import attribute
from classad.references import reads_through
from classad.syntax.nodes import Expr, Reference, Select
from classad.values import as_int, as_str
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator import consumption, preemption, ranking
from matchmaker.negotiator.match_list import Budget, MatchList
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.slots import Offer, Slots
from matchmaker.negotiator.submitter_attributes import HOLDER, SUPPLIED
from matchmaker.negotiator.view import AutoclusterView, ranks_of
from schedd.autocluster import Autocluster, Submitter

_LIMITS: Final = Select(Reference("MY"), "ConcurrencyLimits")
_NO_ROWS: Final = np.zeros(0, np.intp)
_NONE, _BY_RANK, _PRIORITY = map(int, (Preemption.NONE, Preemption.RANK, Preemption.PRIORITY))
_OFFERED: Final = np.int8(Offer.OFFERED)
# Slot attributes that policies name bare although some slots lack them; HTCondor never asks a job for these.
# Its own policies read GlobalJobId only for the schedd's name, and it would make each job a shape of its own.
_NEVER_SIGNIFICANT: Final = SUPPLIED.union(
    ["currenttime", "lastheardfrom", "remoteuser", "remoteowner", "remoteuserprio", "remotegroupquota"],
    ["remoteuserresourcesinuse", "remotegroupresourcesinuse", "totaljobruntime", "machinelastmatchtime"],
    ["jobcurrentstartdate", "jobstate", "mips", "kflops", "slotid", "dslotid", "partitionableslot"],
    ["dynamicslot", "offline", "globaljobid"],
)


@define
class Claimed:
    """Why each claimed slot can or cannot be had. Only the rows of claimed slots mean anything."""

    own: Mask
    against_policy: Mask
    ranks_lower: Mask

    def refused(self) -> Mask:
        return self.own | self.against_policy | self.ranks_lower


class Candidates:
    """Makes match lists, and remembers for each shape what can serve again."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.available: Mask = np.zeros(0, np.bool_)  # offered, and not yet matched in this cycle
        self._available_bits = 0
        self.any_claimed = False
        self._hopeless: set[Autocluster] = (
            set()
        )  # no submitter can get a slot for these in the rest of the cycle
        self._idle_kinds = np.zeros(0, np.int8)
        self.significant = frozenset[str]()
        self._views = WeakKeyDictionary[Autocluster, AutoclusterView]()
        self._orders = ranking.Orders()
        self._spent: set[str] = set()
        self._epoch = -1
        self._read_by_jobs = frozenset[str]()
        self._holders = slots.table.formula(HOLDER)
        self._requirements = preemption.strictly(slots.settings.preemption_requirements)
        self._preemption_rank = preemption.only_if_claimed(slots.settings.preemption_rank)

    def expect(self, slot_keys: frozenset[str]) -> None:
        if not slot_keys <= self._read_by_jobs:
            self._read_by_jobs |= slot_keys
            self._epoch = -1

    def analyse(self) -> None:
        """Find what the slots and the configuration read of a job, if that may have changed."""
        slots, settings = self.slots, self.slots.settings
        slots.lay_out()
        if self._epoch == slots.table.epoch:
            return
        self._epoch = slots.table.epoch
        policies = [consumption.policy(key) for assets in slots.by_assets() for key in assets]
        matching = self._reads([REQUIREMENTS, settings.pre_job_rank, settings.post_job_rank, *policies])
        preempting = frozenset[str]()
        if settings.preemption:
            matching |= self._reads([preemption.RANK])
            preempting = self._reads([settings.preemption_requirements, settings.preemption_rank])
        self._read_to_match, self._read_to_preempt = matching & SUPPLIED, preempting & SUPPLIED
        others = self._reads([Select(Reference("MY"), key) for key in self._read_by_jobs])
        self._read_through_slots = others & SUPPLIED
        constraint = reads_through([settings.job_constraint], EMPTY).my
        if (
            not (keys := (matching | preempting | others) - _NEVER_SIGNIFICANT | constraint)
            <= self.significant
        ):
            self.significant |= keys
        self._views.clear()

    def _reads(self, exprs: Iterable[Expr]) -> frozenset[str]:
        return self.slots.table.reads(exprs).target

    def begin_cycle(self, explain: bool) -> None:
        self.analyse()
        settings = self.slots.settings
        self._takes_over = settings.pslot_preemption and settings.preemption
        self._gives_up = not (explain or self._takes_over or self.slots.unusual)
        self._hopeless.clear()
        self.available = self.slots.offers == _OFFERED
        self._available_bits = packed(self.available)
        self.any_claimed = bool(np.count_nonzero(self.slots.busy & self.available))
        if len(self._idle_kinds) != len(self.available):
            self._idle_kinds = np.full(len(self.available), _NONE, np.int8)
        self._orders.age()
        self._spent.clear()

    def take(self, row: int) -> None:
        self.available[row] = False
        self._available_bits &= ~(1 << row)

    def is_hopeless(self, shape: Autocluster) -> bool:
        """In a full pool most shapes are, and then a cycle needs no match list for them."""
        if shape in self._hopeless:
            return True
        view = self._views.get(shape) if self._gives_up else None
        if view is None or view.supplied or not view.found_nothing or view.may_match(self._available_bits):
            return False
        self._hopeless.add(shape)
        return True

    def are_hopeless(self, shapes: Set[Autocluster]) -> bool:
        return shapes <= self._hopeless or all(map(self.is_hopeless, shapes - self._hopeless))

    def view(self, shape: Autocluster, submitter: str, group: Group | None) -> AutoclusterView:
        view = self._views.get(shape)
        if view is None or view.supplied:
            supplied = view.supplied if view else self._supplied(shape)
            job = self.slots.standing.request(shape.ad, supplied, submitter, group)
            view = self._views[shape] = AutoclusterView(job, supplied, self.slots)
        view.refresh()
        return view

    def _supplied(self, shape: Autocluster) -> frozenset[str]:
        """The figures about submitters that either side's Requirements and ranks read."""
        read = (
            self._reads([Select(Reference("MY"), key) for key in shape.slot_keys])
            if self._read_through_slots
            else ()
        )
        return self._read_to_match | shape.keys.union(read) & SUPPLIED

    def preempting(self, view: AutoclusterView, submitter: str, group: Group | None) -> Ad:
        """The job with the figures that preemption reads."""
        return self.slots.standing.request(view.job, self._read_to_preempt, submitter, group)

    def claimed(self, view: AutoclusterView, kinds: Reals, job: Ad, submitter: str) -> Claimed:
        """`job` is from `preempting`."""
        by_priority = kinds == _PRIORITY
        own = by_priority & (self._holders.column().reals(-1.0) == self.slots.standing.number(submitter))
        others = by_priority ^ own
        allowed = others & self.slots.table.where(self._requirements, target=job)
        return Claimed(own, others ^ allowed, allowed & ~view.ranks_no_lower.mask())

    def open_to(self, schedd: str) -> Mask:
        """The available slots, less those that another schedd has claimed."""
        if not self.slots.unusual:
            return self.available
        mask = self.available.copy()
        mask[[row for row, slot in self.slots.unusual.items() if slot.schedd not in ("", schedd)]] = False
        return mask

    def match_list(
        self, shape: Autocluster, submitter: Submitter, group: Group | None, budget: Budget, rank_only: bool
    ) -> MatchList:
        """With `rank_only`, just the slots that would rather run this job than their present one."""
        view, available = self.view(shape, submitter.name, group), self.open_to(submitter.schedd)
        job = view.job
        if self.any_claimed and np.count_nonzero(view.matching & available & self.slots.busy):
            job = self.preempting(view, submitter.name, group)
            each_kind, view.found_nothing = view.kinds(), False
            if rank_only:
                allowed = each_kind == _BY_RANK
            else:
                allowed = ~self.claimed(view, each_kind, job, submitter.name).refused()
            (rows,) = (chosen := view.matching & available & allowed).nonzero()
            if len(rows) > 1:
                preempts = np.count_nonzero(chosen & self.slots.busy)
                rows = self._ordered(self._columns(view, job if preempts else None), chosen)
            kinds = each_kind.take(rows).astype(np.int8)
        else:
            rows = _NO_ROWS if rank_only else self._idle_rows(view, available)
            kinds = self._idle_kinds[: len(rows)]  # all alike, so it may be shared
            view.found_nothing = not len(rows)
        found = MatchList(shape, job, rank_only, rows, view.costs.take(rows), kinds)
        if self._takes_over:
            found.job = self.preempting(view, submitter.name, group)
            self._add_takeovers(found, view, available & ~view.matching, submitter.name)
        if len(found.rows):
            found.keys = _keys(self._columns(view)) if self.slots.unusual else []
            found.keep_within(budget)
            if "concurrencylimits" in job and not self.fixed_limits(job):
                self._within_limits(found)
        return found

    def _idle_rows(self, view: AutoclusterView, available: Mask) -> Rows:
        if view.rows is None:
            offered = view.matching & self.available
            (rows,) = offered.nonzero()
            view.rows = self._ordered(self._columns(view), offered) if len(rows) > 1 else rows
            if not self.slots.unusual:  # nothing is put back, so the match list only reads it
                return view.rows
        return view.rows.compress(available.take(view.rows))

    def _columns(self, view: AutoclusterView, preempting: Ad | None = None) -> list[Column]:
        columns: list[Column] = [rank.column() for rank in view.ranks]
        if preempting is not None:
            columns += [view.kind.column(), self.slots.table.column(self._preemption_rank, target=preempting)]
        return columns

    def _ordered(self, columns: list[Column], chosen: Mask) -> Rows:
        ranks = [(column, index == 1) for index, column in enumerate(columns)]
        rows = self._orders.order(self.slots.name_order, ranks)
        return rows.compress(chosen.take(rows))

    def _add_takeovers(
        self, found: MatchList, view: AutoclusterView, unmatched: Mask, submitter: str
    ) -> None:
        slots = self.slots
        has_children = slots.table.column(Select(Reference("MY"), "NumDynamicSlots")).mask
        for row in self._ordered([], unmatched & has_children).tolist():
            if slots.by_row[row].partitionable:
                ad = slots.table.ads[row]
                if takeover := preemption.take_over(
                    slots, ad, found.job, submitter, found.rank_only, self._spent
                ):
                    # HTCondor forgets these claims for the rest of the cycle, even if the slot is not chosen.
                    self._spent.update(takeover.children)
                    found.takeovers[row] = takeover
        if not found.takeovers:
            return
        takeovers = found.takeovers.values()
        grown = Table([takeover.ad for takeover in takeovers], slots.env)
        columns = [rank.column() for rank in ranks_of(grown, found.job, slots.settings)]
        theirs = _keys([*columns, grown.column(slots.settings.preemption_rank, target=found.job)])
        ours = _keys([*self._columns(view), slots.table.column(self._preemption_rank, target=found.job)])
        pre, rank, post, last = (
            np.concatenate([a[found.rows], b]) for a, b in zip(ours, theirs, strict=True)
        )
        found.rows = np.concatenate([found.rows, list(found.takeovers)])
        found.costs = np.concatenate([found.costs, [slots.weight_of(takeover.ad) for takeover in takeovers]])
        found.kinds = np.concatenate(
            [found.kinds, np.array([takeover.kind for takeover in takeovers], np.int8)]
        )
        found.keep(np.lexsort([-last, -found.kinds, -post, -rank, -pre]))

    def fixed_limits(self, job: Ad) -> str:
        """The job's ConcurrencyLimits, unless they depend on the slot."""
        return as_str(attribute(job, "concurrencylimits", None, self.slots.env))

    def _within_limits(self, found: MatchList) -> None:
        column = self.slots.table.column(_LIMITS, my=found.job)
        codes = column.codes[found.rows]
        for code in np.unique(codes).tolist():
            if limit := self.slots.limits.reached(as_str(column.distinct.items[code])):
                found.limit = limit
                found.keep(allowed := codes != code)
                codes = codes[allowed]

    def put_back(self, found: MatchList, assets: tuple[str, ...]) -> None:
        """Offer the rest of a slot with a consumption policy again, if the job still fits it.

        HTCondor moves it behind those that it outranks, and stops at the first that it does not
        (the recordings pslot_consumption and pslot_consumption_share).
        """
        at, row, env = found.at, found.rows.item(found.at), self.slots.env
        slot = self.slots.table.ads[row]
        cost = consumption.cost_if_it_fits(found.job, slot, assets, env)
        if cost is None:
            return
        found.costs[at] = cost
        later, outranked = found.rows[at + 1 :], found.kinds[at + 1 :] != _NONE
        for keys, key in reversed(
            [*zip(found.keys, ranking.keys_of(slot, found.job, self.slots), strict=True)]
        ):
            others = keys[later]
            outranked = (key > others) | ((key == others) & outranked)
            keys[row] = key
        end = at + 1 + (len(later) if outranked.all() else int(outranked.argmin()))
        for array in (found.rows, found.costs, found.kinds):
            array[at : end - 1], array[end - 1] = array[at + 1 : end], array[at]
        found.at -= 1


def _keys(columns: list[Column]) -> list[Reals]:
    return [ranking.keys(column, index == 1) for index, column in enumerate(columns)]


def jobs_in_slot(job: Ad, slot: Ad, slots: Slots) -> int:
    """How many such jobs NEGOTIATOR_DEPTH_FIRST expects the schedd to start there."""
    env = slots.env
    return min(
        as_int(attribute(slot, key, None, env), 1)
        // max(1, as_int(attribute(job, f"request{key}", slot, env), 1))
        for key in ("cpus", "memory")
    )
