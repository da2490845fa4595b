"""New jobs for a captured pool, drawn from those that it has had.

The stretch of time that the history covers is played over and over. In each round, each user's submissions
are moved together by a drawn offset, which keeps their bursts, and by whole days if the stretch is long
enough, which keeps their hours. With a load of 1.5, every submission comes once and half of them twice.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count
from operator import itemgetter
from random import Random
from typing import Final

from matchmaker.pool.captured.runtimes import Estimator
from matchmaker.scenario.past import Past, PastJob, submissions, submit_again
from matchmaker.scenario.stage import Cue, Stage

_DAY: Final = 86_400
_SHORTEST: Final = 60


class Arrivals:
    def __init__(self, past: Past, estimator: Estimator) -> None:
        self._estimator = estimator
        covered = max(_SHORTEST, past.end - past.begin + 1)
        self._step = _DAY if covered >= _DAY else 1
        self.period = covered // self._step * self._step
        self._begin = past.end + 1 - self.period
        self._by_user: dict[str, list[list[PastJob]]] = defaultdict(list)
        for alike in submissions(job for job in past.played if job.submitted >= self._begin):
            self._by_user[alike[0].owner].append(alike)
        self.jobs = sum(len(alike) for own in self._by_user.values() for alike in own)

    def cues(self, stage: Stage, load: float) -> Iterator[Cue]:
        for start in count(0, self.period):
            if start > stage.until or not self.jobs:
                return
            drawn = [
                cue for copy in range(math.ceil(load)) for cue in self._round(stage, start, copy, load - copy)
            ]
            yield from sorted(drawn, key=itemgetter(0))

    def _round(self, stage: Stage, start: int, copy: int, chance: float) -> Iterator[Cue]:
        """The draws do not depend on the load, so a higher one has all the jobs of a lower one."""
        for user, own in self._by_user.items():
            random = Random(f"{stage.seed}/arrivals/{user}/{start}/{copy}")
            offset = random.randrange(0, self.period, self._step)
            for alike in own:
                if random.random() < chance:
                    second = (alike[0].submitted - self._begin + offset) % self.period
                    yield start + second + 1, partial(self._submit, stage, alike)

    def _submit(self, stage: Stage, jobs: list[PastJob]) -> None:
        whole = self._estimator.whole
        runtimes = [whole(job.ad)[0] if job.trace.runtime is None else job.trace.runtime for job in jobs]
        submit_again(stage.pool, jobs, runtimes)
