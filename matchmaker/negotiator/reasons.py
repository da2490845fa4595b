"""Why jobs wait: what stopped them while a slot could still be had, or else what became of the slots.

HTCondor's own messages name whichever test a slot failed, even where that made no difference.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from classad.ad import EMPTY, Ad
from classad.columns import Mask, Table
from matchmaker.negotiator import consumption
from matchmaker.negotiator.cycle import Cycle
from matchmaker.negotiator.plan import Plan, Quota, Reason, Share, SlotCounts, Waiting
from matchmaker.negotiator.queues import RequestQueue, Stop
from matchmaker.negotiator.slots import Offer
from schedd.autocluster import Autocluster, ResourceRequest


def explained(cycle: Cycle, usage: Mapping[str, float]) -> Plan:
    """`usage` is that of every account before the cycle."""
    explainer = _Explainer(cycle)
    waiting = [entry for queue in cycle.queues for entry in explainer.waiting(queue)]
    now = cycle.slots.env.now
    return Plan(now, cycle.matches, cycle.pool_weight, waiting, _shares(cycle, usage), _quotas(cycle, usage))


def _shares(cycle: Cycle, usage: Mapping[str, float]) -> dict[str, Share]:
    shares: dict[str, Share] = {}
    for queue in cycle.queues:
        account, name = queue.account, queue.submitter.name
        if name not in shares:
            figures = (queue.priority, account.factor, usage.get(name, 0.0), account.ceiling, account.floor)
            shares[name] = Share(
                name, account.group.name, *figures, 0, *cycle.first_turns.get(name, (0.0, 0.0))
            )
        shares[name].idle += queue.idle
    for match in cycle.matches:
        share = shares[match.submitter.name]
        share.matches += 1
        share.matched_weight += match.weight
    return shares


def _quotas(cycle: Cycle, usage: Mapping[str, float]) -> dict[str, Quota]:
    groups = cycle.accountant.groups
    return {
        group.name: Quota(
            name=group.name,
            configured=group.configured,
            dynamic=not group.static,
            quota=group.quota,
            accepts_surplus=group.accept_surplus,
            demand=group.demand,
            allocated=group.most_allocated,
            usage=usage[group.name],
            usage_after=cycle.accountant.usage(group.name),
            capped_by=group.capped_by.name if group.capped_by and group.capped_by is not group else None,
        )
        for group in (groups.root.subtree() if groups else ())
    }


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


class _Explainer:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._candidates, slots = cycle, cycle.candidates, cycle.slots
        self._offers = {offer: slots.offers == offer.value for offer in Offer}
        self._visible = slots.offers > Offer.HIDDEN.value
        self._takers = list(dict.fromkeys([match.submitter.name for match in cycle.matches]))
        numbers = {name: number for number, name in enumerate(self._takers)}
        # For each row: which match took it last, and for whom.
        rows = np.array([slots.rows[match.slot] for match in cycle.matches], np.intp)
        self._taken_at, self._taker = np.full((2, len(slots.by_row)), -1)
        self._taken_at[rows] = np.arange(len(rows))
        self._taker[rows] = [numbers[match.submitter.name] for match in cycle.matches]
        self._taken = self._taken_at >= 0
        self._whole: Table | None = None

    def waiting(self, queue: RequestQueue) -> Iterator[Waiting]:
        by_shape: dict[Autocluster, list[ResourceRequest]] = {}
        for request in queue.submitter.requests:
            if request.count > queue.matched.get(request, 0):
                by_shape.setdefault(request.shape, []).append(request)
        admitted = {request.shape for request in queue.requests}
        stops: dict[Autocluster | None, list[tuple[int, Stop]]] = {}
        for numbered in enumerate(queue.stops):
            stops.setdefault(numbered[1].shape, []).append(numbered)
        for shape, requests in by_shape.items():
            counts, last_chance, lightest = self._slots(shape, queue)
            own = [stop for _, stop in sorted(stops.get(shape, []) + stops.get(None, []))]
            stop = (
                _decisive(queue, own, counts, last_chance) if shape in admitted else Stop(Reason.EXCLUDED, 0)
            )
            count = sum([request.count - queue.matched.get(request, 0) for request in requests])
            jobs = [job for request in requests for job in request.jobs[queue.matched.get(request, 0) :]]
            ad = jobs[0] if jobs else shape.ad
            yield Waiting(
                queue.submitter, ad, count, jobs, stop.reason, counts, stop.room, lightest, stop.limit
            )

    def _slots(self, shape: Autocluster, queue: RequestQueue) -> tuple[SlotCounts, float, float | None]:
        """The counts, the last match before which one of the slots could be had, and the least cost."""
        candidates, offers, name = self._candidates, self._offers, queue.submitter.name
        group = queue.account.group if self._cycle.accountant.groups else None
        view = candidates.view(shape, name, group)
        matching, wanted = view.matching & self._visible, view.wanted & self._visible
        left = matching & candidates.open_to(queue.submitter.schedd)
        taken = matching & self._taken & ~left
        if self._cycle.slots.lent:
            used_up = self._used_up(view.job) & ~matching
            taken, matching, wanted = taken | used_up, matching | used_up, wanted | used_up
        busy, own, policy, rank = left & self._cycle.slots.busy, 0, 0, 0
        if claims := _count(busy):
            claimed = candidates.claimed(view, view.kinds(), candidates.preempting(view, name, group), name)
            own, policy = _count(busy & claimed.own), _count(busy & claimed.against_policy)
            rank = _count(busy & claimed.ranks_lower)
            left &= ~claimed.refused()
        rows = np.flatnonzero(taken)
        takers = enumerate(np.bincount(self._taker[rows]).tolist())
        in_all, open_now, retiring = _count(matching), _count(left), _count(matching & offers[Offer.RETIRING])
        refused = own + policy + rank
        counts = SlotCounts(
            hidden=_count(offers[Offer.HIDDEN]),
            rejected_by_job=_count(self._visible) - _count(wanted),
            rejecting_job=_count(wanted) - in_all,
            taken={self._takers[number]: times for number, times in takers if times},
            busy_own=own,
            busy_no_preemption=in_all - len(rows) - open_now - refused - retiring,
            busy_retiring=retiring,
            busy_policy=policy,
            busy_rank=rank,
            preemptible=claims - refused,
            free=open_now - (claims - refused),
        )
        last_chance = np.inf if open_now else self._taken_at[rows].max(initial=-1)
        costs = view.costs[left] if open_now else view.costs[rows]
        return counts, float(last_chance), float(costs.min()) if len(costs) else None

    def _used_up(self, job: Ad) -> Mask:
        """The slots with a consumption policy that had room for the job before this cycle's matches."""
        slots = self._cycle.slots
        if self._whole is None:
            self._whole = Table([slot.ad or EMPTY for slot in slots.by_row], slots.env)
        wanted, willing = np.zeros((2, len(slots.by_row)), np.bool_)
        for assets, rows in slots.by_assets().items():
            consumption.judge(self._whole, job, assets, np.array(rows), wanted, willing, slots.weights.copy())
        return wanted & willing & self._taken  # type: ignore[no-any-return]


def _decisive(queue: RequestQueue, stops: list[Stop], counts: SlotCounts, last_chance: float) -> Stop:
    if not counts.matching:
        return Stop(Reason.NO_MATCH, 0)
    if stops and stops[-1].reason is Reason.DEPTH_FIRST:
        return stops[-1]
    if not queue.stops and last_chance >= 0:  # its group was given no turn
        return Stop(Reason.QUOTA, 0, room=0.0)
    in_time = [stop for stop in stops if stop.at <= last_chance]
    if limited := [stop for stop in in_time if stop.limit]:
        return limited[-1]
    if in_time and in_time[-1].reason is not Reason.BUSY and (in_time[-1].at >= queue.latest or counts.free):
        return in_time[-1]
    return Stop(Reason.TAKEN if counts.taken else Reason.BUSY, 0)
