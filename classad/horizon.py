"""The next instant at which a value can change with the clock alone, so that nothing has to poll.

This is the normal evaluation with an observer, which follows how each number moves with the time
and notes when a comparison that was evaluated can first turn.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeAlias

from classad.ad import Ad
from classad.compile import Code, build, constant
from classad.evaluate import Abandoned, Env, evaluate
from classad.fuse import entry
from classad.operators import BINARY
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.values import LITERAL_TYPES, NUMBER_TYPES, Value, fold

_MAX_STEPS: Final = 2_000
_MAX_SLOPE: Final = 2**20  # a steeper integer could wrap within a lifetime
_ROUNDING: Final = 1e-12  # of a real, relative to its size
_TIME: Final = nodes.Call("time", ())
_COMPARISONS: Final = frozenset({"<", "<=", ">", ">=", "==", "!=", "=?=", "=!="})
_TO_WHOLE: Final = frozenset({"int", "floor", "ceil", "ceiling", "round"})
_TYPE_TESTS: Final = frozenset({"isundefined", "iserror", "isinteger", "isreal", "isstring", "isboolean"})


class Trend(NamedTuple):
    """After `d` seconds a number has grown by `slope * d`, give or take `error`.

    For the first `steady` seconds it does not change at all.
    """

    slope: float
    error: float = 0
    steady: float = 1

    def scaled(self, factor: float) -> Trend:
        return Trend(self.slope * factor, self.error * abs(factor), self.steady)

    def plus(self, other: Trend) -> Trend:
        return Trend(self.slope + other.slope, self.error + other.error, min(self.steady, other.steady))

    def minus(self, other: Trend) -> Trend:
        return self if other is _STILL else self.plus(other.scaled(-1))

    def reaches_zero(self, value: float) -> float:
        """The fewest seconds after which a number that is `value` now can have another sign."""
        margin = abs(value) - self.error
        if margin <= 0:
            return self.steady
        if value * self.slope >= 0:
            return math.inf
        seconds = margin / abs(self.slope)
        return max(math.ceil(seconds), self.steady) if seconds < math.inf else math.inf


_STILL: Final = Trend(0, 0, math.inf)
_CLOCK: Final = Trend(1)
_Seen: TypeAlias = tuple[Any, Trend]


def start_of(expr: Expr | None) -> int | None:
    """The 12345 of `time() - 12345`, which is the form of a slot's clocks."""
    if type(expr) is nodes.Binary and expr.left is _TIME and expr.operator == "-" and type(expr.right) is int:
        return expr.right
    return None


class _Watcher(Env):
    def __init__(self, env: Env) -> None:
        self.zone, self.user_maps, self.start = env.zone, env.user_maps, env.now
        self.steps = self.draws = 0
        self._active, self._finished = {}, {}
        self.safe = math.inf  # seconds for which every branch taken stays the same
        self.seen: list[_Seen] = []  # the parts evaluated so far by the node being evaluated
        self.read_clock = False  # by that node itself
        self.clock_reads = 0
        self.is_trying = False  # whether a part is being evaluated unwatched

    @property
    def now(self) -> int:  # type: ignore[override]
        self.read_clock = True
        self.clock_reads += 1
        return self.start

    def draw(self) -> Any:
        raise Abandoned("random")

    def follow(self, key: str, node: Node, my: Ad, target: Ad | None) -> Value:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise Abandoned("too long")
        if (start := start_of(node)) is not None:  # new for each job, so not worth compiling
            age = BINARY["-"](self.start, start)
            self.clock_reads += 1
            self.seen.append((age, _checked(age, _CLOCK, self)))
            return age
        return (node.entry or entry(node) if self.is_trying else _watched(node))(my, target, self)

    def holds_for(self, seconds: float) -> Trend:
        if seconds < self.safe:
            self.safe = seconds
        return _STILL


def horizon(expr: Expr, my: Ad, target: Ad | None, env: Env) -> float:
    """The first whole second after `env.now` at which the value may differ if no ad changes, or infinity."""
    return env.now + watch(expr, my, target, env)[1]


def timed_value(expr: Expr, my: Ad, target: Ad | None, env: Env) -> tuple[Value, float]:
    """The expression's value, and for how many seconds that is sure to last, from one evaluation."""
    value, lasts = watch(expr, my, target, env)
    return evaluate(expr, my, target, env) if value is None else value, lasts


def watch(expr: Expr, my: Ad, target: Ad | None, env: Env) -> tuple[Value | None, float]:
    """`timed_value` that draws no random number.

    There is no value if it is random, too long to follow, or a list that would go on using the watcher.
    """
    if not isinstance(expr, Node):
        return expr, math.inf
    watcher = _Watcher(env)
    try:
        value = _watched(expr)(my, target, watcher)
    except (Abandoned, RecursionError):
        return None, 1
    return value if type(value) in LITERAL_TYPES else None, min(watcher.safe, watcher.seen[-1][1].steady)


@lru_cache(maxsize=4096)
def _watched(node: Node) -> Code:
    """Most parts never reach the clock. One that did not the last time is first tried unwatched."""
    if type(node) is nodes.Parentheses and isinstance(node.inner, Node):
        return _watched(node.inner)
    code, moved = build(node, _watched_part), _is_the_time(node)

    def run(my: Ad, target: Ad | None, watcher: Any) -> Value:
        nonlocal moved
        siblings, read_before, reads = watcher.seen, watcher.read_clock, watcher.clock_reads
        if not moved:
            watcher.is_trying, watcher.seen, steps = True, [], watcher.steps
            value = (node.entry or entry(node))(my, target, watcher)
            watcher.is_trying, watcher.seen = False, siblings
            if watcher.clock_reads == reads:
                siblings.append((value, _STILL))
                return value
            watcher.steps = steps
        parts = watcher.seen = list[_Seen]()
        watcher.read_clock = False
        value = code(my, target, watcher)
        moved, trend = watcher.clock_reads != reads, _STILL
        if watcher.read_clock:
            trend = _CLOCK if _is_the_time(node) else watcher.holds_for(1)
        else:
            for _, moving in parts:
                if moving is not _STILL:
                    trend = _checked(value, _trend(node, value, parts, watcher), watcher)
                    break
        siblings.append((value, trend))
        watcher.seen, watcher.read_clock = siblings, read_before
        return value

    return run


def _watched_part(expr: Expr) -> Code:
    if isinstance(expr, Node):
        return _watched(expr)
    literal = constant(expr)

    def run(my: Ad, target: Ad | None, watcher: Any) -> Value:
        watcher.seen.append((expr, _STILL))
        return literal(my, target, watcher)

    return run


def _is_the_time(node: Node) -> bool:
    if type(node) is nodes.Call:
        return fold(node.name) == "time"
    return isinstance(node, nodes.Reference | nodes.Select) and fold(node.name) == "currenttime"


def _checked(value: Any, trend: Trend, watcher: _Watcher) -> Trend:
    """Keep a trend only for a number of ordinary size, and allow for the rounding of reals."""
    if trend is _STILL:
        return trend
    if type(value) not in (int, float) or not abs(value) < 2**53 or not abs(trend.slope) < _MAX_SLOPE:
        return watcher.holds_for(trend.steady)
    if type(value) is int:
        return trend
    return Trend(trend.slope, trend.error + _ROUNDING * (abs(value) + abs(trend.slope) * 2**32), trend.steady)


def _trend(node: Node, value: Any, parts: list[_Seen], watcher: _Watcher) -> Trend:
    """How a node's value moves, given that some of its parts do."""
    if type(node) is nodes.Binary:
        return _binary(node.operator, value, parts[0], parts[1], watcher)
    kind = type(node)
    name = fold(node.name) if type(node) is nodes.Call else ""
    last, trend = parts[-1]
    if kind in (nodes.Parentheses, nodes.Reference, nodes.Select, nodes.Elvis) and value is last:
        return trend
    if kind is nodes.Conditional or name == "ifthenelse":
        watcher.holds_for(parts[0][1].reaches_zero(parts[0][0]) if parts[0][1] is not _STILL else math.inf)
        return trend
    if type(node) is nodes.Unary and node.operator in "+-":
        return trend.scaled(-1 if node.operator == "-" else 1)
    if type(node) is nodes.Logical or (type(node) is nodes.Unary and node.operator == "!"):
        return watcher.holds_for(
            min(moves.reaches_zero(part) for part, moves in parts if moves is not _STILL)
        )
    if name in _TYPE_TESTS:
        return _STILL
    if name == "real" or name in _TO_WHOLE:
        return trend._replace(error=trend.error + (2 if name != "real" and type(last) is float else 0))
    return watcher.holds_for(min(moves.steady for _, moves in parts))


def _binary(operator: str, value: Any, first: _Seen, second: _Seen, watcher: _Watcher) -> Trend:
    (left, left_trend), (right, right_trend) = first, second
    steady = min(left_trend.steady, right_trend.steady)
    if type(left) not in NUMBER_TYPES or type(right) not in NUMBER_TYPES:
        # A number never suits such an operand, unless that is a relative time.
        return watcher.holds_for(steady if value and operator in "*/" else math.inf)
    if not (math.isfinite(left) and math.isfinite(right)):
        return watcher.holds_for(steady)
    if operator == "+":
        return left_trend.plus(right_trend)
    if operator == "-":
        return left_trend.minus(right_trend)
    if operator in _COMPARISONS:
        return watcher.holds_for(_turns(operator, value, left, right, left_trend.minus(right_trend)))
    if operator == "*" and _STILL in (left_trend, right_trend):
        return left_trend.scaled(right) if right_trend is _STILL else right_trend.scaled(left)
    if operator == "/" and right_trend is _STILL and right and type(value) is float:
        return left_trend.scaled(1 / right)
    if operator in ("/", "%") and right_trend is _STILL and type(value) is int and left >= 0 and right > 0:
        return _whole_division(operator, left, left_trend, right, watcher)
    return watcher.holds_for(steady)


def _turns(operator: str, outcome: Value, left: float, right: float, gap: Trend) -> float:
    """The seconds until a comparison can give another outcome."""
    seconds = gap.reaches_zero(left - right)
    level_then = not gap.error and left - right + gap.slope * seconds == 0
    if gap.error or not gap.slope:
        return seconds
    # Exact, so the answer need not be a second early, nor repeat after the turn.
    compare = BINARY[operator]
    if left == right:
        return math.inf if operator[0] in "<>" and compare(gap.slope, 0) is outcome else seconds
    return seconds + 1 if level_then and operator[0] in "<>" and compare(0, 0) is outcome else seconds


def _whole_division(operator: str, left: int, trend: Trend, divisor: int, watcher: _Watcher) -> Trend:
    """`time() / 60` climbs in steps, and `time() % 86400` climbs until it starts again."""
    rest = left % divisor
    # The quotient is the same while the rest stays between -1 and the divisor.
    same_quotient = min(trend.reaches_zero(rest + 1), trend.reaches_zero(rest - divisor))
    if operator == "%":
        watcher.holds_for(same_quotient)
        return trend
    watcher.holds_for(trend.reaches_zero(left + 1))
    return Trend(trend.slope / divisor, trend.error / divisor + 1, same_quotient)
