"""Why one condition fails: the values that it read, on the job and over the slots, in plain words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePath
from typing import Any, Final

import numpy as np
from attrs import frozen

from classad.ad import Ad
from classad.columns import Mask
from classad.columns.table import REQUIREMENTS
from classad.columns.term import named
from classad.diagnostics import nearest
from classad.evaluate import evaluate
from classad.explain import Clause, Read
from classad.explain.text import brief
from classad.references import reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Reference, Select, unwrap
from classad.values import ERROR, UNDEFINED, ListValue, Value, as_str, fold, is_true
from matchmaker.analysis.conditions import Condition, Party
from matchmaker.analysis.devices import Devices
from matchmaker.analysis.records import WaitCause
from matchmaker.analysis.slot_set import SlotSet
from matchmaker.analysis.sources import Origins
from matchmaker.output.words import from_now, listed

MIRRORED: Final = {
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
    **{op: op for op in ("==", "!=", "=?=", "=!=")},
}
_UNITS: Final = {"memory": " MB", "disk": " KB"}
_YEAR: Final = 365 * 86_400
_MOST_FACTS: Final = 6


@frozen(eq=False)
class Fact:
    """An attribute that a failing clause read."""

    read: Read
    party: Party | None  # whose it is or would be; None for a bare name that neither ad has
    nested: bool  # whether it belongs to a device
    as_number: bool  # whether the clause compares sizes

    @property
    def name(self) -> str:
        return self.read.name

    @property
    def value(self) -> Value:
        return self.read.inner

    @property
    def is_unquoted(self) -> bool:
        """Whether it is set to words such as `glacier` or `ice-core.2`, which name no attribute."""
        written = self.read.definition
        if written is None or self.value is not UNDEFINED or self.as_number:
            return False
        if any(read.side for read in written.reads):
            return False
        return all(
            type(part) in (Reference, Select, int, float) and not nodes.scope_of(part)
            if type(part) is not nodes.Binary
            else part.operator in ("-", "/")
            for part in nodes.walk(written.expr)
        )


class Evidence:
    """One slot among `rows` is explained in full. What was read from it is then summed over them all."""

    def __init__(self, condition: Condition, job: Ad, slots: SlotSet, rows: Mask, label: str = "") -> None:
        self.condition, self.job, self.slots, self.rows, self._label = condition, job, slots, rows, label
        self._truths = condition.column(job, slots).truths().codes
        self.devices = Devices.of(condition, job, slots, rows)
        counts = np.bincount(self._truths[rows], minlength=4)
        typical = rows & (self._truths == (0 if counts[0] and condition.party == "job" else counts.argmax()))
        self.row = self.devices.best[0] if self.devices else int(typical.argmax())
        self.explanation = condition.explained(job, slots, self.row)
        self.leaves = self.explanation.deciding

    def party(self, side: str) -> Party:
        return "job" if (side == "my") == (self.condition.party == "job") else "slot"

    def value_of(self, expr: Expr, within: Clause) -> Value:
        ads = (self.job, self.slots.ads[self.row])
        my, target = ads if self.party(within.side) == "job" else reversed(ads)
        return evaluate(expr, my, target, self.slots.env)

    @cached_property
    def facts(self) -> list[Fact]:
        found: dict[tuple[str, Party | None], Fact] = {}
        seen: set[Clause] = set()
        for leaf in self.leaves:
            for fact in self._facts(leaf, False, seen):
                found.setdefault((fold(fact.name), fact.party), fact)
        return list(found.values())

    def _facts(
        self, clause: Clause, nested: bool, seen: set[Clause], as_number: bool = False
    ) -> Iterator[Fact]:
        if clause in seen:
            return
        seen.add(clause)
        as_number |= type(clause.expr) is nodes.Binary and clause.expr.operator[0] in "<>"
        for read in clause.reads:
            scope = fold(read.text).partition(".")[0]
            other = "target" if clause.side == "my" else "my"
            side = read.side or {"my": clause.side, "target": other}.get(scope)
            party = self.party(side) if side else "slot" if self._some_slot_has(read.name) else None
            fact = Fact(read, party, nested and party == "slot", as_number)
            if not isinstance(read.inner, Ad) and not (clause.contexts and type(read.inner) is ListValue):
                yield fact
            if read.definition and not fact.is_unquoted and read.inner is UNDEFINED:
                for leaf in read.definition.deciding():
                    yield from self._facts(leaf, nested, seen, as_number)
        for device in clause.contexts:
            for leaf in device.clause.deciding():
                yield from self._facts(leaf, True, seen)

    def _some_slot_has(self, name: str) -> bool:
        return self.values_over_slots(name, np.ones(len(self.slots), np.bool_)).keys() != {UNDEFINED}

    @cached_property
    def reason(self) -> str:
        """The gist, to follow a colon."""
        special = self._unquoted() or (self.devices and self.devices.reason) or self._erroneous()
        return special or self._absent() or self._compared() or self._plain()

    @property
    def is_about_absence(self) -> bool:
        return self.reason in (self._unquoted(), self._absent())

    def cause(self, sources: Origins, among: Mask) -> WaitCause:
        """The clause is counted over the slots `among`."""
        condition, slot = self.condition, self.slots.ads[self.row]
        counts = condition.column(self.job, self.slots).counts(among)
        tally = listed([f"{value} for {count:,}" for value, count in counts.items() if count])
        tally += " slot" + ("s" if next(count for count in reversed(counts.values()) if count) != 1 else "")
        added_by, clause = "", brief(condition.expr, None)
        if condition.party == "job":
            added_by = sources.added_by(self.job, condition.expr)
            place = sources.in_job(self.job, condition.key, condition.expr, added_by)
            title = f"The job's {self.job.spelling(condition.key)}"
            title += f" (added by {added_by})" if added_by else ""
        else:
            place, title = (
                sources.in_slot(slot, condition.key, condition.expr),
                _rule_name(slot, condition.key),
            )
        return WaitCause(
            "job-clause" if condition.party == "job" else "slot-clause",
            f"{title}, {tally}: {brief(condition.expr, 150)}",
            tuple(self._details(sources)),
            place,
            clause,
            counts,
            self._undefined(),
            added_by,
        )

    def _undefined(self) -> tuple[str, ...]:
        names = [fact.name for fact in self.facts if fact.value is UNDEFINED and not fact.nested]
        return tuple(dict.fromkeys([*names, *self.explanation.missing, *self._missing_elsewhere]))

    @cached_property
    def _missing_elsewhere(self) -> list[str]:
        """Where the clause is undefined on some slots, though not on the one explained."""
        others = self.rows & (self._truths == 2)
        if others[self.row] or not others.any():
            return []
        return self.condition.explained(self.job, self.slots, int(others.argmax())).missing

    def _details(self, sources: Origins) -> Iterator[str]:
        whole = unwrap(self.condition.expr)
        if self.leaves and not any(leaf.expr is part for leaf in self.leaves for part in nodes.walk(whole)):
            yield f"decided by: {listed([brief(leaf.expr, 80) for leaf in self.leaves], 2)}"
        for party, label in (("job", "job"), ("slot", self._label or self._these), (None, "neither ad has")):
            facts = [fact for fact in self.facts if fact.party == party and not fact.nested][:_MOST_FACTS]
            if texts := [self._in_full(fact, sources) for fact in facts]:
                yield f"{label}: {'; '.join(texts)}"
        if untold := [
            name for name in self._missing_elsewhere if not any(name == f.name for f in self.facts)
        ]:
            yield f"where it is undefined, {listed(untold)} is missing"
        if self.devices:
            yield from self.devices.details()

    @property
    def _these(self) -> str:
        return "slot" if np.count_nonzero(self.rows) == 1 else "slots"

    def values_over_slots(self, name: str, rows: Mask) -> Counter[Any]:
        column = self.slots.table.column(Select(Reference("MY"), name), target=self.job)
        found = Counter[Any]()
        for code, times in enumerate(np.bincount(column.codes[rows]).tolist()):
            if times:
                found[column.distinct.items[code]] += times
        return found

    def _short(self, fact: Fact) -> str:
        values = (
            self.values_over_slots(fact.name, self.rows) if fact.party == "slot" else Counter([fact.value])
        )
        absent = values.pop(UNDEFINED, 0)
        if not values:
            return f"no {fact.name}" if fact.read.side is None else f"{fact.name} = undefined"
        return f"{fact.name} = {self._spread(values)}" + (f" (missing from {absent:,})" if absent > 0 else "")

    def _spread(self, values: Counter[Any]) -> str:
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            return f"{self._shown(min(values))} to {self._shown(max(values))}"
        return listed([self._shown(value) for value, _ in values.most_common()], 3, "or")

    def _shown(self, value: Value) -> str:
        """A number that looks like a date is also given from now."""
        ahead = value - self.slots.env.now if type(value) is int and value > 30 * _YEAR else math.inf
        return brief(value, 50) + (f" ({from_now(ahead)})" if abs(ahead) < _YEAR else "")

    def _in_full(self, fact: Fact, sources: Origins) -> str:
        if fact.party is None:
            return fact.name + self._hint(fact)
        text, written = self._short(fact) + self._hint(fact), fact.read.definition
        if written and fact.is_unquoted:
            text = (
                f"{fact.name} = {brief(written.expr, 40)} is no string: it names an attribute that no ad has"
            )
        elif written and fact.party == "job":
            inputs = {read.name: read.inner for leaf in written.leaves() for read in leaf.reads if read.side}
            known = [f"{name} = {brief(value, 30)}" for name, value in inputs.items()]
            text += f", from {brief(written.expr, 90)}" + (f" with {listed(known)}" if known else "")
        place = sources.in_job(self.job, fold(fact.name)) if fact.party == "job" else None
        if fact.party == "slot" and written and fact.is_unquoted:
            place = sources.in_slot(self.slots.ads[self.row], fold(fact.name), written.expr)
        return text + (f" ({PurePath(place.file).name}:{place.line})" if place and place.line else "")

    def near_miss(self, fact: Fact) -> str | None:
        """The attribute that exists, if the name of one that does not is nearly the same."""
        if fact.read.side is not None:
            return None
        names = [] if fact.party == "job" else list(self.slots.attribute_names)
        if fold(fact.name) in map(fold, names):
            return None
        if fact.party != "slot":  # of the job's, only one that nothing reads can be a slip
            used = self.slots.table.reads([REQUIREMENTS]).target | reads_through([REQUIREMENTS], self.job).my
            names += [self.job.spelling(key) for key in self.job.flat() if key not in used]
        return nearest(fact.name, [name for name in names if abs(len(name) - len(fact.name)) < 3], 0.82)

    def _hint(self, fact: Fact) -> str:
        close = self.near_miss(fact)
        return f" (but there is {close})" if close else ""

    def bare_words(self) -> Iterator[tuple[Clause, Reference]]:
        """Names that no ad has and that are compared with a string, as in `OpSys == LINUX`."""
        absent = {fold(fact.name) for fact in self.facts if fact.party is None and not self.near_miss(fact)}
        for leaf in self.leaves if absent else ():
            match leaf.expr:
                case nodes.Binary("==" | "=?=", left, Reference(name) as word) if fold(name) in absent:
                    if named(left) and type(self.value_of(left, leaf)) is str:
                        yield leaf, word

    def _unquoted(self) -> str:
        for fact in self.facts:
            if fact.is_unquoted and fact.read.definition:
                word = brief(fact.read.definition.expr, 40).replace(" ", "")
                return f"the {fact.party}'s {fact.name} is undefined: {word} is written without quotes"
        for leaf, name in self.bare_words() if self.condition.party == "job" else ():
            return f"{name.name} is written without quotes in `{brief(leaf.expr, 60)}`, so it is undefined"
        return ""

    def _erroneous(self) -> str:
        causes = self.explanation.causes if self.explanation.value is ERROR else ()
        return f"{self.rule} gives an error, as {causes[0].message}" if causes else ""

    def _absent(self) -> str:
        absent = [fact for fact in self.facts if fact.value is UNDEFINED and not fact.read.definition]
        if not absent or not (self.explanation.value is UNDEFINED or len(absent) == len(self.facts)):
            return ""
        traced = {fold(cause.attribute) for cause in self.explanation.causes}
        fact = next((fact for fact in absent if fold(fact.name) in traced), absent[0])
        if fact.party == "slot" and len(self.values_over_slots(fact.name, self.rows)) > 1:
            return ""
        if fold(fact.name) == "requirements":
            return f"the {fact.party} has no Requirements"
        if fact.party == "job":
            return f"the job has no {fact.name}{self._hint(fact)}, which {self.rule} needs"
        who = (
            "neither the job nor any slot" if fact.party is None else "no slot" if self.rows.all() else "none"
        )
        return f"{who} has {fact.name}{self._hint(fact)}, which {self.rule} needs"

    @property
    def rule(self) -> str:
        if self.condition.party == "job":
            return "its Requirements"
        return _rule_name(self.slots.ads[self.row], self.condition.key)

    def _compared(self) -> str:
        """For an attribute of the slot against a value that the job alone settles."""
        expr = unwrap(self.condition.expr)
        is_demand = self.condition.party == "job" or self.condition.key == "withinresourcelimits"
        if not is_demand or type(expr) is not nodes.Binary or expr.operator not in MIRRORED:
            return ""
        of_slot = {fold(fact.name): fact for fact in self.facts if fact.party == "slot"}
        for offer, operator, demand in (
            (expr.left, expr.operator, expr.right),
            (expr.right, MIRRORED[expr.operator], expr.left),
        ):
            key = (named(unwrap(offer)) or ("", ""))[1]
            if list(of_slot) != [key] or not self._is_jobs(demand):
                continue
            name, unit = of_slot[key].name, _UNITS.get(key, "")
            values = self.values_over_slots(name, self.rows)
            values.pop(UNDEFINED, 0)
            need = f"it needs {name} {operator} {brief(self.value_of(demand, self.leaves[0]), 50)}{unit}"
            if operator[0] in "<>" and values and all(type(value) in (int, float) for value in values):
                word, best = ("most", max(values)) if operator[0] == ">" else ("least", min(values))
                return f"{need}, and the {word} on offer is {brief(best)}{unit}"
            return f"{need}, and the {self._these} {self._have} {self._spread(values)}" if values else ""
        return ""

    def _is_jobs(self, expr: Expr) -> bool:
        slot = self.slots.ads[self.row]
        if self.condition.party == "job":
            return not reads_through([expr], self.job, slot).target
        return not reads_through([expr], slot, self.job).my

    @property
    def _have(self) -> str:
        return "has" if self._these == "slot" else "have"

    def _plain(self) -> str:
        slot = self.slots.ads[self.row]
        if not isinstance(self.condition.expr, nodes.Node):
            state = "/".join(filter(None, [as_str(slot.expr(key)) for key in ("state", "activity")]))
            where = f" (in the state {state})" if self.condition.party == "slot" and state != "" else ""
            return f"{self.rule} is simply {brief(self.condition.expr)}{where}"
        shown = self.leaves[-1].expr if len(self.leaves) == 1 else self.condition.expr
        if len(self.leaves) == 1 and is_true(self.leaves[0].inner):  # under a negation
            shown = self.condition.expr
        holdings = [
            f"{who} {listed([self._short(fact) if party else fact.name for fact in facts], 4)}"
            for party, who in (
                ("job", "the job has"),
                ("slot", f"the {self._these} {self._have}"),
                (None, "no ad has"),
            )
            if (facts := [fact for fact in self.facts if fact.party == party and not fact.nested])
        ]
        return f"{self.rule} needs `{brief(shown, 110)}`" + (
            f", but {' and '.join(holdings)}" if holdings else ""
        )


def _rule_name(slot: Ad, key: str) -> str:
    return {"start": "START", "requirements": "the slot's Requirements"}.get(key) or slot.spelling(key)
