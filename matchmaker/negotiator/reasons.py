"""Why jobs wait: what stopped them while a slot could still be had, or else what became of the slots.

HTCondor's own messages name whichever test a slot failed, even where that made no difference.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from classad.ad import EMPTY, Ad
from classad.columns import Mask, Table
from matchmaker.negotiator import consumption
from matchmaker.negotiator.cycle import Cycle
from matchmaker.negotiator.offered import Offer
from matchmaker.negotiator.plan import Plan, Quota, Reason, Share, SlotCounts, Waiting
from matchmaker.negotiator.queues import RequestQueue, Stop
from schedd.autocluster import ALWAYS_SENT, Autocluster, ResourceRequest


def explained(cycle: Cycle, usage: Mapping[str, float]) -> Plan:
    """`usage` is that of every account before the cycle."""
    explainer = _Explainer(cycle)
    waiting = [
        entry for queue in cycle.queues for entry in (*explainer.waiting(queue), *explainer.unoffered(queue))
    ]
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
        shares[name].idle += sum(
            [request.count for request in (*queue.submitter.requests, *queue.submitter.unoffered)]
        )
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
        self._read = cycle.candidates.significant.read - ALWAYS_SENT
        self._whole: Table | None = None

    def waiting(self, queue: RequestQueue) -> Iterator[Waiting]:
        unserved: dict[Autocluster, list[ResourceRequest]] = {}
        for request in queue.submitter.requests:
            if request.count > queue.matched.get(request, 0) or request in queue.offline:
                unserved.setdefault(request.autocluster, []).append(request)
        admitted = {request.autocluster for request in queue.requests}
        stops: dict[Autocluster | None, list[tuple[int, Stop]]] = {}
        for numbered in enumerate(queue.stops):
            stops.setdefault(numbered[1].autocluster, []).append(numbered)
        for autocluster, requests in unserved.items():
            counts, last_chance, lightest = self._slots(autocluster, queue)
            yield from self._offline(queue, requests, counts)
            count = sum([request.count - queue.matched.get(request, 0) for request in requests])
            if not count:
                continue
            jobs = [job for each in requests for job in each.jobs[queue.matched.get(each, 0) : each.count]]
            job = jobs[0] if jobs else autocluster.ad
            withheld = sorted(filter(job.__contains__, self._read - autocluster.keys))
            ad = job.without(withheld) if withheld else job
            entry = partial(
                Waiting,
                queue.submitter,
                ad,
                count,
                jobs,
                slots=counts,
                lightest=lightest,
                autocluster=autocluster,
            )
            if autocluster not in admitted:
                yield entry(Reason.EXCLUDED)
            elif told := self._told(queue, job, withheld, counts):
                yield entry(told[0], text=told[1], knob=told[2])
            else:
                own = [stop for _, stop in sorted(stops.get(autocluster, []) + stops.get(None, []))]
                stop = _decisive(queue, own, counts, last_chance)
                yield entry(stop.reason, room=stop.room, limit=stop.limit)

    def unoffered(self, queue: RequestQueue) -> Iterator[Waiting]:
        alike: dict[Autocluster, list[Ad]] = {}
        for request in queue.submitter.unoffered:
            alike.setdefault(request.autocluster, []).extend(request.jobs)
        text = "is not offered, since the jobs ahead of it use up the room that MAX_JOBS_RUNNING leaves"
        for autocluster, jobs in alike.items():
            counts = self._slots(autocluster, queue)[0]
            yield Waiting(
                queue.submitter,
                jobs[0],
                len(jobs),
                jobs,
                Reason.NOT_OFFERED,
                counts,
                autocluster=autocluster,
                text=text,
                knob="MAX_JOBS_RUNNING",
            )

    def _offline(
        self, queue: RequestQueue, requests: list[ResourceRequest], counts: SlotCounts
    ) -> Iterator[Waiting]:
        """The schedd gives the slots that can be claimed to the first jobs, so those behind them are left."""
        for request in requests:
            if names := queue.offline.get(request):
                end = queue.matched[request]
                jobs = request.jobs[end - len(names) : end]
                where = names[0] if len(names) == 1 else f"a slot such as {names[0]}"
                text = (
                    f"is matched to {where}, which is offline: it cannot be claimed until its machine wakes"
                )
                ad = jobs[0] if jobs else request.autocluster.ad
                yield Waiting(
                    queue.submitter,
                    ad,
                    len(names),
                    jobs,
                    Reason.OFFLINE,
                    counts,
                    autocluster=request.autocluster,
                    text=text,
                )

    def _told(
        self, queue: RequestQueue, job: Ad, withheld: list[str], counts: SlotCounts
    ) -> tuple[Reason, str, str] | None:
        """The reasons that come with a sentence, and a knob."""
        slots = self._cycle.slots
        if withheld and not counts.matching and (would := _count(slots.table.matches(job) & self._visible)):
            names = " and ".join(map(job.spelling, withheld))
            text = (
                f"would match {would:,} of the slots, but they read its {names}, which the negotiator lacks"
            )
            knob = "REMOVE_SIGNIFICANT_ATTRIBUTES" if not slots.settings.removed.isdisjoint(withheld) else ""
            return Reason.WITHHELD, text, knob
        if counts.matching and counts.matching == counts.shutting_down:
            text = "matches only slots that are about to shut down, which the negotiator leaves out"
            return Reason.SHUTTING_DOWN, text, "NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD"
        if not queue.idle and (counts.free or counts.preemptible or counts.taken):
            text = "is passed over until its schedd next advertises, since the last ad showed no idle job"
            return Reason.NOT_ADVERTISED, text, "SCHEDD_INTERVAL"
        return None

    def _slots(self, autocluster: Autocluster, queue: RequestQueue) -> tuple[SlotCounts, float, float | None]:
        """The counts, the last match before which one of the slots could be had, and the least cost."""
        candidates, offers, name = self._candidates, self._offers, queue.submitter.name
        group = queue.account.group if self._cycle.accountant.groups else None
        view = candidates.view(autocluster, candidates.requests.to_match(autocluster, name, group))
        matching, wanted = view.matching & self._visible, view.wanted & self._visible
        left = matching & candidates.open_to(queue.submitter.schedd)
        taken = matching & self._taken & ~left
        if self._cycle.slots.lent:
            used_up = self._used_up(view.job) & ~matching
            taken, matching, wanted = taken | used_up, matching | used_up, wanted | used_up
        busy, own, policy, rank = left & self._cycle.slots.busy, 0, 0, 0
        if claims := _count(busy):
            job = candidates.requests.to_preempt(view.job, name, group)
            claimed = candidates.preemption.refusals(candidates.preemption.kinds(job).reals(), job, name)
            own, policy = _count(busy & claimed.own), _count(busy & claimed.against_policy)
            rank = _count(busy & claimed.ranks_lower)
            left &= ~claimed.any()
        rows = np.flatnonzero(taken)
        takers = enumerate(np.bincount(self._taker[rows]).tolist())
        in_all, open_now, retiring = _count(matching), _count(left), _count(matching & offers[Offer.RETIRING])
        refused, closing = own + policy + rank, _count(matching & offers[Offer.SHUTTING_DOWN])
        counts = SlotCounts(
            hidden=_count(offers[Offer.HIDDEN]),
            rejected_by_job=_count(self._visible) - _count(wanted),
            rejecting_job=_count(wanted) - in_all,
            taken={self._takers[number]: times for number, times in takers if times},
            busy_own=own,
            busy_no_preemption=in_all - len(rows) - open_now - refused - retiring - closing,
            busy_retiring=retiring,
            busy_policy=policy,
            busy_rank=rank,
            shutting_down=closing,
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
