"""Fair share (manual: "Negotiation"): groups in order, and within each, spins of the pie among submitters."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Final

import numpy as np

from classad.ad import Ad
from classad.evaluate import evaluate
from classad.references import reads
from classad.syntax.nodes import clauses
from classad.values import is_true
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator.candidates import Candidates
from matchmaker.negotiator.match_list import Budget
from matchmaker.negotiator.plan import Match, Reason
from matchmaker.negotiator.queues import RequestQueue, Stop
from matchmaker.negotiator.turn import Turn
from schedd.autocluster import Submitter, SubmitterAd

_precedence: Final = attrgetter("priority", "submitter.name", "submitter.schedd")
_requests: Final = attrgetter("requests")
_TIE_BREAKER: Final = 1009  # the time of a submitter's ad, modulo this, stands in for a random order


class Cycle:
    def __init__(self, candidates: Candidates, submitters: Sequence[Submitter], explain: bool) -> None:
        """Without `explain`, shares are not worked out where no job can get a slot."""
        self.candidates, self.slots, self._explain = candidates, candidates.slots, explain
        self.settings, self.accountant = self.slots.settings, self.slots.accountant
        self.pool_weight, self._pool_cores, self._least_weight = self.slots.size()
        self.matches: list[Match] = []
        self.first_turns: dict[str, tuple[float, float]] = {}  # each submitter's share and limit
        self._ads = {
            submitter: submitter.advertised or _present_counts(submitter) for submitter in submitters
        }
        self._queues: dict[Submitter, RequestQueue] = {}
        self._members: dict[Group, list[Submitter]] = {group: [] for group in self.accountant.groups.all}
        self._staying: dict[Group, list[RequestQueue]] = {}  # of the groups that have had a turn

    def run(self) -> None:
        groups, accounts, members = self.accountant.groups, self.accountant.accounts, self._members
        explain = self._explain
        for submitter in self._admitted():
            members[accounts[submitter.name].group].append(submitter)

        def is_asking(group: Group) -> bool:
            if group in self._staying and not self._staying[group]:
                return False
            return bool(members[group]) if explain else self._has_hope(members[group])

        if not groups:
            if is_asking(groups.root):
                self._negotiate(groups.root, math.inf)
            return
        for group in groups.all:
            group.demand = self._demand(members[group])
            if group.autoregroup and group.parent:
                members[groups.root] += members[group]
        total = self.pool_weight if self.settings.use_slot_weights else self._pool_cores
        for group, quota in groups.turns(total, self.accountant.usage, is_asking, self.slots.env, explain):
            self._negotiate(group, quota)

    def _has_hope(self, submitters: list[Submitter]) -> bool:
        asking = [*filter(_requests, submitters)]
        if not asking or self.candidates.are_gone:
            return False
        shortlist = self.candidates.shortlist
        return shortlist is None or any(map(shortlist.has_hope, asking))

    def _admitted(self) -> list[Submitter]:
        listed = [submitter for submitter, ad in self._ads.items() if ad.idle or ad.running]
        return listed if self.settings.submitter_constraint is True else list(filter(self._admits, listed))

    def _admits(self, submitter: Submitter) -> bool:
        """Jobs without a GlobalJobId name no schedd, so the clauses that ask for one are taken to hold."""
        ad, asked = (
            _submitter_ad(submitter, self._ads[submitter]),
            clauses(self.settings.submitter_constraint),
        )
        if not submitter.schedd:
            asked = [clause for clause in asked if reads(clause).every.isdisjoint(("scheddname", "machine"))]
        if all(is_true(evaluate(clause, ad, None, self.slots.env)) for clause in asked):
            return True
        self._queue(submitter).requests = []
        return False

    def _queue(self, submitter: Submitter) -> RequestQueue:
        queue = self._queues.get(submitter)
        if queue is None:
            requests, constraint, name = submitter.requests, self.settings.job_constraint, submitter.name
            if constraint is not True:
                env = self.slots.env
                requests = [r for r in requests if is_true(evaluate(constraint, r.autocluster.ad, None, env))]
            account, priority = self.accountant.accounts[name], self.accountant.priority(name)
            queue = RequestQueue(submitter, account, priority, self._ads[submitter].idle, requests)
            self._queues[submitter] = queue
        return queue

    @property
    def asking(self) -> Collection[RequestQueue]:
        """Of the submitters that the cycle came to."""
        return self._queues.values()

    @cached_property
    def queues(self) -> list[RequestQueue]:
        """Of all the submitters, best priority first."""
        return sorted(map(self._queue, self._ads), key=_precedence)

    def _demand(self, submitters: list[Submitter]) -> float:
        ads = map(self._ads.__getitem__, submitters)
        if self.settings.weighted_demand:
            return math.fsum([ad.idle_weight + ad.running_weight for ad in ads])
        return float(sum([ad.idle + ad.running for ad in ads]))

    def _negotiate(self, owner: Group, quota: float) -> None:
        """Submitters that are done leave their group's list, also for the later rounds."""
        if self.candidates.are_gone:
            return
        groups = self.accountant.groups
        is_everyone = owner is groups.root and (owner.autoregroup or not groups)
        if owner not in self._staying:
            self._staying[owner] = sorted(map(self._queue, self._members[owner]), key=_precedence)
            if is_everyone and groups:
                self._staying[owner].sort(key=lambda queue: groups.all.index(queue.account.group))
        queues, group = self._staying[owner], None if is_everyone else owner
        if below_floor := [queue for queue in queues if queue.account.usage < queue.account.floor]:
            self._spin(below_floor, group, quota, first=True, floors=True)
        going_on = self._spin(queues, group, quota, first=True)
        while going_on and queues and np.count_nonzero(self.candidates.available):
            going_on = self._spin(queues, group, quota)

    def _spin(
        self,
        queues: list[RequestQueue],
        group: Group | None,
        quota: float,
        first: bool = False,
        floors: bool = False,
    ) -> bool:
        """Give each submitter a turn. The result is whether that changed anything."""
        settings = self.settings
        beyond_limit = first and settings.preemption
        account = self.accountant.accounts[group.name] if group else None
        if account and not beyond_limit and account.usage >= quota:
            return self._stop(queues, Reason.QUOTA)
        if not settings.preemption:
            queues[:] = [queue for queue in queues if queue.idle]
        room = max(0.0, quota - account.usage) if account else math.inf
        pie = _Pie(
            queues, min(self.pool_weight, quota), room, settings.ignore_priorities, settings.preemption
        )
        limits = [*map(pie.limit, queues)]
        left = whole = sum(limits)
        if not settings.preemption and left <= 0:
            return self._stop(queues, Reason.SHARE)
        asking = [pair for pair in zip(queues, limits, strict=True) if pair[0].idle or self._explain]
        if first and len(asking) > 1:
            asking.sort(key=_place)
        staying = []
        for position, (queue, limit) in enumerate(asking):
            if account and not beyond_limit and account.usage >= quota:
                self._stop(rest := [queue for queue, _ in asking[position:]], Reason.QUOTA)
                staying += rest
                break
            if self._explain and first and not floors:
                self.first_turns.setdefault(queue.submitter.name, (pie.share(queue), limit))
            if queue.idle:
                if self.candidates.are_gone:
                    return False
                limit = pie.limit(queue)
                budget = Budget(
                    min(limit, left, queue.account.floor if floors else math.inf), min(limit, room)
                )
                bound_by = Reason.QUOTA if room <= limit else Reason.SHARE
                if not first and budget.limit < self._least_weight:
                    self._stop([queue], bound_by, max(0.0, budget.limit))
                    staying.append(queue)
                elif self._turn(queue, group, budget, bound_by, beyond_limit):
                    staying.append(queue)
                left -= budget.used
        changed = left < whole or len(staying) < len(queues)
        queues[:] = staying
        return changed

    def _turn(
        self, queue: RequestQueue, group: Group | None, budget: Budget, bound_by: Reason, beyond: bool
    ) -> bool:
        ceiling = queue.account.ceiling
        headroom = math.inf if ceiling is None else max(0, ceiling - int(queue.account.usage))
        if headroom == 0 or headroom < self._least_weight:
            return self._stop([queue], Reason.CEILING, headroom)
        return Turn(self.candidates, self.matches, queue, group, budget, bound_by, headroom, beyond).play()

    def _stop(self, queues: list[RequestQueue], reason: Reason, room: float = 0.0) -> bool:
        for queue in queues:
            queue.stops.append(Stop(reason, len(self.matches), None, room))
        return False


class _Pie:
    """What one spin divides. A submitter with jobs on several schedds counts once."""

    def __init__(
        self,
        queues: list[RequestQueue],
        weight: float,
        room: float,
        ignore_priorities: bool,
        preemption: bool,
    ) -> None:
        priorities = {queue.account: queue.priority for queue in queues}.values()
        self._worst = worst = max(priorities, default=1.0)
        self._normal = sum([worst / priority for priority in priorities])
        self._weight = math.inf if ignore_priorities else weight
        # Preemption may take a submitter past its group's quota, since it frees what it takes.
        self._most = math.inf if preemption else room

    def share(self, queue: RequestQueue) -> float:
        return self._worst / (queue.priority * self._normal)

    def limit(self, queue: RequestQueue) -> float:
        """What its share leaves it, beside what it holds."""
        limit = self.share(queue) * self._weight - queue.account.usage
        return 0.0 if limit < 0 else limit if limit < self._most else self._most


def _place(asking: tuple[RequestQueue, float]) -> tuple[float, float, int]:
    """Among equal priorities, whoever has the least of its share goes first."""
    queue, limit = asking
    usage = queue.account.usage
    starvation = usage / (usage + limit) if usage + limit > 0 else math.inf
    return queue.priority, starvation, queue.submitter.last_heard_from % _TIE_BREAKER


def _present_counts(submitter: Submitter) -> SubmitterAd:
    """For a submitter that has sent no ad, each idle job weighs the cores that it requests."""
    requests = submitter.requests
    idle_weight = sum([each.count * max(1, each.autocluster.needs.cpus) for each in requests])
    return SubmitterAd(
        sum([each.count for each in requests]), submitter.running, idle_weight, submitter.running_weight
    )


def _submitter_ad(submitter: Submitter, counts: SubmitterAd) -> Ad:
    return Ad.of(
        {
            "MyType": "Submitter",
            "Name": submitter.name,
            "ScheddName": submitter.schedd,
            "Machine": submitter.schedd.rpartition("@")[2],
            "IdleJobs": counts.idle,
            "RunningJobs": counts.running,
            "HeldJobs": counts.held,
            "FlockedJobs": 0,
            "WeightedIdleJobs": counts.idle_weight,
            "WeightedRunningJobs": counts.running_weight,
        }
    )
