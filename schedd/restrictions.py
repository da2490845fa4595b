"""The schedd's own conditions on a job that would take a slot: its user's `MaxJobsRunning`, and
`START_VANILLA_UNIVERSE`, which reads `JOB.`, `SLOT.`, `OWNER.` and `SCHEDD.` attributes.

Both are tested as the job is offered, as a match arrives, and again as the job starts.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Final

from classad.ad import EMPTY, Ad, as_expr
from classad.evaluate import attribute, evaluate
from classad.memo import LiveAd, keep
from classad.partial import partial
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.values import NUMBER_TYPES, UNDEFINED, fold, identity
from classad.vocabulary import HELD, IDLE, RUNNING
from schedd.job import Job
from schedd.jobs import Jobs
from schedd.queue import JobRange, Queue
from schedd.transforms.rules import rescoped

if TYPE_CHECKING:
    from classad.config import Config

_KNOWN: Final = ("job", "owner", "schedd")  # before there is a slot
_SWAPPED: Final = {"my": "TARGET", "target": "MY"}


class Restrictions:
    def __init__(self, config: Config, jobs: Jobs) -> None:
        self._jobs = jobs
        self.start = config.expr("START_VANILLA_UNIVERSE")
        self.apply = self.start is not None  # or some user has a limit
        self.schedd_ad = EMPTY  # as of the last count
        parts = nodes.walk(self.start) if self.start is not None else ()
        self._known = [part for part in parts if type(part) is nodes.Select and _scope(part) in _KNOWN]
        self.job_keys = frozenset(fold(part.name) for part in self._known if _scope(part) == "job")
        self._constraints: dict[Hashable, Expr] = {}  # by the values of `_known`

    def bear_on(self, queue: Queue) -> bool:
        return self.apply and (
            self.start is not None or any(user.max_running < math.inf for user in self._jobs.users_of[queue])
        )

    def leave_room(self, queue: Queue) -> bool:
        return any(user.room > 0 for user in self._jobs.users_of[queue])

    def constraint(self, job: Job) -> Expr:
        """START_VANILLA_UNIVERSE as the job would write it, with all but the slot filled in."""
        if self.start is None:
            return True
        env, counts = self._jobs.env, job.place.user.by_status
        owner = {"jobsrunning": counts[RUNNING], "jobsheld": counts[HELD], "jobsidle": counts[IDLE]}
        name = f"{job.facts.owner}@{self._jobs.domain}"
        ads = {"job": job.ad, "owner": Ad({"name": name, **owner}), "schedd": self.schedd_ad}
        values = {
            part: as_expr(attribute(ads[_scope(part)], fold(part.name), None, env)) for part in self._known
        }
        key = identity(tuple(values.values()))
        if key not in self._constraints:
            keep(self._constraints, key, partial(_filled(self.start, values), EMPTY, None, env))
        return self._constraints[key]

    def is_ruled_out(self, constraint: Expr) -> bool:
        """The schedd first tries it with no slot, so `SLOT.Name =?= "x"` keeps every job back."""
        value = evaluate(constraint, EMPTY, None, self._jobs.env)
        return type(value) in NUMBER_TYPES and not value

    def admits(self, job: Job, slot: LiveAd) -> bool:
        if job.place.user.room <= 0:
            return False
        constraint = self.constraint(job)
        return constraint is True or slot.form.holds(
            rescoped(constraint, _SWAPPED), slot.source, job, self._jobs.env
        )

    def candidates(self, queue: Queue, run: JobRange) -> Iterable[Job]:
        """The jobs of one request fare alike unless several users share their submitter's name."""
        return run.members if len(self._jobs.users_of[queue]) > 1 else islice(run.members, 1)


def _filled(expr: Expr, values: Mapping[nodes.Select, Expr]) -> Expr:
    """A bare name is found in none of the four ads."""
    if type(expr) is nodes.Select and expr in values:
        return values[expr]
    if type(expr) is nodes.Select and _scope(expr) == "slot":
        return nodes.Select(nodes.Reference("TARGET"), expr.name)
    if type(expr) is nodes.Reference and fold(expr.name) != "currenttime":
        return UNDEFINED
    return nodes.map_children(expr, lambda child: _filled(child, values))


def _scope(select: nodes.Select) -> str:
    return fold(select.base.name) if type(select.base) is nodes.Reference else ""
