"""Submitting a pool's past jobs again, each at its real time, on its machines emptied."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

from attrs import Factory, define, evolve

from classad.config import Config
from classad.diagnostics import Diagnostic
from classad.values import as_float, as_int
from classad.vocabulary import IDLE, JobKey
from matchmaker.output.progress import Progress
from matchmaker.pool.captured import RunTimes, load
from matchmaker.pool.captured.machines import add_empty
from matchmaker.pool.captured.runtimes import Estimator
from matchmaker.pool.captured.timers import last_defrag_poll
from matchmaker.pool.pool import Pool
from matchmaker.pool.records import Records
from matchmaker.scenario.past import Past, PastJob, submissions, submit_again
from schedd.records import MID_RUN

_SETTLING: Final = 600  # seconds in which the jobs that were running as the history begins take their slots
_STEPS: Final = 50


@define
class Course:
    """How one job went, really or in a replay."""

    first_start: int | None = None
    core_seconds: float = 0  # between the history's begin and end
    evictions: int = 0


@define
class Replay:
    courses: dict[PastJob, Course] = Factory(dict)
    refused: set[PastJob] = Factory(set)
    end: int = 0  # a job that had not started by then counts as starting then
    warnings: list[Diagnostic] = Factory(list)


def real_course(job: PastJob, past: Past) -> Course:
    """An ad tells when its last run was, and only how long the earlier ones were."""
    trace, attempts = job.trace, _attempts_cut_short(job)
    began = trace.started if _has_last_attempt(job) else None
    seconds: float = _within(began, trace.ended or past.end, job, past) if began else 0
    if attempts and job.first_start:
        whole = trace.ended - began if began and trace.ended else 0  # a running job's is not yet added
        earlier = max(0.0, as_float(job.ad.expr("remotewallclocktime")) - whole)
        seconds += min(earlier, _within(job.first_start, began or past.end, job, past))
    return Course(job.first_start, seconds * (trace.cpus or 1), attempts)


def _has_last_attempt(job: PastJob) -> bool:
    """Whether it runs or has ended, and does not wait for another attempt."""
    return job.ad.expr("jobstatus") != IDLE or bool(job.trace.ended)


def _attempts_cut_short(job: PastJob) -> int:
    """NumJobStarts lags while a job runs, since the shadow reports it only with its next update."""
    starts = max(as_int(job.ad.expr("numjobstarts")), as_int(job.ad.expr("numshadowstarts")))
    return max(0, starts - _has_last_attempt(job))


def _within(start: int, end: int, job: PastJob, past: Past) -> int:
    """The seconds of which the job's ad can tell. A history may go on after the queue was captured."""
    known_until = past.end if job.trace.ended else past.snapshot.now
    return max(0, min(end, known_until) - max(start, past.begin))


def replay(past: Past, config: Config, seed: int, progress: Progress) -> Replay:
    return _Replayer(past, config, seed).play(progress)


class _Replayer:
    def __init__(self, past: Past, config: Config, seed: int) -> None:
        self._past, self._result, snapshot = past, Replay(), past.snapshot
        jobs = [job for job in past.played if (job.trace.ended or past.end + 1) > past.begin]
        self._under_way = [job for job in jobs if (job.trace.started or past.begin) < past.begin]
        self._later = [job for job in jobs if (job.trace.started or past.begin) >= past.begin]
        start = past.begin - (_SETTLING if self._under_way else 1)
        self._pool = pool = Pool(config, start, seed, self._observe, keep_history=False)
        self._estimator = Estimator(RunTimes(past.history), (), start, seed)
        self._by_id: dict[JobKey, tuple[Course, PastJob]] = {}
        self._running: dict[JobKey, int] = {}
        self._unstarted = 0
        add_empty(pool, snapshot.slots, snapshot.config)
        load(pool, evolve(snapshot, slots=(), jobs=(), daemons=()))
        pool.last_defrag_poll = last_defrag_poll(snapshot, snapshot.now)
        if not self._under_way or snapshot.now - past.begin > config.view("NEGOTIATOR").real(
            "PRIORITY_HALFLIFE"
        ):
            for name in [name for name in pool.cycles.accountant.accounts if "@" in name]:
                pool.set_user(
                    name, priority=0
                )  # the captured ones come of the very jobs that are to be played

    def play(self, progress: Progress) -> Replay:
        pool, past, result = self._pool, self._past, self._result
        for alike in submissions(self._under_way):
            self._submit(alike)
        self._await(submissions(self._later))
        length = past.end - pool.start
        for step in range(1, 2 * _STEPS + 1):  # past the end only until every job has started
            if step <= _STEPS or self._unstarted:
                pool.run_until(length * step // _STEPS)
                progress(min(step, _STEPS), _STEPS)
        for key in list(self._running):
            self._end_run(key, pool.loop.now)
        result.end, result.warnings = pool.loop.now, list(pool.warnings)
        return result

    def _await(self, later: Iterator[list[PastJob]]) -> None:
        def submit(alike: list[PastJob]) -> None:
            self._submit(alike)
            self._await(later)

        if alike := next(later, None):
            self._pool.at(
                max(alike[0].submitted, self._past.begin) - self._pool.start, partial(submit, alike)
            )

    def _submit(self, jobs: Sequence[PastJob]) -> None:
        cluster = submit_again(self._pool, jobs, map(self._runtime, jobs))
        for proc, job in enumerate(jobs):
            self._result.courses[job] = course = Course()
            if cluster is None:
                self._result.refused.add(job)
            else:
                self._by_id[job.schedd, cluster, proc] = course, job
                self._unstarted += 1

    def _runtime(self, job: PastJob) -> int:
        trace, past = job.trace, self._past
        # With no checkpoint to start from, a job takes longer than an attempt that was cut short.
        is_restarted = _attempts_cut_short(job) and not job.ad.expr("committedtime")
        least = as_int(job.ad.expr("lastremotewallclocktime")) if is_restarted else 0
        if trace.started is None or not _has_last_attempt(job):
            return (
                least + self._estimator.left(job.ad, least)[0] if least else self._estimator.whole(job.ad)[0]
            )
        age = max(least, past.end - trace.started)
        ended = trace.ended or trace.started + age + self._estimator.left(job.ad, age)[0]
        if trace.started < past.begin:
            return ended - self._pool.start
        return ended - trace.started if trace.runtime is None else trace.runtime

    def _observe(self, records: Records) -> None:
        for event in records.jobs:
            key = event.facts.schedd, event.cluster, event.proc
            if event.event == "execute":
                course, _ = self._by_id[key]
                if course.first_start is None:
                    course.first_start, self._unstarted = event.time, self._unstarted - 1
                self._running[key] = event.time
            elif key in self._running and event.event not in MID_RUN:
                self._end_run(key, event.time)
                if event.event == "evicted":
                    self._by_id[key][0].evictions += 1

    def _end_run(self, key: JobKey, now: int) -> None:
        course, job = self._by_id[key]
        course.core_seconds += (job.trace.cpus or 1) * _within(self._running.pop(key), now, job, self._past)
