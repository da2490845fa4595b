"""The smallest changes to a job that give it a match.

The slots that fail the fewest conditions are taken first. Each value that such a condition reads from the
job, or has written in it, is a dial. The evaluator decides which settings work, so any clause will do.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, islice, product
from typing import Any, Final, TypeAlias

import numpy as np
from attrs import evolve, frozen

from classad.ad import Ad
from classad.columns import Mask
from classad.explain import Clause
from classad.explain.text import brief
from classad.references import reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Reference, Select
from classad.syntax.parser import parse
from classad.values import UNDEFINED, ListValue, as_float, as_str, fold, identity
from matchmaker.analysis import conditions
from matchmaker.analysis.conditions import Condition
from matchmaker.analysis.evidence import MIRRORED, Evidence, Fact
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.analysis.sources import Origins

_MOST_NEIGHBOURHOODS: Final = 6
_MOST_CHANGES: Final = 5
_MOST_VALUES: Final = 24
_MOST_PAIRS: Final = 120
_MOST_PARTS: Final = 24  # innermost clauses, and attributes, that are dials in one condition
_EFFORT: Final = 50_000  # trials of one condition, times its size
_ANY_STRING: Final = "NAME"
# What says who the user is, and what the system keeps, is not the user's to change.
_FIXED: Final = re.compile(
    r"owner|user|osuser|acc(oun)?t(ing)?group.*|x509.*|authtoken.*|submitter.*|num[a-z]*(starts|holds|matches)"
    r"|job(universe|status|runcount)|clusterid|procid|globaljobid|qdate|enteredcurrentstatus|filesystemdomain"
    r"|last.*|machineattr.*|(memory|disk)usage|imagesize|currenttime|requirements"
)
_COMMANDS: Final = {
    **{f"request{name}": f"request_{name}" for name in ("cpus", "memory", "disk", "gpus")},
    "gpusmincapability": "gpus_minimum_capability",
    "gpusmaxcapability": "gpus_maximum_capability",
    "gpusminmemory": "gpus_minimum_memory",
    "jobprio": "priority",
}
_SHARED_FILES: Final = "TARGET.FileSystemDomain == MY.FileSystemDomain"


@frozen
class JobEdit:
    """A job attribute gets a new expression, or a clause within it does."""

    name: str
    new: Expr
    clause: Expr | None = None
    distance: float = 0.0  # how far a number moved, as a fraction of what it was
    advice: str = ""  # in place of the usual words

    def rewritten(self, expr: Expr) -> Expr:
        return expr if self.clause is None else replaced(expr, self.clause, self.new)

    def applied(self, job: Ad) -> Ad:
        old = job.expr(fold(self.name))
        return job.updated({self.name: self.new if self.clause is None else self.rewritten(old or False)})

    def __str__(self) -> str:
        if self.advice:
            return self.advice
        if self.clause is not None and self.new is True:
            return f"drop `{brief(self.clause, 60)}` from {self.name}"
        if self.clause is not None:
            return f"change `{brief(self.clause, 60)}` to `{brief(self.new, 60)}`"
        if self.new is UNDEFINED:
            return f"leave out {self.name}"
        command = _COMMANDS.get(fold(self.name), f"+{self.name}")
        return f"{command} = {brief(self.new, 80)}" + (
            " (any name will do)" if self.new == _ANY_STRING else ""
        )


Repair: TypeAlias = tuple[JobEdit, ...]


def replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    if identity(expr) == identity(old):
        return new
    return nodes.map_children(expr, lambda part: replaced(part, old, new))


def repaired(job: Ad, repair: Repair) -> Ad:
    for change in repair:
        job = change.applied(job)
    return job


def repairs(job: Ad, slots: SlotSet, sources: Origins, allowed: Mask) -> list[Repair]:
    """Smallest first. Each gives a match with one of the slots `allowed`."""
    found: dict[frozenset[object], Repair] = {}
    for failing, rows in islice(_neighbourhoods(job, slots, allowed), _MOST_NEIGHBOURHOODS):
        if found and _size(failing) > min(map(len, found.values())) + 1:
            break
        for repair in _mend(job, slots, sources, failing, rows, every_way=True):
            what = frozenset((change.name, change.clause, change.new is True) for change in repair)
            if what in found and _cost(found[what]) <= _cost(repair):
                continue
            if repair and (slots.table.matches(repaired(job, repair)) & allowed).any():
                found[what] = repair
    fewest = min(map(len, found.values()), default=0)
    return sorted([repair for repair in found.values() if len(repair) == fewest], key=_cost)


def _cost(repair: Repair) -> tuple[int, int, float]:
    losses = sum(change.new is UNDEFINED or (change.new is True and bool(change.clause)) for change in repair)
    return len(repair), losses, sum(change.distance for change in repair)


def _size(failing: Sequence[Condition]) -> int:
    """WithinResourceLimits mostly repeats what the job itself asks for."""
    return sum(condition.key != "withinresourcelimits" for condition in failing)


def _neighbourhoods(job: Ad, slots: SlotSet, allowed: Mask) -> Iterator[tuple[list[Condition], Mask]]:
    """Sets of conditions, fewest first, each with the slots that fail no others."""
    every = [*conditions.of_job(job), *conditions.of_slots(slots)]
    fails = ~np.array([condition.met(job, slots) for condition in every])
    hopeful = allowed & fails.any(axis=0)
    for condition, failed in zip(every, fails, strict=True):
        if condition.party == "slot" and failed.any() and not slots.table.reads([condition.expr]).target:
            hopeful &= ~failed
    counts = fails[[_size([condition]) > 0 for condition in every]].sum(axis=0)
    left = hopeful & (counts <= _MOST_CHANGES)
    while left.any():
        chosen = fails[:, np.where(left, counts, len(every) + 1).argmin()]
        rows = hopeful & ~fails[~chosen].any(axis=0)
        yield [condition for condition, fails_it in zip(every, chosen, strict=True) if fails_it], rows
        left &= ~rows


def _mend(
    job: Ad, slots: SlotSet, sources: Origins, failing: Sequence[Condition], rows: Mask, every_way: bool
) -> Iterator[Repair]:
    """Mends the conditions in turn, and keeps to the slots that meet those before."""
    if not failing:
        yield ()
        return
    first, rest = failing[0], failing[1:]
    if (met := first.met(job, slots) & rows).any():
        yield from _mend(job, slots, sources, rest, met, every_way)
        return
    search = _Search(Evidence(first, job, slots, rows), sources)
    for repair in islice(search.ways(), None if every_way else 1):
        changed = repaired(job, repair)
        for more in _mend(changed, slots, sources, rest, search.met(repair), every_way=False):
            again = {(change.name, change.clause) for change in more}
            yield (*[change for change in repair if (change.name, change.clause) not in again], *more)


@frozen
class _Dial:
    value: Any
    change: Callable[[Any], JobEdit]
    first_tries: tuple[Expr, ...] = ()

    @property
    def is_number(self) -> bool:
        return type(self.value) in (int, float) and abs(self.value) < 2**62

    def at(self, value: Any) -> JobEdit:
        moved = self.is_number and type(value) in (int, float)
        distance = abs(value - self.value) / (abs(self.value) or 1) if moved else 1.0
        return evolve(self.change(value), distance=distance)


class _Search:
    """For ways to make one condition hold on one of the slots."""

    def __init__(self, evidence: Evidence, sources: Origins) -> None:
        self._evidence, self._job, self._condition = evidence, evidence.job, evidence.condition
        is_jobs = self._condition.party == "job"
        self._added_by = sources.added_by(self._job, self._condition.expr) if is_jobs else ""
        cards = evidence.devices.cards if evidence.devices else []
        self._leaves = [*evidence.leaves, *(leaf for _, card in cards for leaf in card.clause.deciding())]
        del self._leaves[_MOST_PARTS + 4 * len(cards) :]
        self._facts = evidence.facts[:_MOST_PARTS]
        self._trials = _EFFORT // len(list(nodes.walk(self._condition.expr)))
        self._seen = list({identity(value): value for value in self._values_seen()}.values())

    def met(self, repair: Repair) -> Mask:
        condition = self._condition
        for change in repair if condition.party == "job" else ():
            condition = evolve(condition, expr=change.rewritten(condition.expr))
        return condition.met(repaired(self._job, repair), self._evidence.slots) & self._evidence.rows

    def _works(self, *repair: JobEdit) -> bool:
        self._trials -= 1
        return self._trials >= 0 and bool(self.met(repair).any())

    def ways(self) -> Iterator[Repair]:
        dials, found = list(self._dials()), False
        for change in self._corrections():
            if self._works(change):
                yield (change,)
                return
        for dial in dials:
            value = next((value for value in self._settings(dial) if self._works(dial.at(value))), None)
            if value is not None:
                found = True
                yield (self._closest(dial, value),)
        if not found:
            yield from islice(self._pairs(dials), 1)
        if self._condition.party == "job" and not self._added_by:
            yield (JobEdit(self._job.spelling(self._condition.key), True, self._condition.expr),)

    def _pairs(self, dials: list[_Dial]) -> Iterator[Repair]:
        tries = (
            (one, other, a, b)
            for one, other in combinations(dials, 2)
            for a, b in product(self._extremes(one), self._extremes(other))
        )
        for one, other, a, b in islice(tries, _MOST_PAIRS):
            if self._works(one.at(a), other.at(b)):
                first = self._closest(one, a, other.at(b))
                yield first, self._closest(other, b, first)

    def _extremes(self, dial: _Dial) -> list[Any]:
        values = self._settings(dial)
        return [min(values), max(values)] if dial.is_number else [*values[:3], True]

    def _closest(self, dial: _Dial, working: Any, *others: JobEdit) -> JobEdit:
        """Halves the way from a number that works to the present one, in hundredths if that is a real."""
        if not dial.is_number:
            return dial.at(working)
        scale = 100 if type(dial.value) is float and abs(dial.value) < 1000 else 1
        good, bad = round(working * scale), round(dial.value * scale)
        middle = good + (1 if bad > good else -1)  # a value that was seen is often the very limit
        while abs(good - bad) > 1:
            value = middle / scale if scale > 1 else middle
            if self._works(dial.at(value), *others):
                good, working = middle, value
            else:
                bad = middle
            middle = (good + bad) // 2
        return dial.at(working)

    def _corrections(self) -> Iterator[JobEdit]:
        """For slips of the pen, after which nothing else is worth a try."""
        evidence, job = self._evidence, self._job
        for fact in self._facts:
            if fact.party == "job" and fact.is_unquoted and fact.read.definition:
                yield JobEdit(fact.name, brief(fact.read.definition.expr, None).replace(" ", ""))
            elif (close := evidence.near_miss(fact)) and self._condition.party == "slot":
                if (expr := job.expr(fold(close))) is not None:
                    yield JobEdit(fact.name, expr, advice=f"rename {close} to {fact.name}")
            elif close:
                for leaf in filter(self._is_editable, self._leaves):
                    yield self._edit(leaf, _renamed(leaf.expr, fact.name, close))
        for leaf, word in evidence.bare_words():
            if self._is_editable(leaf):
                yield self._edit(leaf, replaced(leaf.expr, word, word.name))
        if self._added_by == "submit" and brief(self._condition.expr) == _SHARED_FILES:
            transfer = parse("TARGET.HasFileTransfer")
            yield JobEdit(
                "Requirements", transfer, self._condition.expr, advice="should_transfer_files = YES"
            )

    def _is_editable(self, leaf: Clause) -> bool:
        """Submit leaves out its test of the platform if the user writes one."""
        if self._evidence.party(leaf.side) != "job" and not self._evidence.devices:
            return False
        platform = self._added_by == "submit" and not reads(leaf.expr).target.isdisjoint(("arch", "opsys"))
        return self._holder(leaf) != "" and (not self._added_by or platform or bool(self._evidence.devices))

    def _holder(self, leaf: Clause) -> str:
        """The job attribute in which the clause is written."""
        is_jobs = self._condition.party == "job"
        read = reads_through([self._condition.expr], self._job).my if is_jobs else ()
        keys = [fold(leaf.attribute), self._condition.key, *sorted(read)]
        holders = (
            key for key in keys if any(part is leaf.expr for part in nodes.walk(self._job.expr(key) or 0))
        )
        return self._job.spelling(next(holders, ""))

    def _edit(self, leaf: Clause, new: Expr) -> JobEdit:
        return JobEdit(self._holder(leaf), new, leaf.expr)

    def _dials(self) -> Iterator[_Dial]:
        for fact in self._facts:
            is_direct = any(fact.read in leaf.reads for leaf in self._leaves)
            is_jobs = fact.party == "job" or (
                fact.party is None and self._condition.party == "slot" and is_direct
            )
            is_test = fact.read.definition and (type(fact.value) is bool or fact.value is UNDEFINED)
            if (
                is_jobs
                and not _FIXED.fullmatch(fold(fact.name))
                and (fact.is_unquoted or fact.as_number or not is_test)
            ):
                yield self._attribute_dial(fact)
        for leaf in {leaf.expr: leaf for leaf in self._leaves if self._is_editable(leaf)}.values():
            if type(leaf.expr) is nodes.Binary and leaf.expr.operator in MIRRORED:
                yield from self._literal_dials(leaf, leaf.expr)

    def _attribute_dial(self, fact: Fact) -> _Dial:
        """To add to a list loses less than to replace it."""
        words, longer = [value for value in self._seen if type(value) is str and value], []
        if type(fact.value) is str and any("stringlist" in fold(leaf.text) for leaf in self._leaves):
            longer = [f"{fact.value},{word}" for word in words]
        elif type(stored := self._job.expr(fold(fact.name))) is nodes.List:
            return _Dial(
                fact.value,
                lambda value: JobEdit(fact.name, value),
                tuple(nodes.List((*stored.items, word)) for word in words),
            )
        return _Dial(fact.value, lambda value: JobEdit(fact.name, value), tuple(longer))

    def _literal_dials(self, leaf: Clause, test: nodes.Binary) -> Iterator[_Dial]:
        def is_constant(expr: Expr) -> bool:
            return not any(type(part) in (Reference, nodes.Call) for part in nodes.walk(expr))

        def edit(left: Expr, right: Expr) -> JobEdit:
            return self._edit(leaf, nodes.Binary(test.operator, left, right))

        if test.operator in ("!=", "=!="):
            return
        if is_constant(test.right) and type(value := self._evidence.value_of(test.right, leaf)) is not bool:
            yield _Dial(value, lambda new: edit(test.left, new), self._offered(value))
        elif is_constant(test.left) and type(value := self._evidence.value_of(test.left, leaf)) is not bool:
            yield _Dial(value, lambda new: edit(new, test.right), self._offered(value))

    def _offered(self, value: Any) -> tuple[str, ...]:
        """The slots' own strings, which the other strings of a long clause would crowd out."""
        return tuple(_by_likeness([word for word in self._of_slots if type(word) is str], as_str(value)))

    @cached_property
    def _of_slots(self) -> list[Any]:
        evidence = self._evidence
        names = [fact.name for fact in self._facts if fact.party == "slot" and not fact.nested]
        counts = [evidence.values_over_slots(name, evidence.rows) for name in names]
        return [value for each in counts for value, _ in each.most_common(_MOST_VALUES)]

    def _values_seen(self) -> Iterator[Any]:
        """What the clauses compare with, on the slot that was explained and on the others."""
        evidence, found = self._evidence, list(self._of_slots)
        for leaf in self._leaves:
            found += [read.inner for read in leaf.reads]
            if type(leaf.expr) is nodes.Binary:
                found += [evidence.value_of(part, leaf) for part in (leaf.expr.left, leaf.expr.right)]
            found += nodes.walk(leaf.expr)
        for value in found:
            members = value.values() if type(value) is ListValue else [value]
            for member in members:
                if type(member) is str:
                    yield from re.split(r"\s*,\s*", member)
                elif type(member) in (int, float) and abs(as_float(member)) < 2**62:
                    yield member

    def _settings(self, dial: _Dial) -> list[Any]:
        """Nearest first. A positive amount stays positive: to ask for nothing is no cure."""
        now, words = dial.value, [value for value in self._seen if type(value) is str and value]
        numbers = [value for value in self._seen if type(value) is not str]
        if dial.is_number:
            numbers += [_beside(value, step) for value in numbers for step in (-1, 1)]
            numbers = sorted(dict.fromkeys(numbers), key=lambda value: abs(value - now))[:_MOST_VALUES]
            numbers += [1, int(abs(now) + 1) * 1024 % 2**62]
            return [value for value in numbers if value > 0 or now <= 0]
        if type(now) is str:
            words = _by_likeness(words, now)
            as_number = [int(now)] if re.fullmatch("[0-9]{1,18}", now) else []
            truth = {"true": [True], "false": [False]}.get(fold(now), [])
            return [*as_number, *truth, *dial.first_tries[:_MOST_VALUES], *words[:_MOST_VALUES], UNDEFINED]
        if type(now) is bool:
            return [not now, UNDEFINED]
        is_flag = not any("undefined" in fold(leaf.text) for leaf in self._leaves)
        usual = [True, _ANY_STRING] if is_flag else [_ANY_STRING, True]
        numbers = numbers[:_MOST_VALUES]
        numbers += [_beside(value, 1) for value in numbers]  # before true, which also passes `> 0`
        return [*dial.first_tries, *words[:_MOST_VALUES], *numbers, *usual, False, 1]


def _by_likeness(words: list[str], model: str) -> list[str]:
    return sorted(
        words, key=lambda word: -difflib.SequenceMatcher(None, fold(model[:99]), fold(word[:99])).ratio()
    )


def _beside(number: float, step: int) -> float:
    return round(number + step / 100, 2) if number % 1 else number + step


def _renamed(expr: Expr, old: str, new: str) -> Expr:
    match expr:
        case Reference(name) if fold(name) == fold(old):
            return Reference(new)
        case Select(base, name) if fold(name) == fold(old):
            return Select(base, new)
    return nodes.map_children(expr, lambda part: _renamed(part, old, new))
