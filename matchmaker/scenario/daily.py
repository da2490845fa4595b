"""`[[daily]]`: attributes that follow the time of day, as when a desktop's owner comes and goes."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from operator import itemgetter
from typing import Final, Literal, get_args

from attrs import Factory, frozen

from classad.values import UNDEFINED
from matchmaker.scenario.draws import Distribution
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import Attributes, KeyProblem, Name

Day = Literal["thu", "fri", "sat", "sun", "mon", "tue", "wed"]  # the epoch was a Thursday
_DAYS: Final = get_args(Day)
_DAY: Final = 86400


@frozen(eq=False)
class Daily:
    machine: Name  # a wildcard
    begins: Distribution  # after midnight, UTC
    lasts: Distribution
    days: tuple[Day, ...] = _DAYS
    attrs: Attributes = Factory(lambda: Attributes({}))
    otherwise: Attributes = Factory(lambda: Attributes({}))
    keyboard: bool = False

    def __attrs_post_init__(self) -> None:
        if not (self.attrs.exprs or self.otherwise.exprs or self.keyboard):
            raise KeyProblem("", "it needs attrs, or keyboard = true")
        if self.begins.at(0.5) >= _DAY:
            raise KeyProblem("begins", 'begins is a time of day, such as "8h30m"')

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        names = sorted(name for name in stage.machines if fnmatchcase(name, self.machine))
        if not names:
            raise KeyProblem("machine", f"no machine's name fits {self.machine}")
        return heapq.merge(*[self._cues(stage, name) for name in names], key=itemgetter(0))

    def _cues(self, stage: Stage, name: str) -> Iterator[Cue]:
        """Only the last change before second 0 is made, then."""
        first: tuple[bool, int | None] | None = (False, None)
        for t, is_on in self._changes(stage, name):
            if t <= 0:
                first = (is_on, t)
                continue
            if first:
                yield 0, partial(self._switch, stage, name, *first)
                first = None
            yield t, partial(self._switch, stage, name, is_on, t)
        if first:
            yield 0, partial(self._switch, stage, name, *first)

    def _changes(self, stage: Stage, name: str) -> Iterator[tuple[int, bool]]:
        random, start = stage.random(f"daily/{name}"), stage.pool.start
        days = range(start // _DAY - len(_DAYS), (start + stage.until) // _DAY + 1)
        ends = days[0] * _DAY - start
        for day in days:
            if _DAYS[day % len(_DAYS)] in self.days:
                begins = day * _DAY - start + round(self.begins.at(random.random()))
                yield max(begins, ends), True
                ends = max(ends, begins + round(self.lasts.at(random.random())))
                yield ends, False

    def _switch(self, stage: Stage, name: str, is_on: bool, t: int | None) -> None:
        pool = stage.pool
        stage.on_joining.setdefault(name, {})[self] = partial(self._switch, stage, name, is_on, t)
        if timer := pool.wiring.machines.get(name):
            now, other = (self.attrs, self.otherwise) if is_on else (self.otherwise, self.attrs)
            pool.set_attributes(name, dict.fromkeys(other.exprs, UNDEFINED) | now.exprs)
            if self.keyboard and t is not None:
                timer.daemon.set_keyboard(None if is_on else pool.start + t, pool.loop.now)
