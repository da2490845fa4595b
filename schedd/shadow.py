"""A job from its start on a slot until it leaves: what the shadow logs, and what becomes of the claim."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad, Attributes, spellings
from classad.evaluate import attribute, evaluate
from classad.memo import LiveAd
from classad.syntax.parser import parse
from classad.values import as_int, as_str, fold, is_true
from classad.vocabulary import (
    ACTIVATION_REFUSED_NO_MATCH,
    COMPLETED,
    HELD,
    IDLE,
    JOB_REMOVED,
    MISSED_DEFERRAL_TIME,
    ON_NO_SLOT,
    REMOVED,
    RUNNING,
    STARTD_HELD_JOB,
    SUSPENDED,
    VacateReason,
)
from schedd import match_macros
from schedd.claims import MatchRecord, ScheddMessage, SlotRecord, first_suitable, slot_record
from schedd.intake import JobFactory, oversize_input
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.policy import requeue_reason, stays_in_queue
from schedd.queue import Queue
from schedd.records import Attempt, EventName, JobEvent
from schedd.restrictions import Restrictions
from schedd.rounding import Rounding
from schedd.throttle import StartThrottle
from schedd.transforms import on_evict

if TYPE_CHECKING:
    from classad.config import Config

_REFUSED: Final = VacateReason("Slot does not match job", ACTIVATION_REFUSED_NO_MATCH)
_MEMORY_USAGE: Final = "((ResidentSetSize + 1023) / 1024)"
_NO_SLOT: Final = LiveAd.of(EMPTY)
_COOL_DOWN_NAME: Final = spellings("JobCoolDownExpiration")
# A shadow whose policy holds its job sends the schedd the same codes again and again, and each time counts
# (timelines/schedd-numholds-by-cause).
HOLDS_BY_SHADOW, _VACATES_BY_SHADOW = 3, 2


def _usage(memory: int) -> Attributes:
    return {"residentsetsize": memory * 1024, "imagesize": memory * 1024}


class ScheddOutbox:
    """Its reader empties it. Many schedds may share one."""

    def __init__(self) -> None:
        self.messages = deque[ScheddMessage]()
        self.events: list[JobEvent] = []
        self.finished: list[Ad] = []  # the final ads of jobs that have left the queue
        self.is_recorded = False  # whether a new schedd notes which jobs it changes, for a stored run


class Shadows:
    def __init__(self, jobs: Jobs, config: Config, outbox: ScheddOutbox) -> None:
        self.jobs, self.env, self.outbox = jobs, jobs.env, outbox
        self.restrictions = Restrictions(config, jobs)
        self.throttle = StartThrottle(config, jobs.env)
        self.matches = 0  # those that have a slot and a job
        self.kept: dict[MatchRecord, None] = {}  # claims that wait for a job, as keep_claim_idle asks
        self.requested: dict[
            MatchRecord, int
        ] = {}  # claims that the startd has yet to answer, and since when
        self._first_expiry: float = math.inf  # no kept claim's time is over before this
        self._visited = jobs.env.now
        self.local_ended = False  # a job has made room on the access point; its reader resets it
        self._configure(config)

    def _configure(self, config: Config) -> None:
        self.rounding = Rounding(config)
        self._considers_limits = config.boolean("CLAIM_RECYCLING_CONSIDER_LIMITS")
        most_input = config.expr("MAX_TRANSFER_INPUT_MB")
        self._most_input = -1 if most_input is None else most_input
        self._visit_interval = max(1, config.integer("SCHEDD_INTERVAL"))
        self._patience = config.integer("REQUEST_CLAIM_TIMEOUT")
        self._cool_down = config.expr("SYSTEM_ON_VACATE_COOL_DOWN")
        self._graceful = config.boolean("GRACEFULLY_REMOVE_JOBS")
        self._machine_attrs = config.text("SYSTEM_JOB_MACHINE_ATTRS") or ""
        self._history = config.integer("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH")

    def reconfigure(self, config: Config) -> None:
        self._configure(config)
        self.throttle.configure(config)
        earlier, self.restrictions = self.restrictions, Restrictions(config, self.jobs)
        self.restrictions.apply |= earlier.apply
        self.restrictions.schedd_ad = earlier.schedd_ad

    def log(
        self, job: Job, event: EventName, match: MatchRecord | None = None, reason: VacateReason | None = None
    ) -> JobEvent:
        record = JobEvent(self.env.now, event, job.cluster, job.proc, job.facts)
        if match:
            record.attempt, record.memory_used = match.attempt, match.memory_used
        if reason:
            record.reason, record.code, record.subcode = reason
        self.outbox.events.append(record)
        return record

    def materialise(self, factory: JobFactory) -> None:
        """A late cluster gets more jobs when one of its own starts or leaves."""
        if new := factory.make(factory.room()):
            self.enqueue(new)
            self.jobs.ads.request()

    def enqueue(self, new: list[Job]) -> None:
        for job in new:
            if job.status == HELD:
                job.tally("numholds", "numholdsbyreason", job.number("holdreasoncode"))
            self.jobs.add(job)
            self.log(job, "submit")
            may_be_oversize = job.status == IDLE and (self._most_input != -1 or not job.is_plain)
            if may_be_oversize and (reason := oversize_input(job.ad, self._most_input, self.env)):
                self.hold(job, reason)

    def retire(self, job: Job) -> None:
        """A job that has completed or was removed leaves the queue, unless its `leave_in_queue` holds."""
        ad = job.ad
        if stays_in_queue(ad, self.env):
            self.jobs.settle(job)
            return
        self.jobs.delete(job)
        self.outbox.finished.append(Ad(ad.attrs, ad.base, ad.names))
        if job.factory:
            ad.attrs["jobmaterializenextprocid"] = job.number("jobmaterializenextprocid")  # as it is now
            self.materialise(job.factory)

    def first_suitable(self, queue: Queue, slot: LiveAd, limits: str | None) -> Job | None:
        if self.restrictions.apply and not self.restrictions.leave_room(queue):
            return None
        return first_suitable(
            queue, slot, limits if self._considers_limits else None, self.env, self.restrictions
        )

    def assign(self, match: MatchRecord, job: Job) -> MatchRecord:
        job.queue.discard(job)
        match.job, job.match = job, match
        if not match.is_local:
            self.matches += 1
        return match

    def detach(self, match: MatchRecord) -> Job:
        job = match.job
        assert job
        match.job = job.match = match.attempt = match.stop = None
        if self.requested:
            self.requested.pop(match, None)
        if match.is_local:
            self.local_ended = True
        else:
            self.matches -= 1
        return job

    def give_up_requests(self) -> None:
        """A claim that preempts is answered only once the other job has retired, which may take too long."""
        for match, since in list(self.requested.items()):
            if 0 < self._patience < self.env.now - since:
                self.jobs.settle(self.detach(match))
                self.outbox.messages.append(ScheddMessage("release", match))

    def activate(self, match: MatchRecord) -> None:
        """Start the job for which the slot was claimed, or else another that suits it."""
        assert match.job
        if self.restrictions.apply and not self.restrictions.admits(match.job, match.slot):
            self.jobs.settle(self.detach(match))
        elif self._launched(match):
            self.visit_kept()
            return
        self.reuse(match)

    def _expansions(self, match: MatchRecord, job: Job) -> Ad | None:
        """What its `$$()` macros come to. None if the job was held for one, and has left the match."""
        if not match_macros.any_macro(job.ad.flat().values()):
            return EMPTY
        try:
            return Ad.of(match_macros.expansions(job.ad, match.slot_ad(), self.env))
        except match_macros.CannotExpand as error:
            self.hold(self.detach(match), VacateReason(str(error)))
            return None

    def claim(self, match: MatchRecord, job: Job) -> MatchRecord | None:
        """A new match. The job goes to the startd with its macros filled in, or no claim is asked for."""
        self.assign(match, job)
        self.requested[match] = self.env.now
        return match if job.is_plain or self._expansions(match, job) is not None else None

    def _launched(self, match: MatchRecord) -> bool:
        job = match.job
        assert job
        if not job.is_plain:
            if (notes := self._expansions(match, job)) is None:
                return False
            job.spell(notes.names)
            self.jobs.write(job, notes.attrs)
            if "nextjobstartdelay" in job.ad:
                self.throttle.note_wish(match)
        self.launch(match)
        return True

    def launch(self, match: MatchRecord) -> None:
        """Give the job its shadow, and ask the startd to run it."""
        job, slot = match.job, match.slot
        assert job
        ad, wanted, length = job.ad, self._machine_attrs, self._history
        if "jobmachineattrs" in ad or "jobmachineattrshistorylength" in ad:
            wanted += " " + as_str(ad.expr("jobmachineattrs"))
            length = max(length, as_int(ad.expr("jobmachineattrshistorylength"), 1))
        question = slot_record(slot.form.base.attrs.get("machineresources", ""), wanted, length)
        record = slot.form.ask(question, slot.source, job, self.env)
        job.spell(record.names)
        self.jobs.write(job, record.attrs)
        self._begin(
            match, job, record, Attempt(slot.text("name"), slot.text("machine"), self.env.now, *record.size)
        )

    def launch_without_slot(self, job: Job, attempt: Attempt, weight: float = 1.0) -> MatchRecord:
        """On the access point, or on a slot that is no part of the pool."""
        match = MatchRecord(
            job.queue, None, _NO_SLOT, is_closed=True, is_local=job.place.universe in ON_NO_SLOT
        )
        self._begin(self.assign(match, job), job, SlotRecord({}, {}, (), (0, 0, 0, 0), weight), attempt)
        return match

    def _begin(self, match: MatchRecord, job: Job, record: SlotRecord, attempt: Attempt) -> None:
        match.record, match.attempt, match.memory_used, match.has_executed = record, attempt, 0, False
        job.note_launch(attempt.slot, attempt.started)
        self.jobs.count_as(job, RUNNING)
        if not match.is_local:
            job.queue.running += 1
            job.queue.running_weight += record.weight
        self.outbox.messages.append(ScheddMessage("start", match))
        if job.factory:
            job.factory.running += 1
            self.materialise(job.factory)

    def started(self, match: MatchRecord) -> None:
        """A job that starts again from its checkpoint is still in the same attempt."""
        job = match.job
        assert job
        if not match.has_executed:
            match.has_executed = True
            job.ad.attrs["jobcurrentstartexecutingdate"] = self.env.now
            job.ad.attrs["numjobstarts"] = job.number("numjobstarts") + 1
            self.log(job, "execute", match)
        self.jobs.look_ahead(job)

    def not_started(self, match: MatchRecord) -> None:
        """The startd refused at the last moment. The event log says nothing of it."""
        job = self._land(match)
        job.note_vacate(_REFUSED, self.env.now, has_executed=False)
        self._cools_down(job)
        self._requeue(job, match)

    def checkpoints(self, match: MatchRecord, exit_code: int) -> bool:
        """Whether the job exited with its `checkpoint_exit_code`."""
        job = match.job
        if job is None or job.is_plain:
            return False
        ad, env = job.ad, self.env
        wanted, code = (
            attribute(ad, key, None, env) for key in ("wantftoncheckpoint", "successcheckpointexitcode")
        )
        if not is_true(wanted) or exit_code != as_int(code):
            return False
        job.note_exit(exit_code)
        ad.attrs["checkpointnumber"] = as_int(ad.expr("checkpointnumber"), -1) + 1
        ad.attrs["joblastcheckpointtime"] = env.now
        self.jobs.look_ahead(job)
        return True

    def suspended(self, match: MatchRecord, is_suspended: bool) -> None:
        job, now = match.job, self.env.now
        assert job
        attrs = job.ad.attrs
        if is_suspended:
            attrs["totalsuspensions"], attrs["lastsuspensiontime"] = job.number("totalsuspensions") + 1, now
        else:
            lasted = now - (job.number("lastsuspensiontime") or now)
            attrs["cumulativesuspensiontime"] = job.number("cumulativesuspensiontime") + lasted
            attrs["lastsuspensiontime"] = 0
        if job.status in (RUNNING, SUSPENDED):
            job.set_status(SUSPENDED if is_suspended else RUNNING, job.number("enteredcurrentstatus"))
        self.log(job, "suspended" if is_suspended else "unsuspended", match)
        self.jobs.look_ahead(job)

    def uses(self, match: MatchRecord, memory: int) -> Attributes:
        job = match.job
        assert job
        usage = _usage(memory)
        usage["memoryusage"] = parse(_MEMORY_USAGE)
        match.memory_used = memory
        self.jobs.write(job, usage)
        self.jobs.look_ahead(job)
        return usage

    def stop(self, match: MatchRecord, asked: str, reason: VacateReason) -> None:
        """Ask the job to go. What is logged, and what then becomes of it, waits until it has."""
        assert match.job
        if match.stop is None:
            wish = match.job.ad.expr("wantgracefulremoval")
            graceful = asked == "vacate" or (wish if type(wish) is bool else self._graceful)
            self.outbox.messages.append(ScheddMessage("stop" if graceful else "kill", match))
        match.stop = (asked, reason)
        self.jobs.unschedule(match.job)
        if not match.has_starter:
            self.evicted(match, reason)

    def exited(self, match: MatchRecord, exit_code: int) -> None:
        """The job ended by itself."""
        job, attempt, now = match.job, match.attempt, self.env.now
        assert job and attempt and match.record
        attrs = job.ad.attrs
        job.note_exit(exit_code)
        if not match.is_local:  # so `max_retries` never runs out on the access point
            attrs["numjobcompletions"] = job.number("numjobcompletions") + 1
        rule = self.jobs.policy.at_exit(job, self.env)
        if rule and rule.action == "hold":
            reason = rule.explain(job.ad, self.env)
            self.log(job, "held", match, reason).exit_code = exit_code
            self._hold(self._land(match), match, reason)
        elif not rule and (again := requeue_reason(job.ad, self.env)):
            attrs["requeuereason"] = again.text
            self.log(job, "evicted", match, again).exit_code = exit_code
            self._cools_down(self._land(match))
            self._requeue(job, match)
        else:
            self.log(job, "terminated", match).exit_code = exit_code
            attrs["completiondate"], attrs["committedtime"] = now, now - attempt.started
            attrs["committedslottime"] = (now - attempt.started) * match.record.weight
            self._land(match).set_status(COMPLETED, now)
            self.retire(self.detach(match))
            self.reuse(match)

    def evicted(self, match: MatchRecord, cause: VacateReason) -> None:
        """The job was made to leave, by its startd or because `stop` asked for it."""
        job, now = match.job, self.env.now
        assert job
        asked, reason = match.stop or ("startd", cause)
        if asked == "startd" and cause.code == MISSED_DEFERRAL_TIME:
            asked, cause = "missed", VacateReason("")  # it is held with no eviction in the log
        elif asked in ("user", "vacate"):
            cause = reason._replace(code=JOB_REMOVED) if job.status == REMOVED else reason
        repeats = asked == "hold" and not match.is_local
        job.note_vacate(cause, now, match.has_executed, _VACATES_BY_SHADOW if repeats else 1)
        logged = match if asked in ("hold", "remove", "missed") else None  # that event ends the run
        if not logged:
            self.log(job, "evicted", match, cause)
        self._land(match)
        if asked == "remove" or job.status == REMOVED:
            self.log(job, "aborted", logged, reason)
            self.note_removal(job, reason)
            self.retire(self.detach(match))
            self.reuse(match)
        elif asked == "missed":
            self.log(job, "held", logged, reason)
            job.note_hold(reason, now)
            del job.ad.attrs["holdreasonsubcode"]  # nobody sets one
            self._rest(job, match)
            self.reuse(match)
        elif logged or job.status == HELD:
            self.log(job, "held", logged, reason)
            job.note_hold(reason, now, HOLDS_BY_SHADOW if repeats else 1)
            self._hold(job, match, reason)
        elif self._is_held_for(job, cause if asked == "startd" else None):
            self.log(job, "held", None, cause)
            self._hold(job, match, cause, keeps_claim=cause.code != STARTD_HELD_JOB)
        else:
            self._requeue(job, match)

    def _is_held_for(self, job: Job, cause: VacateReason | None) -> bool:
        """A transform of its own, or else a cool-down, saves a job from the hold that its slot asks for."""
        asks_for_hold = cause is not None and cause.asks_for_hold
        if asks_for_hold and self._transformed(job):
            return False
        return not self._cools_down(job) and asks_for_hold

    def _cools_down(self, job: Job) -> bool:
        if self._cool_down is None:
            return False
        seconds = as_int(evaluate(self._cool_down, job.ad, None, self.env))
        if seconds > 0:
            job.ad.attrs["numjobcooldowns"] = job.number("numjobcooldowns") + 1
            job.spell(_COOL_DOWN_NAME)
            self.jobs.write(job, {"jobcooldownexpiration": self.env.now + seconds})
        return seconds > 0

    def _transformed(self, job: Job) -> bool:
        """Whether the job's own transform asked for more of something, as `retry_request_memory` does."""
        changes = on_evict(job.ad, self.env)
        asks_more = any(
            fold(name).startswith("request") and job.ad.expr(fold(name)) != expr
            for name, expr in changes.items()
        )
        job.spell(spellings(*changes))
        self.jobs.write(job, Ad.of(changes).attrs)
        return asks_more

    def note_removal(self, job: Job, reason: VacateReason) -> None:
        if job.status != REMOVED:
            job.note_end_of_hold()
            job.set_status(REMOVED, self.env.now)
            job.ad.attrs["removereason"] = reason.text

    def _land(self, match: MatchRecord) -> Job:
        job, attempt, record = match.job, match.attempt, match.record
        assert job and attempt and record
        job.note_landing(self.env.now - attempt.started, record.weight)
        if match.memory_used:  # the shadow's policy saw the true numbers, and the queue has them rounded
            self.jobs.write(job, self.rounding.changes(_usage(match.memory_used)))
        if not match.is_local:
            queue = job.queue
            queue.running -= 1
            queue.running_weight = queue.running_weight - record.weight if queue.running else 0.0
        if job.factory:
            job.factory.running -= 1
        return job

    def _rest(self, job: Job, match: MatchRecord) -> None:
        """The job waits again. Its newest MachineAttr becomes the second newest too."""
        assert match.record
        for key, source in match.record.older:
            if (value := job.ad.expr(source)) is not None:
                self.jobs.write(job, {key: value})
        self.jobs.settle(self.detach(match), has_run=True)

    def hold(self, job: Job, reason: VacateReason) -> None:
        """A job that has no match."""
        job.note_hold(reason, self.env.now)
        self.log(job, "held", None, reason)
        self.jobs.settle(job)

    def _hold(self, job: Job, match: MatchRecord, reason: VacateReason, keeps_claim: bool = True) -> None:
        job.note_hold(reason, self.env.now)
        self._rest(job, match)
        if keeps_claim:
            self.reuse(match)

    def _requeue(self, job: Job, match: MatchRecord) -> None:
        if job.status != IDLE:
            job.set_status(IDLE, self.env.now)
        self._rest(job, match)
        if not match.is_local:
            self.outbox.messages.append(ScheddMessage("release", match))

    def reuse(self, match: MatchRecord) -> None:
        """Start the submitter's next job on a claim that is free, or else give the claim up."""
        if match.is_closed:
            return
        while job := self.first_suitable(match.queue, match.slot, match.limits):
            if self._launched(self.assign(match, job)):
                self.kept.pop(match, None)
                return
        is_kept = match in self.kept
        if not is_kept and match.keep_idle > 0:
            self.kept[match], match.idle_until = None, self.env.now + match.keep_idle
            self._first_expiry = min(self._first_expiry, match.idle_until)
        elif match.idle_until <= self.env.now or not is_kept:
            self.kept.pop(match, None)
            self.outbox.messages.append(ScheddMessage("release", match))
            if not is_kept:
                self.visit_kept()

    def visit_kept(self) -> None:
        """Give up the kept claims whose time is over. No timer is set for that (the recorded `dagman` load).

        The schedd goes through its claims at a submission, when a new claim starts its job, when a claim
        that is not to be kept runs out of jobs, and else after SCHEDD_INTERVAL.
        """
        self._visited = now = self.env.now
        if self._first_expiry <= now:
            for match in [match for match in self.kept if match.idle_until <= now]:
                self.reuse(match)
            self._first_expiry = min([match.idle_until for match in self.kept], default=math.inf)

    def next_visit(self) -> float:
        """The first by the timer that may find a claim to give up. Ask only while some are kept."""
        rest = max(1, self._first_expiry - self._visited)
        return self._visited + math.ceil(rest / self._visit_interval) * self._visit_interval
