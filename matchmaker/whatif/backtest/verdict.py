"""Real and predicted waits and usage side by side, and whether they agree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean, median
from typing import Any, Final

from attrs import asdict, frozen

from classad.api.classad2 import AdLike
from classad.config import Config
from classad.diagnostics import Diagnostic, InputError
from classad.values import as_int
from matchmaker.output.progress import Progress, no_progress
from matchmaker.scenario.past import Past, PastJob
from matchmaker.snapshot import Snapshot, inner_ads
from matchmaker.whatif.backtest.gaps import explanations
from matchmaker.whatif.backtest.replay import Course, Replay, real_course, replay

_POOL_WAIT, _PARTY_WAIT, _USAGE = 0.2, 0.5, 0.2  # shares by which the two may differ
_SECONDS, _PARTY_SECONDS = 10, 60  # by which waits may always differ
_LARGE_PARTY: Final = 0.05  # of the jobs or of the usage
_JOBS_IN_ALL_SEEDS: Final = 10_000
_MOST_SEEDS: Final = 9
RULE: Final = (
    f"They agree if the pool's mean wait is within {_POOL_WAIT:.0%} or"
    f" {_SECONDS} s, and for each user, group and"
    f" size with {_LARGE_PARTY:.0%} of the jobs or usage, usage is within"
    f" {_USAGE:.0%} and the mean wait within"
    f" {_PARTY_WAIT:.0%} of its own or the pool's, or {_PARTY_SECONDS} s."
)


@frozen
class WaitsAndUsage:
    wait_mean: float  # seconds from submission to the first start
    wait_median: float
    wait_p95: float
    core_hours: float
    evictions: float


@frozen
class PartyFit:
    scope: str  # pool, user, group or size
    name: str
    jobs: int  # whose waits are compared
    real: WaitsAndUsage
    predicted: WaitsAndUsage
    misses: tuple[str, ...] = ()  # "wait" and "usage", where the rule is broken


@frozen
class Backtest:
    begin: int
    end: int
    seeds: int
    parties: list[PartyFit]  # the pool is the first
    explanations: list[str]  # what may explain a gap
    warnings: list[Diagnostic]

    @property
    def pool(self) -> PartyFit:
        return self.parties[0]

    @property
    def agrees(self) -> bool:
        return not any(party.misses for party in self.parties)

    def to_json(self) -> dict[str, Any]:
        sides = {
            "jobs": self.pool.jobs,
            "real": asdict(self.pool.real),
            "predicted": asdict(self.pool.predicted),
        }
        rest = asdict(self) | {"warnings": [warning.to_json() for warning in self.warnings]}
        return {"agrees": self.agrees, **sides, "rule": RULE, **rest}


def backtest(
    snapshot: Snapshot,
    history: Iterable[AdLike],
    config: Config | None = None,
    *,
    seeds: int | None = None,
    progress: Progress = no_progress,
) -> Backtest:
    """`config` is the policy to try, if not the snapshot's. A short history is played with several seeds."""
    past = Past(snapshot, inner_ads(history), config)
    timed = {job for job in past.played if _is_timed(job, past)}
    if not (past.history and timed):
        raise InputError(
            "there is no history to replay: no job was submitted and started in the time that it covers"
        )
    count = seeds or max(1, min(_MOST_SEEDS, _JOBS_IN_ALL_SEEDS // len(past.played)))

    def part(seed: int, done: int, total: int) -> None:
        progress(seed * total + done, count * total)

    replays = [replay(past, config or snapshot.config, seed, partial(part, seed)) for seed in range(count)]
    real = Replay({job: real_course(job, past) for job in replays[0].courses}, end=past.end)
    fits = []
    for (scope, name), jobs in _parties(real.courses).items():
        waited = [job for job in jobs if job in timed]
        each_seed = [asdict(_figures(jobs, waited, each)) for each in replays]
        predicted = WaitsAndUsage(**{key: fmean([one[key] for one in each_seed]) for key in each_seed[0]})
        fits.append(PartyFit(scope, name, len(waited), _figures(jobs, waited, real), predicted))
    judged = [_judged(fit, fits[0]) for fit in fits]
    notes = list(explanations(past, timed, real, replays[0]))
    return Backtest(past.begin, past.end, count, judged, notes, replays[0].warnings)


def _is_timed(job: PastJob, past: Past) -> bool:
    """A job that was held or deferred waited for something that is not played."""
    was_held = as_int(job.ad.expr("numholds")) or "releasereason" in job.ad
    return (
        job.submitted >= past.begin
        and bool(job.first_start)
        and not was_held
        and "deferraltime" not in job.ad
    )


def _parties(jobs: Iterable[PastJob]) -> dict[tuple[str, str], list[PastJob]]:
    found = defaultdict(list)
    for job in jobs:
        found[0, 0, "pool", "all"].append(job)
        found[1, 0, "user", job.owner].append(job)
        if job.trace.accounting_group:
            found[2, 0, "group", job.trace.accounting_group].append(job)
        cpus = job.trace.cpus or 1
        found[3, cpus, "size", f"{cpus}-core"].append(job)
    return {key[2:]: found[key] for key in sorted(found)}


def _figures(jobs: Sequence[PastJob], waited: Sequence[PastJob], side: Replay) -> WaitsAndUsage:
    courses: Mapping[PastJob, Course] = side.courses
    waits = sorted([max(0, (courses[job].first_start or side.end) - job.submitted) for job in waited]) or [0]
    return WaitsAndUsage(
        fmean(waits),
        median(waits),
        waits[min(len(waits) - 1, int(0.95 * len(waits)))],
        sum(courses[job].core_seconds for job in jobs) / 3600,
        sum(courses[job].evictions for job in jobs),
    )


def _judged(fit: PartyFit, pool: PartyFit) -> PartyFit:
    real, predicted = fit.real, fit.predicted
    if fit is pool:
        allowed = max(_POOL_WAIT * real.wait_mean, _SECONDS)
    else:
        allowed = max(_PARTY_WAIT * max(real.wait_mean, pool.real.wait_mean), _PARTY_SECONDS)
    misses = []
    if fit.jobs >= _LARGE_PARTY * pool.jobs and abs(predicted.wait_mean - real.wait_mean) > allowed:
        misses.append("wait")
    is_large = max(real.core_hours, predicted.core_hours) >= _LARGE_PARTY * pool.real.core_hours
    if is_large and abs(predicted.core_hours - real.core_hours) > _USAGE * real.core_hours:
        misses.append("usage")
    return PartyFit(fit.scope, fit.name, fit.jobs, real, predicted, tuple(misses))
