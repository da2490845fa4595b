"""Which settings a change alters for each role, and the longest time that their rules name."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from attrs import frozen

from classad.ad import EMPTY, Ad
from classad.config import Config, knobs
from classad.config.layers import ROLES
from classad.config.policy import known_keys, reached
from classad.diagnostics import InputError, Location
from classad.evaluate import Env, evaluate
from classad.references import reads
from classad.syntax.nodes import Binary, Expr, walk
from classad.syntax.parser import parse
from classad.values import NUMBER_TYPES, as_float, as_int, fold
from classad.vocabulary import schedd_name
from matchmaker.pool.captured.machines import startd_of
from matchmaker.snapshot import Snapshot
from startd.settings import machine_view

NO_ROLE: Final = ""  # of a setting that no decision reads
# For each role, its subsystems and the daemons of the knob table whose settings each reads.
_READERS: Final[dict[str, dict[str, tuple[str, ...]]]] = {
    "negotiator": {"NEGOTIATOR": ("negotiator", "general"), "DEFRAG": ("defrag",)},
    "schedd": {"SCHEDD": ("schedd", "general"), "SUBMIT": ("submit",)},
    "startd": {"STARTD": ("startd", "general")},
}
_PREFIXES: Final = tuple([f"{fold(subsystem)}." for subsystems in ROLES.values() for subsystem in subsystems])
_OF_TIME: Final = re.compile("time|date|idle|duration|age$|start$|entered|bday")
_SET_BY_A_TRANSFORM: Final = re.compile(r"(?im)^\s*(?:set|default|evalset)\s+(\w+)[\s=]+(.*)")
_FEEDS_RULES: Final = re.compile(r"(?i)startd |schedd (?:job_transform|\w+_names$)")  # a role, and a setting
_YEAR: Final = 366 * 86_400
_WEEK: Final = 8 * 86_400
_SAMPLES: Final = 200


@frozen
class ChangedSetting:
    role: str
    name: str
    before: str | None
    after: str | None
    location: Location | None  # of the new line that does it
    hosts: tuple[str, ...] = ()  # if it is so on some of the role's hosts only

    @property
    def is_modelled(self) -> bool:
        knob = knobs.find_knob(self.name)
        return knob is None or knob.modelled


class Difference:
    """`after` is the snapshot's configuration with a change laid over it."""

    def __init__(self, snapshot: Snapshot, after: Config) -> None:
        self._snapshot, self._after = snapshot, after
        self._views = {role: self._pairs(role) for role in _READERS}
        found = [setting for role in _READERS for setting in self._of_role(role)]
        read = {fold(each.name) for each in found if each.role}
        unread = {fold(each.name): each for each in found if fold(each.name) not in read}
        self.settings = [*(each for each in found if each.role), *unread.values()]
        self.roles = {each.role for each in self.settings if each.role and each.is_modelled}

    def _pairs(self, role: str) -> dict[tuple[Config, Config], list[str]]:
        """Each different view before and after, with the hosts that have it."""
        snapshot, pairs = self._snapshot, defaultdict(list)
        sides = (snapshot.config, self._after)
        if role == "startd" and snapshot.slots:
            for name, slot in {startd_of(slot): slot for slot in snapshot.slots}.items():
                size = [
                    max(1, as_int(slot.expr(f"detected{key}") or slot.expr(f"total{key}")))
                    for key in ("cpus", "memory")
                ]
                pairs[machine_view(sides[0], name, *size), machine_view(sides[1], name, *size)].append(name)
            return pairs
        hosts = [""]
        if role == "schedd":
            named = {
                *map(schedd_name, snapshot.jobs),
                *(view.host for view in snapshot.config.views("SCHEDD")),
            }
            hosts = sorted(filter(None, named)) or hosts
        for subsystem in _READERS[role]:
            for host in hosts:
                pairs[sides[0].view(subsystem, host=host), sides[1].view(subsystem, host=host)].append(host)
        return pairs

    def _of_role(self, role: str) -> Iterator[ChangedSetting]:
        hosts: dict[ChangedSetting, dict[str, None]] = defaultdict(dict)
        for (before, after), names in self._views[role].items():
            read = reached(after.macros, known_keys(after.macros, _READERS[role][after.subsystem]))
            for name in after.names():
                old, new = _value(before, name), _value(after, name)
                if old != new and not fold(name).startswith(_PREFIXES):
                    is_read = fold(name) in read or f"{fold(after.subsystem)}.{fold(name)}" in read
                    setting = ChangedSetting(
                        role if is_read else NO_ROLE, name, old, new, _new_line(before, after, name)
                    )
                    hosts[setting].update(dict.fromkeys(names))
        every = {name for names in self._views[role].values() for name in names}
        for each, names_ in hosts.items():
            some = () if every == names_.keys() or not each.role else tuple(names_)
            yield ChangedSetting(each.role, each.name, each.before, each.after, each.location, some)

    def longest_time(self, jobs: Sequence[Ad]) -> int:
        """That a changed rule names. Where a change feeds a role's other rules, those count, up to a week."""
        slots = list({startd_of(slot): slot for slot in self._snapshot.slots}.values())
        ads = [EMPTY, *_spread(jobs), *_spread(slots)]
        changed = {text for each in self.settings if each.role and (text := each.after)}
        others = {
            text
            for role in {
                each.role for each in self.settings if _FEEDS_RULES.match(f"{each.role} {each.name}")
            }
            for _, after in self._views[role]
            for name in after.names()
            if (knob := knobs.find_knob(name))
            and knob.daemon == role
            and knob.type == "expression"
            and (text := _value(after, name))
        }
        times = [time for text in changed for time in _times(text, ads)]
        times += [time for text in others for time in _times(text, ads) if time <= _WEEK]
        if "startd" in self.roles:  # an eviction waits for this
            retirements = [view.expr("MAXJOBRETIREMENTTIME") for _, view in self._views["startd"]]
            retirements += [slot.expr("maxjobretirementtime") for slot in _spread(slots)]
            times += [
                time for expr in set(retirements) if expr for time in _numbers([expr], ads) if time <= _WEEK
            ]
        return round(max(times, default=0))


def _value(config: Config, name: str) -> str | None:
    try:
        return config.text(name)
    except InputError:  # lint tells of it
        return None


def _new_line(before: Config, after: Config, name: str) -> Location | None:
    """The setting's own line if that is new, or else that of a macro which it uses."""
    own = after.location(name)
    if own != before.location(name):
        return own
    with contextlib.suppress(InputError):
        earlier = {piece.location.file for piece in before.pieces(name)}.union(before.paths)
        return next(
            (piece.location for piece in after.pieces(name) if piece.location.file not in earlier), own
        )
    return own


def _spread(ads: Sequence[Ad]) -> Sequence[Ad]:
    return ads[:: 1 + len(ads) // _SAMPLES]


def _times(text: str, ads: Sequence[Ad]) -> Iterator[float]:
    """`(time() - QDate) / 3600 > 24` names 86,400 seconds, and `TotalJobRunTime > MaxRuntime` each job's."""
    assigned = _SET_BY_A_TRANSFORM.findall(text)
    for attribute, value in assigned or [("", text)]:
        try:
            expr = parse(value, True)
        except InputError:
            continue
        if _OF_TIME.search(fold(attribute)):
            yield from _numbers([expr], ads)
        for test in walk(expr):
            is_comparison = type(test) is Binary and test.operator in ("<", "<=", ">", ">=")
            if is_comparison and (reads(test).clock or any(map(_OF_TIME.search, reads(test).every))):
                parts = list(walk(test))
                divisors = [part.right for part in parts if type(part) is Binary and part.operator == "/"]
                unit = max(_numbers(divisors, [EMPTY]), default=1)
                named = [part for part in parts if part not in divisors and not reads(part).clock]
                yield from _numbers(named, ads)
                yield from (min(_YEAR, unit * number) for number in _numbers(named, [EMPTY]))


def _numbers(exprs: Iterable[Expr], ads: Sequence[Ad]) -> Iterator[float]:
    env = Env()
    for expr in exprs:
        for ad in ads if reads(expr).every else ads[:1]:
            value = evaluate(expr, ad, ad, env)
            if type(value) in NUMBER_TYPES and 0 < as_float(value) <= _YEAR:
                yield as_float(value)
