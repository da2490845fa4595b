"""What a simulated job does once it runs. No policy can see this."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from attrs import frozen

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse
from classad.values import NUMBER_TYPES
from classad.vocabulary import TRANSFER_INPUT_ERROR, VacateReason
from matchmaker.pool.loop import COMMAND, EXIT
from matchmaker.pool.starter import Starter


@frozen
class Behaviour:
    """Each field is a number, or an expression that is evaluated once in the job's ad."""

    runtime: Expr  # seconds of unsuspended running that each attempt needs
    exit_code: Expr = 0
    vacate_delay: Expr = 0  # seconds from the soft kill signal to the exit
    memory: Expr = 0  # MiB in use


class DrawnBehaviour(NamedTuple):
    """A Behaviour as drawn for one job."""

    runtime: int
    exit_code: int
    vacate_delay: int
    memory: int
    hold: VacateReason | None = None  # of a file transfer that fails, when the run time is up


class Draws:
    """Gives the jobs of one cluster their behaviour, in order, so that only the seed and the job count."""

    def __init__(self, behaviour: Behaviour | Sequence[Behaviour], env: Env) -> None:
        self._behaviours = repeat(behaviour) if isinstance(behaviour, Behaviour) else iter(behaviour)
        self._env = env

    def __call__(self, job: Ad) -> DrawnBehaviour:
        given = next(self._behaviours)
        fields: list[Any] = [given.runtime, given.exit_code, given.vacate_delay, given.memory]
        for index, expr in enumerate(fields):
            if type(expr) is not int or expr < 0:
                fields[index] = self._draw(index, expr, job)
        return DrawnBehaviour(*fields)

    def _draw(self, index: int, expr: Expr, job: Ad) -> int:
        value: Any = evaluate(expr, job, None, self._env)
        if type(value) in NUMBER_TYPES and 0 <= value < 2**53:
            return math.ceil(value)  # type: ignore[no-any-return]
        what = f"{DrawnBehaviour._fields[index]} of job {job.expr('clusterid')}.{job.expr('procid')}"
        raise InputError(f"the {what} must be a number that is not negative, but it is {unparse(value)[:80]}")


class DrawnProcess:
    """Plays a DrawnBehaviour on the pool's clock. A job makes no progress once it has been told to go."""

    __slots__ = ("_behaviour", "_ends", "_starter", "left")

    def __init__(self, starter: Starter, behaviour: DrawnBehaviour) -> None:
        self._starter, self._behaviour = starter, behaviour
        self._ends: float = math.inf
        self.left = 0  # seconds of running that it still needs, while it is suspended

    def __str__(self) -> str:
        return str(self._starter)

    def start(self) -> None:
        starter, behaviour = self._starter, self._behaviour
        if behaviour.hold is None or behaviour.hold.code != TRANSFER_INPUT_ERROR:
            starter.started()
        self.exit_in(behaviour.runtime)
        if behaviour.memory:
            time = starter.loop.now + min(behaviour.runtime, starter.first_report)
            starter.loop.call(time, COMMAND, DrawnProcess._report, self)

    def exit_in(self, seconds: int) -> None:
        loop = self._starter.loop
        self._ends = time = loop.now + seconds
        loop.call(time, EXIT, DrawnProcess._exit, self)

    def _exit(self) -> None:
        if self._ends == self._starter.loop.now:
            self._ends = math.inf
            self._starter.ended(self._behaviour.exit_code, self._behaviour.hold)

    def _report(self) -> None:
        if self._starter.process is self:
            self._starter.uses(self._behaviour.memory)

    def suspend(self, is_suspended: bool) -> None:
        if self._starter.cause:
            return
        if is_suspended:
            self.left, self._ends = int(self._ends - self._starter.loop.now), math.inf
        else:
            self.exit_in(self.left)

    def vacate(self, grace: float) -> None:
        seconds = int(min(self._behaviour.vacate_delay, grace))
        if self._starter.cause is None or self._starter.loop.now + seconds < self._ends:
            self.exit_in(seconds)

    def kill(self) -> None:
        self._ends = math.inf
