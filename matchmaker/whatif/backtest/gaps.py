"""What the replay did not know or could not play, each of which may explain a gap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from classad.values import as_int, as_str
from matchmaker.output.text import many
from matchmaker.output.words import listed, span
from matchmaker.pool.captured.machines import startd_of
from matchmaker.scenario.past import Past, PastJob
from matchmaker.whatif.backtest.replay import Replay


def explanations(past: Past, timed: Collection[PastJob], real: Replay, played: Replay) -> Iterator[str]:
    if played.refused:
        yield (
            f"The schedd refused {many(len(played.refused), 'job')} in the replay, such as"
            f" {min(job.name for job in played.refused)}."
        )
    if never := [
        job
        for job in played.courses
        if job in timed and job not in played.refused and not played.courses[job].first_start
    ]:
        yield (
            f"{many(len(never), 'job')} that really ran never started in the replay, such as {never[0].name}."
        )
    evictions = [sum(course.evictions for course in side.courses.values()) for side in (real, played)]
    if abs(evictions[0] - evictions[1]) > 2 + max(evictions) / 2:
        yield f"Jobs were restarted {many(evictions[0], 'time')} really, and {evictions[1]:,} in the replay."
    yield from _of_machines(past)
    yield from _of_jobs(past, timed)
    yield from dict.fromkeys(doubt.text for doubt in past.snapshot.doubts)


def _of_machines(past: Past) -> Iterator[str]:
    slots = past.snapshot.slots
    known = {name for slot in slots for name in (as_str(slot.expr("machine")), startd_of(slot))}
    if elsewhere := [job.trace.host for job in past.played if job.trace.host and job.trace.host not in known]:
        hosts = listed(sorted(set(elsewhere)), 2)
        yield f"{many(len(elsewhere), 'job')} ran on machines that the capture lacks: {hosts}."
    if late := {startd_of(slot) for slot in slots if as_int(slot.expr("daemonstarttime")) > past.begin}:
        yield (
            f"{many(len(late), 'machine')} started up after the history begins;"
            " the replay has all from the start."
        )
    for ad in past.snapshot.daemons:
        if (
            ad.expr("mytype") in ("Negotiator", "Scheduler")
            and (when := as_int(ad.expr("daemonlastreconfigtime"))) > past.begin
        ):
            yield (
                f"{ad.expr('name')} was reconfigured {span(when - past.begin)} into the"
                " history, and only its last policy is known."
            )


def _of_jobs(past: Past, timed: Collection[PastJob]) -> Iterator[str]:
    if past.end > past.snapshot.now:
        yield (
            f"The history goes on for {span(past.end - past.snapshot.now)} after the capture, and"
            " lacks the jobs of that time that had not ended."
        )
    numbers = defaultdict(set)
    for job in past.everything:
        if job.submitted >= past.begin:
            numbers[job.schedd].add(as_int(job.ad.expr("clusterid")))
    if absent := sum(max(own) - min(own) + 1 - len(own) for own in numbers.values()):
        yield f"Of the clusters numbered in that time, no job is known of {absent:,}."
    for cause, count in past.left_out.items():
        yield f"Jobs that were {cause} ({count:,}) are not played."
    started = [job for job in past.played if job.submitted >= past.begin and job.first_start]
    if untimed := sum(job not in timed for job in started):
        yield f"The waits of jobs that were held or deferred for a time ({untimed:,}) are not compared."
    if guessed := sum(job.trace.runtime is None for job in past.played):
        yield f"The run times of {many(guessed, 'job')} still in the queue are drawn from the history."
