"""A dynamic slot's size: a job's requests rounded by MODIFY_REQUEST_EXPR_*, or a consumption policy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from classad.ad import Ad, Attributes
from classad.evaluate import Env, attribute, evaluate
from classad.memo import Question, own
from classad.values import NUMBER_TYPES, as_float, as_int, fold
from startd.resources import STANDARD, Size

if TYPE_CHECKING:
    from classad.config import Config


class Carving(NamedTuple):
    """One way to serve a request: the job's requests as the startd then sees them, and the slot's size."""

    requests: Attributes
    size: Size


class Sizing:
    def __init__(self, config: Config, custom: Sequence[str]) -> None:
        self.must_modify = config.boolean("MUST_MODIFY_REQUEST_EXPRS")
        self.resources = [fold(name) for name in (*STANDARD, *custom)]
        defaults = [1, -1, -1] + [0] * len(custom)
        self._requests = [(f"request{key}", each) for key, each in zip(self.resources, defaults, strict=True)]
        knobs = {
            key: config.expr(f"MODIFY_REQUEST_EXPR_{key}")
            for key in ("requestcpus", "requestdisk", "requestmemory")
        }
        self.modify = {key: expr for key, expr in knobs.items() if expr is not None}
        consumed = own(*[f"consumption{key}" for key in self.resources])
        requests = own(*[key for key, _ in self._requests])
        self.question = Question(self.carvings, consumed, [*self.modify.values(), *requests])

    def carvings(self, slot: Ad, job: Ad, env: Env) -> list[Carving]:
        """What to try, in order. If the rounded requests do not fit, all rounding is dropped."""
        rounded: Attributes = {}
        modified = with_requests(job, rounded)
        for key, expr in self.modify.items():
            value = evaluate(expr, modified, slot, env)
            if type(value) in NUMBER_TYPES:
                rounded[key] = modified.attrs[key] = as_int(value)
        tries = [(rounded, modified)] if self.must_modify or not rounded else [(rounded, modified), ({}, job)]
        return [Carving(requests, size) for requests, ad in tries if (size := self._size(slot, ad, env))]

    def _size(self, slot: Ad, job: Ad, env: Env) -> Size | None:
        if consumes := "consumptioncpus" in slot:
            consumed = [as_float(attribute(slot, f"consumption{key}", job, env)) for key in self.resources]
            amounts = [math.ceil(amount) if math.isfinite(amount) else -1 for amount in consumed]
        else:
            amounts = [as_int(attribute(job, key, slot, env), default) for key, default in self._requests]
        if min(amounts) < 0 or not (amounts[0] or consumes):
            return None
        cpus, memory, disk, *custom = amounts
        return Size(cpus or 1, memory or 1, disk, tuple(custom))


def with_requests(job: Ad, requests: Attributes) -> Ad:
    return Ad(job.attrs | requests, job.base, job.names)
