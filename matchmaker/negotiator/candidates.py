"""Which slots are still to be had in a cycle, and the making of match lists from them.

A match list is made in four steps, each with its own module: `filtering` finds the slots that match,
`preemption` and `takeovers` decide about those that are claimed, `ranking` orders them, and `match_list`
holds them to the submitter's budget.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

import numpy as np

from classad.ad import EMPTY, Ad
from classad.columns import Mask
from classad.columns.column import packed, unpacked
from classad.evaluate import attribute, evaluate
from classad.syntax.nodes import Reference, Select
from classad.values import as_int, as_str
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator import consumption, ranking
from matchmaker.negotiator.filtering import AutoclusterView, FamilyView, Views
from matchmaker.negotiator.match_list import Budget, MatchList
from matchmaker.negotiator.offered import Offer
from matchmaker.negotiator.plan import Preemption
from matchmaker.negotiator.preemption import RANK, PreemptionPolicy
from matchmaker.negotiator.requests import RequestAds
from matchmaker.negotiator.shortlist import ALL_ROWS, Shortlist
from matchmaker.negotiator.significant import SignificantAttributes
from matchmaker.negotiator.slots import Slots
from matchmaker.negotiator.takeovers import Takeovers, lowest_rank
from schedd.autocluster import SIZE_KEYS, Autocluster, AutoclusterFamily, Submitter

_LIMITS: Final = Select(Reference("MY"), "ConcurrencyLimits")
_NONE, _BY_RANK, _OFFERED = Preemption.NONE.value, Preemption.RANK.value, Offer.OFFERED.value


class Candidates:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self.significant = SignificantAttributes(slots)
        self.requests = RequestAds(slots, self.significant)
        self.preemption = PreemptionPolicy(slots)
        self.available: Mask = np.zeros(0, np.bool_)  # offered, and not yet matched in this cycle
        self.any_claimed = False
        self.may_preempt_by_rank = False
        self._views = Views(slots)
        self._shortlist = Shortlist(slots, self._views, self.requests)
        self._orders = ranking.Orders()
        self._slot_ranks = slots.table.formula(RANK, target=EMPTY)
        self._takeovers = Takeovers(slots, self.preemption)
        self._shortcuts = False
        self._preempts_alike: dict[AutoclusterFamily, bool] = {}  # whatever their sizes

    def begin_cycle(self, shortcuts: bool) -> None:
        slots, self._shortcuts = self.slots, shortcuts
        self.significant.update()
        self.requests.begin_cycle()
        self._orders.age()
        self._preempts_alike.clear()
        self.available = slots.offers == _OFFERED
        self.any_claimed = bool(np.count_nonzero(slots.busy & self.available))
        if slots.settings.pslot_preemption and slots.settings.preemption:
            self._takeovers.begin_cycle(self.available)
        self.may_preempt_by_rank = self.any_claimed or bool(self._takeovers.parents)
        if shortcuts:
            self._shortlist.begin_cycle(self.available)
            self.may_preempt_by_rank = self.may_preempt_by_rank and self._any_would_rather_change()

    @property
    def shortlist(self) -> Shortlist | None:
        """If the cycle takes that shortcut, and no slot could still grow to fit a job that it leaves out."""
        takeovers = self._takeovers
        may_grow = takeovers.parents and (self.may_preempt_by_rank or takeovers.any_may_yield)
        return self._shortlist if self._shortcuts and not may_grow else None

    def _any_would_rather_change(self) -> bool:
        """False only if no slot can rank any job above the one that it runs."""
        slots, found = self.slots, self._slot_ranks.term().reads
        if found.target or found.random or found.unknown:
            return True
        if np.count_nonzero(self.available & (self.preemption.kinds(EMPTY).reals() == _BY_RANK)):
            return True
        ranks = self._slot_ranks.column().reals()
        return any(lowest_rank(slots.table.ads[row]) < ranks[row] for row in self._takeovers.parents)

    def take(self, row: int) -> None:
        self.available[row] = False
        if self._shortcuts:
            self._shortlist.take(row)

    @property
    def are_gone(self) -> bool:
        """Whether the shortcut shows that nobody can get anything more."""
        return not self._shortlist.open and self.shortlist is not None

    def within(self, budget: Budget) -> int:
        """The packed rows that the budget may still have room for."""
        slots = self.slots
        if slots.unusual:
            return ALL_ROWS
        return packed((slots.weights <= budget.idle_room()) | slots.busy)

    def closed_to_family(self, found: MatchList) -> int:
        """The packed rows that preemption would refuse to any job of the list's family, as things stand."""
        if found.allowed is None:
            return packed(~self.slots.busy) if found.rank_only else 0
        family = found.autocluster.family
        if family not in self._preempts_alike:
            read = self.slots.table.reads([RANK, self.preemption.requirements], found.job)
            varies = read.random or read.unknown or not read.target.isdisjoint(SIZE_KEYS)
            self._preempts_alike[family] = not varies
        return packed(~found.allowed) if self._preempts_alike[family] else 0

    def view(self, autocluster: Autocluster, job: Ad) -> AutoclusterView:
        """`job` is from `requests.to_match`."""
        return self._views.own(autocluster, job, lasts=self.requests.is_steady(autocluster.family))

    def open_to(self, schedd: str) -> Mask:
        """The available slots, less those that another schedd has claimed."""
        if not self.slots.unusual:
            return self.available
        mask = self.available.copy()
        mask[[row for row, slot in self.slots.unusual.items() if slot.schedd not in ("", schedd)]] = False
        return mask

    def match_list(
        self,
        autocluster: Autocluster,
        submitter: Submitter,
        group: Group | None,
        budget: Budget,
        rank_only: bool,
    ) -> MatchList:
        """With `rank_only`, just the slots that would rather run this job than their present one."""
        slots, name = self.slots, submitter.name
        job, available = self.requests.to_match(autocluster, name, group), self.open_to(submitter.schedd)
        if self._shortcuts and (family_view := self._shortlist.view(autocluster.family)):
            matching, costs = unpacked(self._shortlist.rows(autocluster), len(available)), slots.weights
            confirms = self._confirmer(family_view, autocluster, job)
        else:
            view = self.view(autocluster, job)
            matching, costs, confirms = view.matching & available, view.costs, None
        chosen, kinds, allowed = matching, None, None
        if self.any_claimed and np.count_nonzero(matching & slots.busy):
            job = self.requests.to_preempt(job, name, group)
            kinds = self.preemption.kinds(job).reals()
            allowed = kinds == _BY_RANK if rank_only else ~self.preemption.refusals(kinds, job, name).any()
            chosen = matching & allowed
        elif rank_only:
            chosen = np.zeros_like(matching)
        (rows,) = chosen.nonzero()
        # In a group that is at its quota the budget has no room for an idle slot, so no order is needed.
        if len(rows) > 1 and (kinds is not None or budget.idle_room() > 0 or costs.take(rows).min() <= 0):
            ranks = ranking.ranks_of(slots.table, job, slots.settings)
            if kinds is not None and np.count_nonzero(chosen & slots.busy):
                ranks += [self.preemption.kinds(job), self.preemption.rank(job)]
            rows = self._orders.order(slots.name_order, ranks, chosen)
        its_kinds = np.full(len(rows), _NONE, np.int8) if kinds is None else kinds.take(rows).astype(np.int8)
        found = MatchList(
            autocluster, job, rank_only, rows, costs.take(rows), its_kinds, confirms=confirms, allowed=allowed
        )
        if self._takeovers.parents and not self.shortlist:
            self._add_takeovers(found, available, matching, name, group)
        if len(found.rows):
            if slots.unusual:
                found.keys = ranking.keys(ranking.ranks_of(slots.table, job, slots.settings))
            found.keep_within(budget)
            if "concurrencylimits" in job and not self.requests.fixed_limits(job):
                self._within_limits(found)
            found.start()
        return found

    def _add_takeovers(
        self, found: MatchList, available: Mask, matching: Mask, submitter: str, group: Group | None
    ) -> None:
        found.job, confirms = self.requests.to_preempt(found.job, submitter, group), found.confirms
        yielding = set() if found.rank_only else self._takeovers.yielding(found.job, submitter)
        if not (yielding or self.may_preempt_by_rank):
            return
        if confirms:  # a slot that does not match as it is may do so once it has grown
            matching[[row for row in matching.nonzero()[0].tolist() if not confirms(row)]] = False
            found.keep(matching[found.rows])
            found.confirms = None
        too_small = available > matching
        rows = [row for row in self._takeovers.parents if too_small.item(row)]
        self._takeovers.add(found, rows, yielding, self.may_preempt_by_rank)

    def _confirmer(self, family_view: FamilyView, autocluster: Autocluster, job: Ad) -> Callable[[int], bool]:
        """A shortlisted row nearly always matches. Once one does not, all are judged together."""
        matching: Mask | None = None
        sized = self.requests.with_sizes_worked_out(autocluster, job)

        def confirms(row: int) -> bool:
            nonlocal matching
            if matching is not None:
                return bool(matching[row])
            if family_view.rest_holds(row, sized):
                return True
            matching = self.view(autocluster, job).matching
            return False

        return confirms

    def is_current(self, found: MatchList, submitter: str, group: Group | None) -> bool:
        """Whether the list may serve another job. An unstable policy judges its next slot again."""
        slots, settings, at = self.slots, self.slots.settings, found.at + 1
        if not settings.caches_lists:
            return False
        if settings.stable_requirements and settings.stable_rank:
            return True
        while at < len(found.rows) and found.confirms and not found.confirms(found.rows.item(at)):
            at += 1
        if at >= len(found.rows):
            return settings.stable_requirements
        kind, slot, env = found.kinds.item(at), slots.table.ads[found.rows.item(at)], slots.env
        if kind == _NONE:
            return True
        job = self.requests.to_preempt(
            self.requests.to_match(found.autocluster, submitter, group), submitter, group
        )
        asks_again = not settings.stable_requirements and kind != _BY_RANK
        if asks_again and evaluate(settings.preemption_requirements, slot, job, env) is not True:
            return False
        ranks = (evaluate(settings.preemption_rank, slot, each, env) for each in (found.job, job))
        return settings.stable_rank or next(ranks) == next(ranks)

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


def jobs_in_slot(job: Ad, slot: Ad, slots: Slots) -> int:
    """How many such jobs NEGOTIATOR_DEPTH_FIRST expects the schedd to start there."""
    env = slots.env
    return min(
        as_int(attribute(slot, key, None, env), 1)
        // max(1, as_int(attribute(job, f"request{key}", slot, env), 1))
        for key in ("cpus", "memory")
    )
