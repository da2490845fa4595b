"""A sweep's points as words and a table for people, as JSON and as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, TextIO

from attrs import evolve

from classad.diagnostics import Diagnostic, printable
from matchmaker.output.terminal import Block, Line, Styled, TextTable
from matchmaker.output.text import many
from matchmaker.output.words import listed
from matchmaker.whatif.compare.comparison import NO_CHANGE, mean
from matchmaker.whatif.compare.outcome import METRICS
from matchmaker.whatif.compare.text import ONE_SEED, range_text
from matchmaker.whatif.sweep.points import Point
from matchmaker.whatif.sweep.ranking import NO_AIM, Aim, Combination, Ranking, rank

CSV_SIGNATURE: Final = "seed,scope,name,"
_ALWAYS: Final = ("utilisation", "succeeded", "never_started", "wait_mean", "wait_p95")
_NEVER: Final = ("wait_median", "restarted")


def goal_text(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def spread_text(values: Sequence[float], text: Callable[[float | None], str]) -> str:
    """The mean, and the range if there is one."""
    return text(mean(values)) + range_text((min(values), max(values)) if values else None, text)


def figures_of(combination: Combination, key: str) -> list[float]:
    values = [point.outcome.pool.get(key) for point in combination.points if point.outcome]
    return [value for value in values if value is not None]


def shown_metrics(ranking: Ranking) -> list[str]:
    """The usual ones, and each count of trouble that is not 0."""
    return [
        key
        for key, metric in METRICS.items()
        if key in _ALWAYS
        or (
            metric.better < 0
            and key not in _NEVER
            and any(any(figures_of(each, key)) for each in ranking.all)
        )
    ]


def verdict(ranking: Ranking) -> Iterator[tuple[str, bool]]:
    """Sentences on which is best, each with whether it is a firm answer."""
    aim, every = ranking.aim, ranking.all
    if aim.constraints:
        meeting = [each for each in every if not each.broken]
        constraints = listed(aim.constraints, len(aim.constraints))
        yield (
            f"{len(meeting):,} of {many(len(every), 'combination')} met {constraints} with every seed.",
            bool(meeting),
        )
    if not aim.goal or all(each.broken for each in every):
        return
    if not ranking.ranked:
        yield f"{aim.goal} has no value. Is each name spelt right, and did each point end?", False
        return
    best, *rest = ranking.ranked
    most = f"the {'highest' if aim.maximise else 'lowest'} {aim.goal}"
    value = spread_text(list(best.goals.values()), goal_text)
    if len(best.goals) == 1 and rest:
        yield f"{best.label} had {most}, {value}, but one seed cannot tell noise from effect.", False
    elif ranking.level:
        level = listed([each.label for each in ranking.level])
        yield f"No clear best: {best.label} had {most}, {value}, which is within the noise of {level}.", False
    else:
        ahead = (
            f", beyond the noise of the next, {rest[0].label} with {goal_text(rest[0].goal)}" if rest else ""
        )
        yield f"Best: {best.label} has {most}, {value}{ahead}.", True


def standing(ranking: Ranking, combination: Combination) -> str:
    if combination.broken:
        seeds = len(combination.points)
        return "; ".join(f"breaks {text} in {n} of {seeds}" for text, n in combination.broken.items())
    return "within the noise of the first" if any(each is combination for each in ranking.level) else ""


def noise_text(points: Sequence[Point]) -> str:
    if len({point.seed for point in points}) == 1:
        return ONE_SEED
    return "Figures are means over the seeds, with their range in brackets."


def sweep_blocks(points: Sequence[Point], aim: Aim) -> Iterator[Block]:
    """The pool's figures for each combination of settings."""
    ranking, knobs = rank(points, aim), list(points[0].settings)
    if sentences := [Styled(text, "good" if is_firm else "caution") for text, is_firm in verdict(ranking)]:
        rows: list[list[Line]] = [
            [
                *each.settings.values(),
                Styled(standing(ranking, each), "bad" if each.broken else "aside"),
                spread_text(list(each.goals.values()), goal_text) if aim.goal else "",
            ]
            for each in ranking.all
        ]
        yield from sentences
        yield from ("", TextTable([*knobs, "", aim.goal], rows, "<" * (len(knobs) + 1)), "")
    keys = shown_metrics(ranking)
    for some in filter(
        None, ([key for key in keys if key in _ALWAYS], [key for key in keys if key not in _ALWAYS])
    ):
        rows = [
            [
                *each.settings.values(),
                *(spread_text(figures_of(each, key), METRICS[key].text) for key in some),
            ]
            for each in ranking.all
        ]
        yield from (TextTable([*knobs, *(METRICS[key].label for key in some)], rows, "<" * len(knobs)), "")
    resumed, failed = sum(point.resumed for point in points), sum(not point.outcome for point in points)
    counts = {"played": len(points) - failed - resumed, "from an earlier sweep": resumed, "failed": failed}
    ending = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count or what == "played")
    yield Styled(f"{many(len(points), 'point')}: {ending}. {noise_text(points)}", "aside")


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
        where += f" and {many(len(more), 'more point')}" if more else ""
        yield evolve(diagnostic, message=f"{diagnostic.message} (at {where})")
    figures = [[p.outcome.figures for p in each.points if p.outcome] for each in rank(points, NO_AIM).all]
    if len(figures) > 1 and figures[0] and figures.count(figures[0]) == len(figures):
        yield NO_CHANGE


def sweep_json(points: Sequence[Point], aim: Aim = NO_AIM) -> list[dict[str, Any]]:
    """In the order played. With an aim, each point also tells how its combination stands."""
    ranking, standings = rank(points, aim), {}
    for place, each in enumerate(ranking.all if aim != NO_AIM else (), 1):
        is_level = bool(ranking.level) and any(each is other for other in (ranking.ranked[0], *ranking.level))
        for point in each.points:
            standings[point] = {
                "goal": each.goals.get(point.seed),
                "rank": place if place <= len(ranking.ranked) else None,
                "within_noise": is_level,
                "broken": list(each.broken),
            }
    return [
        {
            "settings": point.settings,
            "seed": point.seed,
            **standings.get(point, {}),
            "error": point.error and point.error.to_json(),
            "figures": point.outcome and point.outcome.figures,
            "idle": point.outcome and point.outcome.idle,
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
    return f"'{printable(cell)}" if re.match(r"\s*([=+@]|-(?![\d.]+$))", cell) else printable(cell)
