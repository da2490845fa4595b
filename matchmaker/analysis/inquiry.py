"""From a pool and a choice of jobs to their answers. Jobs that fare alike are analysed once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Final

from attrs import evolve

from classad.ad import Ad
from classad.diagnostics import Diagnostic, InputError
from classad.values import as_int, as_str, fold
from classad.vocabulary import job_id, parse_job_id
from matchmaker.analysis import claiming
from matchmaker.analysis.competition import Competition
from matchmaker.analysis.ladder import ladder
from matchmaker.analysis.mismatch import NOT_YET, mismatch
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.report import Report
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.sources import Origins
from matchmaker.analysis.starts import Start, Starts
from matchmaker.analysis.status import Status
from matchmaker.negotiator import Reason, Waiting
from matchmaker.snapshot import Snapshot
from schedd.autocluster import PRIORITY_KEYS, Submitter, schedd_name, submitter_name

if TYPE_CHECKING:
    from classad.config.text import Text
    from schedd.submit import SubmitFile

_FEW: Final = 3  # clusters, or kinds of waiting job, up to which the dearest analyses are made
_NEVER: Final = (Verdict.JOB_REQUIREMENTS, Verdict.SLOT_REQUIREMENTS)


def why(snapshot: Snapshot, *jobs: str | Ad) -> Report:
    """Each of `jobs` is an id such as "12.0", a cluster, an owner or an ad of the queue. Default: all."""
    return _Inquiry(Situation(snapshot), chosen(snapshot.jobs, jobs)).report()


def chosen(queue: Sequence[Ad], wanted: Sequence[str | Ad]) -> Sequence[Ad]:
    found = [[each] if isinstance(each, Ad) else named(queue, each) for each in wanted]
    for each, jobs in zip(wanted, found, strict=True):
        if not jobs:
            missing = f"no job {each}" if parse_job_id(str(each)) else f"no job of {each}"
            raise InputError(f"the queue has {missing}")
    return list(dict.fromkeys([job for jobs in found for job in jobs])) if found else queue


def named(jobs: Iterable[Ad], word: str) -> list[Ad]:
    if parsed := parse_job_id(word):
        cluster, proc = parsed
        found = [job for job in jobs if job.get("clusterid") == cluster]
        return [job for job in found if proc is None or job.get("procid") == proc]
    keys = ("owner", "user", "accountinggroup")
    return [job for job in jobs if any(fold(as_str(job.get(key))) == fold(word) for key in keys)]


def why_submit(snapshot: Snapshot, file: SubmitFile, owner: str = "user") -> Report:
    """What would become of the file's jobs if they were submitted now, behind those in the queue."""
    from schedd.transforms import Admission
    from schedd.transforms.admission import Refused

    config, now = snapshot.config, snapshot.now
    first = 1 + max([as_int(job.get("clusterid")) for job in snapshot.jobs], default=0)
    clusters = {cluster.id: cluster for cluster in file.clusters(first, owner, config, now)}
    for cluster in clusters.values():
        cluster.check_size()
    admission = Admission(config)
    warnings = [*admission.warnings, *(each for cluster in clusters.values() for each in cluster.warnings)]
    try:
        admitted = [admission.admit(cluster, now) for cluster in clusters.values()]
    except Refused as refusal:
        fault = refusal.diagnostic
        causes = [WaitCause("policy", note.message, (), note.location) for note in fault.notes]
        causes += [
            WaitCause("policy", f"The rule: {place.source}", (), place) for place in [fault.location] if place
        ]
        text = f"would be refused at submission: {refusal.reason.rstrip('.')}"
        jobs = [job for cluster in clusters.values() for job in cluster.jobs]
        return Report(
            (Answer(Verdict.SUBMIT_REFUSED, text, tuple(causes), jobs=jobs),), snapshot, tuple(warnings)
        )

    @cache
    def origins(cluster: int, proc: int) -> dict[str, Text]:
        return clusters[cluster].origins(proc) if cluster in clusters else {}

    def command(job: Ad, key: str) -> Text | None:
        return origins(as_int(job.get("clusterid")), as_int(job.get("procid"))).get(key)

    def readmit(job: Ad) -> Ad | None:
        try:
            return admission.admit_jobs([job], now)[0][0]
        except Refused:
            return None

    jobs = _at_schedd([job for cluster in admitted for job in cluster.jobs], snapshot)
    situation = Situation(evolve(snapshot, jobs=[*snapshot.jobs, *jobs]), Origins(config, command, readmit))
    warnings += [each for cluster in admitted for each in cluster.schedd_warnings]
    return _Inquiry(situation, jobs).report(*dict.fromkeys(warnings))


def _at_schedd(jobs: list[Ad], snapshot: Snapshot) -> list[Ad]:
    """New jobs join the queue's own schedd, and the owner's queue there if it has one."""
    if not snapshot.jobs:
        return jobs
    model = next((job for job in snapshot.jobs if job.get("owner") == jobs[0].get("owner")), snapshot.jobs[0])
    user = f"{as_str(jobs[0].get('owner'))}@{as_str(model.get('user')).rpartition('@')[2]}"
    shared = {"User": user} if "@" in as_str(model.get("user")) else {}
    schedd = schedd_name(model)
    return [job.updated({**shared, "GlobalJobId": f"{schedd}#{job_id(job)}#{snapshot.now}"}) for job in jobs]


def _grouped(jobs: Iterable[Ad], key: Callable[[Ad], Hashable]) -> list[list[Ad]]:
    groups: dict[Hashable, list[Ad]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return list(groups.values())


def _priority(job: Ad) -> Hashable:
    return tuple(map(job.get, PRIORITY_KEYS))


class _Inquiry:
    def __init__(self, situation: Situation, jobs: Sequence[Ad]) -> None:
        self._situation, self._jobs, self._status = situation, jobs, Status(situation)
        self._wanted = set(jobs)
        self._look_ahead = len({job.get("clusterid") for job in jobs}) <= _FEW
        self._places: dict[Submitter, dict[Ad, int]] = {}
        for submitter in situation.waiting:
            if not all(self._wanted.isdisjoint(request.jobs) for request in submitter.requests):
                line = [job for request in submitter.requests for job in request.jobs]
                self._places[submitter] = dict(zip(line, range(1, len(line) + 1), strict=True))
        self._starts = Starts(situation, self._places)

    @cached_property
    def _left(self) -> list[tuple[Waiting, list[Ad]]]:
        """The jobs asked about that are given no slot."""
        started, wanted = self._starts.by_job, self._wanted
        entries = [waiting for submitter in self._places for waiting in self._situation.waiting[submitter]]
        left = [
            (each, [job for job in each.jobs if job in wanted and job not in started]) for each in entries
        ]
        return [(waiting, jobs) for waiting, jobs in left if jobs]

    @property
    def _kinds_left(self) -> int:
        if len(self._left) > _FEW:
            return len(self._left)
        return sum([len(_grouped(jobs, _priority)) for _, jobs in self._left])

    @cached_property
    def _competition(self) -> Competition:
        return Competition(self._situation, self._starts, self._kinds_left <= _FEW)

    def report(self, *warnings: Diagnostic) -> Report:
        answers = tuple(self._answers())
        return Report(answers, self._situation.snapshot, (*warnings, *self._situation.warnings))

    def _answers(self) -> Iterator[Answer]:
        for waiting, jobs in self._left:
            yield from self._waiting(waiting, jobs)
        starts = self._starts.by_job
        for jobs in _grouped(filter(self._wanted.__contains__, starts), self._manner):
            yield self._given_a_slot(starts[jobs[0]], jobs)
        idle = set[Ad]().union(*self._places.values())
        for jobs in _grouped([job for job in self._jobs if job not in idle], self._state):
            yield self._not_idle(jobs)

    def _ladder(self, job: Ad) -> WaitCause | None:
        return ladder(self._situation, job, self._look_ahead)

    def _placed(self, answer: Answer, submitter: Submitter, jobs: list[Ad]) -> Answer:
        return evolve(answer, jobs=jobs, places=[*map(self._places[submitter].__getitem__, jobs)])

    def _waiting(self, waiting: Waiting, jobs: list[Ad]) -> Iterator[Answer]:
        submitter, competition = waiting.submitter, self._competition
        if waiting.reason is not Reason.NO_MATCH:
            for alike in _grouped(jobs, _priority):
                first = alike[0]
                notes = (
                    competition.place(submitter, first, self._places[submitter]),
                    self._ladder(first),
                )
                answer = competition.answer(waiting, first).noting(*notes, *competition.unknowns(first))
                yield self._placed(answer, submitter, alike)
            return
        answer = mismatch(self._situation, evolve(waiting, ad=jobs[0]))
        answer = answer.noting(rungs := self._ladder(jobs[0]))
        if answer.verdict not in _NEVER or answer.predicate.startswith(NOT_YET):
            yield self._placed(answer.noting(competition.at_quota(submitter.name)), submitter, jobs)
            return
        for alike in _grouped(jobs, self._status.policy_signature):
            outlook = self._status.outlook(alike[0])
            matters = rungs or "lastremotehost" in alike[0] or not outlook.text.startswith("No rule")
            yield self._placed(answer.noting(outlook) if matters else answer, submitter, alike)

    def _manner(self, job: Ad) -> Hashable:
        start = self._starts.by_job[job]
        match = start.match if start.how == "match" else None
        shape = match.request.shape if match else job.get("clusterid")
        refusal = start.refusal and (start.slot, start.refusal.reason)
        return (
            start.submitter,
            shape,
            start.how,
            start.too_many,
            refusal,
            match and (match.preempting, match.preemption),
        )

    def _given_a_slot(self, start: Start, jobs: list[Ad]) -> Answer:
        situation, competition = self._situation, self._competition
        if start.too_many:
            answer = claiming.too_many(situation, self._starts.most_running)
        elif start.refusal:
            answer = claiming.refused(situation, start, start.refusal)
        else:
            answer = evolve(claiming.starting(start), slots=[self._starts.by_job[job].slot for job in jobs])
            notes = (self._ladder(start.job), competition.over_quota(start.submitter.name))
            answer = answer.noting(*notes, *competition.unknowns(start.job))
        return self._placed(answer, start.submitter, jobs)

    def _state(self, job: Ad) -> Hashable:
        return self._status.signature(job), job.get("accountinggroup")

    def _not_idle(self, jobs: list[Ad]) -> Answer:
        answer = evolve(self._status.answer(jobs[0]), jobs=jobs)
        if answer.verdict is Verdict.HELD:
            return answer.noting(self._ladder(jobs[0]))
        if answer.verdict is not Verdict.RUNNING:
            return answer
        domain = self._situation.config.text("UID_DOMAIN") or "example.org"
        answer = answer.noting(
            self._competition.over_quota(submitter_name(jobs[0], domain, self._situation.env))
        )
        return evolve(
            answer, slots=[as_str(job.get("remotehost")) for job in jobs] if "remotehost" in jobs[0] else ()
        )
