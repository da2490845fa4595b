"""How long the jobs of a captured pool run, which no dump tells."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import median_low
from typing import Any, Final
from zlib import crc32

from attrs import field, frozen

from classad.ad import Ad
from classad.api.classad2 import given_expr
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse
from classad.values import UNDEFINED, as_int, as_str
from classad.vocabulary import COMPLETED
from matchmaker.output.units import time_text
from matchmaker.pool.behaviour import Behaviour, Draws
from matchmaker.snapshot import inner_ads

_LEAST: Final = 60  # seconds that a job is assumed to have left
_UNKNOWN: Final = 3600
_EVERYONE: Final = "@"


def _expression(given: Any) -> Expr:
    """A program may give an ExprTree."""
    expr: Expr | None = given_expr(given)
    return given if expr is None else expr


@frozen
class RunTimes:
    """An expression is evaluated in each job's ad. Where it is undefined, the usual assumption holds."""

    history: Sequence[Ad] = field(default=(), converter=inner_ads)  # finished jobs
    runtime: Expr = field(default=UNDEFINED, converter=_expression)  # seconds for one whole attempt
    remaining: Expr = field(default=UNDEFINED, converter=_expression)  # seconds that a running job has left


def _owner(job: Ad) -> str:
    return as_str(job.expr("owner"))


def _by_owner(samples: Iterable[tuple[Ad, int]]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for job, seconds in samples:
        found[_owner(job)].append(seconds)
        found[_EVERYONE].append(seconds)
    return {owner: sorted(seconds) for owner, seconds in found.items()}


def _finished(history: Iterable[Ad]) -> Iterable[tuple[Ad, int]]:
    for job in history:
        started = as_int(job.expr("jobcurrentstartdate") or job.expr("jobstartdate"))
        if job.expr("jobstatus") == COMPLETED and 0 < started <= as_int(job.expr("completiondate")):
            yield job, as_int(job.expr("completiondate")) - started


class Estimator:
    """A job's draw depends only on the seed and the job. `running` pairs jobs with how long they have run."""

    def __init__(self, known: RunTimes, running: Iterable[tuple[Ad, int]], now: int, seed: int) -> None:
        self._known, self._now, self._seed = known, now, seed
        self._finished = _by_owner(_finished(known.history))
        self.guesses = not self._finished and known.runtime is UNDEFINED  # nothing tells how long jobs run
        self._typical = {
            owner: max(_LEAST, 2 * median_low(ages)) for owner, ages in _by_owner(running).items()
        }

    def _key(self, job: Ad) -> str:
        return f"{self._seed}/{job.expr('globaljobid')}/{job.expr('clusterid')}.{job.expr('procid')}"

    def _given(self, expr: Expr, job: Ad) -> int | None:
        if expr is UNDEFINED:
            return None
        env = Env(self._now, self._key(job))
        value = evaluate(expr, job, None, env)
        return None if value is UNDEFINED else Draws(Behaviour(value), env)(job).runtime  # type: ignore[arg-type]

    def _learnt(self, job: Ad, longer_than: int) -> int | None:
        times = self._finished.get(_owner(job)) or self._finished.get(_EVERYONE, [])
        first = bisect_right(times, longer_than)
        if first == len(times):
            return None
        return times[first + crc32(ascii(self._key(job)).encode()) % (len(times) - first)]

    def whole(self, job: Ad) -> tuple[int, str]:
        """The length of an attempt that has yet to start, and the reason in words."""
        if (seconds := self._given(self._known.runtime, job)) is not None:
            return seconds, f"run for {_shown(self._known.runtime)}"
        if (seconds := self._learnt(job, -1)) is not None:
            return seconds, "run as long as one of their owner's finished jobs, or else anyone's"
        if seconds := self._typical.get(_owner(job)) or self._typical.get(_EVERYONE):
            return seconds, "run for twice the median age of their owner's running jobs, or else everyone's"
        return _UNKNOWN, f"run for {time_text(_UNKNOWN)}"

    def left(self, job: Ad, age: int) -> tuple[int, str]:
        """The same for what a running job has left, which is at least a second."""
        known = self._known
        if (seconds := self._given(known.remaining, job)) is not None:
            return max(1, seconds), f"have {_shown(known.remaining)} left"
        if (seconds := self._given(known.runtime, job)) is not None:
            return max(1, seconds - age), f"run for {_shown(known.runtime)} in all"
        if (seconds := self._learnt(job, age)) is not None:
            return seconds - age, "run as long as one of the finished jobs that ran longer than they have"
        return max(_LEAST, age), f"run as long again as they have run, and at least {time_text(_LEAST)}"


@lru_cache(maxsize=16, typed=True)
def _shown(expr: Expr) -> str:
    text = time_text(expr) if type(expr) is int else unparse(expr)
    return text if len(text) < 80 else "the time given"
