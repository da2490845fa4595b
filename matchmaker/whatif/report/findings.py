"""What stands out in a run or a comparison, in sentences. Each says what happened, and none guesses why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Final, TypeAlias

from matchmaker.output.text import many
from matchmaker.output.words import listed, span
from matchmaker.pool.idle import IdleCause
from matchmaker.runs import schema
from matchmaker.runs.reading import StoredRun
from matchmaker.runs.summary import Party, Summary
from matchmaker.runs.summary.capacity import UNSAMPLED, cause_label
from matchmaker.runs.summary.tally import NO_GROUP
from matchmaker.whatif.compare.comparison import Comparison
from matchmaker.whatif.compare.outcome import METRICS
from matchmaker.whatif.compare.text import by_size, party_name, scopes_of

Findings: TypeAlias = dict[tuple[str, ...], str]  # by what each is about, so that two runs' can be paired
_Found: TypeAlias = Iterator[tuple[tuple[str, ...], str]]

SHORT_OF_QUOTA, OVER_QUOTA = 0.8, 1.2  # use over quota
NOTABLE: Final = 0.05  # a share of the time, of the jobs or of a resource
_LONG_WAIT: Final = 600  # seconds
_MUCH_LONGER: Final = 2  # times
_MOST_OF_A_KIND: Final = 3
_OVERVIEW: Final = ("overview",)
_RESOURCES: Final = {"Cpus": "cores", "Memory": "memory", "GPUs": "GPUs"}


def run_findings(run: StoredRun, summary: Summary) -> Findings:
    """The first is an overview."""
    found = dict(_expectations(summary))
    for more in (_quotas(run), _waits(summary), _backlog(run), _idleness(summary), _losses(summary)):
        found.update(more)
    return {_OVERVIEW: _overview(summary) + ("" if found else " Nothing else stands out."), **found}


def _overview(summary: Summary) -> str:
    pool = summary.pool
    if not pool.waits:
        return f"No job was submitted in {span(summary.until)}."
    return (
        f"{summary.utilisation:.0%} of the cores ran jobs. Of {many(pool.jobs, 'job')}, "
        f"{pool.completed - pool.failed:,} completed well and {pool.never_started:,} never started; "
        f"the mean wait was {'at least ' if pool.waits.unfinished else ''}{span(pool.waits.mean)}."
    )


def _expectations(summary: Summary) -> _Found:
    for each in [each for each in summary.expectations if not each.holds][:_MOST_OF_A_KIND]:
        yield ("expectation", each.name), f"An expectation failed: {each.name} ({each.found})."


def _quotas(run: StoredRun) -> _Found:
    """Groups whose jobs waited while they were short of their quota, and who was over theirs meanwhile."""
    shares: dict[str, dict[int, float]] = defaultdict(dict)
    short: dict[str, list[int]] = defaultdict(list)
    for t, name, _, usage, _, idle, _, quota in run.rows(schema.SAMPLES, "is_group AND quota >= 1"):
        shares[name][t] = usage / quota
        if idle and usage < SHORT_OF_QUOTA * quota:
            short[name].append(t)
    lasting = [name for name in short if len(short[name]) >= 2 * NOTABLE * len(shares[name])]
    named = set()
    for name in sorted(lasting, key=lambda name: -len(short[name]))[:_MOST_OF_A_KIND]:
        meanwhile = {other: fmean([each.get(t, 0) for t in short[name]]) for other, each in shares.items()}
        over = sorted(meanwhile, key=lambda other: -meanwhile[other])[:_MOST_OF_A_KIND]
        over = [other for other in over if meanwhile[other] > OVER_QUOTA and other != NO_GROUP]
        named.update(over)
        others = listed([f"{other} held {meanwhile[other]:.1f} times its own" for other in over])
        meanwhile_text = f" Meanwhile {others}." if over else ""
        yield (
            ("short of quota", name),
            f"Group {name} had jobs waiting while it held only {meanwhile[name]:.0%} of its quota, for "
            f"{len(short[name]) / len(shares[name]):.0%} of the run.{meanwhile_text}",
        )
    means = {name: fmean(each.values()) for name, each in shares.items() if name not in (*named, NO_GROUP)}
    for name in sorted(means, key=lambda name: -means[name])[:_MOST_OF_A_KIND]:
        if means[name] > OVER_QUOTA:
            yield ("over quota", name), f"Group {name} held {means[name]:.1f} times its quota, on average."


def _waits(summary: Summary) -> _Found:
    """Whoever waited much longer than all others. A group and its one user are named once."""
    whole, said = summary.pool.waits, set()
    for scope, parties in (("size", summary.sizes), ("group", summary.groups), ("user", summary.users)):
        worst = max(parties, key=lambda party: party.waits.mean if party.waits else 0, default=None)
        if (
            not (whole and worst and (waits := worst.waits))
            or worst.jobs == summary.pool.jobs
            or waits in said
        ):
            continue
        rest = (whole.mean * summary.pool.jobs - waits.mean * worst.jobs) / (summary.pool.jobs - worst.jobs)
        if waits.mean >= max(_LONG_WAIT, _MUCH_LONGER * rest):
            said.add(waits)
            yield (
                ("waits", scope, worst.name),
                _long_wait(party_name(scope, worst.name), worst, waits.mean, rest),
            )


def _long_wait(name: str, party: Party, mean: float, rest: float) -> str:
    never = f", and {party.never_started:,} of {party.jobs:,} never started" if party.never_started else ""
    whose = name if name.endswith("jobs") else f"The jobs of {name}"
    return f"{whose} waited {span(mean)} on average, against {span(rest)} for all others{never}."


def _backlog(run: StoredRun) -> _Found:
    query = "SELECT t, sum(idle) FROM samples WHERE NOT is_group GROUP BY t"
    quarters: list[list[int]] = [[] for _ in range(4)]
    for t, idle in run.database.execute(query):
        quarters[min(3, 4 * t // max(1, run.until))].append(idle)
    _, second, third, last = (fmean(each or [0]) for each in quarters)
    if second < third < last and last >= max(10, 1.5 * second):
        yield (
            ("backlog",),
            f"The queue was still growing at the end, from {second:,.0f} idle jobs in the second quarter to "
            f"{last:,.0f} in the last, so a longer run would show longer waits.",
        )


def _idleness(summary: Summary) -> _Found:
    for use in summary.resources:
        if sentence := idle_finding(use.name, use.total, use.idle):
            yield ("idle", use.name), sentence


def idle_finding(resource: str, total: float, idle: Mapping[str, float]) -> str:
    """Empty unless a cause other than a lack of jobs keeps much idle. Spare memory is usual."""
    usual = (UNSAMPLED, IdleCause.NO_DEMAND)
    causes = sorted(idle, key=lambda cause: -idle[cause])
    if resource == "Memory" or not any(
        idle[cause] >= NOTABLE * total for cause in causes if cause not in usual
    ):
        return ""
    parts = [
        f"{cause_label(cause)} {idle[cause] / total:.0%}" for cause in causes if idle[cause] >= total / 100
    ]
    share = sum(idle.values()) / total
    return f"{share:.0%} of the {_RESOURCES[resource]} stood idle. By cause: {listed(parts, 4)}."


def _losses(summary: Summary) -> _Found:
    pool, drains = summary.pool, summary.drains
    if pool.work_lost > NOTABLE / 5 * pool.work:
        yield (
            ("lost",),
            f"{pool.work_lost / pool.work:.0%} of all work, {pool.work_lost / 3600:,.1f} core-hours, was "
            f"lost in runs that did not complete their job, with {many(pool.evictions, 'eviction')}.",
        )
    if drains and summary.capacity:
        cost = drains.idle + drains.work_lost
        share = f"{cost / summary.capacity:.1%} of the pool"
        yield ("drains",), f"{many(drains.count, 'drain')} cost {cost / 3600:,.1f} core-hours, {share}."
    troubles = {
        "failed": pool.failed,
        "ended on hold": summary.statuses.get("held", 0),
        "were removed": summary.statuses.get("removed", 0),
    }
    for what, count in troubles.items():
        if count > NOTABLE / 5 * pool.jobs:
            yield (what,), f"{count:,} of {many(pool.jobs, 'job')} {what}."
    if summary.refusals:
        first = max(summary.refusals, key=lambda reason: summary.refusals[reason])
        yield (
            ("refused",),
            f"The schedd refused {many(sum(summary.refusals.values()), 'submission')}, such as {first}",
        )


def comparison_findings(comparison: Comparison, before: Findings, after: Findings) -> list[str]:
    """The verdict, and then what stands out in the run of each side."""
    seed = "" if comparison.has_one_seed else f" (seed {comparison.before[0].seed})"
    return [
        _verdict(comparison),
        *(
            f"Only before{seed}: {sentence}"
            for key, sentence in before.items()
            if key not in after and key[0] != "expectation"
        ),
        *(
            f"{'Still after' if key in before else 'Only after'}{seed}: {sentence}"
            for key, sentence in after.items()
            if key != _OVERVIEW and key[0] != "expectation"
        ),
    ]


def _verdict(comparison: Comparison) -> str:
    def who(verdict: str) -> Sequence[str]:
        effects = [each for scope in scopes_of(comparison) for each in by_size(comparison.effects[scope])]
        return [party_name(each.scope, each.name) for each in effects if each.verdict == verdict]

    words = {"gains": "better for", "loses": "worse for", "mixed": "mixed for"}
    parts = [f"{how} {listed(who(verdict))}" for verdict, how in words.items() if who(verdict)]
    if not parts:
        noise = ", beyond the noise" if comparison.noisy else ""
        return f"The change makes no difference that anyone would feel{noise}."
    use = comparison.pool.changes["utilisation"]
    before, after = map(METRICS["utilisation"].text, (use.before, use.after))
    cost = f" Utilisation goes from {before} to {after}." if use.verdict and before != after else ""
    if comparison.has_one_seed:
        return f"The second run is {'; '.join(parts)}, but one seed cannot tell noise from effect.{cost}"
    return f"The change is {'; '.join(parts)}.{cost}"
