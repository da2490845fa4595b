"""Quantities that differ from job to job: a number, a ClassAd expression or a distribution."""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Final

from attrs import frozen

from classad.diagnostics import did_you_mean
from classad.syntax.nodes import Call, Expr, List, Subscript
from matchmaker.output import units
from matchmaker.scenario.values import READERS, KeyProblem, expression

if TYPE_CHECKING:
    from statistics import NormalDist

_QUANTILES: Final = 10_000
_HUGE: Final = 2.0**40


@cache
def _standard_normal() -> NormalDist:
    from statistics import NormalDist  # it takes 10 ms, and few scenarios need it

    return NormalDist()


def _normal(p: float) -> float:
    return _standard_normal().inv_cdf(p)


# Each distribution's keys, and its value at a probability between 0 and 1.
DISTRIBUTIONS: Final[dict[str, tuple[tuple[str, ...], Callable[..., float]]]] = {
    "uniform": (("min", "max"), lambda p, low, high: low - 0.5 + p * (high - low + 1)),
    "exponential": (("mean",), lambda p, mean: -mean * math.log1p(-p)),
    "normal": (("mean", "deviation"), lambda p, mean, deviation: mean + deviation * _normal(p)),
    "lognormal": (("median", "sigma"), lambda p, median, sigma: median * math.exp(sigma * _normal(p))),
    "weibull": (("scale", "shape"), lambda p, scale, shape: scale * (-math.log1p(-p)) ** (1 / shape)),
    "choice": (("values", "weights"), lambda p, values, sums: values[bisect(sums, p * sums[-1])]),
}


@frozen
class Distribution:
    quantile: Callable[..., float]
    arguments: tuple[Any, ...] = ()
    low: float = 0
    high: float = _HUGE

    def at(self, probability: float) -> float:
        return min(max(self.quantile(probability or 0.5, *self.arguments), self.low), self.high)


@lru_cache(maxsize=64)  # many submissions have one distribution
def _pick(distribution: Distribution) -> Expr:
    """A pick among evenly spaced quantiles, so that it draws from the job's own `random()`."""
    values = [round(distribution.at((index + 0.5) / _QUANTILES)) for index in range(_QUANTILES)]
    return Subscript(List(tuple(values)), Call("random", (_QUANTILES,)))


@frozen
class Quantity:
    """An expression that the pool evaluates once for each job, in the job's ad."""

    expr: Expr


class Duration(Quantity):
    __slots__ = ()


class Memory(Quantity):
    __slots__ = ()


_MEANT_AS_AMOUNT: Final = r"(?i)\d[\d.]*(?::[\d:]+| *[a-df-z][a-z]*)"  # "1:30:00" or "2 yrs", but not "1e3"


def _quantity(kind: type[Quantity], amount: Callable[[object], Any], given: object) -> Quantity:
    if isinstance(given, dict):
        return kind(_pick(_distribution(given, amount)))
    if not isinstance(given, str):
        return kind(amount(given))
    try:
        return kind(amount(given))
    except ValueError as wanted:
        if re.fullmatch(_MEANT_AS_AMOUNT, given):
            raise ValueError(f"{wanted}, or an expression") from None
    return kind(expression(given))


def _interval(given: object) -> Distribution:
    if isinstance(given, dict):
        return _distribution(given, units.seconds)
    fixed = units.seconds(given)
    return Distribution(lambda _: fixed)


def _distribution(table: dict[str, Any], amount: Callable[[object], Any]) -> Distribution:
    name = str(table.get("distribution"))
    if name not in DISTRIBUTIONS:
        raise KeyProblem("", f"distribution must be one of {', '.join(DISTRIBUTIONS)}")
    keys, quantile = DISTRIBUTIONS[name]
    known = (*keys, "min", "max", "distribution")
    for key in table:
        if key not in known:
            raise KeyProblem("", f"{name} has no key {key}{did_you_mean(key, known)}")
    if isinstance(table.get("values"), list):
        table = {"weights": [1] * len(table["values"]), **table}
    if not table.keys() >= set(keys):
        raise KeyProblem("", f"{name} needs {' and '.join(keys)}")
    read = {key: _parameter(key, given, amount) for key, given in table.items() if key != "distribution"}
    if len(read.get("values", ())) != len(read.get("weights", ())):
        raise KeyProblem("", "weights needs one number for each of the values")
    low, high = read.get("min", 0), read.get("max", _HUGE)
    if low > high:
        raise KeyProblem("", "min is above max")
    return Distribution(quantile, tuple([read[key] for key in keys]), low, high)


def _parameter(key: str, given: Any, amount: Callable[[object], Any]) -> Any:
    number: Callable[[object], Any] = READERS[float]
    try:
        if key in ("values", "weights") and not (isinstance(given, list) and given):
            raise ValueError("a list")
        if key == "values":
            return tuple(map(amount, given))
        if key == "weights":
            if min(map(number, given)) < 0 or sum(given) < 1e-9:
                raise ValueError("numbers that are not negative, and not all 0")
            return tuple(accumulate(given))
        if key in ("sigma", "shape"):
            if not 0.05 <= number(given) <= 50:
                raise ValueError("a number from 0.05 to 50")
            return given
        return amount(given)
    except ValueError as wanted:
        raise KeyProblem("", f"{key} must be {wanted}") from None


DRAW_READERS: Final[dict[Any, Callable[[object], object]]] = {
    Quantity: partial(_quantity, Quantity, READERS[int]),
    Duration: partial(_quantity, Duration, units.seconds),
    Memory: partial(_quantity, Memory, units.mebibytes),
    Distribution: _interval,
}
