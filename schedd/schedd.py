"""An access point: commands and news go in with the time, and messages come out through `outbox`."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from attrs import evolve

from classad.ad import Ad, Attributes, spellings
from classad.config.unmodelled import Unmodelled
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env
from classad.memo import LiveAd
from classad.syntax.nodes import Expr
from classad.values import fold
from classad.vocabulary import (
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    SCHEDD_VACATE,
    USER_REQUEST,
    VacateReason,
    parse_job_id,
)
from schedd.autocluster import ResourceRequest
from schedd.claims import MatchRecord, ScheddMessage, first_suitable, limits_of
from schedd.intake import Hidden, JobFactory, QueueLimits, completed
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.queue import JobRange, Queue
from schedd.records import EventName
from schedd.shadow import ScheddOutbox, Shadows
from schedd.transforms import Admission

if TYPE_CHECKING:
    from classad.config import Config
    from schedd.submit import SubmitFile

_PROTECTED: Final = frozenset({"clusterid", "procid", "owner", "user", "jobstatus", "mytype", "targettype"})
_HELD_BY_USER: Final = VacateReason("via condor_hold (by user condor)", USER_REQUEST)
_RELEASED_BY_USER: Final = VacateReason("via condor_release (by user condor)")
_REMOVED_BY_USER: Final = VacateReason("via condor_rm (by user condor)")
_VACATED_BY_USER: Final = VacateReason("Job vacated by schedd", SCHEDD_VACATE)
_idle: Final = attrgetter("idle")


def _nothing(job: Ad) -> None:
    return None


class Schedd:
    """Call `wake` at `next_wake`, before anything else in that second. Without shortcuts: every tick."""

    def __init__(
        self,
        name: str,
        config: Config,
        now: int = 0,
        *,
        seed: int = 0,
        zone: tzinfo = UTC,
        outbox: ScheddOutbox | None = None,
        shortcuts: bool = True,
    ) -> None:
        self.name, self.config, self.shortcuts = name, config, shortcuts
        config = config.view("SCHEDD")
        self.outbox = outbox or ScheddOutbox()
        self.env = Env(now, f"{seed}/{name}", zone, user_maps=config.user_maps)
        self.jobs = Jobs(name, config, self.env, shortcuts)
        self.shadows = Shadows(self.jobs, config, self.outbox)
        self.admission = Admission(config, Ad.of({"Name": name}), f"{seed}/{name}/in", shortcuts=shortcuts)
        self.warnings: dict[Diagnostic, None] = dict.fromkeys(
            self.admission.warnings
        )  # its reader empties it
        if config.text(knob := "SYSTEM_PERIODIC_VACATE"):
            message, fix = f"HTCondor 25.7.2 never evaluates {knob}", "set PeriodicVacate in a job transform"
            self.warnings[Diagnostic(message, config.location(knob), "warning", "no-effect", fix)] = None
        self.most_running = config.integer("MAX_JOBS_RUNNING")
        self.next_cluster = 1
        self.wants_cycle: int | None = None  # when it asks the negotiator for one; its reader resets it
        self._asks_every = config.integer("SCHEDD_MIN_INTERVAL")
        self._last_asked = now - self._asks_every
        self._limits = QueueLimits(config)
        self._unmodelled = Unmodelled(self.config)

    @property
    def domain(self) -> str:
        """What follows the `@` in its users' names."""
        return self.jobs.domain

    def assume_domain(self, domain: str) -> None:
        """For a captured queue whose configuration does not tell. Call it before any job is queued."""
        self.jobs.domain = domain

    def take_warnings(self) -> list[Diagnostic]:
        """Those that have come up since the last call."""
        warnings = list(self.warnings)
        self.warnings.clear()
        return warnings

    def take_cycle_request(self) -> int | None:
        """When it asks the negotiator for a cycle, if it has come to want one since the last call."""
        asked, self.wants_cycle = self.wants_cycle, None
        return asked

    def queues(self) -> Collection[Queue]:
        """Every submitter that it has had, as it is now."""
        return self.jobs.queues.values()

    def has_idle_jobs(self) -> bool:
        """Whether any job wants a slot."""
        return any(map(_idle, self.jobs.queues.values()))

    def slot_keys(self) -> set[str] | None:
        """All the attributes that its jobs read of slots; None if they may read any."""
        return self.jobs.slot_keys

    def ads(self, now: int) -> list[Ad]:
        """The queue, as `condor_q -long` would show it."""
        return [Ad(job.ad.attrs | {"servertime": now}, job.ad.base, job.ad.names) for job in self.jobs]

    def submit(self, file: SubmitFile, owner: str, now: int, hidden: Hidden = _nothing) -> int:
        """The new cluster's number. A submission that raises Refused uses one up too."""
        number = self._new_cluster(now)
        cluster = self.admission.admit(
            file.cluster(number, owner, self.config, now, shortcuts=self.shortcuts), now
        )
        most, idle = (
            math.inf if n is None or n < 0 else n for n in (cluster.max_materialize, cluster.max_idle)
        )
        self._take(JobFactory(self.jobs, number, cluster.jobs, hidden, most or math.inf, idle), owner)
        self.warnings.update(dict.fromkeys(cluster.schedd_warnings))
        return number

    def submit_ads(self, ads: Sequence[Ad], owner: str, now: int, hidden: Hidden = _nothing) -> int:
        """Ready ads as one cluster. Ids, owner and dates are set here, and so are basics that they lack."""
        number = self._new_cluster(now)
        jobs, warnings = self.admission.admit_jobs(completed(ads, number, owner, now), now)
        self._take(JobFactory(self.jobs, number, jobs, hidden), owner)
        self.warnings.update(dict.fromkeys(warnings))
        return number

    def _new_cluster(self, now: int) -> int:
        self.env.now = now
        self.next_cluster += 1
        return self.next_cluster - 1

    def _take(self, factory: JobFactory, owner: str) -> None:
        count, owned = factory.room(), self.jobs.owned
        self._limits.check(0 if factory.is_late else count, owned.get(owner, 0), self.jobs.count)
        new = factory.make(count)
        self.shadows.enqueue(new)
        self.warnings.update(dict.fromkeys(self._unmodelled.warnings([job.ad for job in new])))
        self._has_new_work()

    def _has_new_work(self) -> None:
        if self._last_asked < self.env.now:
            self._last_asked = max(self.env.now, self._last_asked + self._asks_every)
        self.wants_cycle = self._last_asked
        for match in list(self.shadows.kept):
            self.shadows.reuse(match)

    def submitters(self, significant: frozenset[str] = frozenset()) -> list[Queue]:
        """What the negotiator is offered. `significant` are the job attributes that its slots read."""
        if significant != self.jobs.autoclusters.significant:
            self.jobs.regroup(significant)
        queues = [queue for queue in self.jobs.queues.values() if queue.idle or queue.running]
        if self.shadows.matches < self.most_running:
            return queues
        return [evolve(each, requests=[], idle=0, counts={}) for each in queues if each.running]

    def match(
        self, queue: Queue, slot: LiveAd, now: int, request: ResourceRequest | None = None
    ) -> MatchRecord | None:
        """Give a slot from the negotiator to the first job of `request`, or else to the first that suits."""
        self.env.now = now
        if self.shadows.matches >= self.most_running:
            return None
        if isinstance(request, JobRange) and request.members:
            job: Job | None = request.members[0]
        else:
            job = first_suitable(queue, slot, None, self.env)
        if job is None:
            return None
        return self.shadows.assign(MatchRecord(queue, None, slot, limits_of(job, slot, self.env)), job)

    def match_leftovers(self, queue: Queue, slot: LiveAd, now: int) -> MatchRecord | None:
        """Give the rest of a partitionable slot to another job. No quota or fair share is consulted."""
        self.env.now = now
        if self.shadows.matches < self.most_running and (job := first_suitable(queue, slot, "", self.env)):
            return self.shadows.assign(MatchRecord(queue, None, slot, is_leftover=True), job)
        return None

    def granted(self, match: MatchRecord, slot: LiveAd, now: int) -> None:
        """The startd has accepted the claim, and sent the claimed slot's ad."""
        self.env.now, match.slot = now, slot
        if job := match.job:
            match.keep_idle = job.number("keepclaimidle")
            self.shadows.launch(match)

    def closed(self, match: MatchRecord, now: int) -> None:
        """The startd has refused the claim, or ended it. If a job ran under it, say next how that ended."""
        self.env.now, match.is_closed = now, True
        if self.shadows.kept:
            self.shadows.kept.pop(match, None)
        if match.job and not match.attempt:
            self.jobs.settle(self.shadows.detach(match))

    def started(self, match: MatchRecord, now: int) -> None:
        self.env.now = now
        self.shadows.started(match)

    def not_started(self, match: MatchRecord, now: int) -> None:
        self.env.now = now
        self.shadows.not_started(match)

    def suspended(self, match: MatchRecord, is_suspended: bool, now: int) -> None:
        self.env.now = now
        self.shadows.suspended(match, is_suspended)

    def note_connection(self, match: MatchRecord, event: EventName, text: str, now: int) -> None:
        """The shadow has lost its starter, has found it again, or has given up."""
        self.env.now = now
        assert match.job
        self.shadows.log(match.job, event, match, VacateReason(text))

    def uses(self, match: MatchRecord, memory: int, now: int) -> Attributes:
        """The job has this many MiB in use. Returns the attributes that say so."""
        self.env.now = now
        return self.shadows.uses(match, memory)

    def exited(self, match: MatchRecord, exit_code: int, now: int) -> None:
        self.env.now = now
        self.shadows.exited(match, exit_code)

    def evicted(self, match: MatchRecord, cause: VacateReason, now: int) -> None:
        """A cause with a code below 1000 puts the job on hold."""
        self.env.now = now
        self.shadows.evicted(match, cause)

    @property
    def next_wake(self) -> float:
        dues = self.jobs.dues
        due = dues[0] if dues else math.inf
        return min(due, self.shadows.next_expiry()) if self.shadows.kept else due

    def wake(self, now: int) -> None:
        self.env.now = now
        for job, rule in self.jobs.fired():
            reason = rule.explain(job.ad, self.env)
            if job.match and job.match.attempt:
                self.shadows.stop(job.match, rule.action, reason)
            else:
                {"hold": self._hold, "release": self._release, "remove": self._remove}[rule.action](
                    job, reason
                )
        for match in [match for match in self.shadows.kept if match.idle_until <= now]:
            self.shadows.reuse(match)

    def _select(self, jobs: str, now: int) -> list[Job]:
        """`jobs` is "12.0", or "12" for a whole cluster. Those that have left the queue give a warning."""
        self.env.now = now
        cluster, proc = parse_job_id(jobs) or (0, None)
        if not 0 < cluster < self.next_cluster:
            raise InputError(f"no job {jobs} has been submitted to {self.name}")
        found = [job for job in self.jobs.clusters.get(cluster, {}).values() if proc in (None, job.proc)]
        if not found:
            message = f"a command for job {jobs} did nothing: it was not in the queue"
            self.warnings[Diagnostic(message, None, "warning", "no-such-job")] = None
        return found

    def hold(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            if job.status != REMOVED and not (job.status == HELD and job.number("holdreasoncode") == 1):
                self._hold(job, _HELD_BY_USER)

    def release(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            if job.status == HELD:
                self._release(job, _RELEASED_BY_USER)

    def remove(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            if job.factory and "." not in jobs:
                job.factory.stop()
            if job.status != REMOVED:
                self._remove(job, _REMOVED_BY_USER)

    def vacate(self, jobs: str, now: int) -> None:
        for job in self._select(jobs, now):
            if job.match and job.status == RUNNING and not job.match.stop:
                self.shadows.stop(job.match, "vacate", _VACATED_BY_USER)

    def edit(self, jobs: str, attributes: Mapping[str, Expr], now: int) -> None:
        """As `condor_qedit`. A job that runs keeps its slot and its submitter."""
        if protected := [name for name in attributes if fold(name) in _PROTECTED]:
            raise InputError(f"{protected[0]} cannot be edited")
        for job in self._select(jobs, now):
            job.spell({key: name for key, name in spellings(*attributes).items() if key not in job.ad.names})
            self.jobs.write(job, Ad.of(attributes).attrs)
            if job.match:
                self.jobs.look_ahead(job)
            else:
                self.jobs.settle(job)

    def watch(self, keys: Iterable[str]) -> None:
        """Name job attributes that others will ask about, so that their answers can be remembered."""
        self.jobs.shapes.watch(keys)

    def _is_running(self, job: Job, reason: VacateReason) -> bool:
        """Take the job from its match. If it runs that takes a while, and its event is logged afterwards."""
        match = job.match
        if match and match.attempt:
            self.shadows.stop(match, "user", reason)
            return True
        if match:
            self.shadows.detach(match)
            self.outbox.messages.append(ScheddMessage("release", match))
        return False

    def _hold(self, job: Job, reason: VacateReason) -> None:
        job.note_hold(reason, self.env.now)
        if not self._is_running(job, reason):
            self.shadows.log(job, "held", None, reason)
            self.jobs.settle(job)

    def _release(self, job: Job, reason: VacateReason) -> None:
        if job.match and job.match.stop:  # it is still on its way out
            self.shadows.log(job, "held", None, job.match.stop[1])
        job.note_end_of_hold()
        job.set_status(IDLE, self.env.now)
        job.ad.attrs["releasereason"] = reason.text
        self.shadows.log(job, "released", None, reason)
        if not job.match:
            self.jobs.settle(job)
            self._has_new_work()

    def _remove(self, job: Job, reason: VacateReason) -> None:
        self.shadows.note_removal(job, reason)
        if not self._is_running(job, reason):
            self.shadows.log(job, "aborted", None, reason)
            self.shadows.retire(job)
