"""What one run came to, as a flat table of figures that can be compared, saved and averaged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Final, TypeAlias

from attrs import Factory, evolve, field, frozen

from classad.diagnostics import Diagnostic, Location
from matchmaker.output.files import AnyPath
from matchmaker.output.sqlite import Row, storable
from matchmaker.output.units import time_text
from matchmaker.pool.records import Records
from matchmaker.runs import schema
from matchmaker.runs.ledger import Rows
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import Party, Summary, summary_of
from matchmaker.runs.summary.tally import NO_GROUP
from matchmaker.scenario.expectations.figures import Peaks, named_figures
from matchmaker.scenario.player import Player
from matchmaker.scenario.simulation import RunObserver
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest

Figures: TypeAlias = dict[
    str, int | float | None
]  # by the key of a metric; None where there is no such figure

POOL: Final = "all"  # the one party in the scope "pool"


@frozen
class Metric:
    label: str
    better: int  # 1 if more is better, -1 if less is, 0 if neither
    unit: str = "count"  # or seconds, amount, fraction
    is_of_pool: bool = False  # and not of its users, groups or sizes

    def text(self, value: float | None) -> str:
        if value is None:
            return "-"
        if self.unit == "seconds":
            return f"-{time_text(-value, 2)}" if value < 0 else time_text(value, 2)
        if self.unit == "fraction":
            return f"{value:.1%}"
        return f"{value:,.1f}".removesuffix(".0" if self.unit == "count" else "")


METRICS: Final = {
    "utilisation": Metric("utilisation", 1, "fraction", is_of_pool=True),
    "jobs": Metric("jobs", 0),
    "refused": Metric("submissions refused", -1, is_of_pool=True),
    "succeeded": Metric("completed well", 1),
    "failed": Metric("failed", -1),
    "held": Metric("held", -1),
    "removed": Metric("removed", -1),
    "never_started": Metric("never started", -1),
    "restarted": Metric("restarted", -1),
    "restarts": Metric("restarts", -1),
    "wait_mean": Metric("mean wait", -1, "seconds"),
    "wait_median": Metric("median wait", -1, "seconds"),
    "wait_p95": Metric("95% wait", -1, "seconds"),
    "cores": Metric("cores", 0, "amount"),
    "quota": Metric("quota", 0, "amount"),
    "of_quota": Metric("use of quota", 0, "fraction"),
    "evictions": Metric("evictions", -1),
    "work_lost": Metric("core-hours lost", -1, "amount"),
    "memory_use": Metric("memory in use", 0, "fraction", is_of_pool=True),
    "gpu_use": Metric("GPUs in use", 1, "fraction", is_of_pool=True),
    "drains": Metric("drains", 0, is_of_pool=True),
    "drain_cost": Metric("core-hours drains cost", -1, "amount", is_of_pool=True),
}


@frozen
class Outcome:
    seed: int
    until: int
    figures: dict[str, dict[str, Figures]]  # by scope (pool, group, user, size), then by party
    warnings: tuple[Diagnostic, ...]
    idle: dict[str, dict[str, float]] = Factory(dict)  # means, by resource and then by cause
    summary: dict[str, Any] = field(factory=dict, eq=False)  # for expressions; only of a run that was played

    @property
    def pool(self) -> Figures:
        return self.figures["pool"][POOL]

    def figure(self, scope: str, name: str, metric: str) -> float | None:
        """A party that is not in this run has no jobs."""
        nothing = (
            0 if METRICS[metric].unit == "count" or metric in ("cores", "work_lost", "drain_cost") else None
        )
        return self.figures[scope].get(name, {}).get(metric, nothing)


def play(
    request: RunRequest,
    sources: Sources | None = None,
    rows: Rows | None = None,
    warnings: Iterable[Diagnostic] | None = None,
) -> Outcome:
    """`rows` and `warnings` replace those that the scenario's sections give."""
    player = Player(request, sources or Sources())
    with closing(player.sources):
        run = _CountingRun(player)
        stage = player.begin(run.observe, watch=run.watch)
        stage.rows |= rows or {}
        if warnings is not None:
            stage.warnings = dict.fromkeys(warnings)
        stage.pool.run_until(player.until)
        summary = run.finish(stage)
        return evolve(_outcome(summary, run.troubles), summary=named_figures(summary, run.peaks))


def outcome_of(folder: AnyPath, summary: Summary | None = None) -> Outcome:
    """Of a stored run, whose summary may be at hand."""
    troubles = _Troubles()
    with open_run(folder) as run, run.decoding():
        troubles.add(run.rows(schema.JOBS, "starts > 1 OR status IN ('held', 'removed')"))
        return _outcome(summary or summary_of(folder), troubles)


class _Troubles(Counter[tuple[str, str, str]]):
    """What a summary does not count for each party, by scope, party and metric."""

    def add(self, jobs: Iterable[Row]) -> None:
        for _, _, _, owner, _, group, cpus, *_, starts, status, _ in jobs:
            if starts > 1 or status in ("held", "removed"):
                parties = ("pool", POOL), ("group", group or NO_GROUP), ("user", owner), ("size", str(cpus))
                for scope, name in parties:
                    self[scope, name, status] += 1
                    self[scope, name, "restarted"] += starts > 1
                    self[scope, name, "restarts"] += max(0, starts - 1)


class _CountingRun(RunObserver):
    def __init__(self, player: Player) -> None:
        super().__init__(player, None, None)
        self.troubles, self.peaks = _Troubles(), Peaks()

    def observe(self, records: Records) -> None:
        super().observe(records)
        self.peaks.add(records.jobs)

    def add(self, rows: Rows) -> None:
        super().add(rows)
        self.troubles.add(rows.get(schema.JOBS, ()))


def _outcome(summary: Summary, troubles: _Troubles) -> Outcome:
    scopes = {"pool": [summary.pool], "group": summary.groups, "user": summary.users, "size": summary.sizes}
    figures = {
        scope: {
            storable([party.name])[0]: _figures(party, summary.until)
            | {key: troubles[scope, party.name, key] for key in ("held", "removed", "restarted", "restarts")}
            for party in parties
        }
        for scope, parties in scopes.items()
    }
    drains = summary.drains
    figures["pool"][POOL] |= {
        "utilisation": summary.utilisation,
        "refused": sum(summary.refusals.values()),
        "memory_use": summary.use_of("Memory"),
        "gpu_use": summary.use_of("GPUs"),
        "drains": drains.count if drains else 0,
        "drain_cost": (drains.idle + drains.work_lost) / 3600 if drains else 0,
    }
    unplayed = [
        Diagnostic(f"jobs not played: {count:,} {cause}", Location(trace.file), "warning", "not-played")
        for trace in summary.traces
        for cause, count in trace.not_played.items()
    ]
    idle = {use.name: use.idle for use in summary.resources}
    return Outcome(summary.seed, summary.until, figures, (*summary.warnings, *unplayed), idle)


def _figures(party: Party, until: int) -> Figures:
    waits, cores = party.waits, party.work / max(1, until)
    return {
        "jobs": party.jobs,
        "succeeded": party.completed - party.failed,
        "failed": party.failed,
        "never_started": party.never_started,
        "wait_mean": waits.mean if waits else None,
        "wait_median": waits.median if waits else None,
        "wait_p95": waits.p95 if waits else None,
        "cores": cores,
        "quota": party.quota,
        "of_quota": cores / party.quota if party.quota else None,
        "evictions": party.evictions,
        "work_lost": party.work_lost / 3600,
    }
