"""What went worse after a change than before it, and the line to blame."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Final

from attrs import frozen

from classad.diagnostics import Diagnostic, Location
from classad.values import fold
from matchmaker.analysis import why
from matchmaker.output.text import many
from matchmaker.output.words import span
from matchmaker.pool.pool import job_key
from matchmaker.whatif.check.settings import ChangedSetting
from matchmaker.whatif.check.trials import JobStory, Trial, TrialJob, Trouble

# Worst first, each with the settings that are most likely to cause it.
KINDS: Final = {
    "unreadable": "",
    "removed": "remove",
    "refused": "submit_requirement_(?!names)|job_transform_(?!names)|max_jobs|submit_",
    "never-runs": "^start$|constraint|_limit$|quota|^max_jobs|modify_|^start_",
    "fits-nowhere": "append_|job_default|job_transform_(?!names)|^start$|constraint|_limit$|quota|^num_",
    "held": "hold(?!_names)|job_transform_(?!names)|^preempt$",
    "evicted": "^preempt|rank|retirement|defrag_|shutdown|vacate",
    "suspended": "suspend",
    "less-work": "^max_jobs|interval|^start|quota|_limit$",
    "lint": "",
}
_TOLERANCE: Final = 120  # seconds by which polls and periodic checks may move an event
_LEAST_WORK: Final = 2 / 3  # of the cores that the waiting jobs got before


@frozen
class Harm:
    kind: str  # a key of KINDS
    jobs: int
    summary: str
    example: str = ""
    location: Location | None = None

    def to_json(self) -> dict[str, Any]:
        place = self.location
        where = {"file": place.file, "line": place.line, "source": place.source} if place else None
        return {
            "kind": self.kind,
            "jobs": self.jobs,
            "summary": self.summary,
            "example": self.example,
            "at": where,
        }


def of_finding(finding: Diagnostic) -> Harm:
    kind = "unreadable" if finding.severity == "error" else "lint"
    code = f" [{finding.code}]" if finding.code else ""
    return Harm(kind, 0, f"{finding.message}{code}", finding.fix, finding.location)


class Judge:
    def __init__(self, settings: Sequence[ChangedSetting], findings: Sequence[Harm], now: int) -> None:
        self._now, self._suspect = now, {(at.file, at.line) for harm in findings if (at := harm.location)}
        self._settings = [each for each in settings if each.role]

    def harms(self, before: Callable[[], Trial], after: Trial, on_empty: tuple[Trial, Trial]) -> list[Harm]:
        """`before` plays the pool forward as it was, and is left out where it can show nothing."""
        played = cache(before)
        queued = (
            list(self._troubles(played(), after))
            if any(each.troubles for each in after.stories.values())
            else []
        )
        kinds = {harm.kind for harm in queued}
        found = [
            *queued,
            *(each for each in self._troubles(*on_empty) if each.kind not in kinds),
            *self._unstarted(*on_empty),
        ]
        refusals = list(self._refusals(*on_empty))
        found += refusals if refusals or not after.refused else self._refusals(played(), after)
        if found or after.most_cores >= _LEAST_WORK * after.pool_cores:
            return found
        return list(self._less_work(played(), after))

    def _blame(self, kind: str, words: str) -> Location | None:
        """The changed setting that the daemon's own words name, or else the likeliest."""

        def likelihood(setting: ChangedSetting) -> tuple[bool, ...]:
            name, said = fold(setting.name), set(re.findall(r"\w+", fold(words)))
            is_usual = bool(re.search(KINDS[kind], name))
            place = setting.location
            is_suspect = bool(place and (place.file, place.line) in self._suspect)  # lint found fault with it
            return name in said, is_usual and name.rpartition("_")[2] in said, is_suspect, is_usual

        return max(self._settings, key=likelihood).location if self._settings else None

    def _troubles(self, before: Trial, after: Trial) -> Iterator[Harm]:
        """Other jobs may meet an old rule, so those that fare worse must outnumber those that fare better."""
        better = _worse(after, before)
        for (kind, code), jobs in _worse(before, after).items():
            helped = len(better.get((kind, code), ()))
            if len(jobs) - helped > 2 * math.sqrt(helped):
                what, trouble = min(jobs, key=lambda job: job[1].event.time)
                count = _count(what for what, _ in jobs)
                whose = (
                    many(count, "queued job") if what.role == "queued" else f"jobs like {count:,} recent ones"
                )
                when = f"after {span(trouble.after)} {trouble.state}"
                if what.role == "queued":
                    when = f"{span(trouble.event.time - self._now)} after the change, while {trouble.state}"
                how = f"{kind} {when}: {trouble.event.reason}".removesuffix(": ")
                place = self._blame(kind, trouble.event.reason)
                yield Harm(kind, count, f"{whose} would be {kind}", f"{what.name} is {how}", place)

    def _unstarted(self, before: Trial, after: Trial) -> Iterator[Harm]:
        lost = defaultdict(list)
        for what, story in after.stories.items():
            old = before.stories.get(what)
            if old and old.started and not (story.started or story.troubles) and what.role != "long run":
                lost["never-runs" if what.role == "idle kind" else "fits-nowhere"].append(what)
        for kind, jobs in lost.items():
            real = [what for what in jobs if what.role != "plain job"]
            count, reason = _count(real), _why_it_waits(after, what := (real or jobs)[0])
            if kind == "never-runs":
                summary = f"{many(count, 'queued job')} could never run"
            else:
                summary = (
                    f"{many(count, 'recent job') if real else 'a plain job'} would"
                    " start nowhere if submitted now"
                )
            yield Harm(
                kind, count, summary, f"On empty machines, {what.name} {reason}", self._blame(kind, reason)
            )

    def _refusals(self, before: Trial, after: Trial) -> Iterator[Harm]:
        by_reason = defaultdict(list)
        for what, reason in after.refused.items():
            if what not in before.refused and what.role != "long run":
                by_reason[reason].append(what)
        for reason, jobs in sorted(by_reason.items(), key=lambda item: -len(item[1]))[:3]:
            counted = [what for what in jobs if what.role == "recent kind"] or jobs
            count = _count(counted)
            noun = "new job" if counted[0].role in ("plain job", "next job") else "recent job"
            summary = f"{many(count, noun)} would be refused if submitted now"
            yield Harm(
                "refused", count, summary, f"{counted[0].name}: {reason}", self._blame("refused", reason)
            )

    def _less_work(self, before: Trial, after: Trial) -> Iterator[Harm]:
        if after.most_cores >= _LEAST_WORK * before.most_cores:
            return
        summary = (
            f"the waiting jobs would get {many(after.most_cores, 'core')} at"
            f" most, and not {before.most_cores:,}"
        )
        delays = {
            what: after.stories[what].longest.get("idle", 0) - old.longest.get("idle", 0)
            for what, old in before.stories.items()
        }
        late = [what for what, delay in delays.items() if delay > _TOLERANCE]
        worst = max(late, key=delays.__getitem__, default=None)
        example = f"{worst.name} waits at least {span(delays[worst])} longer" if worst else ""
        yield Harm("less-work", len(late), summary, example, self._blame("less-work", ""))


def _worse(one: Trial, other: Trial) -> dict[tuple[str, int], list[tuple[TrialJob, Trouble]]]:
    """By kind and code, the jobs that meet trouble in `other` at a point that they got past in `one`."""
    found = defaultdict(list)
    for what, story in other.stories.items():
        for kind, trouble in story.troubles.items():
            if what in one.stories and _got_past(one.stories[what], kind, trouble):
                found[kind, trouble.event.code].append((what, trouble))
    return found


def _got_past(story: JobStory, kind: str, trouble: Trouble) -> bool:
    same = story.troubles.get(kind)
    if same and same.state == trouble.state:
        return same.after > trouble.after + _TOLERANCE
    return story.completed or story.longest.get(trouble.state, 0) > trouble.after + _TOLERANCE


def _count(jobs: Iterable[TrialJob]) -> int:
    return sum(what.jobs for what in jobs)


def _why_it_waits(trial: Trial, what: TrialJob) -> str:
    if pool := trial.waiting:
        for job in pool.jobs:
            if job_key(job) == trial.keys[what] and (answer := why(pool, job).answers[0]).verdict.waits:
                return answer.predicate
    return "does not start within a day"
