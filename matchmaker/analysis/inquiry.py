"""From a pool and a choice of jobs to their answers. Jobs that fare alike are analysed once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from attrs import evolve

from classad.ad import Ad
from classad.api.classad2 import AdLike, inner_ad
from classad.diagnostics import Diagnostic, InputError
from classad.values import as_str, fold
from classad.vocabulary import ON_NO_SLOT, names_schedd, parse_job_id, schedd_name
from matchmaker.analysis import claiming
from matchmaker.analysis.caution import Caution
from matchmaker.analysis.competition import Competition
from matchmaker.analysis.dags import QueuedDags
from matchmaker.analysis.ladder import ladder
from matchmaker.analysis.mismatch import NOT_YET, matches_nothing, mismatch
from matchmaker.analysis.obstacles import kept_back
from matchmaker.analysis.order import Line
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.report import Report
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.status import Status
from matchmaker.analysis.submission import TrialSubmission
from matchmaker.analysis.timers import TimerCauses
from matchmaker.negotiator import Preemption, Reason
from matchmaker.pool.captured.fates import (
    Fate,
    KeptBySchedd,
    PassedOver,
    PutOnHold,
    RefusedByStartd,
    Starts,
    Unmatched,
    fates_of,
)
from matchmaker.snapshot import Snapshot
from schedd.autocluster import PRIORITY_KEYS
from schedd.transforms import Refused

if TYPE_CHECKING:
    from schedd.submit import SubmitFile

_FEW: Final = 3  # clusters, or kinds of waiting job, up to which the dearest analyses are made
_NEVER: Final = (Verdict.JOB_REQUIREMENTS, Verdict.SLOT_REQUIREMENTS)


def why(snapshot: Snapshot, *jobs: str | AdLike, seed: int = 0) -> Report:
    """Each of `jobs` is an id such as "12.0" or "ap1#12.0", a cluster, an owner or an ad of the queue.

    Default: all. The verdicts are what the first cycle does in a simulation with this seed.
    """
    asked = chosen(snapshot.jobs, [each if isinstance(each, str) else inner_ad(each) for each in jobs])
    dags = QueuedDags(snapshot.jobs, asked)
    report = _Inquiry(Situation(snapshot, set(dags.jobs) if jobs else None, seed), dags.jobs).report()
    return evolve(report, answers=dags.explained(report.answers, bool(snapshot.slots)))


def chosen(queue: Sequence[Ad], wanted: Sequence[str | Ad]) -> Sequence[Ad]:
    found = [[each] if isinstance(each, Ad) else named(queue, each) for each in wanted]
    for each, jobs in zip(wanted, found, strict=True):
        if not jobs:
            missing = f"no job {each}" if parse_job_id(str(each).rpartition("#")[2]) else f"no job of {each}"
            raise InputError(f"the queue has {missing}")
    return list(dict.fromkeys([job for jobs in found for job in jobs])) if found else queue


def named(jobs: Iterable[Ad], word: str) -> list[Ad]:
    schedd, mark, word = word.rpartition("#")
    if mark:
        jobs = [job for job in jobs if names_schedd(schedd, schedd_name(job))]
    if parsed := parse_job_id(word):
        cluster, proc = parsed
        found = [job for job in jobs if job.expr("clusterid") == cluster]
        return [job for job in found if proc is None or job.expr("procid") == proc]
    keys = ("owner", "user", "accountinggroup")
    return [job for job in jobs if any(fold(as_str(job.expr(key))) == fold(word) for key in keys)]


def why_submit(
    snapshot: Snapshot, file: SubmitFile, owner: str = "user", *, schedd: str = "", seed: int = 0
) -> Report:
    """What would become of the file's jobs if they were submitted now, behind those in the queue.

    By default they go to the schedd that has jobs of this owner, or else to that of the first job.
    """
    submission = TrialSubmission(snapshot, file, owner, schedd, seed)
    try:
        jobs = submission.queue()
    except Refused as refusal:
        return Report((submission.refused(refusal),), snapshot, tuple(dict.fromkeys(submission.warnings)))
    return _of_new_jobs(snapshot, submission, jobs, seed)


def why_each_cluster(snapshot: Snapshot, submission: TrialSubmission, seed: int) -> Report:
    """The same where each cluster is submitted by itself, so that a refusal stops only that one."""
    jobs, refusals = submission.queue_each()
    report = _of_new_jobs(snapshot, submission, jobs, seed) if jobs else Report((), snapshot)
    return evolve(report, answers=(*refusals, *report.answers))


def _of_new_jobs(snapshot: Snapshot, submission: TrialSubmission, jobs: list[Ad], seed: int) -> Report:
    situation = Situation(evolve(snapshot, jobs=[*snapshot.jobs, *jobs]), set(jobs), seed, submission.origins)
    report = _Inquiry(situation, jobs, are_new=True).report(*dict.fromkeys(submission.warnings))
    return evolve(report, answers=(*report.answers, *submission.unmade(jobs)))


def _grouped(jobs: Iterable[Ad], key: Callable[[Ad], Hashable]) -> list[list[Ad]]:
    groups: dict[Hashable, list[Ad]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return list(groups.values())


def _priority(job: Ad) -> Hashable:
    return tuple(map(job.expr, PRIORITY_KEYS))


def _by_priority(jobs: list[Ad]) -> list[list[Ad]]:
    """Of jobs in the order of their queue."""
    return [jobs] if _priority(jobs[0]) == _priority(jobs[-1]) else _grouped(jobs, _priority)


class _Inquiry:
    def __init__(self, situation: Situation, jobs: Sequence[Ad], are_new: bool = False) -> None:
        self._situation, self._jobs, self._status = situation, jobs, Status(situation)
        self._caution, self._timers = Caution(situation, are_new), TimerCauses(situation)
        self._look_ahead = len({job.expr("clusterid") for job in jobs}) <= _FEW
        self._fates = fates_of(situation.cycle)
        self._lines = {
            key: Line(line, placed, situation.env) for key, line, placed in situation.cycle.lines()
        }
        left = [fate.jobs for fate in self._fates if isinstance(fate, Unmatched)]
        is_few = len(left) <= _FEW and sum([len(_by_priority(jobs)) for jobs in left]) <= _FEW
        self._competition = Competition(situation, is_few)

    def report(self, *warnings: Diagnostic) -> Report:
        answers = tuple([part for answer in self._answers() for part in self._caution.checked(answer)])
        return Report(answers, self._situation.snapshot, (*warnings, *self._situation.warnings))

    def _answers(self) -> Iterator[Answer]:
        for fate in sorted(self._fates, key=lambda fate: isinstance(fate, Starts)):
            line = self._lines.get((fate.schedd, fate.submitter))
            for answer in self._of_fate(fate):
                jobs = answer.jobs or fate.jobs
                is_in_line = line and all(map(line.places.__contains__, jobs))
                places = [*map(line.places.__getitem__, jobs)] if line and is_in_line else ()
                yield evolve(answer, jobs=jobs, places=places)
        if len(self._jobs) > sum([len(fate.jobs) for fate in self._fates]):
            idle = {job for fate in self._fates for job in fate.jobs}
            for jobs in _grouped([job for job in self._jobs if job not in idle], self._state):
                yield self._not_idle(jobs)

    def _ladder(self, job: Ad) -> WaitCause | None:
        return ladder(self._situation, job, self._look_ahead)

    def _of_fate(self, fate: Fate) -> Iterable[Answer]:
        """An answer with no jobs is for all of the fate's."""
        situation, competition, first = self._situation, self._competition, fate.jobs[0]
        match fate:
            case Starts():
                notes = (self._ladder(first), competition.over_quota(fate.submitter))
                answer = claiming.starting(fate).noting(*notes, *competition.unknowns(first))
                is_free = fate.match and fate.match.preemption is Preemption.NONE
                return [self._timers.of_a_match(answer, fate) if is_free else answer]
            case RefusedByStartd():
                return [claiming.refused(situation, fate)]
            case PassedOver():
                return [claiming.passed_over(fate)]
            case PutOnHold():
                text = f"is put on hold before it can start: {fate.reason.rstrip('.')}"
                return [Answer(Verdict.HELD, text, topic=text)]
            case KeptBySchedd():
                return self._kept_back(fate)
        assert isinstance(fate, Unmatched)
        return self._unmatched(fate)

    def _kept_back(self, fate: KeptBySchedd) -> Iterable[Answer]:
        """A job that no slot would take does not wait for the schedd's limit."""
        answer = kept_back(self._situation, fate.queued, fate.obstacle)
        is_limited = (
            answer.verdict is Verdict.SCHEDD_LIMIT and fate.queued.expr("jobuniverse") not in ON_NO_SLOT
        )
        if is_limited and matches_nothing(self._situation, fate.queued, fate.submitter):
            return self._mismatch(fate)
        return [answer]

    def _unmatched(self, fate: Unmatched) -> Iterator[Answer]:
        waiting, competition = fate.waiting, self._competition
        if waiting is None:
            text = "is not offered to the negotiator in the next cycle"
            yield Answer(Verdict.SCHEDD_LIMIT, text, topic=text)
        elif waiting.reason is Reason.NO_MATCH and not waiting.text:
            answers = list(self._mismatch(fate))
            stale = self._timers.of_an_old_ad(fate, answers[0].verdict is Verdict.JOB_REQUIREMENTS)
            yield from [stale] if stale else answers
        else:
            line = self._lines[fate.schedd, fate.submitter]
            later = fate.obstacle
            also = WaitCause("limit", f"After this cycle it also {later.text}.") if later else None
            for alike in _by_priority(fate.jobs):
                notes = (line.cause(alike[0], fate.submitter), also, self._ladder(alike[0]))
                answer = competition.answer(waiting, alike, line)
                answer = evolve(answer, jobs=alike).noting(*notes, *competition.unknowns(alike[0]))
                is_open = answer.verdict in (Verdict.PRIORITY, Verdict.QUEUE_ORDER) and not fate.obstacle
                yield self._timers.of_a_taken_slot(answer, fate) if is_open else answer

    def _mismatch(self, fate: Fate) -> Iterator[Answer]:
        answer = mismatch(self._situation, fate.queued, fate.submitter)
        if (knob := "START_VANILLA_UNIVERSE") in fate.queued:
            place = self._situation.config.view("SCHEDD", host=fate.schedd).location(knob)
            answer = answer.noting(
                WaitCause("limit", f"Its schedd adds {knob} to its Requirements.", (), place)
            )
        answer = answer.noting(rungs := self._ladder(fate.jobs[0]))
        if answer.verdict not in _NEVER or answer.predicate.startswith(NOT_YET):
            yield answer.noting(self._competition.at_quota(fate.submitter))
            return
        for alike in _grouped(fate.jobs, self._status.policy_signature):
            outlook = self._status.outlook(alike[0])
            matters = rungs or "lastremotehost" in alike[0] or not outlook.text.startswith("No rule")
            yield evolve(answer, jobs=alike).noting(outlook if matters else None)

    def _state(self, job: Ad) -> Hashable:
        return self._status.signature(job), job.expr("accountinggroup"), schedd_name(job)

    def _not_idle(self, jobs: list[Ad]) -> Answer:
        answer = evolve(self._status.answer(jobs[0]), jobs=jobs)
        if answer.verdict is Verdict.HELD:
            return answer.noting(self._ladder(jobs[0]))
        if answer.verdict is not Verdict.RUNNING:
            return answer
        answer = answer.noting(self._competition.over_quota(self._situation.cycle.submitter_of(jobs[0])))
        return evolve(
            answer, slots=[as_str(job.expr("remotehost")) for job in jobs] if "remotehost" in jobs[0] else ()
        )
