"""A sweep's combinations of settings, best first by a goal, among those that meet some constraints.

Goal and constraints are expressions over a run's summary, as in `[[expect]]`, and over the settings that
vary. The goal is taken for each seed, so that two combinations can be told apart from the noise as `compare`
does it. A constraint is met if it holds with every seed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Final

from attrs import frozen

from classad.ad import Ad
from classad.diagnostics import InputError, did_you_mean
from classad.evaluate import Env, evaluate
from classad.references import reads
from classad.syntax.nodes import Expr, Node
from classad.syntax.parser import parse
from classad.values import NUMBER_TYPES, Value, as_float, fold, is_true
from matchmaker.scenario.expectations.figures import FIGURE_NAMES, figures_ad
from matchmaker.whatif.compare.noise import FALSE_DISCOVERY_RATE, exceeds_scatter, p_value

if TYPE_CHECKING:
    from matchmaker.whatif.sweep.points import Point


@frozen
class Aim:
    """What a sweep looks for. With no `goal`, those that meet the constraints come first."""

    goal: str = ""
    maximise: bool = False
    constraints: tuple[str, ...] = ()

    def check(self, varied: Sequence[str]) -> None:
        """Before anything is played: a slip would otherwise show only as no answer."""
        known = {fold(name): name for name in (*FIGURE_NAMES, *map(attribute_name, varied))}
        for text in filter(None, (self.goal, *self.constraints)):
            expr = parse(text)
            for name in sorted(reads(expr).bare if isinstance(expr, Node) else ()):
                if name not in known:
                    hint = (
                        did_you_mean(name.replace("_", ""), known.values())
                        or f"; there are {', '.join(known.values())}"
                    )
                    raise InputError(f"{text}: a summary has no figure {name}{hint}")


NO_AIM: Final = Aim()


@frozen
class Combination:
    settings: dict[str, str]
    points: Sequence[Point]  # one for each seed
    goals: dict[int, float]  # by seed; empty unless each seed gave a number
    broken: dict[str, int]  # the constraints that do not hold, and with how many seeds

    @property
    def label(self) -> str:
        return " ".join(f"{knob}={value}" for knob, value in self.settings.items()) or "the scenario"

    @property
    def goal(self) -> float | None:
        return fmean(self.goals.values()) if self.goals else None


@frozen
class Ranking:
    aim: Aim
    ranked: list[Combination]  # those that have a goal's value and meet the constraints, best first
    others: list[Combination]
    level: list[Combination]  # those of the ranked that cannot be told from the first

    @property
    def all(self) -> list[Combination]:
        return [*self.ranked, *self.others]


def attribute_name(knob: str) -> str:
    """Under which a setting that varies is read. `add:gpu1` is `add_gpu1`."""
    return "".join(letter if letter.isalnum() else "_" for letter in knob)


def rank(points: Sequence[Point], aim: Aim) -> Ranking:
    found = list(_combinations(points, aim))
    ranked = [each for each in found if each.goals and not each.broken]
    ranked.sort(key=lambda each: each.goal or 0.0, reverse=aim.maximise)
    others = [each for each in found if not each.goals or each.broken]
    if aim.constraints:
        others.sort(key=lambda each: sum(each.broken.values()))
    return Ranking(aim, ranked, others, [each for each in ranked[1:] if not _differ(ranked[0], each)])


def _differ(best: Combination, other: Combination) -> bool:
    """A gain that is always there, but is lost among the runs' own differences, makes no winner either."""
    differences = [other.goals[seed] - goal for seed, goal in best.goals.items()]
    if p_value(differences, False) > FALSE_DISCOVERY_RATE or not exceeds_scatter(differences):
        return False
    return abs(fmean(differences)) > stdev(best.goals.values()) / 2


def _combinations(points: Sequence[Point], aim: Aim) -> Iterator[Combination]:
    for settings, grouped in groupby(points, lambda point: point.settings):
        alike = list(grouped)
        varied = {attribute_name(knob): _as_value(text) for knob, text in settings.items()}
        played = [(p.seed, p.outcome.summary) for p in alike if p.outcome and (aim.goal or aim.constraints)]
        ads = {seed: figures_ad(summary).updated(varied) for seed, summary in played}
        values = {seed: _value(aim.goal, ad) for seed, ad in ads.items()} if aim.goal else {}
        has_goal = len(values) == len(alike) and all(type(value) in NUMBER_TYPES for value in values.values())
        met = {text: sum(is_true(_value(text, ad)) for ad in ads.values()) for text in aim.constraints}
        yield Combination(
            settings,
            alike,
            {seed: as_float(value) for seed, value in values.items()} if has_goal else {},
            {text: len(alike) - count for text, count in met.items() if count < len(alike)},
        )


def _value(text: str, ad: Ad) -> Value:
    return evaluate(parse(text), ad, None, Env())


def _as_value(text: str) -> Expr:
    """A number or a boolean if it reads as one; otherwise the text."""
    with suppress(InputError):
        if type(value := evaluate(parse(text), Ad({}), None, Env())) in NUMBER_TYPES:
            return value  # type: ignore[return-value]
    return text
