"""Which of its idle jobs a schedd offers to the negotiator.

It offers each submitter's jobs in order, and no more of them than `MAX_JOBS_RUNNING` has room for, whether
or not they can match. With room for 10 and 20 jobs at the front that match nothing, the jobs behind those are
never offered, and wait beside an empty machine (faults/why-offer-budget).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from attrs import evolve

from classad.ad import Ad
from classad.evaluate import evaluate
from classad.values import is_true
from schedd.autocluster import Autocluster, families_of, within_budget
from schedd.jobs import Jobs
from schedd.queue import JobRange, Queue
from schedd.restrictions import Restrictions

if TYPE_CHECKING:
    from classad.config import Config


class Cut(NamedTuple):
    """Where the budget ended a submitter's offers."""

    last: tuple[tuple[int, ...], int, int]  # the `order` of the last job that was offered
    budget: int


class Offers:
    def __init__(self, config: Config, jobs: Jobs, restrictions: Restrictions, batch: int) -> None:
        self._jobs, self._restrictions, self._batch = jobs, restrictions, max(1, batch)
        self.most_running = config.integer("MAX_JOBS_RUNNING")
        # The default reads only the load of the schedd's host, which is none here.
        self.curb = config.expr("CURB_MATCHMAKING") if config.is_set("CURB_MATCHMAKING") else None
        self.is_curbed = False
        self.cuts: dict[Queue, Cut] = {}  # of the latest offers

    def note_count(self, schedd_ad: Ad) -> None:
        self._restrictions.schedd_ad = schedd_ad
        self.is_curbed = self.curb is not None and is_true(
            evaluate(self.curb, schedd_ad, None, self._jobs.env)
        )

    def make(self, room: int, stale: bool) -> list[Queue]:
        """A submitter that offers only some of its jobs is given as a copy."""
        budget = 0 if self.is_curbed else max(0, room)
        heard, offers = self._jobs.ads.sent_at, []
        self.cuts = {}
        for queue in self._jobs.queues.values():
            if queue.idle or queue.running or (stale and queue.advertised and any(queue.advertised)):
                queue.last_heard_from = heard
                is_whole = not queue.idle or self._is_whole(queue, budget)
                offers.append(queue if is_whole else self._part(queue, budget))
        return offers

    def _is_whole(self, queue: Queue, budget: int) -> bool:
        """A quick test that `_part` would leave nothing out. Each request has a job, which bounds a batch."""
        largest_batch = queue.idle - max(0, len(queue.requests) - self._batch)
        return self._jobs.shortcuts and largest_batch <= budget and not self._restrictions.bear_on(queue)

    def _part(self, queue: Queue, budget: int) -> Queue:
        wanted = self._allowed(queue) if self._restrictions.apply else queue.requests
        requests = list(within_budget(wanted, budget, self._batch))
        counts: dict[Autocluster, int] = {}
        for request in requests:
            counts[request.autocluster] = counts.get(request.autocluster, 0) + request.count
        offered = sum(counts.values())
        if queue.idle > offered >= budget > 0:
            self.cuts[queue] = Cut(requests[-1].members[requests[-1].count - 1].order, budget)
        return evolve(queue, requests=requests, idle=offered, counts=counts, least=families_of(counts))

    def _allowed(self, queue: Queue) -> Iterator[JobRange]:
        """The first job of a request that may be offered speaks for those behind it."""
        restrictions = self._restrictions
        for run in queue.requests if restrictions.leave_room(queue) else ():
            for skipped, job in enumerate(restrictions.candidates(queue, run)):
                room = job.place.user.room
                if room > 0 and not restrictions.is_ruled_out(constraint := restrictions.constraint(job)):
                    autocluster = (
                        run.autocluster
                        if constraint is True
                        else self._jobs.constrained(job, run.autocluster, constraint)
                    )
                    yield evolve(run, autocluster=autocluster, count=int(min(run.count - skipped, room)))
                    break
