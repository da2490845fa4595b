"""Black holes and jobs that loop, found from the job events alone."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Final, TypeAlias

from attrs import Factory, define

from classad.diagnostics import Diagnostic
from classad.vocabulary import TRANSFER_INPUT_ERROR, TRANSFER_OUTPUT_ERROR, JobKey
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from schedd.records import JobEvent

QUICK: Final = 60  # seconds within which a failure counts as quick
STREAK: Final = 10  # jobs in a row, before a machine is suspected
LOOP: Final = 10  # setbacks of one job, before it is said to loop
_BY_CHANCE: Final = 0.001  # the most that a whole run risks of blaming a sound machine
_MOST_NAMED: Final = 20  # black holes; the rest are counted
_LOOPS: Final = {
    False: ("restart-loop", "restarted", "NumJobStarts"),
    True: ("hold-loop", "held and released", "NumHolds"),
}
_Cluster: TypeAlias = tuple[str, int]


@define
class _Setbacks:
    """The evictions and holds of a job that is still in a queue."""

    last: JobEvent
    count: int = 0
    holds: int = 0
    longest_gap: int = 0
    has_failed: bool = False


@define
class _Streak:
    """Runs that started one after another on one machine, and all failed quickly."""

    machine: str
    began: int
    ended: int = 0
    runs: int = 0
    lost: int = 0  # jobs that left the queue as failed
    retried: set[JobKey] = Factory(set)  # the other jobs
    fresh: defaultdict[str, Counter[_Cluster]] = Factory(lambda: defaultdict(Counter))  # by owner


class Incidents:
    """Only a job's first failure tells against a machine: after that, the job may be the one at fault."""

    def __init__(self, start: int) -> None:
        self._start = start
        self._setbacks: dict[JobKey, _Setbacks] = {}
        self._young = deque[JobEvent]()  # starts that may yet turn out to fail quickly
        self._failed: dict[int, tuple[JobEvent, bool]] = {}  # by the id of such an attempt; whether a first
        self._streaks: dict[str, _Streak | None] = {}  # the open one, of each machine that has had a job
        self._suspects: list[_Streak] = []
        self._streak_count = 0
        # Runs that did not fail quickly, and first failures, by cluster and by owner.
        self._sound: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self._owner_sound: defaultdict[str, int] = defaultdict(int)
        self._unsound = Counter[_Cluster | str]()

    def add(self, events: Iterable[JobEvent], until: int) -> None:
        young, setbacks = self._young, self._setbacks
        for event in events:
            name = event.event
            if name == "execute":
                young.append(event)
            elif name == "evicted" or name == "held":
                self._set_back(event)
            elif (name == "terminated" or name == "aborted") and (setbacks or event.exit_code):
                earlier = setbacks.pop((event.facts.schedd, event.cluster, event.proc), None)
                if event.exit_code:
                    self._fail(event, not (earlier and earlier.has_failed))
        while young and young[0].time < until - QUICK:
            self._settle(young.popleft())

    def _set_back(self, event: JobEvent) -> None:
        key = (event.facts.schedd, event.cluster, event.proc)
        job = self._setbacks.get(key) or self._setbacks.setdefault(key, _Setbacks(event))
        # An eviction and the hold that follows it are one setback.
        job.count += not (job.count and job.last.time == event.time)
        job.holds += event.event == "held"
        job.longest_gap, job.last = max(job.longest_gap, event.time - job.last.time), event
        if event.attempt and (event.exit_code or event.code in (TRANSFER_INPUT_ERROR, TRANSFER_OUTPUT_ERROR)):
            if self._fail(event, not job.has_failed) and event.code == TRANSFER_INPUT_ERROR:
                self._young.append(event)  # it never got as far as an execute event
            job.has_failed = True

    def _fail(self, event: JobEvent, is_first: bool) -> bool:
        """Returns whether it was quick."""
        if event.attempt and event.time - event.attempt.started <= QUICK:
            self._failed[id(event.attempt)] = event, is_first
            return True
        return False

    def _settle(self, start: JobEvent) -> None:
        run, facts = start.attempt, start.facts
        assert run
        streak = self._streaks.get(run.machine)
        if failure := self._failed.pop(id(run), None):
            if streak is None:
                self._streaks[run.machine] = streak = _Streak(run.machine, run.started)
                self._streak_count += 1
            self._extend(streak, *failure)
            return
        if streak:
            self._close(streak)
        self._streaks[run.machine] = None
        self._owner_sound[facts.owner] += 1
        sound = self._sound[facts.schedd]
        if start.cluster >= len(sound):
            sound.frombytes(bytes(sound.itemsize * (2 * start.cluster + 1 - len(sound))))
        sound[start.cluster] += 1

    def _extend(self, streak: _Streak, end: JobEvent, is_first: bool) -> None:
        cluster, owner = (end.facts.schedd, end.cluster), end.facts.owner
        streak.runs, streak.ended = streak.runs + 1, max(streak.ended, end.time)
        if end.event == "terminated":
            streak.lost += 1
            streak.retried.discard((*cluster, end.proc))
        else:
            streak.retried.add((*cluster, end.proc))
        if is_first:
            streak.fresh[owner][cluster] += 1
            self._unsound.update((cluster, owner))

    def _close(self, streak: _Streak) -> None:
        if sum(clusters.total() for clusters in streak.fresh.values()) >= STREAK:
            self._suspects.append(streak)

    def findings(self, until: int) -> Iterator[tuple[int, Diagnostic]]:
        """Each warning and its second. Call it once, when the run has ended."""
        for start in self._young:
            if id(start.attempt) in self._failed:
                self._settle(start)
        for streak in filter(None, self._streaks.values()):
            self._close(streak)
        yield from self._black_holes()
        yield from self._loops(until)

    def _log_chance(self, streak: _Streak) -> float:
        """Of such a streak, if its jobs were no likelier to fail there than their like were elsewhere."""
        total = 0.0
        for owner, clusters in streak.fresh.items():
            strangers = 0
            for cluster, count in clusters.items():
                sound = self._sound[cluster[0]]
                if cluster[1] < len(sound) and sound[cluster[1]]:
                    total += _log_all_fail(count, self._unsound[cluster] - count, sound[cluster[1]])
                else:
                    strangers += 1  # the whole cluster may be broken, so it counts as one of its owner's jobs
            total += _log_all_fail(
                strangers, self._unsound[owner] - clusters.total(), self._owner_sound[owner]
            )
        return total

    def _black_holes(self) -> Iterator[tuple[int, Diagnostic]]:
        begins, ends = sorted(s.began for s in self._suspects), sorted(s.ended for s in self._suspects)
        holes: defaultdict[str, list[_Streak]] = defaultdict(list)
        for streak in self._suspects:
            middle = (streak.began + streak.ended) // 2
            is_everywhere = 2 * (bisect_right(begins, middle) - bisect_left(ends, middle)) > len(
                self._streaks
            )
            if not is_everywhere and self._log_chance(streak) < math.log(_BY_CHANCE / self._streak_count):
                holes[streak.machine].append(streak)
        worst = sorted(holes.values(), key=_eaten, reverse=True)
        for streaks in worst[:_MOST_NAMED]:
            yield streaks[0].began - self._start, _black_hole(streaks, self._start)
        if rest := worst[_MOST_NAMED:]:
            message = f"{many(len(rest), 'more black hole')} ate {many(sum(map(_eaten, rest)), 'job')}"
            yield rest[0][0].began - self._start, Diagnostic(message, None, "warning", "black-hole")

    def _loops(self, until: int) -> Iterator[tuple[int, Diagnostic]]:
        """A job that has been quiet for twice its longest round is taken to have come to rest."""
        loops: defaultdict[bool, list[_Setbacks]] = defaultdict(list)
        for job in self._setbacks.values():
            if job.count >= LOOP and self._start + until - job.last.time <= 2 * job.longest_gap:
                loops[2 * job.holds > job.count].append(job)
        for is_held, jobs in sorted(loops.items()):
            yield until, _loop(jobs, is_held)


def _black_hole(streaks: list[_Streak], start: int) -> Diagnostic:
    span = f"{time_text(streaks[0].began - start)} and {time_text(streaks[-1].ended - start)}"
    runs, lost = sum(streak.runs for streak in streaks), sum(streak.lost for streak in streaks)
    message = (
        f"{streaks[0].machine} is a black hole: it ate {many(_eaten(streaks), 'job')} between {span}, "
        f"in {runs:,} runs that each failed within {QUICK} seconds; {lost:,} left the queue as failed"
    )
    fix = "repair it; meanwhile retry jobs on another machine, or let its START close it after quick exits"
    return Diagnostic(message, None, "warning", "black-hole", fix)


def _loop(jobs: list[_Setbacks], is_held: bool) -> Diagnostic:
    code, fate, counter = _LOOPS[is_held]
    worst = max(jobs, key=lambda job: job.count)
    last = worst.last
    cause = last.reason if last.exit_code is None else f"exit code {last.exit_code}"
    message = (
        f"the run ends with {many(len(jobs), 'job')} in a loop, {fate} {LOOP} times or more; job "
        f"{last.cluster}.{last.proc} of {last.facts.owner} went round {worst.count:,} times: {cause}"
    )
    return Diagnostic(message, None, "warning", code, f"remove the cause, or bound the policy by {counter}")


def _eaten(streaks: list[_Streak]) -> int:
    return sum(streak.lost for streak in streaks) + len(set().union(*(streak.retried for streak in streaks)))


def _log_all_fail(count: int, failed: int, sound: int) -> float:
    """That `count` more runs all fail, after `failed` did and `sound` did not, at an unknown common rate."""
    before, after = failed + 1, failed + 1 + count
    return math.lgamma(after) - math.lgamma(before) - math.lgamma(after + sound) + math.lgamma(before + sound)
