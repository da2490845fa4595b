"""A summary as a few lines for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from classad.diagnostics import printable
from matchmaker.output.text import aligned, many
from matchmaker.output.units import time_text
from matchmaker.runs.summary.figures import Expectation, Party, Summary

_MOST_ROWS: Final = 10
_HEADINGS: Final = ("jobs", "done", "never started", "wait median", "95%", "longest", "evicted", "cores")


def summary_text(summary: Summary) -> str:
    """Without the warnings, which belong on standard error."""
    lines = list(_overview(summary))
    for heading, parties in (("user", summary.users), ("group", summary.groups), ("cpus", summary.sizes)):
        if len(parties) > (heading != "user"):
            lines += ["", *_table(heading, parties, summary.until)]
    notes = [f"refused {many(count, 'time')}: {what}" for what, count in summary.refusals.items()]
    if len(notes) > _MOST_ROWS:
        notes[_MOST_ROWS:] = [
            f"and {len(notes) - _MOST_ROWS} more refusals; `events -kind refused` lists them"
        ]
    for trace in summary.traces:
        total = trace.played + sum(trace.not_played.values())
        notes.append(f"{trace.file}: played {trace.played:,} of {many(total, 'job')}")
        notes += [*causes_text("not played", trace.not_played), *causes_text("skipped", trace.skipped)]
    for block in (notes, list(_expectations(summary.expectations))):
        lines += ["", *block] if block else []
    return printable("\n".join(lines))


def _expectations(results: Sequence[Expectation]) -> Iterator[str]:
    failed = [each for each in results if not each.holds]
    yield from (f"holds: {each.name} ({each.found})" for each in results if each.holds)
    for each in failed:
        yield f"{each.file}:{each.line}: FAILED at {time_text(each.t)}: {each.name}"
        yield from (f"  {line}".rstrip() for line in (each.found, *each.details.splitlines()))
    if failed:
        yield f"{len(failed):,} of {many(len(results), 'expectation')} failed"


def causes_text(fate: str, causes: Mapping[str, int]) -> list[str]:
    return [f"  {count:>7,} {fate}: {cause}" for cause, count in causes.items()]


def _overview(summary: Summary) -> Iterator[str]:
    pool, cores = summary.pool, round(summary.capacity / max(1, summary.until))
    yield (
        f"{time_text(summary.until)} on {many(summary.machines, 'machine')} with "
        f"{many(cores, 'core')}, seed {summary.seed}: {summary.utilisation:.1%} of the cores ran jobs"
    )
    counts = [f"{count:,} {status}" for status, count in summary.statuses.items()]
    if pool.failed:
        counts[0] += f" ({pool.failed:,} with an exit code other than 0)"  # "completed" sorts first
    never = f"; {pool.never_started:,} never started" * bool(pool.never_started)
    yield f"{many(pool.jobs, 'job')}: {', '.join(counts)}{never}" if counts else "no jobs"
    if pool.evictions or pool.work_lost:
        lost = f"{pool.work_lost / 3600:,.2f} core-hours lost, {pool.work_lost / max(1, pool.work):.1%}"
        yield f"{many(pool.evictions, 'eviction')}; {lost} of all work"


def _table(heading: str, parties: Sequence[Party], until: int) -> Iterator[str]:
    shown = parties
    if len(parties) > _MOST_ROWS:
        shown = sorted(parties, key=_hardship, reverse=True)[:_MOST_ROWS]
    with_quota = any(party.quota is not None for party in shown)
    rows = [(heading, *_HEADINGS, "quota"), *(_cells(party, until) for party in shown)]
    yield from aligned([row if with_quota else row[:-1] for row in rows])
    if len(shown) < len(parties):
        yield f"and {len(parties) - len(shown):,} more that waited no longer; -json lists them"


def _hardship(party: Party) -> tuple[int, int]:
    return party.never_started, party.waits.p95 if party.waits else 0


def _cells(party: Party, until: int) -> tuple[str, ...]:
    waits = party.waits
    spans = [time_text(span, 2) for span in (waits.median, waits.p95, waits.longest)] if waits else ["-"] * 3
    counts = [f"{count:,}" for count in (party.jobs, party.completed, party.never_started)]
    quota = "-" if party.quota is None else f"{party.quota:,.1f}"
    return (party.name, *counts, *spans, f"{party.evictions:,}", f"{party.work / max(1, until):,.1f}", quota)
