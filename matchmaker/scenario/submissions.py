"""`[[submit]]`: runs of condor_submit, once or again and again."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import count
from random import Random
from typing import Final

from attrs import frozen

from matchmaker.output.units import Seconds
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.pool import FIRST_SCHEDD
from matchmaker.scenario.draws import Distribution, Duration, Memory, Quantity
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import Count, FileName, KeyProblem, Name
from schedd.submit import SubmitFile

_PROBES: Final = 100


@lru_cache(maxsize=4096)
def _mean(interval: Distribution) -> float:
    return sum([interval.at((probe + 0.5) / _PROBES) for probe in range(_PROBES)]) / _PROBES


@frozen
class Submit:
    owner: Name
    file: FileName
    runtime: Duration
    at: Seconds = Seconds(0)
    every: Distribution | None = None
    times: Count | None = None  # with `every` and no `times`, until the end
    exit_code: Quantity = Quantity(0)
    vacate_delay: Duration = Duration(0)
    memory: Memory = Memory(0)
    schedd: Name | None = None

    def __attrs_post_init__(self) -> None:
        if self.every is None and (self.times or 1) > 1:
            raise KeyProblem("times", "times needs every, the interval between submissions")
        if self.times is None and self.every and not _mean(self.every):
            raise KeyProblem("every", "with an interval of 0 and no times, the clock would never advance")

    def _submissions(self, until: int) -> int:
        """About how many there will be."""
        if self.every is None or self.at > until:
            return int(self.at <= until)
        interval = _mean(self.every)
        return int(min(self.times or math.inf, (until - self.at) / interval + 1 if interval else math.inf))

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        path = stage.file("file", self.file)
        if (file := stage.submit_files.get(path)) is None:
            file = stage.submit_files[path] = SubmitFile(path, stage.sources.files, {})
        schedd = stage.pool.wiring.schedds.get(self.schedd or FIRST_SCHEDD)
        config = schedd.daemon.config if schedd else stage.config()
        cluster = file.cluster(1, self.owner, config, stage.pool.start, lazy=True)
        stage.warn(cluster.unset_macros)
        stage.count_jobs(max(1, len(cluster.jobs)) * self._submissions(stage.until))
        submit = partial(stage.pool.submit, file, self.owner, self._behaviour(), self.schedd, self.file)
        return ((t, submit) for t in self._times(stage.random(f"submit/{self.owner}/{self.file}")))

    def _behaviour(self) -> Behaviour:
        return Behaviour(self.runtime.expr, self.exit_code.expr, self.vacate_delay.expr, self.memory.expr)

    def _times(self, random: Random) -> Iterator[int]:
        t = float(self.at)
        for done in count(1):
            yield round(t)
            if self.every is None or done == self.times:
                return
            t += self.every.at(random.random())
