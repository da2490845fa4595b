"""Judging a run by its expectations. Finished jobs are counted as they leave, so no history is kept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Final, NamedTuple

from classad.ad import Ad
from classad.diagnostics import InputError, Location, did_you_mean
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr, Record
from classad.syntax.parser import parse
from classad.values import ERROR, NUMBER_TYPES, UNDEFINED, Value, as_str, fold
from classad.vocabulary import HELD, IDLE, job_id, parse_job_id
from matchmaker.output.sqlite import Row
from matchmaker.output.text import many
from matchmaker.output.units import time_text
from matchmaker.runs.summary.figures import Summary
from matchmaker.scenario.expectations.figures import Peaks, figures_ad, named_figures
from matchmaker.scenario.expectations.model import Expect, ExpectedCondition, HowMany
from matchmaker.snapshot import Snapshot

if TYPE_CHECKING:
    from matchmaker.pool.records import Records
    from matchmaker.scenario.player import Player

_MOST_SHOWN: Final = 3  # ads that a failure lists
_WAITING: Final = (IDLE, HELD)


class Finding(NamedTuple):
    holds: bool
    found: str
    details: Sequence[str] = ()


class Checker:
    """Give it all records, then `check` at each of `moments` in order, then ask for the `rows`."""

    def __init__(self, player: Player) -> None:
        self._player, self._expectations = player, player.scenario.expect
        self._times = [player.until if each.at is None else each.at for each in self._expectations]
        self._censuses: dict[int, _Census] = {}  # of those that are still to come
        self._findings: dict[int, Finding] = {}
        for index, (each, t) in enumerate(zip(self._expectations, self._times, strict=True)):
            if t > max(player.until, player.scenario.until):
                raise InputError("this comes after the end of the run", self._place(index, "at"))
            if t > player.until:
                self._findings[index] = Finding(False, f"the run ended first, at {time_text(player.until)}")
            elif each.that:
                self._censuses[index] = _Census(each, each.that, Env(player.start + t, player.seed))
        self.moments = {self._times[index] for index in self._censuses}
        self._peaks = Peaks() if any(each.summary for each in self._expectations) else None

    def _place(self, index: int, *key: str) -> Location:
        return self._player.file.locate(("expect", index, *key))

    def observe(self, records: Records) -> None:
        if self._peaks:
            self._peaks.add(records.jobs)
        for census in self._censuses.values():
            if census.noun == "job":
                census.add(records.finished)

    def check(self, t: int, snapshot: Snapshot) -> None:
        for index in [index for index in self._censuses if self._times[index] == t]:
            self._findings[index] = self._censuses.pop(index).finding(snapshot)

    def rows(self, summarise: Callable[[], Summary]) -> Iterator[Row]:
        summary = cache(summarise)
        for index, (each, t) in enumerate(zip(self._expectations, self._times, strict=True)):
            if each.summary and self._peaks:
                env = Env(self._player.start + t, self._player.seed)
                finding = _of_figures(each.summary, figures_ad(named_figures(summary(), self._peaks)), env)
            elif each.warning:
                finding = _of_warnings(each.warning, each.count or HowMany(1), summary())
            else:
                finding = self._findings[index]
            place, (holds, found, details) = self._place(index), finding
            yield t, place.file, place.line, each.name or _wording(each), holds, found, "\n".join(details)


def _wording(expect: Expect) -> str:
    if expect.summary:
        return expect.summary.text
    if not expect.that:
        return f"warnings of {expect.warning}: {expect.count or HowMany(1)}"
    chosen = expect.jobs or expect.slots
    subject = f"job {expect.job}" if expect.job else "jobs" if expect.jobs else "slots"
    subject += f" where {chosen.text}" if chosen and chosen.expr is not True else ""
    return f"{subject}{f' ({expect.count})' if expect.count else ''}: {expect.that.text}"


class _Census:
    """The ads that one expectation selects, counted by the truth of its condition."""

    def __init__(self, expect: Expect, that: ExpectedCondition, env: Env) -> None:
        self.noun = "slot" if expect.slots else "job"
        self._that, self._wanted, self._env = that.expr, expect.count or HowMany(None), env
        chosen = expect.jobs or expect.slots
        self._constraint = chosen.expr if chosen else _job_constraint(expect.job or "")
        self._seen = 0
        self._counts: Counter[bool | None] = Counter()  # None is neither true nor false
        self._examples: dict[bool | None, list[tuple[Ad, Expr]]] = {True: [], False: [], None: []}

    def add(self, ads: Sequence[Ad]) -> None:
        self._seen += len(ads)
        for ad in ads:
            expr = self._constraint
            value = evaluate(expr, ad, None, self._env)
            if value is False or value is UNDEFINED or _truth(value) is False:
                continue
            if _truth(value):
                expr = self._that
                value = evaluate(expr, ad, None, self._env)
            truth = _truth(value)
            self._counts[truth] += 1
            if len(self._examples[truth]) < _MOST_SHOWN:
                self._examples[truth].append((ad, expr))

    def finding(self, snapshot: Snapshot) -> Finding:
        self.add(snapshot.slots if self.noun == "slot" else snapshot.jobs)
        counts, wanted = self._counts, self._wanted
        selected = many(counts.total(), self.noun)
        if not counts:
            return Finding(False, f"it selects nothing among {many(self._seen, self.noun)}")
        if counts[None]:
            found = f"neither true nor false for {counts[None]:,} of {selected}"
            return Finding(False, found, self._details(None, snapshot))
        found, too_many = f"true for {counts[True]:,} of {selected}", counts[True] > wanted.most
        if not too_many and counts[True] >= (counts.total() if wanted.least is None else wanted.least):
            return Finding(True, found)
        return Finding(False, f"{found}, not for {wanted}", self._details(too_many, snapshot))

    def _details(self, truth: bool | None, snapshot: Snapshot) -> list[str]:
        lines = []
        for ad, expr in self._examples[truth]:
            name = as_str(ad.expr("name")) if self.noun == "slot" else job_id(ad)
            lines.append(f"{self.noun} {name}: {_account(expr, ad, self._env)}")
        if more := self._counts[truth] - len(lines):
            lines.append(f"and {more:,} more")
        ads = [ad for ad, _ in self._examples[truth] if self.noun == "job"]
        if waiting := [ad for ad in ads if ad.expr("jobstatus") in _WAITING]:
            from matchmaker.analysis import why

            lines += why(snapshot, *waiting).lines()
        return lines


def _job_constraint(job: str) -> Expr:
    numbers = [number for number in parse_job_id(job) or () if number is not None]
    return parse(" && ".join(map("{} == {}".format, ("ClusterId", "ProcId"), numbers)))


def _truth(value: Value) -> bool | None:
    return bool(value) if type(value) in NUMBER_TYPES else None


def _account(expr: Expr, ad: Ad, env: Env) -> str:
    """The values that an expression read, and the cause if it is undefined or error."""
    from classad.explain import explain
    from classad.explain.text import brief

    told = explain(expr, ad, None, env)
    reads = [read for clause in told.clauses for read in clause.reads]
    parts = [f"{read.text} = {brief(read.inner, 60)}" for read in reads if not isinstance(read.inner, Ad)]
    text = ", ".join(dict.fromkeys(parts)) or f"the value is {brief(told.root.inner)}"
    if told.missing:
        return text + did_you_mean(told.missing[0], [name for name, _ in ad.spelt_items()])
    return "; ".join([text, *(cause.message for cause in told.causes if told.root.inner is ERROR)])


def _of_figures(condition: ExpectedCondition, figures: Ad, env: Env) -> Finding:
    truth = _truth(evaluate(condition.expr, figures, None, env))
    found = _account(condition.expr, figures, env)
    if truth is not None:
        return Finding(truth, found)
    return Finding(False, f"neither true nor false: {found}", [*_parties(figures)])


def _parties(figures: Ad) -> Iterable[str]:
    for kind in ("Users", "Groups"):
        if isinstance(parties := figures.expr(fold(kind)), Record) and parties.names:
            yield f"{kind} has {', '.join(parties.names[:20])}"


def _of_warnings(code: str, wanted: HowMany, summary: Summary) -> Finding:
    given = [warning for warning in summary.warnings if warning.code == code]
    found = f"the run gave {len(given):,}"
    if (wanted.least or 0) <= len(given) <= wanted.most:
        return Finding(True, found)
    others = ", ".join(sorted({warning.code for warning in summary.warnings} - {code, ""}))
    details = [warning.message for warning in given[:_MOST_SHOWN]]
    return Finding(False, found, details + ([f"its other warnings: {others}"] if others else []))
