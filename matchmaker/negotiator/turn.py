"""One submitter's turn: its requests in order, each given the best slot, until its budget is spent."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import define

from classad.evaluate import attribute
from classad.values import as_str
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator import consumption
from matchmaker.negotiator.candidates import Candidates, jobs_in_slot
from matchmaker.negotiator.match_list import Budget, MatchList
from matchmaker.negotiator.plan import Match, Preemption, Reason
from matchmaker.negotiator.queues import RequestQueue, Stop
from matchmaker.negotiator.shortlist import ALL_ROWS
from schedd.autocluster import Autocluster, AutoclusterFamily, ResourceRequest

_KINDS = tuple(Preemption)


@define
class Turn:
    candidates: Candidates
    matches: list[Match]
    queue: RequestQueue
    group: Group | None
    budget: Budget
    bound_by: Reason  # what the budget comes from
    headroom: float  # below the ceiling
    beyond_limit: bool  # whether preemption by rank goes on once the budget is spent
    _list: MatchList | None = None
    _listed_at: int = 0  # how many matches had been made when that list was
    _rank_only: bool = False
    _over_limit: bool = False  # whether the budget ruled out a slot in the latest search
    _limited: bool = False

    def play(self) -> bool:
        """Whether the submitter stays for another spin."""
        if self._must_stop():
            return True
        refused: set[Autocluster] = set()
        for request in self._shortlisted(refused):
            served = self._serve(request, request.count - self.queue.matched.get(request, 0))
            if served is None:
                return True
            if not served:
                refused.add(request.autocluster)
        return self._must_stop() or self._rank_only or self._limited

    def _shortlisted(self, refused: set[Autocluster]) -> Iterator[ResourceRequest]:
        """The submitter's requests, less those that would be refused with no effect on the others."""
        queue, candidates = self.queue, self.candidates
        among, has_changed, shortlist = ALL_ROWS, True, None
        closed: dict[AutoclusterFamily, int] = {}  # to preemption, until the next match
        at_limit: set[AutoclusterFamily] = set()
        for request in queue.requests:
            autocluster = request.autocluster
            if autocluster in refused or request.count == queue.matched.get(request):
                continue
            # Straight after the budget has ruled out a slot, even a hopeless request can bear on `_limited`.
            if has_changed and (self._limited or not self._over_limit):
                has_changed, shortlist = False, candidates.shortlist
                # Once it is `_limited`, the submitter stays, and only a further match is of interest.
                among = candidates.within(self.budget) if self._limited else ALL_ROWS
                if shortlist and not shortlist.has_hope(queue.submitter, among, closed):
                    if self._limited:
                        self._stop(self.bound_by, max(0.0, self.budget.idle_limit - self.budget.idle_used))
                    return
            if shortlist and not has_changed:
                family = autocluster.family
                if family in at_limit:
                    continue
                is_hopeless = autocluster in shortlist.parked or not shortlist.rows(
                    autocluster, among & ~closed.get(family, 0)
                )
                # A concurrency limit refuses a job before the match list is given up.
                if is_hopeless and (self._list is None or "concurrencylimits" not in autocluster.ad):
                    refused.add(autocluster)
                    self._list, self._over_limit = None, False
                    continue
            made = len(self.matches)
            yield request
            has_changed = True
            if len(self.matches) > made:
                closed.clear()
            elif shortlist and self._list and self._list.autocluster is autocluster:
                closed[autocluster.family] = (
                    candidates.closed_to_family(self._list) if self._listed_at == made else 0
                )
            if autocluster in refused and self._is_at_limit(autocluster):
                at_limit.add(autocluster.family)
            closed.update(dict.fromkeys(at_limit, ALL_ROWS))

    def _is_at_limit(self, autocluster: Autocluster) -> bool:
        """Whether a concurrency limit refuses its whole family for the rest of the cycle."""
        limits = autocluster.ad.expr("concurrencylimits")
        return type(limits) is str and self.candidates.slots.limits.reached(limits) is not None

    def _stop(
        self, reason: Reason, room: float | None = None, autocluster: Autocluster | None = None
    ) -> Stop:
        self.queue.stops.append(stop := Stop(reason, len(self.matches), autocluster, room))
        return stop

    def _must_stop(self) -> bool:
        budget = self.budget
        if budget.used >= budget.limit:
            self._stop(self.bound_by, 0.0)
            if not (self.beyond_limit and self.candidates.may_preempt_by_rank):
                return True
            self._rank_only = True
        if budget.used >= self.headroom:
            self._stop(Reason.CEILING, 0.0)
            return True
        return False

    def _serve(self, request: ResourceRequest, left: int) -> bool | None:
        """Whether no job of the request was refused, or None if the turn is over."""
        slots, autocluster, budget = self.candidates.slots, request.autocluster, self.budget
        has_limits = "concurrencylimits" in autocluster.ad
        limits = self.candidates.requests.fixed_limits(autocluster.ad) if has_limits else ""
        offers = left
        while left > 0 and offers > 0:
            if (budget.used >= budget.limit or budget.used >= self.headroom) and self._must_stop():
                return None
            if limits and (reached := slots.limits.reached(limits)):
                self._stop(Reason.CONCURRENCY_LIMIT, None, autocluster).limit = reached
                self._limited |= self._over_limit
                return False
            found = self._next(autocluster, has_limits and not limits)
            if found.at >= len(found.rows):
                self._refuse(found)
                # Where all slots weigh the same, none would fit any later job either.
                uniform = not (slots.settings.preemption or slots.settings.use_slot_weights)
                if uniform and found.over_limit:
                    self._stop(self.bound_by, 0.0)
                    return None
                return False
            row = self._match(request, found, has_limits)
            left -= 1
            if slots.settings.depth_first:
                takeover = found.takeovers.get(row)
                offers -= jobs_in_slot(found.job, takeover.ad if takeover else slots.table.ads[row], slots)
        if left:
            self._stop(Reason.DEPTH_FIRST, None, autocluster)
        return True

    def _next(self, autocluster: Autocluster, limits_vary: bool) -> MatchList:
        """The match list, with `at` on the slot to take, or past its end."""
        found, submitter = self._list, self.queue.submitter
        if (
            found is None
            or found.autocluster is not autocluster
            or found.rank_only != self._rank_only
            or not self.candidates.is_current(found, submitter.name, self.group)
        ):
            found = self._list = self.candidates.match_list(
                autocluster, submitter, self.group, self.budget, self._rank_only
            )
            self._over_limit, self._listed_at = found.over_limit, len(self.matches)
            return found
        while found.advance(self.budget) and limits_vary:
            reached = self.candidates.slots.limits.reached(self._limits(found, found.rows.item(found.at)))
            if reached is None:
                break
            found.limit = reached
        return found

    def _limits(self, found: MatchList, row: int) -> str:
        slots = self.candidates.slots
        return as_str(attribute(found.job, "concurrencylimits", slots.table.ads[row], slots.env))

    def _refuse(self, found: MatchList) -> None:
        self._over_limit = found.over_limit
        self._limited |= found.over_limit
        if found.limit:
            self._stop(Reason.CONCURRENCY_LIMIT, None, found.autocluster).limit = found.limit
        elif found.over_limit:
            self._stop(
                self.bound_by, max(0.0, self.budget.idle_limit - self.budget.idle_used), found.autocluster
            )
        elif not found.rank_only:
            self._stop(Reason.BUSY, None, found.autocluster)

    def _match(self, request: ResourceRequest, found: MatchList, has_limits: bool) -> int:
        queue, slots, at = self.queue, self.candidates.slots, found.at
        row: int = found.rows.item(at)
        slot, index = slots.by_row[row], queue.matched.get(request, 0)
        match = Match(
            queue.submitter, request, index, slot.name, found.costs.item(at), _KINDS[found.kinds.item(at)]
        )
        if queue.offline:
            match.index -= len(queue.offline.get(request, ()))
        if slot.offline:
            match.offline = True
            queue.offline.setdefault(request, []).append(slot.name)
        # For a job that has none, HTCondor counts the limits of the slot's present job once more.
        limits = self._limits(found, row) if has_limits else slot.limits
        charged_as = slot.name
        if row in found.takeovers:
            match.preempting, match.dynamic_slots = found.takeovers[row].holder, found.takeovers[row].children
        elif slot.holder:
            match.preempting = slot.holder
        else:
            self.budget.idle_used += match.weight
        if slot.assets and row not in found.takeovers:
            ad, charged_as = slots.table.ads[row], f"{slot.name} {len(self.matches)}"
            amounts = consumption.amounts_of(found.job, ad, slot.assets, slots.env)
            slots.lend(row, consumption.deduct(ad, amounts, slots.env)[0])
            self.candidates.put_back(found, slot.assets)
        else:
            self.candidates.take(row)
        slots.promise(charged_as, queue.submitter.name, match.weight, limits)
        self.budget.used += match.weight
        self.matches.append(match)
        queue.matched[request], queue.latest = index + 1, len(self.matches)
        return row
