"""A pool's records as rows of the stored run's tables. The summary reads the same rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final, TypeAlias

from attrs import define

from classad.diagnostics import Diagnostic, Location
from classad.vocabulary import JobKey
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.pool.records import Records
from matchmaker.runs import schema
from schedd.records import Attempt, JobEvent, JobFacts
from startd.names import split_name
from startd.records import SlotChange

Rows: TypeAlias = dict[SqlTable, list[Row]]

_STATUS_AFTER: Final = {
    "submit": "idle",
    "execute": "running",
    "suspended": "suspended",
    "unsuspended": "running",
    "disconnected": "running",
    "reconnected": "running",
    "evicted": "idle",
    "held": "held",
    "released": "idle",
    "aborted": "removed",
    "terminated": "completed",
}
_ENDS_AN_ATTEMPT: Final = frozenset({"evicted", "held", "aborted", "terminated"})


@define
class _Queued:
    facts: JobFacts
    submitted: int
    last_event: str = "submit"
    started: int | None = None
    starts: int = 0
    attempt: Attempt | None = None


class Ledger:
    """Follows each job from event to event. It remembers only those still in a queue."""

    def __init__(self, start: int) -> None:
        self._start = start
        self._queued: dict[JobKey, _Queued] = {}
        self._drained: dict[str, str] = {}  # the machine of each slot that is in the state Drained
        self._draining = Counter[str]()  # how many those are, by machine

    def rows(self, records: Records) -> Rows:
        start = self._start
        jobs, attempts = self._follow(records.jobs)
        return {
            schema.MACHINE_EVENTS: [
                (
                    m.time - start,
                    m.machine,
                    "joined" if m.joined else "left",
                    m.cpus,
                    m.memory,
                    m.disk,
                    m.gpus,
                )
                for m in records.machines
            ],
            schema.DRAIN_EVENTS: list(self._drains(records.slots)),
            schema.JOBS: jobs,
            schema.ATTEMPTS: attempts,
            schema.REFUSALS: [
                (r.time - start, r.schedd, r.owner, r.file, r.reason) for r in records.refusals
            ],
            schema.SAMPLES: [
                row for s in records.samples for row in map((s.time - start,).__add__, s.standings)
            ],
            schema.WARNINGS: [warning_row(n.time - start, n.diagnostic) for n in records.notices],
        }

    def closing_rows(self, until: int) -> Rows:
        """Of the jobs that are still in a queue at the end."""
        queued = self._queued.items()
        return {
            schema.JOBS: [_job_row(key, job, None, None) for key, job in queued],
            schema.ATTEMPTS: [
                self._attempt_row(key, job.facts, job.attempt, until, "running", None)
                for key, job in queued
                if job.attempt
            ],
        }

    def _drains(self, changes: Iterable[SlotChange]) -> Iterator[Row]:
        drained, counts = self._drained, self._draining
        for change in changes:
            if (change.path[-1].state == "Drained") == (change.slot in drained):
                continue
            if change.slot in drained:
                machine = drained.pop(change.slot)
                counts[machine] -= 1
                if not counts[machine]:
                    yield change.time - self._start, machine, "ended"
            else:
                machine = drained[change.slot] = split_name(change.slot)[1]
                counts[machine] += 1
                if counts[machine] == 1:
                    yield change.time - self._start, machine, "began"

    def _follow(self, events: Iterable[JobEvent]) -> tuple[list[Row], list[Row]]:
        jobs, attempts, queued, start = [], [], self._queued, self._start
        for event in events:
            name, facts, t = event.event, event.facts, event.time - start
            key = (facts.schedd, event.cluster, event.proc)
            job = queued.get(key)
            if job is None and name != "submit":
                continue  # it has completed, and `leave_in_queue` kept it until it was removed
            if job is None:
                job = queued[key] = _Queued(facts, t)
            job.facts, job.last_event = facts, name
            if name == "execute":
                job.attempt = event.attempt
                job.starts += 1
                if job.started is None:
                    job.started = t
            elif name in _ENDS_AN_ATTEMPT:
                if job.attempt:
                    attempts.append(self._attempt_row(key, facts, job.attempt, t, name, event.exit_code))
                    job.attempt = None
                if name == "terminated" or name == "aborted":
                    jobs.append(
                        _job_row(key, queued.pop(key), t, event.exit_code if name == "terminated" else None)
                    )
        return jobs, attempts

    def _attempt_row(
        self, key: JobKey, facts: JobFacts, run: Attempt, ended: int, outcome: str, exit_code: int | None
    ) -> Row:
        return (
            *key, facts.owner, facts.submitter, facts.group, facts.cpus, run.machine, run.slot, run.cpus,
            run.memory, run.gpus, run.started - self._start, ended, outcome, exit_code,
        )  # fmt: skip


def _job_row(key: JobKey, job: _Queued, ended: int | None, exit_code: int | None) -> Row:
    facts = job.facts
    return (
        *key, facts.owner, facts.submitter, facts.group, facts.cpus, facts.memory, facts.disk, facts.gpus,
        job.submitted, job.started, ended, job.starts, _STATUS_AFTER[job.last_event], exit_code,
    )  # fmt: skip


def job_event_rows(events: Iterable[JobEvent], start: int) -> list[Row]:
    return [
        (e.time - start, e.facts.schedd, e.cluster, e.proc, e.event, e.attempt.slot if e.attempt else "",
         e.exit_code, e.reason, e.code, e.subcode)
        for e in events
    ]  # fmt: skip


def warning_row(t: int, warning: Diagnostic) -> Row:
    place = warning.location or Location("")
    notes = [f"{note.location}: {note.message}" if note.location else note.message for note in warning.notes]
    return (t, warning.code, "; ".join([warning.message, *notes]), place.file, place.line, warning.fix)
