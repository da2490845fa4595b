"""When a waiting job starts, if the pool is played forward with no new jobs or machines."""

from __future__ import annotations

from typing import Final

from attrs import evolve

from classad.vocabulary import JobKey
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.report import Report
from matchmaker.output.words import span
from matchmaker.pool.captured import RunTimes, start_from
from matchmaker.pool.pool import job_key
from matchmaker.pool.records import Records

DAY: Final = 86_400
_STEPS: Final = 96  # after each, the play ends if every job has started


def with_estimate(report: Report, times: RunTimes | None = None, within: int = DAY, seed: int = 0) -> Report:
    """The report, with `starts_in` for each waiting job that starts within so many seconds."""
    pending = {job_key(job) for answer in report.answers if _is_estimated(answer) for job in answer.jobs}
    if not pending:
        return report
    starts: dict[JobKey, tuple[int, str]] = {}

    def observe(records: Records) -> None:
        for event in records.jobs:
            key = (event.facts.schedd, event.cluster, event.proc)
            if event.event == "execute" and event.attempt and key in pending:
                pending.remove(key)
                starts[key] = (event.time - report.snapshot.now, event.attempt.slot)

    pool, assumptions = start_from(report.snapshot, times or RunTimes(), seed, observer=observe)
    for step in range(1, _STEPS + 1):
        if pending:
            pool.run_until(within * step // _STEPS)
    assumed = tuple([each.message for each in assumptions if each.code == "assumed-run-time"])
    answers: list[Answer] = []
    for answer in report.answers:
        alone = map(answer.of_job, range(len(answer.jobs))) if _is_estimated(answer) else ()
        answers += [
            _estimated(each, starts.get(job_key(each.jobs[0])), within, assumed) for each in alone
        ] or [answer]
    others = [each for each in assumptions if each.code != "assumed-run-time"]
    return evolve(report, answers=answers, warnings=(*report.warnings, *others))


def _is_estimated(answer: Answer) -> bool:
    """What takes away the verdict takes away the estimate too."""
    return answer.verdict.waits_to_start and answer.verdict is not Verdict.CANNOT_TELL


def _estimated(
    answer: Answer, start: tuple[int, str] | None, within: int, assumed: tuple[str, ...]
) -> Answer:
    outcome = f"starts in about {span(start[0])}" if start else f"does not start within {span(within)}"
    where = f"It starts on {start[1]}. " if start else ""
    cause = WaitCause(
        "estimate", f"{where}The estimate plays the pool forward with no new jobs, and:", assumed
    )
    return evolve(
        answer,
        predicate=f"{answer.predicate}. By estimate it {outcome}",
        causes=(*answer.causes, cause),
        starts_in=start[0] if start else None,
    )
