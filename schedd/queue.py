"""One submitter's idle jobs, in the order in which they get slots (manual: "Job Priority").

They are kept as the negotiator wants them, in runs of one autocluster, so a cycle costs nothing for each job.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Mapping
from operator import attrgetter

from attrs import Factory, define

from schedd.autocluster import Autocluster, AutoclusterFamily, LeastNeeds, ResourceRequest, Submitter
from schedd.job import Job

_ORDER = attrgetter("order")


@define(eq=False)
class JobRange(ResourceRequest):
    members: deque[Job] = Factory(deque)  # never empty while the run is in a queue


def _first_order(run: JobRange) -> tuple[tuple[int, ...], int, int]:
    return run.members[0].order


@define(eq=False)
class Queue(Submitter):
    requests: list[JobRange] = Factory(list)
    idle: int = 0
    counts: dict[Autocluster, int] = Factory(dict)
    waiting: int = 0  # its idle jobs, with those that have a match or are kept from the negotiator
    waiting_weight: int = 0
    held: int = 0
    least: dict[AutoclusterFamily, LeastNeeds] = Factory(dict)  # of the autoclusters in `counts`

    def families(self) -> Mapping[AutoclusterFamily, LeastNeeds]:
        return self.least

    def __iter__(self) -> Iterator[Job]:
        return (job for run in self.requests for job in run.members)

    def add(self, job: Job, autocluster: Autocluster) -> None:
        runs = self.requests
        if not runs or runs[-1].members[-1].order < job.order:  # as for most new jobs
            if not runs or runs[-1].autocluster is not autocluster:
                runs.append(JobRange(autocluster, 0))
            (run := runs[-1]).members.append(job)
        else:
            run = self._run_for(job, autocluster)
            run.members.insert(bisect_left(run.members, job.order, key=_ORDER), job)
        run.count += 1
        job.run = run
        self.idle += 1
        if autocluster not in self.counts:
            self.counts[autocluster] = 0
            if autocluster.family not in self.least:
                self.least[autocluster.family] = LeastNeeds()
            self.least[autocluster.family].add(autocluster.needs)
        self.counts[autocluster] += 1

    def _run_for(self, job: Job, autocluster: Autocluster) -> JobRange:
        """A neighbouring run of the job's autocluster, or a new one. A run that it falls in is split."""
        runs = self.requests
        place = bisect_right(runs, job.order, key=_first_order)
        if place and runs[place - 1].autocluster is autocluster:
            return runs[place - 1]
        if place and runs[place - 1].members[-1].order > job.order:
            runs.insert(place, _split(runs[place - 1], job))
        elif place < len(runs) and runs[place].autocluster is autocluster:
            return runs[place]
        runs.insert(place, run := JobRange(autocluster, 0))
        return run

    def discard(self, job: Job) -> None:
        run = job.run
        if run is None:
            return
        members = run.members
        if len(members) == 1:
            runs = self.requests
            del runs[0 if runs[0] is run else bisect_left(runs, job.order, key=_first_order)]
        del members[0 if members[0] is job else bisect_left(members, job.order, key=_ORDER)]
        run.count -= 1
        job.run = None
        self.idle -= 1
        autocluster = run.autocluster
        self.counts[autocluster] -= 1
        if not self.counts[autocluster]:
            del self.counts[autocluster]
            if not self.least[autocluster.family].remove(autocluster.needs):
                del self.least[autocluster.family]


def _split(run: JobRange, job: Job) -> JobRange:
    later = JobRange(run.autocluster, 0)
    while run.members[-1].order > job.order:
        later.members.appendleft(moved := run.members.pop())
        moved.run = later
    run.count, later.count = len(run.members), len(later.members)
    return later
