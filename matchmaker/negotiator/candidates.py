"""The slots that one shape of job could have, best first: HTCondor's match list."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from typing import Final
from weakref import WeakKeyDictionary

import numpy as np
from attrs import Factory, define
from numpy.typing import NDArray

from classad.ad import EMPTY, Ad
from classad.columns import Column, Formula, Mask, Reals, Rows, Table
from classad.columns.column import packed
from classad.columns.table import REQUIREMENTS
from classad.evaluate import attribute
from classad.references import reads_through
from classad.syntax.nodes import Expr, Reference, Select
from classad.values import as_int, as_str
from matchmaker.limits import LimitReached
from matchmaker.negotiator import consumption, preemption, ranking
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.settings import Settings
from matchmaker.negotiator.slots import Offer, Slots
from matchmaker.negotiator.standing import HOLDER, SUPPLIED
from matchmaker.quotas import Group
from schedd.autocluster import Shape, Submitter

_RANK, _LIMITS = (Select(Reference("MY"), name) for name in ("Rank", "ConcurrencyLimits"))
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
class Budget:
    """The weight that a submitter may take in one turn: in all, and in slots that nobody holds."""

    limit: float
    idle_limit: float
    used: float = 0.0
    idle_used: float = 0.0

    def room(self) -> float:
        """The first slot of a turn may have any weight."""
        return math.inf if self.used <= 0 < self.limit else self.limit - self.used

    def idle_room(self) -> float:
        return math.inf if self.idle_used <= 0 < self.idle_limit else self.idle_limit - self.idle_used


class View:
    """The slots as one job sees them. `refresh` brings the arrays up to date."""

    def __init__(self, job: Ad, supplied: frozenset[str], slots: Slots) -> None:
        settings, table = slots.settings, slots.table
        self.job, self.supplied, self._slots = job, supplied, slots
        self._sides = self._wanted, self._willing = (
            table.filter(REQUIREMENTS, my=job),
            table.filter(REQUIREMENTS, target=job),
        )
        self.ranks = _ranks(table, job, settings)
        self.kind = table.formula(preemption.KIND, target=job)
        self.ranks_no_lower = table.filter(preemption.RANKS_NO_LOWER, target=job)
        self.wanted: Mask  # by the job
        self.matching: Mask
        self.costs: Reals
        self.rows: Rows | None = None  # the matching ones in order, less some that are no longer to be had
        self.random = False  # whether all this might come out otherwise when asked again
        self.found_nothing = False  # in its latest match list
        self._stamp = -1

    def kinds(self) -> Reals:
        """The Preemption that a match with each row would be."""
        return self.kind.column().reals()

    def may_match(self, rows: int) -> bool:
        """Whether any of these packed rows might. It is far quicker than `refresh`."""
        first, second = self._sides
        if rows := first.possible(rows):
            if second.possible(rows):
                return True
            self._sides = second, first
        return False

    def refresh(self) -> None:
        slots = self._slots
        if self._stamp == slots.stamp and not self.random:
            return
        self._stamp, self.rows, self.costs = slots.stamp, None, slots.weights
        self.wanted = self.matching = self._wanted.mask()
        self.random = self._wanted.random
        if not (slots.unusual or np.count_nonzero(self.wanted & slots.present)):
            return  # as in any full pool; what the slots want then makes no difference
        willing = self._willing.mask()
        self.random = self.random or self._willing.random or any(rank.random for rank in self.ranks)
        if slots.unusual:
            self.costs = self.costs.copy()
            for assets, rows in slots.by_assets().items():
                consumption.judge(
                    slots.table, self.job, assets, np.array(rows), self.wanted, willing, self.costs
                )
        self.matching = self.wanted & willing


def _ranks(table: Table, job: Ad, settings: Settings) -> list[Formula]:
    job = EMPTY if settings.ignore_job_ranks else job
    return [
        table.formula(settings.pre_job_rank, target=job),
        table.formula(_RANK, my=job),
        table.formula(settings.post_job_rank, target=job),
    ]


@define
class Claimed:
    """Why each claimed slot can or cannot be had. Only the rows of claimed slots mean anything."""

    own: Mask
    against_policy: Mask
    ranks_lower: Mask

    def refused(self) -> Mask:
        return self.own | self.against_policy | self.ranks_lower


@define(eq=False)
class MatchList:
    """The candidates for one submitter's jobs of one shape. The arrays run side by side."""

    shape: Shape
    job: Ad
    rank_only: bool
    rows: Rows
    costs: Reals
    kinds: NDArray[np.int8]
    over_limit: bool = False  # whether the budget has ruled one out
    limit: LimitReached | None = None  # a concurrency limit that has ruled one out
    takeovers: dict[int, preemption.Takeover] = Factory(dict)
    keys: list[Reals] = Factory(list)  # the three ranks by row, where a slot may be put back
    at: int = 0

    def keep(self, chosen: Mask | Rows) -> None:
        self.rows, self.costs, self.kinds = self.rows[chosen], self.costs[chosen], self.kinds[chosen]

    def advance(self, budget: Budget) -> bool:
        """Move on to the next that the budget allows. A preemption may now use either of its two parts."""
        self.at = at = self.at + 1
        if at >= len(self.rows):
            return False
        room = budget.idle_room()
        if self.costs.item(at) <= room:
            return True
        costs = self.costs[at:]
        allowed = (costs <= room) | ((self.kinds[at:] != _NONE) & (costs <= budget.room()))
        self.at += int(allowed.argmax()) if np.count_nonzero(allowed) else len(allowed)
        self.over_limit = self.over_limit or self.at > at
        return self.at < len(self.rows)


class Candidates:
    """Makes match lists, and remembers for each shape what can serve again."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.available: Mask = np.zeros(0, np.bool_)  # offered, and not yet matched in this cycle
        self._available_bits = 0
        self.any_claimed = False
        self._hopeless: set[Shape] = set()  # no submitter can get a slot for these in the rest of the cycle
        self._idle_kinds = np.zeros(0, np.int8)
        self.significant = frozenset[str]()
        self._views = WeakKeyDictionary[Shape, View]()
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
            matching |= self._reads([_RANK])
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

    def is_hopeless(self, shape: Shape) -> bool:
        """In a full pool most shapes are, and then a cycle needs no match list for them."""
        if shape in self._hopeless:
            return True
        view = self._views.get(shape) if self._gives_up else None
        if view is None or view.supplied or not view.found_nothing or view.may_match(self._available_bits):
            return False
        self._hopeless.add(shape)
        return True

    def are_hopeless(self, shapes: Set[Shape]) -> bool:
        return shapes <= self._hopeless or all(map(self.is_hopeless, shapes - self._hopeless))

    def view(self, shape: Shape, submitter: str, group: Group | None) -> View:
        view = self._views.get(shape)
        if view is None or view.supplied:
            supplied = view.supplied if view else self._supplied(shape)
            job = self.slots.standing.request(shape.ad, supplied, submitter, group)
            view = self._views[shape] = View(job, supplied, self.slots)
        view.refresh()
        return view

    def _supplied(self, shape: Shape) -> frozenset[str]:
        """The figures about submitters that either side's Requirements and ranks read."""
        read = (
            self._reads([Select(Reference("MY"), key) for key in shape.slot_keys])
            if self._read_through_slots
            else ()
        )
        return self._read_to_match | shape.keys.union(read) & SUPPLIED

    def preempting(self, view: View, submitter: str, group: Group | None) -> Ad:
        """The job with the figures that preemption reads."""
        return self.slots.standing.request(view.job, self._read_to_preempt, submitter, group)

    def claimed(self, view: View, kinds: Reals, job: Ad, submitter: str) -> Claimed:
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
        self, shape: Shape, submitter: Submitter, group: Group | None, budget: Budget, rank_only: bool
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
            _within_budget(found, budget)
            if "concurrencylimits" in job and not self.fixed_limits(job):
                self._within_limits(found)
        return found

    def _idle_rows(self, view: View, available: Mask) -> Rows:
        if view.rows is None:
            offered = view.matching & self.available
            (rows,) = offered.nonzero()
            view.rows = self._ordered(self._columns(view), offered) if len(rows) > 1 else rows
            if not self.slots.unusual:  # nothing is put back, so the match list only reads it
                return view.rows
        return view.rows.compress(available.take(view.rows))

    def _columns(self, view: View, preempting: Ad | None = None) -> list[Column]:
        columns: list[Column] = [rank.column() for rank in view.ranks]
        if preempting is not None:
            columns += [view.kind.column(), self.slots.table.column(self._preemption_rank, target=preempting)]
        return columns

    def _ordered(self, columns: list[Column], chosen: Mask) -> Rows:
        ranks = [(column, index == 1) for index, column in enumerate(columns)]
        rows = self._orders.order(self.slots.name_order, ranks)
        return rows.compress(chosen.take(rows))

    def _add_takeovers(self, found: MatchList, view: View, unmatched: Mask, submitter: str) -> None:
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
        columns = [rank.column() for rank in _ranks(grown, found.job, slots.settings)]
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


def _within_budget(found: MatchList, budget: Budget) -> None:
    """A preemption by rank needs no room."""
    if budget.room() == budget.idle_room() == math.inf:
        return
    rooms = np.array([budget.room(), math.inf, budget.idle_room()])  # by Preemption
    allowed = found.costs <= rooms[found.kinds]
    if np.count_nonzero(allowed) < len(allowed):
        found.over_limit = True
        found.keep(allowed)


def jobs_in_slot(job: Ad, slot: Ad, slots: Slots) -> int:
    """How many such jobs NEGOTIATOR_DEPTH_FIRST expects the schedd to start there."""
    env = slots.env
    return min(
        as_int(attribute(slot, key, None, env), 1)
        // max(1, as_int(attribute(job, f"request{key}", slot, env), 1))
        for key in ("cpus", "memory")
    )
