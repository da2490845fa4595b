"""The differences between runs of two policies, paired by seed, and the playing of those runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import as_completed
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Final

from attrs import asdict, evolve, frozen
from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter

from classad.diagnostics import Diagnostic, InputError, Location
from matchmaker.output.files import AnyPath, output_folder
from matchmaker.output.progress import Progress
from matchmaker.runs.schema import DATABASE
from matchmaker.scenario.player import Player
from matchmaker.scenario.simulation import simulate
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.noise import exceeds_scatter, largest_accepted, p_value
from matchmaker.whatif.compare.outcome import METRICS, Outcome, outcome_of, play
from matchmaker.whatif.compare.processes import Processes

SIDES: Final = ("before", "after")
FIGURES_FILE: Final = "comparison.json"
MAX_RUNS: Final = 10_000
SEEDS: Final = 5  # by default
NO_CHANGE: Final = Diagnostic("no figure differs; is each setting spelt right?", None, "warning", "no-change")

_FELT: Final = (
    "succeeded",
    "failed",
    "held",
    "removed",
    "never_started",
    "wait_mean",
    "wait_median",
    "wait_p95",
    "work_lost",
)
_ALWAYS_SHOWN: Final = ("utilisation", "never_started", "wait_mean", "memory_use", "gpu_use", "drain_cost")


@frozen
class Change:
    """One figure of one party. With several seeds, `before` and `after` are means."""

    metric: str
    before: float | None
    after: float | None
    p_value: float | None = None  # None if there was nothing to test
    beyond_noise: bool | None = None
    before_range: tuple[float, float] | None = None  # the least and the most of any seed
    after_range: tuple[float, float] | None = None

    @property
    def difference(self) -> float:
        return 0 if self.before is None or self.after is None else self.after - self.before

    @property
    def verdict(self) -> int:
        """1 for better, -1 for worse, and 0 for neither or within the noise."""
        sign = (self.difference > 0) - (self.difference < 0)
        return 0 if self.beyond_noise is False else sign * METRICS[self.metric].better


@frozen
class Effect:
    """What the change does to one user, group or job size, or to the pool."""

    scope: str
    name: str
    changes: dict[str, Change]

    @property
    def felt(self) -> list[Change]:
        """The changes that are large enough for its users to notice.

        A job that is removed stops waiting, so waits do not count against a change in how many start.
        Fewer holds are a gain only if more jobs end well: the others may be going round for ever.
        """
        large = [change for key in _FELT if (change := self.changes[key]).verdict and self._size(change) >= 1]
        if self.changes["succeeded"].verdict <= 0:
            large = [change for change in large if (change.metric, change.verdict) != ("held", 1)]
        starts = sum(change.verdict for change in large if change.metric == "never_started")
        return [c for c in large if not (METRICS[c.metric].unit == "seconds" and c.verdict == -starts)]

    @property
    def verdict(self) -> str:
        signs = sum({change.verdict for change in self.felt})
        return ("mixed", "gains", "loses")[signs] if self.felt else "same"

    @property
    def size(self) -> float:
        return max(map(self._size, self.felt), default=0)

    def _size(self, change: Change) -> float:
        """In steps of 1% of the party's jobs, or of 5% of a time but at least 10 s or one core-hour."""
        unit = METRICS[change.metric].unit
        basis = self.changes["jobs"] if unit == "count" else change
        larger = max(basis.before or 0, basis.after or 0)
        step = larger / 100 if unit == "count" else max(larger / 20, 10 if unit == "seconds" else 1)
        return abs(change.difference) / step


@frozen(slots=False)
class Comparison:
    labels: tuple[str, str]
    before: tuple[Outcome, ...]  # one for each seed
    after: tuple[Outcome, ...]

    @cached_property
    def noisy(self) -> bool:
        """Whether there are several seeds, and they make a difference."""
        return any(run.figures != runs[0].figures for runs in (self.before, self.after) for run in runs)

    @property
    def has_one_seed(self) -> bool:
        """Then no difference can be told from noise."""
        return len(self.before) == 1

    def idle(self) -> dict[str, dict[str, Change]]:
        """What stood idle, by resource and cause."""
        runs = (*self.before, *self.after)
        causes = {
            name: dict.fromkeys(c for run in runs for c in run.idle.get(name, ())) for name in runs[-1].idle
        }

        def change(name: str, cause: str) -> Change:
            before, after = (
                [run.idle.get(name, {}).get(cause, 0) for run in runs] for runs in (self.before, self.after)
            )
            return Change("cores", mean(before), mean(after), None, None, _range(before), _range(after))

        return {name: {cause: change(name, cause) for cause in some} for name, some in causes.items()}

    @cached_property
    def effects(self) -> dict[str, list[Effect]]:
        """By scope. Each scope is one family of tests."""
        return {scope: self._effects(scope) for scope in self.before[0].figures}

    @property
    def pool(self) -> Effect:
        return self.effects["pool"][0]

    def costs(self) -> list[Change]:
        """The pool's use and mean wait, and each of its figures that got better or worse."""
        shown = [c for key, c in self.pool.changes.items() if c.verdict or key in _ALWAYS_SHOWN]
        return [change for change in shown if change.metric == "utilisation" or change.before or change.after]

    def warnings(self) -> Iterator[Diagnostic]:
        """About the comparison, and then those of the runs."""
        one, other = self.before[0], self.after[0]
        facts = [
            (run.seed, run.until, {name: user["jobs"] for name, user in run.figures["user"].items()})
            for run in (one, other)
        ]
        if unlike := [what for what, a, b in zip(("seed", "length", "jobs"), *facts, strict=True) if a != b]:
            message = f"the runs differ in {' and '.join(unlike)}, so policy is not all that changed"
            yield Diagnostic(message, None, "warning", "unlike-workloads")
        if [run.figures for run in self.before] == [run.figures for run in self.after]:
            yield NO_CHANGE
        first, second = (_distinct_warnings(runs) for runs in (self.before, self.after))
        for warning in first | second:
            side = "both" if warning in first and warning in second else SIDES[warning in second]
            yield evolve(warning, message=f"{side}: {warning.message}")

    def to_json(self) -> dict[str, Any]:
        return {
            **dict(zip(SIDES, self.labels, strict=True)),
            "seeds": [run.seed for run in self.before],
            "effects": [
                {"scope": effect.scope, "name": effect.name, "verdict": self._verdict(effect)}
                | {key: _change_json(change) for key, change in effect.changes.items()}
                for effects in self.effects.values()
                for effect in effects
            ],
            "idle": {
                name: {cause: _change_json(change) for cause, change in causes.items()}
                for name, causes in self.idle().items()
            },
            "warnings": [warning.to_json() for warning in self.warnings()],
        }

    def _verdict(self, effect: Effect) -> str:
        return "cannot tell" if self.has_one_seed and effect.verdict != "same" else effect.verdict

    def _effects(self, scope: str) -> list[Effect]:
        names = {name for run in (*self.before, *self.after) for name in run.figures[scope]}
        keys = [key for key, metric in METRICS.items() if scope == "pool" or not metric.is_of_pool]
        ordered = sorted(names, key=lambda name: (len(name) if scope == "size" else 0, name))
        found = {name: [self._change(scope, name, key) for key in keys] for name in ordered}
        bar = largest_accepted([c.p_value for row in found.values() for c in row if c.p_value is not None])

        def judged(change: Change) -> Change:
            return (
                change
                if change.p_value is None or change.p_value <= bar
                else evolve(change, beyond_noise=False)
            )

        return [Effect(scope, name, {c.metric: judged(c) for c in row}) for name, row in found.items()]

    def _change(self, scope: str, name: str, key: str) -> Change:
        sides = [[run.figure(scope, name, key) for run in runs] for runs in (self.before, self.after)]
        pairs = [(a, b) for a, b in zip(*sides, strict=True) if a is not None and b is not None]
        before, after = map(mean, zip(*pairs, strict=True) if pairs else sides)
        differences = [b - a for a, b in pairs]
        if not (self.noisy and any(differences)):
            return Change(key, before, after, None, None, *map(_range, sides))
        chance = p_value(differences, METRICS[key].unit in ("count", "seconds"))
        return Change(key, before, after, chance, exceeds_scatter(differences), *map(_range, sides))


def _range(values: Iterable[float | None]) -> tuple[float, float] | None:
    known = [value for value in values if value is not None]
    return (min(known), max(known)) if known else None


def _change_json(change: Change) -> dict[str, Any]:
    found = asdict(change, filter=lambda field, _: field.name != "metric")
    return {key: list(value) if isinstance(value, tuple) else value for key, value in found.items()}


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _distinct_warnings(runs: Iterable[Outcome]) -> dict[Diagnostic, None]:
    return dict.fromkeys(warning for run in runs for warning in run.warnings)


def seeds_of(request: RunRequest, count: int, settings: int) -> range:
    """Counting up from the request's own."""
    if not 1 <= count * settings <= MAX_RUNS:
        raise InputError(f"there can be from 1 to {MAX_RUNS:,} runs, not {count * settings:,}")
    first = Player(request, Sources()).seed
    return range(first, first + count)


def compare(
    before: RunRequest,
    after: RunRequest,
    *,
    seeds: int = SEEDS,
    out: AnyPath | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Play both with the same seeds. `out` gets the figures, and the two runs of the first seed."""
    numbers = seeds_of(before, seeds, 2)
    stored: list[Path] = []
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(output_folder(out, "comparison", stored))
        executor = stack.enter_context(Processes(workers))  # so they end before the folder is cleared away
        futures = [
            executor.submit(_play_and_store, evolve(request, seed=seed), folder / side)
            if folder and seed == numbers[0]
            else executor.submit(play, evolve(request, seed=seed))
            for seed in numbers
            for side, request in zip(SIDES, (before, after), strict=True)
        ]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            if progress:
                progress(done, len(futures))
        runs = tuple(future.result() for future in futures)
        comparison = Comparison((_label(before), _label(after)), runs[::2], runs[1::2])
        if folder:
            stored += [folder / side / DATABASE for side in SIDES]  # they are as private as the inputs
            (folder / FIGURES_FILE).write_text(json.dumps(asdict(comparison)), encoding="utf-8")
        return comparison


def compare_runs(before: AnyPath, after: AnyPath) -> Comparison:
    """Two stored runs."""
    return Comparison((str(before), str(after)), (outcome_of(before),), (outcome_of(after),))


def stored_comparison(folder: AnyPath) -> Comparison:
    """What `compare` put in `out`."""
    path = Path(folder, FIGURES_FILE)
    try:
        comparison = make_converter().loads(path.read_bytes(), Comparison)
        comparison.to_json()
    except (BaseValidationError, ValueError, LookupError, ArithmeticError, RecursionError):
        raise InputError("this comparison is damaged", Location(str(path))) from None
    return comparison


def _play_and_store(request: RunRequest, folder: Path) -> Outcome:
    simulate(**asdict(request), out=folder)
    return outcome_of(folder)


def _label(request: RunRequest) -> str:
    settings = [f"{knob}={value}" for knob, value in request.settings.items()]
    return " + ".join([request.scenario, *request.config, *settings])
