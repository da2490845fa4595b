"""condor_defrag: it drains machines so that wide jobs find room (manual: "Defragmenting Dynamic Slots")."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import TYPE_CHECKING, Final, Literal, TypeAlias

from classad.ad import EMPTY, Ad
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, evaluate
from classad.references import reads_through
from classad.syntax.nodes import Expr, clauses
from classad.syntax.parser import parse
from classad.values import as_float, fold, is_true

if TYPE_CHECKING:
    from classad.config import Config

REASON: Final = "Defrag cm.example.org"
_HOUR, _DAY = 3600, 86400
_SLACK: Final = 0.00001
_SCHEDULES: Final[tuple[Literal["graceful", "quick", "fast"], ...]] = ("graceful", "quick", "fast")
_USABLE: Final = "PartitionableSlot && Offline =!= true"
# Any defrag's reason will do, so that a captured pool's drains count.
_MINE: Final = '(DrainReason =?= undefined || substr(DrainReason, 0, 7) == "Defrag ")'


# The collector's answer to: the time, the attributes that are read or None, and whether only partitionable
# slots are wanted.
Query: TypeAlias = Callable[[int, frozenset[str] | None, bool], Iterable[tuple[str, list[Ad]]]]


def is_running(config: Config) -> bool:
    return "defrag" in map(fold, config.view("MASTER").list("DAEMON_LIST"))


def complaints(config: Config) -> Iterator[Diagnostic]:
    """Of settings that drain nothing."""
    own, rate = config.view("DEFRAG"), "DEFRAG_DRAINING_MACHINES_PER_HOUR"
    knobs = own.names("DEFRAG_")
    if not is_running(config):
        if knobs:
            message = f"{knobs[0]} has no effect, because condor_defrag does not run"
            fix = "add DAEMON_LIST = $(DAEMON_LIST) DEFRAG"
            yield Diagnostic(message, own.location(knobs[0]), "warning", "defrag-idle", fix)
    elif own.real(rate) <= 0:
        message = f"condor_defrag drains nothing while {rate} is 0"
        yield Diagnostic(message, config.location("DAEMON_LIST"), "warning", "defrag-idle")
    elif own.integer("DEFRAG_INTERVAL") > _HOUR:
        message = "condor_defrag drains nothing while DEFRAG_INTERVAL is over an hour"
        yield Diagnostic(message, own.location("DEFRAG_INTERVAL"), "warning", "defrag-idle")


class Defrag:
    """Call `poll` at once and then every `interval`, if that is above 0."""

    def __init__(self, config: Config, seed: int = 0) -> None:
        self._config = config = config.view("DEFRAG")
        self.interval = config.integer("DEFRAG_INTERVAL")
        self.start = config.expr("DEFRAG_DRAINING_START_EXPR")
        schedule = fold(config.text("DEFRAG_DRAINING_SCHEDULE") or "graceful")
        if schedule not in _SCHEDULES:
            message = f"DEFRAG_DRAINING_SCHEDULE must be one of {', '.join(_SCHEDULES)}"
            raise InputError(message, config.location("DEFRAG_DRAINING_SCHEDULE"))
        self.schedule = schedule
        self._rate = self._at_least("DEFRAG_DRAINING_MACHINES_PER_HOUR", 0)
        self._most_draining = int(self._at_least("DEFRAG_MAX_CONCURRENT_DRAINING", -1))
        self._most_whole = int(self._at_least("DEFRAG_MAX_WHOLE_MACHINES", -1))
        self._draining = parse(f"{_USABLE} && Draining && {_MINE}")
        # HTCondor joins this one without parentheses, so the left of a `||` in it may be true of any slot.
        self._whole = parse(f"{self._text('DEFRAG_WHOLE_MACHINE_EXPR', 'false')} && {_USABLE} && {_MINE}")
        self._cancel = parse(f"({self._text('DEFRAG_CANCEL_REQUIREMENTS', 'false')})")
        self._eligible = parse(
            f"{_USABLE} && Draining =!= true && ({self._text('DEFRAG_REQUIREMENTS', 'true')})"
        )
        self._rank = parse(self._text("DEFRAG_RANK", "0"))
        self._env, self._random = Env(0, f"{seed}/defrag"), Random(f"{seed}/defrag")
        self._last_poll: int | None = None

    def _text(self, knob: str, if_empty: str) -> str:
        self._config.expr(knob)  # a fault is reported at its own line
        return self._config.text(knob) or if_empty

    def _at_least(self, knob: str, least: int) -> float:
        value = self._config.real(knob)
        if not least <= value < 2**31:
            raise InputError(f"{knob} must be from {least} to {2**31 - 1}", self._config.location(knob))
        return value

    def poll(self, now: int, query: Query) -> tuple[list[str], list[str], int]:
        """The machines whose draining is to be cancelled, those that may drain, best first, and how many."""
        self._env.now = now
        wanted, self._last_poll = self._number_to_drain(now), now
        draining = self._matching(query, self._draining, self._cancel)
        cancelled = [name for name, ads in draining.items() if list(self._meet(self._cancel, ads))]
        # The limits only gate a poll, which may then go past them.
        if not wanted or 0 <= self._most_draining <= len(draining):
            return cancelled, [], 0
        whole = self._matching(query, self._whole)
        if 0 <= self._most_whole <= len(whole):
            return cancelled, [], 0
        ranked = [
            (as_float(evaluate(self._rank, EMPTY, ad, self._env)), name)
            for name, ads in self._matching(query, self._eligible, self._rank).items()
            if name not in whole
            for ad in ads
        ]
        self._random.shuffle(ranked)
        ranked.sort(key=lambda pair: -pair[0])
        return cancelled, list(dict.fromkeys(name for _, name in ranked)), wanted

    def _number_to_drain(self, now: int) -> int:
        """The rate is split into whole machines for each poll, each hour and each day."""
        if self.interval > _HOUR:
            return 0
        exact = self._rate / _HOUR * self.interval
        count = math.floor(exact + _SLACK)
        left = (exact - count) / self.interval * _HOUR
        hourly = math.floor(left + _SLACK)
        for period, extra in ((_HOUR, hourly), (_DAY, max(0, math.floor((left - hourly) * 24 + 0.5)))):
            if self._last_poll is not None and now // period != self._last_poll // period:
                count += extra  # HTCondor prorates this only for a poll that comes late
        return count

    def _matching(self, query: Query, constraint: Expr, also_read: Expr = 0) -> dict[str, list[Ad]]:
        """The ads in the collector that meet a constraint, by machine."""
        found = reads_through([constraint, also_read], EMPTY)
        any_slot = constraint is self._whole and len(list(clauses(constraint))) == 1
        answer = query(self._env.now, None if found.unknown else found.my | found.target, not any_slot)
        return {name: met for name, ads in answer if (met := list(self._meet(constraint, ads)))}

    def _meet(self, constraint: Expr, ads: list[Ad]) -> Iterator[Ad]:
        return (ad for ad in ads if is_true(evaluate(constraint, ad, None, self._env)))
