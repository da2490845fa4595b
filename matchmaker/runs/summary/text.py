"""A summary as a few lines and tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from matchmaker.output.terminal import Block, Line, Styled, TextTable
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.runs.summary.capacity import UNSAMPLED, cause_label
from matchmaker.runs.summary.dags import DagSummary, PathNode
from matchmaker.runs.summary.figures import Expectation, Party, ResourceUse, Summary

_MOST_ROWS: Final = 10
_PATHS_SHOWN: Final = 2  # with more DAGs, each has only its line
_HEADINGS: Final = ("jobs", "done", "never started", "wait median", "95%", "longest", "evicted", "cores")
# What each resource is called, and how much of it is shown as 1.
UNITS: Final = {"Cpus": ("cores", 1), "Memory": ("memory, GiB", 1024), "GPUs": ("GPUs", 1)}


def summary_blocks(summary: Summary) -> Iterator[Block]:
    """Without the warnings, which belong on standard error."""
    yield from _overview(summary)
    for heading, parties in (("user", summary.users), ("group", summary.groups), ("cpus", summary.sizes)):
        if len(parties) > (heading != "user"):
            yield from ("", *_table(heading, parties, summary.until))
    if summary.pool.waits and summary.pool.waits.unfinished:
        yield Styled(
            "> marks a wait that is at least this long, as some jobs were still waiting at the end", "aside"
        )
    if any(cause != UNSAMPLED for use in summary.resources for cause in use.idle):
        yield from ("", _idle_table(summary.resources))
    if summary.dags:
        yield from ("", *dag_blocks(summary.dags))
    notes = [f"refused {many(count, 'time')}: {what}" for what, count in summary.refusals.items()]
    if len(notes) > _MOST_ROWS:
        notes[_MOST_ROWS:] = [
            f"and {len(notes) - _MOST_ROWS} more refusals; `events -kind refused` lists them"
        ]
    for trace in summary.traces:
        total = trace.played + sum(trace.not_played.values())
        notes.append(f"{trace.file}: played {trace.played:,} of {many(total, 'job')}")
        notes += [*causes_text("not played", trace.not_played), *causes_text("skipped", trace.skipped)]
    if notes:
        yield from ("", *notes)
    if summary.expectations:
        yield from ("", *_expectations(summary.expectations))


def _expectations(results: Sequence[Expectation]) -> Iterator[Line]:
    failed = [each for each in results if not each.holds]
    yield from ((Styled("holds:", "good"), f" {each.name} ({each.found})") for each in results if each.holds)
    for each in failed:
        yield f"{each.file}:{each.line}: ", Styled("FAILED", "bad"), f" at {time_text(each.t)}: {each.name}"
        yield from (f"  {line}".rstrip() for line in (each.found, *each.details.splitlines()))
    if failed:
        yield Styled(f"{len(failed):,} of {many(len(results), 'expectation')} failed", "bad")


def causes_text(fate: str, causes: Mapping[str, int]) -> list[str]:
    return [f"  {count:>7,} {fate}: {cause}" for cause, count in causes.items()]


def _overview(summary: Summary) -> Iterator[Line]:
    pool, cores = summary.pool, round(summary.capacity / max(1, summary.until))
    yield Styled(
        f"{time_text(summary.until)} on {many(summary.machines, 'machine')} with "
        f"{many(cores, 'core')}, seed {summary.seed}: {summary.utilisation:.1%} of the cores ran jobs",
        "heading",
    )
    counts = [f"{count:,} {status}" for status, count in summary.statuses.items()]
    if pool.failed:
        counts[0] += f" ({pool.failed:,} with an exit code other than 0)"  # "completed" sorts first
    never = Styled(f"; {pool.never_started:,} never started" if pool.never_started else "", "caution")
    yield (f"{many(pool.jobs, 'job')}: {', '.join(counts)}", never) if counts else "no jobs"
    if pool.evictions or pool.work_lost:
        lost = f"{pool.work_lost / 3600:,.2f} core-hours lost, {pool.work_lost / max(1, pool.work):.1%}"
        yield Styled(f"{many(pool.evictions, 'eviction')}; {lost} of all work", "caution")
    if drains := summary.drains:
        lost = f", and lost {drains.work_lost / 3600:,.2f} in {many(drains.evictions, 'eviction')}"
        idle = f"{many(drains.count, 'drain')} left {drains.idle / 3600:,.2f} core-hours idle"
        yield idle + lost if drains.evictions else idle


def _idle_table(resources: Sequence[ResourceUse]) -> TextTable:
    def cell(use: ResourceUse, amount: float) -> str:
        return f"{amount / UNITS[use.name][1]:,.1f} ({amount / use.total:.0%})" if amount else "-"

    causes = dict.fromkeys(cause for use in resources for cause in use.idle)
    rows = [
        ["ran jobs", *(cell(use, use.used) for use in resources)],
        *(
            [f"idle: {cause_label(cause)}", *(cell(use, use.idle.get(cause, 0)) for use in resources)]
            for cause in causes
        ),
    ]
    return TextTable(["on average", *(UNITS[use.name][0] for use in resources)], rows)


def _table(heading: str, parties: Sequence[Party], until: int) -> Iterator[Block]:
    shown = parties
    if len(parties) > _MOST_ROWS:
        shown = sorted(parties, key=_hardship, reverse=True)[:_MOST_ROWS]
    end = None if any(party.quota is not None for party in shown) else -1
    yield TextTable((heading, *_HEADINGS, "quota")[:end], [_cells(party, until)[:end] for party in shown])
    if len(shown) < len(parties):
        yield Styled(
            f"and {len(parties) - len(shown):,} more that waited no longer; -json lists them", "aside"
        )


def _hardship(party: Party) -> tuple[int, int]:
    return party.never_started, party.waits.p95 if party.waits else 0


def _cells(party: Party, until: int) -> tuple[Line, ...]:
    waits = party.waits
    spans = [waits.text(span) for span in (waits.median, waits.p95, waits.longest)] if waits else ["-"] * 3
    return (
        party.name,
        f"{party.jobs:,}",
        f"{party.completed:,}",
        Styled(f"{party.never_started:,}", "bad" if party.never_started else "plain"),
        *spans,
        Styled(f"{party.evictions:,}", "caution" if party.evictions else "plain"),
        f"{party.work / max(1, until):,.1f}",
        "-" if party.quota is None else f"{party.quota:,.1f}",
    )


def dag_blocks(dags: Sequence[DagSummary]) -> Iterator[Block]:
    """The slowest come first where there are too many to show."""
    shown = dags
    if len(dags) > _MOST_ROWS:
        shown = sorted(dags, key=lambda dag: -dag.running - dag.waiting)[:_MOST_ROWS]
    for dag in shown:
        failed = f", {dag.failed:,} failed" if dag.failed else ""
        yield (
            f"{dag.file} of {dag.owner} ",
            Styled(dag.fate, "good" if dag.exit_code == 0 else "caution" if dag.ended is None else "bad"),
            f", {dag.done:,} of {many(dag.nodes, 'node')} done{failed}: ",
            f"its critical path ran {time_text(dag.running)} and waited {time_text(dag.waiting)}",
        )
        if len(dags) <= _PATHS_SHOWN and dag.critical_path:
            yield from path_blocks(dag.critical_path)
    if len(shown) < len(dags):
        yield Styled(
            f"and {len(dags) - len(shown):,} more DAGs that took no longer; -json lists them", "aside"
        )


def path_blocks(path: Sequence[PathNode]) -> Iterator[Block]:
    longest = sorted(range(len(path)), key=lambda at: -path[at].running - path[at].waiting)[:_MOST_ROWS]
    steps = [path[at] for at in sorted(longest)]
    rows = [[step.node, *map(time_text, (step.began, step.running, step.waiting))] for step in steps]
    yield TextTable(["critical path", "ready at", "ran", "waited"], rows)
    if len(steps) < len(path):
        yield Styled(f"and {many(len(path) - len(steps), 'shorter node')}; -json lists them", "aside")
