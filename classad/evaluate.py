"""Running an expression: the clock and random numbers that it sees, and the guard against cycles."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, Final

from classad.ad import Ad
from classad.compile import Code, compiled
from classad.fuse import entry
from classad.limits import MAX_REFERENCE_DEPTH, MAX_STEPS, make_room, with_room
from classad.syntax.nodes import Expr, Node
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, Value

if TYPE_CHECKING:
    from random import Random

    from classad.functions.users import UserMap

# Nearly every evaluation ends within this many steps, and so pays nothing for the guard.
QUICK_STEPS: Final = 64
_DEEP: Final = 30  # references inside one another
_TOO_MANY_STEPS: Final = f"more than {MAX_STEPS:,} evaluation steps"


class Abandoned(Exception):
    """The whole evaluation is error, for this reason."""


class Env:
    """What evaluations take from outside their ads. Its owner moves `now`; one thread uses it."""

    def __init__(
        self,
        now: int = 0,
        seed: int | str | None = 0,
        zone: tzinfo | None = UTC,
        user_maps: Mapping[str, UserMap] | None = None,
    ) -> None:
        self.now = now
        self.seed = seed
        self.zone = zone  # None is the host's
        self.user_maps = user_maps or {}  # by name, for userMap()
        self.steps = 0
        self.draws = 0
        self._random: Random | None = None
        self.failure = ""  # why the latest abandoned evaluation was error
        self._active: dict[Hashable, str] = {}
        self._finished: dict[Hashable, tuple[Value, Ad, Ad | None]] = {}

    def draw(self) -> Random:
        """The source of random numbers. Ask for it again for each one."""
        self.draws += 1
        if self._random is None:
            import random  # few evaluations need it

            self._random = random.Random(self.seed)
        return self._random

    def code(self, node: Node) -> Code:
        """The closure that runs after the quick steps. An observer overrides this."""
        return compiled(node)

    def follow(self, key: str, node: Node, my: Ad, target: Ad | None) -> Value:
        """Evaluate an expression that another one has led to: an attribute, a list member, `eval`'s text."""
        self.steps = steps = self.steps + 1
        if steps <= QUICK_STEPS:
            return (node.entry or entry(node))(my, target, self)
        if steps == QUICK_STEPS + 1:
            self._start_guard()
        return self._follow_with_care(key, node, my, target)

    def spend(self, steps: int) -> None:
        """Count heavy work, such as building a long string, against the evaluation's steps."""
        if self.steps <= QUICK_STEPS:
            self._start_guard()
            self.steps = QUICK_STEPS + 1
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Abandoned(_TOO_MANY_STEPS)

    def _start_guard(self) -> None:
        self._active.clear()
        self._finished.clear()

    def _follow_with_care(self, key: str, node: Node, my: Ad, target: Ad | None) -> Value:
        """Notice a cycle, and evaluate each attribute once, lest `a2 = a1 + a1` double the work."""
        place = (node, id(target), type(my), *_scope_ids(my))
        if place in self._finished:
            return self._finished[place][0]
        active = self._active
        if place in active:
            names = list(active.values())[list(active).index(place) :]
            first = names.index(min(names))
            raise Abandoned("a cycle of references: " + " -> ".join(names[first:] + names[: first + 1]))
        if len(active) >= MAX_REFERENCE_DEPTH:
            raise Abandoned(f"a chain of more than {MAX_REFERENCE_DEPTH:,} references")
        if self.steps > MAX_STEPS:
            raise Abandoned(_TOO_MANY_STEPS)
        if len(active) == _DEEP:
            make_room()
        active[place], draws = my.spelling(key), self.draws
        value = self.code(node)(my, target, self)
        del active[place]
        if draws == self.draws:
            self._finished[place] = (value, my, target)  # holding the ads keeps their ids in use
        return value


def _scope_ids(ad: Ad | None) -> list[int]:
    """A nested ad is made anew by each evaluation, but around the same dictionary."""
    ids = []
    while ad is not None:
        ids.append(id(ad.attrs))
        ad = ad.parent
    return ids


def evaluate(expr: Expr, my: Ad, target: Ad | None, env: Env) -> Value:
    """The value of an expression. Code that runs inside an evaluation calls `env.follow` instead."""
    node: Any = expr
    if type(node) in LITERAL_TYPES:
        return node  # type: ignore[no-any-return]
    env.steps = 0
    try:
        return (node.entry or entry(node))(my, target, env)
    except Abandoned as reason:
        env.failure = str(reason)
        return ERROR
    except RecursionError:
        return guarded(compiled(node), my, target, env)


def guarded(code: Code, my: Ad, target: Ad | None, env: Env) -> Value:
    """Run a closure with the guard on from its first step."""

    def run() -> Value:
        env.steps = QUICK_STEPS
        return code(my, target, env)

    try:
        return with_room(run)
    except Abandoned as reason:
        env.failure = str(reason)
    except RecursionError:
        env.failure = "references and operators nested too deeply"
    return ERROR


def attribute(ad: Ad, key: str, target: Ad | None, env: Env) -> Value:
    """The value of one of the ad's own attributes, or undefined."""
    expr: Any = ad.attrs.get(key)
    if expr is None:
        expr = ad.base.get(key, UNDEFINED)
    return expr if type(expr) in LITERAL_TYPES else evaluate(expr, ad, target, env)
