"""Fair share (manual: "Negotiation"): groups in order, and within each, spins of the pie among submitters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from attrs import define

from classad.ad import Ad
from classad.evaluate import evaluate
from classad.values import is_true
from matchmaker.negotiator.candidates import Budget, Candidates
from matchmaker.negotiator.plan import Match, Reason
from matchmaker.negotiator.queues import Queue, Stop
from matchmaker.negotiator.turn import Turn
from matchmaker.quotas import Group
from schedd.autocluster import Submitter


@define
class _Pie:
    """What one spin divides."""

    weight: float
    group_room: float
    worst: float  # priority
    normal: float
    ignore_priorities: bool
    preemption: bool

    def share(self, queue: Queue) -> float:
        return self.worst / (queue.priority * self.normal)

    def limit(self, queue: Queue) -> float:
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
        self.queues = [self._queue(submitter) for submitter in submitters]
        self.queues.sort(key=lambda queue: (queue.priority, queue.submitter.name, queue.submitter.schedd))

    def _queue(self, submitter: Submitter) -> Queue:
        requests, constraint = list(submitter.requests), self.settings.job_constraint
        idle = sum([request.count for request in requests])
        if constraint is not True:
            requests = [
                r for r in requests if is_true(evaluate(constraint, r.shape.ad, None, self.slots.env))
            ]
        account = self.accountant.account(submitter.name)
        return Queue(submitter, account, self.accountant.priority(submitter.name), idle, requests)

    def _admitted(self, queue: Queue) -> bool:
        submitter, constraint = queue.submitter, self.settings.submitter_constraint
        if constraint is not True:
            ad = Ad(
                {
                    "name": submitter.name,
                    "scheddname": submitter.schedd,
                    "idlejobs": queue.idle,
                    "runningjobs": submitter.running,
                }
            )
            if not is_true(evaluate(constraint, ad, None, self.slots.env)):
                queue.requests = []
                return False
        return queue.idle + submitter.running > 0

    def run(self, explain: bool) -> None:
        """Without `explain`, shares are not worked out where no job is idle."""
        queues, groups = list(filter(self._admitted, self.queues)), self.accountant.groups
        if not groups:
            self._negotiate(queues, None, math.inf)
            return
        members: dict[Group, list[Queue]] = {group: [] for group in groups.all}
        for queue in queues:
            members[queue.account.group].append(queue)
        for group in groups.all:
            group.demand = sum(map(self._demand, members[group]), 0.0)
            if group.autoregroup and group.parent:
                members[groups.root] += members[group]
        if not explain:
            members = {group: its for group, its in members.items() if any(queue.idle for queue in its)}
        total = self.pool_weight if self.settings.use_slot_weights else self._pool_cores
        for group, quota in groups.turns(total, self.accountant.usage, members.get, self.slots.env):
            self._negotiate(
                members[group], None if group is groups.root and group.autoregroup else group, quota
            )

    def _demand(self, queue: Queue) -> float:
        submitter = queue.submitter
        if not self.settings.weighted_demand:
            return queue.idle + submitter.running
        weight, env = self.settings.slot_weight, self.slots.env
        idle = sum([request.count * request.shape.weight(weight, env) for request in submitter.requests])
        return idle + submitter.running_weight

    def _negotiate(self, queues: list[Queue], group: Group | None, quota: float) -> None:
        """Submitters that are done leave `queues`, also for the later rounds."""
        if below_floor := [queue for queue in queues if queue.account.usage < queue.account.floor]:
            self._spin(below_floor, group, quota, first=True, floors=True)
        going_on = self._spin(queues, group, quota, first=True)
        while going_on and queues and self.candidates.available.any():
            going_on = self._spin(queues, group, quota)

    def _spin(
        self,
        queues: list[Queue],
        group: Group | None,
        quota: float,
        first: bool = False,
        floors: bool = False,
    ) -> bool:
        """Give each submitter a turn. The result is whether that changed anything."""
        settings = self.settings
        beyond_limit = first and settings.preemption
        account = self.accountant.account(group.name) if group else None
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

    def _pie(self, queues: list[Queue], weight: float, group_room: float) -> _Pie:
        priorities = {queue.submitter.name: queue.priority for queue in queues}.values()
        worst = max(priorities, default=1.0)
        normal = sum([worst / priority for priority in priorities])
        return _Pie(
            weight, group_room, worst, normal, self.settings.ignore_priorities, self.settings.preemption
        )

    def _turn(
        self, queue: Queue, group: Group | None, budget: Budget, bound_by: Reason, beyond: bool
    ) -> bool:
        ceiling = queue.account.ceiling
        headroom = math.inf if ceiling is None else max(0, ceiling - int(queue.account.usage))
        if headroom == 0 or headroom < self._least_weight:
            return self._stop([queue], Reason.CEILING, headroom)
        return Turn(self.candidates, self.matches, queue, group, budget, bound_by, headroom, beyond).play()

    def _stop(self, queues: list[Queue], reason: Reason, room: float = 0.0) -> bool:
        for queue in queues:
            queue.stops.append(Stop(reason, len(self.matches), None, room))
        return False


def _starvation(usage: float, limit: float) -> float:
    """Among equal priorities, whoever has the least of its share goes first."""
    return usage / (usage + limit) if usage + limit > 0 else math.inf
