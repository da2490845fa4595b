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
        knobs = {
            key: config.expr(f"MODIFY_REQUEST_EXPR_{key}")
            for key in ("requestcpus", "requestdisk", "requestmemory")
        }
        self.modify = {key: expr for key, expr in knobs.items() if expr is not None}
        consumed = own(*[f"consumption{key}" for key in self.resources])
        requests = own(*[f"request{key}" for key in self.resources])
        self.question = Question(self.carvings, consumed, [*self.modify.values(), *requests])

    def carvings(self, slot: Ad, job: Ad, env: Env) -> list[Carving]:
        """What to try, in order. If the rounded requests do not fit, all rounding is dropped."""
        rounded: Attributes = {}
        for key, expr in self.modify.items():
            value = evaluate(expr, with_requests(job, rounded), slot, env)
            if type(value) in NUMBER_TYPES:
                rounded[key] = as_int(value)
        tries = [rounded] if self.must_modify or not rounded else [rounded, {}]
        sizes = [self._size(slot, with_requests(job, requests), env) for requests in tries]
        return [Carving(requests, size) for requests, size in zip(tries, sizes, strict=True) if size]

    def _size(self, slot: Ad, job: Ad, env: Env) -> Size | None:
        if "consumptioncpus" in slot:
            consumed = [as_float(attribute(slot, f"consumption{key}", job, env)) for key in self.resources]
            amounts = [math.ceil(amount) if math.isfinite(amount) else -1 for amount in consumed]
        else:
            defaults = [1, -1, -1] + [0] * (len(self.resources) - len(STANDARD))
            values = [attribute(job, f"request{key}", slot, env) for key in self.resources]
            amounts = [as_int(value, default) for value, default in zip(values, defaults, strict=True)]
        if min(amounts) < 0 or not (amounts[0] or "consumptioncpus" in slot):
            return None
        return Size.of([max(1, amounts[0]), max(1, amounts[1]), *amounts[2:]])


def with_requests(job: Ad, requests: Attributes) -> Ad:
    return Ad(job.attrs | requests, job.base, job.names)
