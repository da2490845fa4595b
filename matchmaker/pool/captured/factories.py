"""Job factories of a captured queue go on. The items that they have yet to use are in no ad."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from attrs import frozen

from classad.ad import Ad
from classad.values import as_int, as_str
from classad.vocabulary import IDLE
from schedd.intake import Hidden, JobFactory, QueueLimits, completed
from schedd.job import Job
from schedd.schedd import Schedd
from schedd.submitted import NOT_SUBMITTED


@frozen
class _Alike(Sequence[Ad]):
    """A cluster's jobs, each made only when it is asked for."""

    first: Ad
    total: int

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, proc: Any) -> Any:
        return Ad({"procid": proc, "jobstatus": IDLE}, self.first.base, self.first.names)


def resume_factories(schedd: Schedd, jobs: Iterable[Job], hidden: Hidden) -> Iterator[int]:
    """Call it before the running jobs are resumed. Yields how many more jobs each is to make."""
    clusters = defaultdict(list)
    for job in jobs:
        if "jobmaterializenextprocid" in job.ad and not job.number("jobmaterializepaused"):
            clusters[job.cluster].append(job)
    limits = QueueLimits(schedd.config)
    for number, members in clusters.items():
        latest = max(members, key=lambda job: job.proc).ad
        made, total = as_int(latest.get("jobmaterializenextprocid")), as_int(latest.get("totalsubmitprocs"))
        if made >= total:
            continue
        submitted = {key: expr for key, expr in latest.flat().items() if not NOT_SUBMITTED.fullmatch(key)}
        owner = as_str(latest.get("owner"))
        (first,) = completed([Ad(submitted, names=latest.names)], number, owner, as_int(latest.get("qdate")))
        factory = JobFactory(
            schedd.jobs, schedd.shadows.rounding, number, _Alike(first, total), hidden,
            schedd.jobs.users[owner], is_late=True,
            most=min(_limit(latest, "jobmaterializelimit"), limits.per_late_cluster),
            most_idle=_limit(latest, "jobmaterializemaxidle"), most_owned=limits.per_owner, made=made,
        )  # fmt: skip
        for job in members:
            job.factory = factory
        yield total - made


def _limit(ad: Ad, key: str) -> float:
    return limit if (limit := as_int(ad.get(key))) > 0 else math.inf
