"""What is not modelled and bears on this job, in this configuration, with these slots.

`why` says "cannot tell" of such a job, and a run warns once. knobs/unmodelled.toml lists the settings, by
daemon, and the universes, job attributes and slot attributes. Besides its `meaning`, a row may have:

    stage    the first step from submission to a start that it can change: submit, offer (whether the schedd
             asks for a slot), match, share (who gets the slots that match) or claim. A row with none changes
             only the course of a run, and takes away no verdict.
    waiting  true if it can only start a job that we would leave waiting
    needs    an expression of settings that must hold for it to change anything
    where    an expression that must hold for the job (MY) and its slot (TARGET)
    reads    a pattern of names, one of which an expression must use. A call is `name(`, and a call of a
             function that we lack is `?(`.

With `FLOCK_TO = cm2`, a job that starts here keeps its verdict and one that would wait does not. With
`NEGOTIATOR_CROSS_SLOT_PRIOS = true` both keep theirs, unless something reads `slot2_RemoteUserPrio`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Final, NamedTuple

from classad.ad import EMPTY, Ad, Attributes
from classad.config import knobs
from classad.config.functions import constant
from classad.config.knobs import Bearing, Knob
from classad.config.macros import Definition, Macro
from classad.diagnostics import Diagnostic, InputError, Location
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr, Node, Reference, walk
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import ERROR, as_str, fold, is_true
from classad.vocabulary import UNIVERSE_NAMES, schedd_name

if TYPE_CHECKING:
    from classad.config.config import Config

# For each file of knobs, the prefixes under which its settings take effect. The first is its own daemon's.
_READERS: Final = {
    "negotiator": ("negotiator",),
    "schedd": ("schedd", "shadow", "job_router"),
    "startd": ("startd", "starter", "master"),
    "submit": ("submit", "schedd"),
}
_SUBSYSTEMS: Final = {"collector", "tool", "defrag", "dagman"}.union(*_READERS.values())
_OF_A_UNIVERSE: Final = "universe-not-modelled"
_WORD: Final = r"(?<![\w$])([a-z_]\w*)\s*(\(?)"


class Gap(NamedTuple):
    """One thing that is not modelled, and is in use."""

    name: str
    effect: str  # what happens here in its place
    stage: str = ""
    location: Location | None = None
    code: str = "unmodelled"

    def __str__(self) -> str:
        return f"{self.name} is not modelled: {self.effect}"

    def warning(self) -> Diagnostic:
        return Diagnostic(str(self), self.location, "warning", self.code)


class _Rule(NamedTuple):
    """A gap, and what must still be so for it to bear on a job."""

    gap: Gap
    waiting: bool = False
    where: Expr = True
    reads: str = ""

    def holds(self, my: Ad, target: Ad | None) -> bool:
        if self.where is not True:
            value = evaluate(self.where, my, target, Env())
            if not (is_true(value) or value is ERROR):
                return False
        ads = (my, target or EMPTY)
        return not self.reads or any(_mention(ad.flat(), self.reads) for ad in ads)


class Unmodelled:
    """Make one for a configuration, and ask it about every job."""

    def __init__(self, config: Config, slots: Sequence[Ad] = ()) -> None:
        self._config, self._slots = config, slots
        self._is_by_host = len(config.readers) > 1
        self._by_view: dict[Config, list[_Rule]] = {}
        self._by_hosts: dict[tuple[tuple[str, str], bool], list[_Rule]] = {}
        self._of_jobs, self._of_slots = _attribute_rules("job"), _attribute_rules("slot")
        self._universes = _universe_rules()
        self._unusual_keys = frozenset({"jobuniverse", *self._of_jobs})

    def bearing(self, job: Ad, slot: Ad | None = None, *, is_new: bool = False) -> tuple[Gap, ...]:
        """What puts our verdict on an idle job in doubt. `slot` is where we would start it, if anywhere.

        `is_new` says that we have put the job through submission ourselves.
        """
        hosts = (schedd_name(job), "" if slot is None else _machine(slot)) if self._is_by_host else ("", "")
        rules = self._by_hosts.get((hosts, slot is None))
        if rules is None:
            rules = self._by_hosts[hosts, slot is None] = self._reaching(*hosts, is_waiting=slot is None)
        is_plain = self._is_plain(job) and (slot is None or not _has_any(slot, self._of_slots))
        if is_plain and not rules:
            return ()
        found = [rule for rule in rules if rule.holds(job, slot)]
        if not is_plain:
            found += self._own_rules(job, slot) + _holding(self._of_slots, slot or EMPTY, job)
        return tuple(
            rule.gap
            for rule in found
            if _is_reached(rule, slot is None) and (is_new or rule.gap.stage != "submit")
        )

    def may_bear(self, jobs: Iterable[Ad]) -> bool:
        """If not, `bearing` finds nothing for these, nor for other jobs with their universes and names."""
        if any(rule.gap.stage for rule in self._settings(self._config.readers)):
            return True
        return not all(map(self._is_plain, jobs)) or any(
            _has_any(slot, self._of_slots) for slot in self._slots
        )

    def warnings(self, jobs: Iterable[Ad]) -> list[Diagnostic]:
        """For a run: what these jobs add to the configuration's own warnings."""
        found: dict[Gap, None] = {}
        plain_base = None
        for job in jobs:
            is_alike = job.base is plain_base and self._unusual_keys.isdisjoint(job.attrs)
            if is_alike or self._is_plain(job):
                plain_base = job.base if is_alike or "jobuniverse" not in job.attrs else None
            else:
                found |= {rule.gap: None for rule in self._own_rules(job, None)}
            for rule in self._unread:
                if rule.gap not in found and rule.holds(job, None):
                    found[rule.gap] = None
        return [gap.warning() for gap in found]

    def _is_plain(self, job: Ad) -> bool:
        return job.expr("jobuniverse") not in self._universes and not _has_any(job, self._of_jobs)

    def _own_rules(self, job: Ad, slot: Ad | None) -> list[_Rule]:
        of_universe = self._universes.get(job.expr("jobuniverse"))
        return _holding(self._of_jobs, job, slot) + ([of_universe] if of_universe else [])

    def _settings(self, views: Iterable[Config]) -> list[_Rule]:
        for view in (views := list(views)):
            if view not in self._by_view:
                self._by_view[view] = list(_rules(view))
        return list({rule.gap.name: rule for view in views for rule in self._by_view[view]}.values())

    @cached_property
    def _unread(self) -> list[_Rule]:
        return [rule for rule in self._settings(self._config.readers) if rule.reads]

    def _reaching(self, schedd: str, machine: str, *, is_waiting: bool) -> list[_Rule]:
        """A job that waits could have had any slot, so what any machine sets, has or reads bears on it."""
        config, views = self._config, [self._config]
        if self._is_by_host:
            views = [
                config.view("NEGOTIATOR"),
                *(config.view(each, host=schedd) for each in ("SCHEDD", "SUBMIT")),
            ]
            views += config.views("STARTD") if is_waiting else [config.view("STARTD", host=machine)]
        rules = [rule for rule in self._settings(views) if _is_reached(rule, is_waiting)]
        if not is_waiting:
            return rules
        return [
            rule._replace(reads="") if self._slots_read(rule) else rule for rule in rules
        ] + self._of_any_slot

    def _slots_read(self, rule: _Rule) -> bool:
        return bool(rule.reads) and any(_mention(slot.flat(), rule.reads) for slot in self._slots)

    @cached_property
    def _of_any_slot(self) -> list[_Rule]:
        return [
            _Rule(rule.gap)
            for key, rule in self._of_slots.items()
            if _is_reached(rule, True) and any(key in slot and rule.holds(slot, None) for slot in self._slots)
        ]


def setting_warnings(config: Config) -> Iterator[Diagnostic]:
    """One for each setting that is not modelled, unless only a job could make it matter."""
    for row, definition in _in_force(config):
        if definition.template:  # which has a warning of its own
            continue
        if (not row.reads or _is_read_by_settings(row, config)) and _has_what_it_needs(row, config):
            yield _gap(row, definition).warning()


def slot_warnings(slots: Iterable[Ad]) -> list[Diagnostic]:
    """For a run: one for each attribute of these slots that is not modelled."""
    rules = _attribute_rules("slot")
    found = {
        rule.gap: None for slot in slots if _has_any(slot, rules) for rule in _holding(rules, slot, None)
    }
    return [gap.warning() for gap in found]


def _machine(slot: Ad) -> str:
    return as_str(slot.expr("name")).partition("@")[2] or as_str(slot.expr("machine"))


def _is_reached(rule: _Rule, is_waiting: bool) -> bool:
    if is_waiting:
        return rule.gap.stage not in ("", "claim")
    return bool(rule.gap.stage) and not rule.waiting


def _has_any(ad: Ad, rules: dict[str, _Rule]) -> bool:
    keys = rules.keys()
    return not (keys.isdisjoint(ad.attrs.keys()) and keys.isdisjoint(ad.base.keys()))


def _holding(rules: dict[str, _Rule], my: Ad, target: Ad | None) -> list[_Rule]:
    return [rule for key, rule in rules.items() if key in my and rule.holds(my, target)]


@lru_cache
def _universe_rules() -> dict[Expr | None, _Rule]:
    rows = {int(number): row for number, row in knobs.bearings("universe").items()}
    return {
        number: _Rule(
            Gap(f"the {UNIVERSE_NAMES[number]} universe", row.meaning, row.stage, None, _OF_A_UNIVERSE)
        )
        for number, row in rows.items()
    }


@lru_cache
def _attribute_rules(kind: str) -> dict[str, _Rule]:
    return {
        fold(name): _Rule(
            Gap(f"the {kind} attribute {name}", row.meaning, row.stage),
            row.waiting,
            parse(row.where or f"{name} =!= undefined"),
            row.reads,
        )
        for name, row in knobs.bearings(kind).items()
    }


def _rules(config: Config) -> Iterator[_Rule]:
    for row, definition in _in_force(config):
        if _has_what_it_needs(row, config):
            where = _condition(config, row.where) if row.where else True
            reads = "" if _is_read_by_settings(row, config) else row.reads
            yield _Rule(_gap(row, definition), row.waiting, where, reads)


def _gap(row: Bearing, definition: Definition) -> Gap:
    return Gap(definition.name, row.meaning, row.stage, definition.location)


def _has_what_it_needs(row: Bearing, config: Config) -> bool:
    return not row.needs or _condition(config, row.needs) is not False


def _in_force(config: Config) -> Iterator[tuple[Bearing, Definition]]:
    """The settings that are not modelled and not at their defaults, as this one reader sees them."""
    table, reader = config.macros.table, fold(config.subsystem)
    if reader == "tool" and config.has_roles:
        reader = "collector"  # these are the central manager's files, and each daemon has a view of its own
    for key, macro in table.items():
        knob = knobs.find_knob(key)
        if (
            knob
            and knob.bearing
            and _is_read(key, knob, table, reader)
            and not _is_default(config, key, knob)
        ):
            yield knob.bearing, macro.definition


def _is_read(key: str, knob: Knob, table: dict[str, Macro], reader: str) -> bool:
    """Not if it is for another daemon, or its own daemon has another value. A local name could be anyone."""
    readers = _READERS.get(knob.daemon)
    prefix, dot, _ = key.partition(".")
    if readers is None:
        return True
    if reader != "tool" and reader not in readers:
        return False
    return prefix in readers or prefix not in _SUBSYSTEMS if dot else f"{readers[0]}.{key}" not in table


def _is_default(config: Config, key: str, knob: Knob) -> bool:
    try:
        given = (config.text(key) or "").strip()
    except InputError:  # the real daemon would not start, which is not our verdict either
        return False
    default = config.expand(knobs.defaults().get(key.rpartition(".")[2], ""))
    if not given:
        return not default or knob.type in ("integer", "real", "boolean")
    return any(_is_same(given, usual, knob.type) for usual in (default, knob.fallback) if usual)


def _is_same(one: str, other: str, kind: str) -> bool:
    if fold(one).replace(",", " ").split() == fold(other).replace(",", " ").split():
        return True
    if {fold(one), fold(other)} == {"true", "false"}:  # the usual case, which needs no parser
        return False
    if kind in ("integer", "real", "boolean"):
        return constant(one) == constant(other)
    return kind == "expression" and "".join(fold(one).split()) == "".join(fold(other).split())


def _condition(config: Config, text: str) -> Expr:
    """With the settings' values in it, and worked out if nothing else is. One that is broken may hold."""
    try:
        expr = parse(config.expand(text), True)
    except InputError:
        return True
    value = evaluate(expr, EMPTY, None, Env())
    is_constant = not any(type(part) is Reference for part in walk(expr))
    return value if type(value) is bool and is_constant else expr


def _is_read_by_settings(row: Bearing, config: Config) -> bool:
    texts = (macro.value.text for macro in config.macros.table.values()) if row.reads else ()
    return any(re.fullmatch(row.reads, word) for text in texts for word in _words(text))


def _mention(attributes: Attributes, pattern: str) -> bool:
    return any(_mentions(expr, pattern) for expr in attributes.values() if isinstance(expr, Node))


@lru_cache(maxsize=4096)
def _mentions(expr: Node, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(unparse(expr)))


def _words(text: str) -> set[str]:
    """The names in an expression, in lower case."""
    from classad.functions import lookup  # slow to load, and seldom needed here

    words = re.findall(_WORD, re.sub(r'"(?:[^"\\]|\\.)*"', "", fold(text)))
    return {"?(" if call and not lookup(name) else name + call for name, call in words}
