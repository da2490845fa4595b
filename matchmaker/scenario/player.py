"""Playing a scenario on a pool."""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Final

from attrs import evolve

from classad.diagnostics import Diagnostic, InputError, Location
from matchmaker.pool.pool import START, Pool
from matchmaker.pool.records import Observer
from matchmaker.scenario.captured import OF_A_FOLDER, is_pool_change
from matchmaker.scenario.model import KeyPath
from matchmaker.scenario.reading import ScenarioFile, open_scenario
from matchmaker.scenario.settings import misspelt_settings
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import Configs, Cue, RunRequest, Stage
from matchmaker.scenario.values import Epoch, KeyProblem

HORIZON: Final = 30 * 86_400  # for a pool with no stated end: a trace and the limit on jobs need one
_SAMPLES: Final = 1_000  # of each submitter and group, in a whole run
_PlacedCue = tuple[int, Callable[[], object], KeyPath]


class Player:
    """Reads the scenario, or takes a capture's folder for one. `begin` makes the pool that plays it."""

    def __init__(self, request: RunRequest, sources: Sources) -> None:
        if sources.files.listing(request.scenario) is None:
            self.file = open_scenario(request.scenario, sources.files)
        else:
            request = evolve(request, scenario=os.path.join(request.scenario, ""))
            self.file = ScenarioFile("", OF_A_FOLDER)
        self.request, self.sources = request, sources
        self.scenario = self.file.scenario()
        self.seed = self.scenario.seed if request.seed is None else request.seed
        self._configs = Configs(sources, request, self.scenario.config, self.seed)
        changes = [event.reconfig() for event in self.scenario.event if event.action == "reconfig"]
        self._configs.reconfigs = sorted(changes, key=attrgetter("at"))
        self.start = self.scenario.start
        if captured := self.scenario.captured:
            with self._blamed_on(("captured",)):
                taken = captured.time(self._configs)
            self._configs.captured = partial(captured.ran_under, self._configs)
            self._configs.pool_changes = {
                key: text for key, text in request.settings.items() if is_pool_change(key)
            }
            self.start = Epoch(taken) if taken and self.start == START else self.start
        elif asked := [key for key in request.settings if is_pool_change(key)]:
            raise InputError(f"{asked[0]} needs a capture: -from DIR, or [captured] in the scenario")
        self.until = self.scenario.until if request.until is None else request.until

    def begin(
        self, observer: Observer, shortcuts: bool = True, watch: Callable[[Pool], None] | None = None
    ) -> Stage:
        """`watch` is given the pool while it is still empty."""
        configs = self._configs
        pool = Pool(
            configs.get(),
            self.start,
            self.seed,
            observer,
            keep_history=False,
            sample_interval=max(1, self.until // _SAMPLES),
            shortcuts=shortcuts,
        )
        if watch:
            watch(pool)
        stage = Stage(pool, configs, self.sources, self.seed, self.until)
        stage.config()
        stage.warn(
            misspelt_settings(knob for knob in configs.request.settings if knob not in configs.pool_changes)
        )
        streams = []
        for path, section in self.scenario.sections():
            with self._blamed_on(path):
                streams.append(_placed(section.prepare(stage), path))
            if getattr(section, "at", 0) > max(self.until, self.scenario.until):
                place = self.file.locate((*path, "at"))
                stage.warn(
                    [Diagnostic("this comes after the end of the run", place, "warning", "after-the-end")]
                )
        cues = heapq.merge(*streams, key=itemgetter(0))
        self._await(pool, next(cues, None), cues)
        return stage

    def _await(self, pool: Pool, cue: _PlacedCue | None, later: Iterator[_PlacedCue]) -> None:
        """The pool holds one call at a time, so that a long workload is never all in memory."""
        if cue is not None:
            pool.at(cue[0], lambda: self._take(pool, cue, later))

    def _take(self, pool: Pool, cue: _PlacedCue | None, later: Iterator[_PlacedCue]) -> None:
        while cue is not None and cue[0] <= pool.elapsed:
            with self._blamed_on(cue[2]):
                cue[1]()
            cue = next(later, None)
        self._await(pool, cue, later)

    @contextmanager
    def _blamed_on(self, path: KeyPath) -> Iterator[None]:
        try:
            yield
        except KeyProblem as problem:
            if not self.file.path:
                raise InputError(problem.message, Location(self.request.scenario)) from None
            raise InputError(problem.message, self.file.locate((*path, problem.key))) from None
        except InputError as error:
            if not self.file.path:
                raise
            fault, place = error.diagnostic, self.file.locate(path)
            if fault.location is None:
                raise InputError(evolve(fault, location=place)) from None
            note = Diagnostic(
                f"used by this {f'[[{path[0]}]]' if path[1:] else f'[{path[0]}]'}", place, "note"
            )
            raise InputError(evolve(fault, notes=(*fault.notes, note))) from None


def add_table(stage: Stage, table: str, keys: Mapping[str, object], origin: int = 0) -> None:
    """One more `[[table]]` for a pool that is under way. Its times count from the second `origin`."""
    scenario = ScenarioFile(stage.configs.request.scenario, "").scenario({"until": HORIZON, table: keys})
    sections = [section for _, section in scenario.sections()]
    if not sections:
        raise InputError(f"{table} does not act on a pool")
    _follow(stage.pool, ((origin + t, action) for t, action in sections[0].prepare(stage)))


def _follow(pool: Pool, cues: Iterator[Cue], *due: Cue) -> None:
    for t, action in chain(due, cues):
        if t != pool.elapsed:
            pool.at(t, partial(_follow, pool, cues, (t, action)))
            return
        action()


def _placed(cues: Iterable[Cue], path: KeyPath) -> Iterator[_PlacedCue]:
    return ((t, action, path) for t, action in cues)
