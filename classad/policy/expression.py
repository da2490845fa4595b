"""An expression that is compiled once and then evaluated against a program's own ads."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from attrs import frozen

from classad.api.classad2 import AdLike, ClassAd, ExprTree, Value, given_expr, inner_ad, to_expr, to_python
from classad.api.errors import ClassAdTypeError, ClassAdValueError, unreadable
from classad.diagnostics import ClassAdParseError, Location
from classad.evaluate import Env, evaluate
from classad.references import reads, reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse, unparse_old
from classad.values import fold, is_true

if TYPE_CHECKING:
    from classad.explain import Explanation

Result: TypeAlias = bool | int | float | str | Value | datetime | list[Any] | ClassAd
Clock: TypeAlias = Callable[[], float]

PLAIN: Final = frozenset({bool, int, float, str})
_PLACEHOLDER: Final = r"""(?s)"(?>[^"\\]|\\.)*+"|'(?>[^'\\]|\\.)*+'|(\$\w+)"""


def inner_expr(expression: str | ExprTree | Policy) -> Expr:
    if isinstance(expression, Policy):
        return expression.inner
    if not isinstance(expression, str):
        if (tree := given_expr(expression)) is not None:
            return tree
        raise ClassAdTypeError(f"expected text, an ExprTree or a Policy, not {type(expression).__name__}")
    try:
        return parse(expression)
    except ClassAdParseError as error:
        raise unreadable(error) from None


@frozen
class Dependencies:
    """What a value can depend on. It may name more than one evaluation reads, but never less."""

    my: tuple[str, ...]
    target: tuple[str, ...]
    clock: bool
    random: bool
    complete: bool  # false if `eval` or a computed name could read any attribute


class Policy:
    """In a dict, a str is a string; wrap an expression in `ExprTree`. Threads can share a Policy."""

    def __init__(
        self,
        expression: str | ExprTree | Policy,
        *,
        clock: Clock = time.time,
        seed: int | None = None,
        location: Location | None = None,
    ) -> None:
        self.inner: Expr = inner_expr(expression)
        self.clock = clock
        self.seed = None if seed is None else int(seed)
        self.location = location  # where a configuration file defines it
        self._idle: list[Env] = []  # an evaluation borrows one, so no two threads share it

    def evaluate(
        self, my: AdLike | None = None, target: AdLike | None = None, *, now: float | None = None
    ) -> Result:
        """The value. `now` stands in for the clock in this call."""
        value: Any = self._run(evaluate, my, target, now)
        return value if type(value) in PLAIN else to_python(value)  # type: ignore[no-any-return]

    def holds(
        self, my: AdLike | None = None, target: AdLike | None = None, *, now: float | None = None
    ) -> bool:
        """Whether a daemon would act on it: the value is true, or a number other than zero."""
        value = self._run(evaluate, my, target, now)
        return value is True or is_true(value)

    def explain(
        self, my: AdLike | None = None, target: AdLike | None = None, *, now: float | None = None
    ) -> Explanation:
        """Each clause with its value, those that decided, and the cause of undefined or error."""
        from classad.explain import explain

        return self._run(functools.partial(explain, present=to_python), my, target, now)  # type: ignore[no-any-return]

    def _run(
        self, how: Callable[..., Any], my: AdLike | None, target: AdLike | None, now: float | None
    ) -> Any:
        if type(my) is ClassAd:
            mine = my.inner
        else:
            mine = inner_ad(self._needed(my) if target is None and type(my) is dict else my)
        try:
            env = self._idle.pop()
        except IndexError:
            env = Env(seed=self.seed, zone=None)
        env.now = int(self.clock() if now is None else now)
        result = how(self.inner, mine, None if target is None else inner_ad(target), env)
        self._idle.append(env)
        return result

    @functools.cached_property
    def _keys(self) -> frozenset[str] | None:
        found = reads(self.inner)
        keys = found.every | {"my", "self", "target", "other"}
        return None if found.unknown else frozenset(map(str.lower, keys))

    def _needed(self, ad: dict[str, Any]) -> dict[str, Any]:
        """Converting a dict costs more than evaluating, so take just what is read, if that is all plain."""
        keys = self._keys
        if keys is None:
            return ad
        part = {name: ad[name] for name in ad if type(name) is not str or name.lower() in keys}
        return part if PLAIN.issuperset(map(type, part.values())) else ad

    def reads(self, my: AdLike | None = None, target: AdLike | None = None) -> Dependencies:
        """The attributes that it needs from each side, following those that the given ads define."""
        ads = [inner_ad(my), inner_ad(target)]
        found = reads_through([self.inner], ads[0], None if target is None else ads[1])
        sources = [self.inner, *[ad.expr(key) for ad in ads for key in found.my | found.target]]
        spelt = {
            fold(part.name): part.name
            for source in reversed(sources)
            if source is not None
            for part in nodes.walk(source)
            if isinstance(part, nodes.Reference | nodes.Select | nodes.Absolute)
        }
        mine, theirs = [
            tuple(spelt.get(key, key) for key in sorted(keys)) for keys in (found.my, found.target)
        ]
        return Dependencies(mine, theirs, found.clock, found.random, not found.unknown)

    def partial(self, my: AdLike) -> Policy:
        """With what `my` knows filled in. In `my`, it keeps its value for any target and time."""
        from classad.partial import partial

        filled = partial(self.inner, inner_ad(my), None, Env(zone=None))
        return Policy(ExprTree.wrap(filled), clock=self.clock, seed=self.seed, location=self.location)

    @property
    def tree(self) -> ExprTree:
        return ExprTree.wrap(self.inner)

    def old_syntax(self) -> str:
        """The text for `-constraint` of HTCondor's tools, whose strings have no escapes but `\\"`."""
        for part in nodes.walk(self.inner):
            if type(part) is str and re.search(r'\\("|\Z)|[\r\n]', part):
                raise ClassAdValueError(f"the old syntax cannot hold the string {part!r} safely")
        return unparse_old(self.inner)

    def __str__(self) -> str:
        return unparse(self.inner)

    def __repr__(self) -> str:
        return f"Policy({str(self)!r})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}


def constraint(template: str, /, **given: object) -> Policy:
    """A policy in which each `$name` is a value. Values go into the parsed tree, so none is read as code."""
    marked = re.sub(_PLACEHOLDER, lambda found: f"'{found[1]}'" if found[1] else found[0], template)
    tree = inner_expr(marked)
    names = {part.name for part in nodes.walk(tree) if type(part) is nodes.Reference}
    wanted = {name[1:] for name in names if name.startswith("$")}
    for name in sorted(wanted ^ given.keys()):
        raise ClassAdValueError(
            f"no value is given for ${name}" if name in wanted else f"there is no ${name} outside quotes"
        )
    exprs = {
        f"${name}": to_expr(value.tree if isinstance(value, Policy) else value)
        for name, value in given.items()
    }

    def fill(expr: Expr) -> Expr:
        return exprs.get(expr.name, expr) if type(expr) is nodes.Reference else nodes.map_children(expr, fill)

    return Policy(ExprTree.wrap(fill(tree)))
