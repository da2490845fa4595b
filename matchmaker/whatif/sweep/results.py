"""A sweep's points as a table for people, as JSON and as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import stdev
from typing import Any, Final, TextIO

from attrs import evolve

from classad.diagnostics import Diagnostic, printable
from matchmaker.output.text import aligned, many
from matchmaker.whatif.compare.comparison import NO_CHANGE, mean
from matchmaker.whatif.compare.outcome import METRICS, Outcome
from matchmaker.whatif.sweep.points import Point

CSV_SIGNATURE: Final = "seed,scope,name,"
_ALWAYS: Final = ("utilisation", "succeeded", "never_started", "wait_median", "wait_p95")


def sweep_text(points: Sequence[Point]) -> str:
    """The pool's figures for each combination of settings."""
    outcomes = [point.outcome for point in points if point.outcome]
    keys = [
        key
        for key, metric in METRICS.items()
        if key in _ALWAYS or (metric.better < 0 and any(outcome.pool[key] for outcome in outcomes))
    ]
    rows = [[*points[0].settings, "seeds", *(METRICS[key].label for key in keys)]]
    for settings, alike in _by_settings(points):
        rows.append([*settings.values(), str(len(alike)), *(_cell(alike, key) for key in keys)])
    resumed, failed = sum(point.resumed for point in points), len(points) - len(outcomes)
    ending = f"{many(len(points), 'point')}: {len(outcomes) - resumed:,} played"
    ending += f", {resumed:,} from an earlier sweep" * bool(resumed) + f", {failed:,} failed" * bool(failed)
    if len({point.seed for point in points}) > 1:
        ending += ". Figures are means over the seeds, with the standard deviation in brackets."
    return printable("\n".join([*aligned(rows, "<" * len(points[0].settings)), "", ending]))


def _by_settings(points: Sequence[Point]) -> Iterator[tuple[dict[str, str], list[Outcome]]]:
    for settings, alike in groupby(points, lambda point: point.settings):
        yield settings, [point.outcome for point in alike if point.outcome]


def _cell(outcomes: list[Outcome], key: str) -> str:
    values = [value for outcome in outcomes if (value := outcome.pool[key]) is not None]
    text = METRICS[key].text
    return text(mean(values)) + (f" ({text(stdev(values))})" if len(set(values)) > 1 else "")


def diagnostics_of(points: Sequence[Point]) -> Iterator[Diagnostic]:
    """Each distinct warning and error once, with the first point that had it."""
    found: dict[Diagnostic, list[Point]] = {}
    for point in points:
        for diagnostic in point.outcome.warnings if point.outcome else filter(None, [point.error]):
            found.setdefault(diagnostic, []).append(point)
    for diagnostic, (first, *more) in found.items():
        where = " ".join(
            [*(f"{knob}={value}" for knob, value in first.settings.items()), f"seed {first.seed}"]
        )
        where += f" and {many(len(more), 'more point')}" * bool(more)
        yield evolve(diagnostic, message=f"{diagnostic.message} (at {where})")
    figures = [[outcome.figures for outcome in alike] for _, alike in _by_settings(points)]
    if len(figures) > 1 and figures[0] and figures.count(figures[0]) == len(figures):
        yield NO_CHANGE


def sweep_json(points: Sequence[Point]) -> list[dict[str, Any]]:
    return [
        {
            "settings": point.settings,
            "seed": point.seed,
            "error": point.error and point.error.to_json(),
            "figures": point.outcome and point.outcome.figures,
            "warnings": [warning.to_json() for warning in point.outcome.warnings] if point.outcome else [],
        }
        for point in points
    ]


def write_csv(points: Sequence[Point], file: TextIO) -> None:
    """A row for the pool and for each group, user and job size of each point."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, ["seed", "scope", "name", *points[0].settings, *METRICS, "error"]))
    for point in points:
        scopes = point.outcome.figures if point.outcome else {"pool": {"all": {}}}
        for scope, parties in scopes.items():
            for name, figures in parties.items():
                row = [point.seed, scope, name, *point.settings.values(), *map(figures.get, METRICS)]
                writer.writerow(map(_inert, [*row, point.error and point.error.message]))


def _inert(cell: object) -> object:
    """A spreadsheet takes text that starts with one of `=+-@` for a formula, but not after an apostrophe."""
    if not isinstance(cell, str):
        return cell
    return "'" * bool(re.match(r"\s*([=+@]|-(?![\d.]+$))", cell)) + printable(cell)
