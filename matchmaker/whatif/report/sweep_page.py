"""The page on a sweep. The setting with the most values runs along each chart, and the others pick a line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Final

from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.whatif.compare.comparison import mean
from matchmaker.whatif.compare.outcome import METRICS
from matchmaker.whatif.compare.text import range_text
from matchmaker.whatif.report.charts import Axis, Chart, value_axis
from matchmaker.whatif.report.panels import COLOURS, Panel
from matchmaker.whatif.report.rendering import MOST_ROWS, ReportPage
from matchmaker.whatif.sweep import results
from matchmaker.whatif.sweep.points import StoredSweep
from matchmaker.whatif.sweep.ranking import Aim, Combination, Ranking, rank

_MOST_TICKS: Final = 8
_LONGEST_TICK: Final = 14  # characters
_OF_THE_POOL: Final = {"utilisation": "Utilisation", "wait_mean": "WaitMean", "never_started": "NeverStarted"}


def sweep_page(stored: StoredSweep) -> ReportPage:
    points = stored.points
    ranking = rank(points, stored.aim)
    keys, failed = results.shown_metrics(ranking), sum(not point.outcome for point in points)
    findings = [sentence for sentence, _ in results.verdict(ranking)]
    findings += _effects(stored, ranking)
    if failed:
        findings.append(f"{failed:,} of {many(len(points), 'point')} failed.")
    spans = {time_text(point.outcome.until) for point in points if point.outcome}
    played = f"{many(len(ranking.all), 'combination')} with {many(len({p.seed for p in points}), 'seed')}"
    values = {
        "note": f"{played}, for {' or '.join(spans) or 'no time'}. {results.noise_text(points)}",
        "ranking": ranking,
        "rows": ranking.all[:MOST_ROWS],
        "knobs": list(points[0].settings),
        "keys": keys,
        "panels": list(_panels(stored, ranking, keys)),
    }
    helpers = {"results": results, "metrics": METRICS, "mean": mean, "range_text": range_text}
    warnings = list(results.diagnostics_of(points))
    return ReportPage(f"Sweep of {stored.scenario}", findings, warnings, "sweep.html", values | helpers)


def _effects(stored: StoredSweep, ranking: Ranking) -> Iterator[str]:
    """How far the settings move the pool's main figures."""
    for key, figure in _OF_THE_POOL.items():
        metric = METRICS[key]
        by_it = rank(stored.points, Aim(figure, metric.better > 0))
        if not by_it.ranked or figure.lower() == ranking.aim.goal.lower():
            continue
        best, worst = by_it.ranked[0], by_it.ranked[-1]
        first, last, name = metric.text(best.goal), metric.text(worst.goal), metric.label.capitalize()
        if first == last:
            yield f"{name} is {first} throughout."
        elif any(each is worst for each in by_it.level):
            yield f"{name} goes from {first} to {last}, which cannot be told from noise."
        else:
            yield f"{name} goes from {first} with {best.label} to {last} with {worst.label}."


def _panels(stored: StoredSweep, ranking: Ranking, keys: Sequence[str]) -> Iterator[Panel]:
    settings = [point.settings for point in stored.points]
    values = {knob: list(dict.fromkeys(each[knob] for each in settings)) for knob in settings[0]}
    along = max(values, key=lambda knob: len(values[knob]), default="")
    lines: dict[str, list[Combination]] = defaultdict(list)
    for each in ranking.all:
        lines[" ".join(f"{knob}={text}" for knob, text in each.settings.items() if knob != along)].append(
            each
        )
    panel = partial(_panel, along, values.get(along, [""]), lines)
    if ranking.aim.goal:
        yield from panel(ranking.aim.goal, lambda each: list(each.goals.values()), results.goal_text, False)
    for key in keys:
        metric = METRICS[key]
        yield from panel(
            metric.label.capitalize(),
            partial(results.figures_of, key=key),
            metric.text,
            metric.unit == "seconds",
        )


def _panel(
    along: str,
    places: list[str],
    lines: dict[str, list[Combination]],
    title: str,
    figures: Callable[[Combination], list[float]],
    text: Callable[[float | None], str],
    is_time: bool,
) -> Iterator[Panel]:
    shown = {
        name: sorted(
            (places.index(each.settings.get(along, "")), figures(each)) for each in some if figures(each)
        )
        for name, some in list(lines.items())[:COLOURS]
    }
    if not (every := [value for line in shown.values() for _, some in line for value in some]):
        return
    ticks = [
        (float(at), place if len(place) <= _LONGEST_TICK else f"{place[: _LONGEST_TICK - 1]}…")
        for at, place in enumerate(places)
    ]
    x = Axis(lambda at: (at + 0.5) / len(places), ticks[:: 1 + (len(places) - 1) // _MOST_TICKS])
    chart = Chart(x, value_axis(min(every), max(every), text, is_time), 440, 150)
    for number, (name, line) in enumerate(shown.items()):
        aside = (number - (len(shown) - 1) / 2) * min(
            0.3 / len(shown), len(places) / 50
        )  # so ranges do not overlap
        chart.ranges(
            name or "mean and range",
            f"c{number}",
            [(at + aside, min(some), fmean(some), max(some)) for at, some in line],
        )
    caption = f"by {along}" if along else ""
    yield Panel(
        title,
        f"{caption}; the first {COLOURS} of {len(lines):,} lines" if len(lines) > COLOURS else caption,
        [chart],
    )
