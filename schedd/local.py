"""The jobs that run on the schedd's own host: the local and the scheduler universe.

Such a job starts, at a count or as another ends, once the universe's `START_*_UNIVERSE` and its own
Requirements hold against the host's ad. It has no slot, no shadow to count, and no part in fair share.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.evaluate import attribute, evaluate
from classad.references import reads_through
from classad.values import is_true
from classad.vocabulary import IDLE, LOCAL, RUNNING, SCHEDULER
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.own_ad import local_counts, total
from schedd.queue import Queue

if TYPE_CHECKING:
    from classad.config import Config

START_KNOBS: Final = {LOCAL: "START_LOCAL_UNIVERSE", SCHEDULER: "START_SCHEDULER_UNIVERSE"}
_DISK: Final = 10**9  # KiB; no setting tells what the host has free


class LocalRefusal(Enum):
    USER_LIMIT = auto()
    START = auto()
    REQUIREMENTS = auto()
    OWNER_LIMIT = auto()


class AccessPoint:
    def __init__(self, config: Config, jobs: Jobs) -> None:
        self._jobs = jobs
        self._starts = {universe: config.expr(knob) for universe, knob in START_KNOBS.items()}
        self.most_per_owner = config.integer("MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER")
        self._host = Ad.of(
            {
                "Arch": config.text("ARCH") or "",
                "OpSys": config.text("OPSYS") or "",
                "OpSysAndVer": config.text("OPSYSANDVER") or "",
                "OpSysVer": config.integer("OPSYSVER"),
                "Cpus": config.integer("DETECTED_CPUS"),
                "Memory": config.integer("DETECTED_MEMORY"),
                "Disk": _DISK,
                "HasContainer": True,
                "HasSIF": True,
                "MaxJobsRunning": config.integer("MAX_JOBS_RUNNING"),
            }
        )

    def host_ad(self) -> Ad:
        """What a job that runs here is matched with."""
        totals = self._jobs.totals
        counts = {"JobsIdle": total(totals, IDLE), "JobsRunning": total(totals, RUNNING)}
        return self._host.updated(local_counts(totals) | counts)

    def refusal(self, job: Job, host: Ad) -> LocalRefusal | None:
        """A user's limit counts its scheduler universe jobs apart, so a DAG leaves room for its nodes."""
        universe, user, env = job.place.universe, job.place.user, self._jobs.env
        running = (user.schedulers_by_status if universe == SCHEDULER else user.by_status)[RUNNING]
        if running >= user.max_running:
            return LocalRefusal.USER_LIMIT
        if universe == SCHEDULER and 0 <= self.most_per_owner <= running:
            return LocalRefusal.OWNER_LIMIT
        start = self._starts[universe]
        if start is not None and not is_true(evaluate(start, host, job.ad, env)):
            return LocalRefusal.START
        if "requirements" in job.ad and not is_true(attribute(job.ad, "requirements", host, env)):
            return LocalRefusal.REQUIREMENTS
        return None

    def eligible(self) -> Iterator[Job]:
        """Start each before asking for the next."""
        for queue in self._jobs.local_queues.values():
            passed = 0
            while queue.idle and (found := self._first_eligible(queue, passed)):
                passed, job = found
                yield job

    def _first_eligible(self, queue: Queue, passed: int) -> tuple[int, Job] | None:
        """With its place in the queue. The search ends where a refusal must hold for all that are left."""
        host, full, of_full = self.host_ad(), set(), 0
        for place, job in islice(enumerate(queue), passed, None):
            refusal, user = self.refusal(job, host), job.place.user
            if refusal is None:
                return place, job
            if refusal is LocalRefusal.OWNER_LIMIT and user not in full:
                full.add(user)
                of_full += user.schedulers_by_status[IDLE]
            is_for_all = refusal is LocalRefusal.START and self._reads_no_job(job.place.universe, host)
            if self._jobs.shortcuts and (is_for_all or of_full == queue.idle):
                break
        return None

    def _reads_no_job(self, universe: int, host: Ad) -> bool:
        found = reads_through([self._starts[universe] or False], host)
        return not (found.target or found.unknown or found.random)
