"""A job from its start on a slot until it leaves: what the shadow logs, and what becomes of the claim."""

from __future__ import annotations

import math
from collections import deque
from typing import TYPE_CHECKING, Final

from classad.ad import Ad, Attributes, spellings
from classad.syntax.parser import parse
from classad.values import as_int, as_str, fold
from classad.vocabulary import (
    COMPLETED,
    FAILED_TO_ACTIVATE_CLAIM,
    HELD,
    IDLE,
    REMOVED,
    RUNNING,
    SUSPENDED,
    VacateReason,
)
from schedd.claims import MatchRecord, ScheddMessage, first_suitable, slot_record
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.policy import requeue_reason
from schedd.records import Attempt, EventName, JobEvent
from schedd.transforms import on_evict

if TYPE_CHECKING:
    from classad.config import Config

_FIRST_VACATE_CODE: Final = 1000  # a lower code puts the job on hold
_JOB_REMOVED: Final = 1023
_REFUSED: Final = VacateReason("Slot does not match job", FAILED_TO_ACTIVATE_CLAIM)
_MEMORY_USAGE: Final = "((ResidentSetSize + 1023) / 1024)"


class ScheddOutbox:
    """Its reader empties it. Many schedds may share one."""

    def __init__(self) -> None:
        self.messages = deque[ScheddMessage]()
        self.events: list[JobEvent] = []
        self.finished: list[Ad] = []  # the final ads of jobs that have left the queue


class Shadows:
    def __init__(self, jobs: Jobs, config: Config, outbox: ScheddOutbox) -> None:
        self.jobs, self.env, self.outbox = jobs, jobs.env, outbox
        self.matches = 0  # those that have a job
        self.kept: dict[MatchRecord, None] = {}  # claims that wait for a job, as keep_claim_idle asks
        self._graceful = config.boolean("GRACEFULLY_REMOVE_JOBS")
        self._machine_attrs = config.text("SYSTEM_JOB_MACHINE_ATTRS") or ""
        self._history = config.integer("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH")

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

    def materialise(self, job: Job) -> None:
        """A late cluster gets more jobs when one of its own starts or leaves."""
        if job.factory:
            self.enqueue(job.factory.make(max(0, job.factory.room())))

    def enqueue(self, new: list[Job]) -> None:
        for job in new:
            if job.status == HELD:
                job.tally("numholds", job.number("holdreasoncode"))
            self.jobs.add(job)
            self.log(job, "submit")

    def retire(self, job: Job) -> None:
        self.jobs.delete(job)
        self.outbox.finished.append(Ad(job.ad.attrs, job.ad.base, job.ad.names))
        if job.factory:
            self.materialise(job)

    def assign(self, match: MatchRecord, job: Job) -> MatchRecord:
        job.queue.discard(job)
        match.job, job.match = job, match
        self.matches += 1
        return match

    def detach(self, match: MatchRecord) -> Job:
        job = match.job
        assert job
        match.job = job.match = match.attempt = match.stop = None
        self.matches -= 1
        return job

    def launch(self, match: MatchRecord) -> None:
        """Give the job its shadow, and ask the startd to run it."""
        job, slot, now = match.job, match.slot, self.env.now
        assert job
        ad, wanted, length = job.ad, self._machine_attrs, self._history
        if "jobmachineattrs" in ad or "jobmachineattrshistorylength" in ad:
            wanted += " " + as_str(ad.get("jobmachineattrs"))
            length = max(length, as_int(ad.get("jobmachineattrshistorylength"), 1))
        question = slot_record(slot.form.base.attrs.get("machineresources", ""), wanted, length)
        match.record = record = slot.form.ask(question, slot.source, job, self.env)
        name = slot.text("name")
        match.attempt, match.memory_used = Attempt(name, slot.text("machine"), now, *record.size), 0
        job.spell(record.names)
        job.note_launch(name, now)
        self.jobs.write(job, record.attrs)
        job.queue.running += 1
        job.queue.running_weight += record.weight
        self.outbox.messages.append(ScheddMessage("start", match))
        if job.factory:
            job.factory.running += 1
            self.materialise(job)

    def started(self, match: MatchRecord) -> None:
        job = match.job
        assert job
        job.ad.attrs["jobcurrentstartexecutingdate"] = self.env.now
        job.ad.attrs["numjobstarts"] = job.number("numjobstarts") + 1
        self.log(job, "execute", match)
        self.jobs.look_ahead(job)

    def not_started(self, match: MatchRecord) -> None:
        """The startd refused at the last moment. The event log says nothing of it."""
        job = self._land(match)
        job.note_vacate(_REFUSED, self.env.now)
        self._requeue(job, match)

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
        usage: Attributes = {"residentsetsize": memory * 1024, "imagesize": memory * 1024}
        usage["memoryusage"] = parse(_MEMORY_USAGE)
        match.memory_used = memory
        self.jobs.write(job, usage)
        self.jobs.look_ahead(job)
        return usage

    def stop(self, match: MatchRecord, asked: str, reason: VacateReason) -> None:
        """Ask the job to go. What is logged, and what then becomes of it, waits until it has."""
        assert match.job
        if match.stop is None:
            wish = match.job.ad.get("wantgracefulremoval")
            graceful = asked == "vacate" or (wish if type(wish) is bool else self._graceful)
            self.outbox.messages.append(ScheddMessage("stop" if graceful else "kill", match))
        match.stop = (asked, reason)
        self.jobs.unschedule(match.job)

    def exited(self, match: MatchRecord, exit_code: int) -> None:
        """The job ended by itself."""
        job, attempt, now = match.job, match.attempt, self.env.now
        assert job and attempt and match.record
        attrs = job.ad.attrs
        attrs["exitcode"], attrs["exitbysignal"] = exit_code, False
        attrs["numjobcompletions"] = job.number("numjobcompletions") + 1
        rule = self.jobs.policy.at_exit(job, self.env)
        if rule and rule.action == "hold":
            reason = rule.explain(job.ad, self.env)
            self.log(job, "held", match, reason).exit_code = exit_code
            self._hold(self._land(match), match, reason)
        elif not rule and (again := requeue_reason(job.ad, self.env)):
            attrs["requeuereason"] = again.text
            self.log(job, "evicted", match, again).exit_code = exit_code
            self._requeue(self._land(match), match)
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
        if asked in ("user", "vacate"):
            cause = reason._replace(code=_JOB_REMOVED) if job.status == REMOVED else reason
        job.note_vacate(cause, now)
        logged = match if asked in ("hold", "remove") else None  # a policy's own event ends the run
        if not logged:
            self.log(job, "evicted", match, cause)
        if asked == "remove" or job.status == REMOVED:
            self.log(job, "aborted", logged, reason)
            self.note_removal(self._land(match), reason)
            self.retire(self.detach(match))
            self.reuse(match)
        elif asked == "hold" or job.status == HELD:
            self.log(job, "held", logged, reason)
            self._hold(self._land(match), match, reason)
        elif asked == "startd" and cause.code < _FIRST_VACATE_CODE and not self._transformed(job):
            self.log(job, "held", None, cause)
            self._hold(self._land(match), match, cause, keeps_claim=cause.code != 21)
        else:
            self._requeue(self._land(match), match)

    def _transformed(self, job: Job) -> bool:
        """Whether the job's own transform asked for more of something, as `retry_request_memory` does."""
        changes = on_evict(job.ad, self.env)
        asks_more = any(
            fold(name).startswith("request") and job.ad.get(fold(name)) != expr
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
            if (value := job.ad.get(source)) is not None:
                self.jobs.write(job, {key: value})
        self.jobs.settle(self.detach(match))

    def _hold(self, job: Job, match: MatchRecord, reason: VacateReason, keeps_claim: bool = True) -> None:
        job.note_hold(reason, self.env.now)
        self._rest(job, match)
        if keeps_claim:
            self.reuse(match)

    def _requeue(self, job: Job, match: MatchRecord) -> None:
        if job.status != IDLE:
            job.set_status(IDLE, self.env.now)
        self._rest(job, match)
        self.outbox.messages.append(ScheddMessage("release", match))

    def reuse(self, match: MatchRecord) -> None:
        """Start the submitter's next job on a claim that is free, or else give the claim up."""
        if match.is_closed:
            return
        if job := first_suitable(match.queue, match.slot, match.limits, self.env):
            self.kept.pop(match, None)
            self.launch(self.assign(match, job))
        elif match not in self.kept and match.keep_idle > 0:
            self.kept[match], match.idle_until = None, self.env.now + match.keep_idle
        elif match.idle_until <= self.env.now or match not in self.kept:
            self.kept.pop(match, None)
            self.outbox.messages.append(ScheddMessage("release", match))

    def next_expiry(self) -> float:
        return min([match.idle_until for match in self.kept], default=math.inf)
