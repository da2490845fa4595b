"""What a stored run knows beyond one moment: when a job did start, and why it lost a slot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Final

from attrs import evolve

from classad.ad import Ad
from classad.values import as_int
from classad.vocabulary import COMPLETED, job_id, schedd_name
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.report import Report
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.output.words import span
from matchmaker.runs.events import Event, EventFilter, events
from matchmaker.runs.reading import StoredRun

_KINDS: Final = ("submit", "execute", "evicted", "held", "aborted")
_MOST_LOSSES: Final = 3
_MOST_NAMED: Final = 200  # jobs in one query; and evictions whose slot is asked for its side


def with_history(report: Report, run: StoredRun, gone: Sequence[Ad] = ()) -> Report:
    """`gone` are jobs that had left the queue by the report's time."""
    ended = [Answer(Verdict.FINISHED, _fate(job), topic=_fate(job), jobs=[job]) for job in gone]
    answers = [answer.of_job(index) for answer in report.answers for index in range(len(answer.jobs))] + ended
    ids = [(as_int(each.jobs[0].expr("clusterid")), as_int(each.jobs[0].expr("procid"))) for each in answers]
    stories: dict[tuple[str, str], list[Event]] = {}
    for event in events(run, EventFilter(_KINDS, ids if len(ids) <= _MOST_NAMED else ())):
        stories.setdefault((event["schedd"], event["job"]), []).append(event)
    told, t = [], report.snapshot.now - run.start
    for answer in answers:
        story = stories.get((schedd_name(answer.jobs[0]), job_id(answer.jobs[0])), [])
        notes = [*_start(run, story, answer, t), *_losses(run, story, len(ids) <= _MOST_NAMED)]
        told.append(answer.noting(*[cause for _, cause in sorted(notes, key=itemgetter(0))]))
    return evolve(report, answers=told)


def _fate(job: Ad) -> str:
    return "has completed" if job.expr("jobstatus") == COMPLETED else "was removed"


def _start(run: StoredRun, story: list[Event], answer: Answer, t: int) -> Iterator[tuple[int, WaitCause]]:
    """Like `_losses`, each finding comes with its time."""
    submitted = next((event["t"] for event in story if event["event"] == "submit"), 0)
    starts = [event for event in story if event["event"] == "execute"]
    if answer.verdict in (Verdict.RUNNING, Verdict.FINISHED):
        if starts and (waited := starts[0]["t"] - submitted):
            hint = f"; -when {time_text(submitted + waited // 2)} says why" if waited > 1 else ""
            yield (
                starts[0]["t"],
                WaitCause("history", f"It first started {span(waited)} after submission{hint}."),
            )
    elif later := next((event for event in starts if event["t"] > t), None):
        when = f"{time_text(later['t'])}, {span(later['t'] - t)} later"
        yield later["t"], WaitCause("history", f"In the run it started at {when}, on {later['slot']}.")
    elif t < run.until:
        yield (
            run.until,
            WaitCause("history", f"It did not start by the run's end, at {time_text(run.until)}."),
        )


def _losses(run: StoredRun, story: list[Event], ask_slots: bool) -> Iterator[tuple[int, WaitCause]]:
    """A hold or a removal of a running job comes with an eviction in the same second."""
    stops = {event["t"]: event for event in story if event["event"] in ("evicted", "held", "aborted")}
    slots = {event["t"]: event["slot"] for event in story if "slot" in event}
    if len(stops) > _MOST_LOSSES:
        yield -1, WaitCause("history", f"It was stopped {many(len(stops), 'time')}; the last few are listed.")
    for t, event in list(stops.items())[-_MOST_LOSSES:]:
        verb = {"aborted": "removed"}.get(event["event"], event["event"])
        where = f" on {slots[t]}" if t in slots else ""
        began = max(
            [other["t"] for other in story if other["event"] == "execute" and other["t"] <= t], default=t
        )
        details = tuple(_slots_side(run, slots[t], began, t)) if ask_slots and t in slots else ()
        reason = f": {event['reason'].rstrip('.')}" if event.get("reason") else ""
        yield t, WaitCause("history", f"At {time_text(t)} it was {verb}{where}{reason}.", details)


def _slots_side(run: StoredRun, slot: str, since: int, until: int) -> Iterator[str]:
    """The step by which the slot began to put the job out."""
    for step in events(run, EventFilter(("slot",), slots=[slot], since=since, until=until)):
        if (step["state"], step["activity"]) == ("Claimed", "Idle") and step["t"] > since:
            return  # the job left first, so what became of the claim is not the cause
        if step["activity"] == "Retiring" or (step["state"] == "Preempting" and step["t"] > since):
            policy = f": {step['expression']}" if "expression" in step else ""
            entered = f"{step['state']}/{step['activity']} at {time_text(step['t'])}"
            yield f"the slot entered {entered}: {step['because']}{policy}"
            return
