"""The two plays of one side of a change, and what became of each job in them.

The first plays the pool forward from the capture. The second tries each kind of job on the empty machines:
briefly, to see whether it can start at all, and then for as long as such jobs run.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Final, Literal, NamedTuple

from attrs import Factory, define, evolve, frozen

from classad.ad import Ad
from classad.config import Config
from classad.vocabulary import HELD, JobKey
from matchmaker.output.progress import Progress
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.captured import RunTimes, load
from matchmaker.pool.captured.machines import add_as_configured, add_empty
from matchmaker.pool.pool import Pool, job_key
from matchmaker.pool.records import Records
from matchmaker.scenario.past import PastJob, as_submitted
from matchmaker.snapshot import Snapshot
from matchmaker.whatif.check.probes import Kind
from schedd.records import JobEvent
from schedd.submit import submit_from_text

TROUBLES: Final = {"aborted": "removed", "held": "held", "evicted": "evicted", "suspended": "suspended"}
_STATES: Final = {
    "execute": "running",
    "held": "held",
    "evicted": "idle",
    "released": "idle",
    "submit": "idle",
}
_BRIEF: Final = 1  # seconds that a job runs while we see whether it starts
_PATIENCE: Final = 86_400  # for a job that started before the change, and may now wait for the night
_GROWTH: Final = 1.125  # of the time played, from one cycle to the next
_PLAIN_JOB: Final = "executable = job\ntransfer_executable = false\nqueue\n"


class TrialJob(NamedTuple):
    """What a job in a play stands for. It is the same on both sides."""

    role: Literal[
        "queued", "idle kind", "recent kind", "long run", "plain job", "largest cluster", "next job"
    ]
    name: str  # as a sentence needs it
    jobs: int = 1


@frozen
class Trouble:
    state: str  # that the job was in
    after: int  # seconds in that state
    event: JobEvent


@define
class JobStory:
    since: int
    state: str = "idle"
    started: bool = False
    completed: bool = False
    longest: dict[str, int] = Factory(dict)  # spell in each state
    troubles: dict[str, Trouble] = Factory(dict)  # the first of each kind

    def end_spell(self, now: int) -> None:
        self.longest[self.state] = max(self.longest.get(self.state, 0), now - self.since)


@frozen
class TrialPlan:
    """What both sides play."""

    snapshot: Snapshot
    times: RunTimes
    runtime: int  # of a job that nothing tells about: past every time that the rules name
    queued: Sequence[Kind]  # of the idle jobs
    recent: Sequence[Kind]
    largest: Sequence[tuple[PastJob, int]]
    lays_out_slots: bool  # whether the change divides machines anew


@define
class Trial:
    """One play."""

    stories: dict[TrialJob, JobStory] = Factory(dict)
    refused: dict[TrialJob, str] = Factory(dict)  # with the reason
    most_cores: int = 0  # held at once by the runs that began in it
    pool_cores: int = 0
    waiting: Snapshot | None = None  # the pool, if jobs that were expected to start did not
    keys: dict[TrialJob, JobKey] = Factory(dict)


class _Play:
    def __init__(self, config: Config, now: int) -> None:
        self.trial = Trial()
        self._stories: dict[JobKey, JobStory] = {}
        self._already_held: set[JobKey] = set()
        self._running: dict[JobKey, int] = {}  # cores
        self._cores = 0
        self._reason, self._plain_job = "", submit_from_text(_PLAIN_JOB)
        self.pool = Pool(config, now, observer=self._observe, keep_history=False)

    def follow(self, what: TrialJob, key: JobKey) -> None:
        self.trial.keys[what] = key
        self.trial.stories[what] = self._stories[key] = JobStory(self.pool.loop.now)

    def follow_queued(self, what: TrialJob, job: Ad) -> None:
        self.follow(what, key := job_key(job))
        if job.expr("jobstatus") == HELD:
            self._already_held.add(key)

    def _observe(self, records: Records) -> None:
        self.trial.pool_cores += sum(change.cpus for change in records.machines if change.joined)
        for refusal in records.refusals:
            self._reason = refusal.reason
        for event in records.jobs:
            key = event.facts.schedd, event.cluster, event.proc
            if story := self._stories.get(key):
                self._add(story, key, event)

    def _add(self, story: JobStory, key: JobKey, event: JobEvent) -> None:
        if story.state == "running" and event.attempt:
            story.since = event.attempt.started  # which may be before the capture
        if event.event == "held" and key in self._already_held:
            self._already_held.remove(key)
        elif trouble := TROUBLES.get(event.event):
            story.troubles.setdefault(trouble, Trouble(story.state, event.time - story.since, event))
        story.started |= event.event == "execute"
        story.completed |= event.event == "terminated"
        if event.event in (*_STATES, "terminated", "aborted"):
            story.end_spell(event.time)
            self._cores -= self._running.pop(key, 0)
            story.state, story.since = _STATES.get(event.event, "gone"), event.time
        if event.event == "execute" and event.attempt and event.time > self.pool.start:
            self._running[key] = event.attempt.cpus
            self._cores += event.attempt.cpus
            self.trial.most_cores = max(self.trial.most_cores, self._cores)

    def submit(self, what: TrialJob, job: PastJob, ad: Ad | None, runtime: int, size: int = 1) -> int | None:
        """With no ad, that user's plainest submit file."""
        pool = self.pool
        if job.schedd not in pool.wiring.schedds:
            pool.add_schedd(job.schedd)
        behaviour = Behaviour(runtime, 0, 0, job.trace.memory_used or 0 if ad and runtime > _BRIEF else 0)
        if ad is None:
            cluster = pool.submit(self._plain_job, job.owner, behaviour, job.schedd)
        else:
            cluster = pool.submit_ads([Ad({}, ad.flat(), ad.names)] * size, job.owner, behaviour, job.schedd)
        if cluster is None:
            self.run_for(0)
            self.trial.refused[what] = self._reason
        return cluster

    def try_to_submit(self, what: TrialJob, job: PastJob, size: int) -> None:
        if cluster := self.submit(what, job, as_submitted(job), _BRIEF, size):
            self.pool.remove(str(cluster), job.schedd)

    def submit_and_follow(self, what: TrialJob, job: PastJob, ad: Ad | None, runtime: int) -> None:
        if cluster := self.submit(what, job, ad, runtime):
            self.follow(what, (job.schedd, cluster, 0))

    def run_for(self, seconds: int) -> None:
        self.pool.run_until(self.pool.elapsed + seconds)

    def ever_faster(self, seconds: int) -> Iterator[int]:
        """Play on, and yield the percentage done. Weeks of cycles would take minutes, and show nothing new.

        So the negotiator's timer is put back as time goes by, and no job waits over an eighth longer for it.
        """
        cycles, start, played = self.pool.cycles, self.pool.elapsed, 0
        usual = cycles.interval
        try:
            while played < seconds:
                cycles.interval = max(usual, round(played * (_GROWTH - 1)))
                played = min(seconds, played + cycles.interval)
                self.pool.run_until(start + played)
                yield round(100 * math.log1p(played / usual) / math.log1p(seconds / usual))
        finally:
            cycles.interval = usual

    def unstarted(self) -> set[TrialJob]:
        return {
            what for what, story in self.trial.stories.items() if story.state == "idle" and not story.started
        }

    def remove(self, jobs: Collection[TrialJob]) -> None:
        for what in jobs:
            schedd, cluster, proc = key = self.trial.keys[what]
            del self._stories[key]
            self.pool.remove(f"{cluster}.{proc}", schedd)

    def finish(self) -> Trial:
        now = self.pool.loop.now
        for story in self._stories.values():
            story.end_spell(now)
        return self.trial


def play_forward(plan: TrialPlan, config: Config, progress: Progress) -> Trial:
    play = _Play(config, plan.snapshot.now)
    for ad in plan.snapshot.jobs:
        play.follow_queued(TrialJob("queued", "job {}#{}.{}".format(*job_key(ad))), ad)
    load(play.pool, plan.snapshot, plan.times)
    for job, _ in plan.largest:  # is there room in the queue for one more?
        play.try_to_submit(TrialJob("next job", f"a job of {job.owner} on {job.schedd}"), job, 1)
    for part in play.ever_faster(2 * plan.runtime):
        progress(part, 100)
    return play.finish()


def play_on_empty(plan: TrialPlan, config: Config, expected: Collection[TrialJob] = ()) -> Trial:
    """`expected` started before the change, and are waited for."""
    snapshot, play = plan.snapshot, _Play(config, plan.snapshot.now)
    (add_as_configured if plan.lays_out_slots else add_empty)(play.pool, snapshot.slots, snapshot.config)
    for kind in plan.queued:
        play.follow_queued(TrialJob("idle kind", f"job {kind.example.name}", kind.count), kind.example.ad)
    queue = evolve(snapshot, slots=(), jobs=[kind.example.ad for kind in plan.queued])
    load(play.pool, queue, RunTimes(runtime=_BRIEF))
    for job, size in plan.largest:
        play.try_to_submit(TrialJob("largest cluster", f"the cluster of {job.name}", size), job, size)
        play.submit_and_follow(
            TrialJob("plain job", f"a plain job of {job.owner} on {job.schedd}"), job, None, _BRIEF
        )
    recent = {
        TrialJob("recent kind", f"a job like {kind.example.name}", kind.count): kind for kind in plan.recent
    }
    for what, kind in recent.items():
        play.submit_and_follow(what, kind.example, kind.ad, _BRIEF)
    _see_who_starts(play, expected)
    for what, kind in recent.items():
        if (story := play.trial.stories.get(what)) and story.started:
            runtime = kind.example.trace.runtime or (0 if plan.times.history else plan.runtime)
            play.submit_and_follow(
                what._replace(role="long run"), kind.example, kind.ad, min(runtime, plan.runtime)
            )
    deque(play.ever_faster(2 * plan.runtime), 0)
    return play.finish()


def _see_who_starts(play: _Play, expected: Collection[TrialJob]) -> None:
    waiting, earlier = play.unstarted(), None
    while waiting and waiting != earlier:
        play.run_for(5 * play.pool.cycles.interval + 300)  # a schedd tells of its jobs at least so often
        waiting, earlier = play.unstarted(), waiting
    play.remove(waiting.difference(expected))
    waiting.intersection_update(expected)
    for _ in play.ever_faster(_PATIENCE) if waiting else ():
        if not (waiting := waiting & play.unstarted()):
            break
    if waiting:
        play.trial.waiting = play.pool.snapshot()
    play.remove(waiting)
