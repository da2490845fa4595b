"""Fair share (manual: "Negotiation"): groups in order, and within each, spins of the pie among submitters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter, mul
from typing import Final

import numpy as np
from attrs import define

from classad.ad import Ad
from classad.evaluate import evaluate
from classad.values import is_true
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator.candidates import Candidates
from matchmaker.negotiator.match_list import Budget
from matchmaker.negotiator.plan import Match, Reason
from matchmaker.negotiator.queues import RequestQueue, Stop
from matchmaker.negotiator.turn import Turn
from schedd.autocluster import Autocluster, Submitter, idle_shapes

_precedence: Final = attrgetter("priority", "submitter.name", "submitter.schedd")
_requests: Final = attrgetter("requests")
_running_weight: Final = attrgetter("running_weight")


@define
class _Pie:
    """What one spin divides."""

    weight: float
    group_room: float
    worst: float  # priority
    normal: float
    ignore_priorities: bool
    preemption: bool

    def share(self, queue: RequestQueue) -> float:
        return self.worst / (queue.priority * self.normal)

    def limit(self, queue: RequestQueue) -> float:
        """Preemption may take a submitter past its group's quota, since it frees what it takes."""
        limit = math.inf if self.ignore_priorities else self.share(queue) * self.weight - queue.account.usage
        return 0.0 if limit < 0 else limit if self.preemption else min(limit, self.group_room)


class Cycle:
    def __init__(self, candidates: Candidates, submitters: Sequence[Submitter]) -> None:
        self.candidates, self.slots = candidates, candidates.slots
        self.settings, self.accountant = self.slots.settings, self.slots.accountant
        self.pool_weight, self._pool_cores, self._least_weight = self.slots.size()
        self.matches: list[Match] = []
        self.first_turns: dict[str, tuple[float, float]] = {}  # each submitter's share and limit
        self._queues: dict[Submitter, RequestQueue] = {}
        self._submitters = submitters

    def run(self, explain: bool) -> None:
        """Without `explain`, shares are not worked out where no job can get a slot."""
        groups, accounts = self.accountant.groups, self.accountant.accounts
        members: dict[Group, list[Submitter]] = {group: [] for group in groups.all}
        for submitter in self._admitted():
            members[accounts[submitter.name].group].append(submitter)
        if groups:
            for group in groups.all:
                group.demand = self._demand(members[group])
                if group.autoregroup and group.parent:
                    members[groups.root] += members[group]
        queues = {
            group: sorted(map(self._queue, its), key=_precedence)
            for group, its in members.items()
            if explain or any(map(self._has_hope, filter(_requests, its)))
        }
        if not groups:
            for its in queues.values():
                self._negotiate(its, None, math.inf)
            return
        if groups.root.autoregroup and groups.root in queues:
            queues[groups.root].sort(key=lambda queue: groups.all.index(queue.account.group))
        total = self.pool_weight if self.settings.use_slot_weights else self._pool_cores
        for group, quota in groups.turns(total, self.accountant.usage, queues.get, self.slots.env, explain):
            self._negotiate(
                queues[group], None if group is groups.root and group.autoregroup else group, quota
            )

    def _has_hope(self, submitter: Submitter) -> bool:
        return not self.candidates.are_hopeless(submitter.shapes().keys())

    def _admitted(self) -> list[Submitter]:
        listed = [submitter for submitter in self._submitters if submitter.running or _idle(submitter)]
        return listed if self.settings.submitter_constraint is True else list(filter(self._admits, listed))

    def _admits(self, submitter: Submitter) -> bool:
        attrs = {"name": submitter.name, "scheddname": submitter.schedd}
        ad = Ad({**attrs, "idlejobs": _idle(submitter), "runningjobs": submitter.running})
        if is_true(evaluate(self.settings.submitter_constraint, ad, None, self.slots.env)):
            return True
        self._queue(submitter).requests = []
        return False

    def _queue(self, submitter: Submitter) -> RequestQueue:
        if submitter not in self._queues:
            requests, constraint, name = submitter.requests, self.settings.job_constraint, submitter.name
            if constraint is not True:
                env = self.slots.env
                requests = [r for r in requests if is_true(evaluate(constraint, r.shape.ad, None, env))]
            account, priority = self.accountant.accounts[name], self.accountant.priority(name)
            self._queues[submitter] = RequestQueue(submitter, account, priority, _idle(submitter), requests)
        return self._queues[submitter]

    @cached_property
    def queues(self) -> list[RequestQueue]:
        """Of all the submitters, best priority first."""
        return sorted(map(self._queue, self._submitters), key=_precedence)

    @cached_property
    def _shape_weights(self) -> dict[Autocluster, float]:
        weight, env = self.settings.slot_weight, self.slots.env
        return {shape: shape.weight(weight, env) for shape in idle_shapes(self._submitters)}

    def _demand(self, submitters: list[Submitter]) -> float:
        if not self.settings.weighted_demand:
            return float(sum([_idle(submitter) + submitter.running for submitter in submitters]))
        weights = [*map(_running_weight, submitters)]
        for submitter in filter(_requests, submitters):
            counts = submitter.shapes()
            weights += map(mul, counts.values(), map(self._shape_weights.__getitem__, counts))
        return math.fsum(weights)

    def _negotiate(self, queues: list[RequestQueue], group: Group | None, quota: float) -> None:
        """Submitters that are done leave `queues`, also for the later rounds."""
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
        pie = self._pie(
            queues, min(self.pool_weight, quota), max(0.0, quota - account.usage) if account else math.inf
        )
        limits = {queue: pie.limit(queue) for queue in queues}
        left = whole = sum(limits.values())
        if not settings.preemption and left <= 0:
            return self._stop(queues, Reason.SHARE)
        if first:
            queues.sort(key=lambda queue: (queue.priority, _starvation(queue.account.usage, limits[queue])))
        staying = []
        for position, queue in enumerate(queues):
            if account and not beyond_limit and account.usage >= quota:
                self._stop(queues[position:], Reason.QUOTA)
                staying += queues[position:]
                break
            if first and not floors and queue.submitter.name not in self.first_turns:
                self.first_turns[queue.submitter.name] = (pie.share(queue), limits[queue])
            if queue.idle:
                limit = pie.limit(queue)
                budget = Budget(
                    min(limit, left, queue.account.floor if floors else math.inf), min(limit, pie.group_room)
                )
                bound_by = Reason.QUOTA if pie.group_room <= limit else Reason.SHARE
                if not first and budget.limit < self._least_weight:
                    self._stop([queue], bound_by, max(0.0, budget.limit))
                    staying.append(queue)
                elif self._turn(queue, group, budget, bound_by, beyond_limit):
                    staying.append(queue)
                left -= budget.used
        changed = left < whole or len(staying) < len(queues)
        queues[:] = staying
        return changed

    def _pie(self, queues: list[RequestQueue], weight: float, group_room: float) -> _Pie:
        priorities = {queue.submitter.name: queue.priority for queue in queues}.values()
        worst = max(priorities, default=1.0)
        normal = sum([worst / priority for priority in priorities])
        return _Pie(
            weight, group_room, worst, normal, self.settings.ignore_priorities, self.settings.preemption
        )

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


def _idle(submitter: Submitter) -> int:
    return sum(submitter.shapes().values()) if submitter.requests else 0


def _starvation(usage: float, limit: float) -> float:
    """Among equal priorities, whoever has the least of its share goes first."""
    return usage / (usage + limit) if usage + limit > 0 else math.inf
