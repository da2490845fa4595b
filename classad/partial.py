"""Partial evaluation: an expression with what one ad knows filled in.

`partial` keeps the value whatever the target and the time turn out to be. `flatten` is HTCondor's
version, which also reorders and drops operands, and so may not.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Final, NamedTuple, NoReturn

from classad import scope
from classad.ad import Ad, as_expr
from classad.compile import compiled
from classad.evaluate import Abandoned, Env, evaluate
from classad.functions import lookup
from classad.limits import MAX_REFERENCE_DEPTH, MAX_STEPS, with_room
from classad.operators import BINARY, truth
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, map_children, unwrap
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, ListValue, Value, fold

MAX_INLINED: Final = 2_000  # parts of an attribute's expression; a larger one stays a name
MAX_GROWTH: Final = 50_000  # parts that writing attributes out may add in all
_MAX_INLINE_DEPTH: Final = 100
_MAX_WASTED_STEPS: Final = 25_000  # on parts that turned out to be open; after these, no more are tried
_COMPARISONS: Final = frozenset({"==", "!=", "=?=", "=!=", "<", "<=", ">", ">="})
_REGROUPED: Final = frozenset({"+", "*", "&", "|", "^", "&&", "||"})


def partial(expr: Expr, my: Ad, target: Ad | None, env: Env) -> Expr:
    """An expression that has the same value in `my`, at any time and, if none is given, against any target.

    Parts that need only the ads given become values, and the other attributes of `my` are written out.
    """
    return with_room(lambda: _partial(expr, my, target, env))


def _partial(expr: Expr, my: Ad, target: Ad | None, env: Env) -> Expr:
    filler = _Filler(my, target, env, inline=True)
    filled = filler.fill(expr)
    if filler.size(filled) > filler.size(expr) + MAX_GROWTH:
        return _Filler(my, target, env, inline=False).fill(expr)
    return filled


class _NotKnown(Exception):
    """The evaluation asked for something that is left open."""


def _not_known(*arguments: object) -> NoReturn:
    raise _NotKnown


class _OpenAttributes(dict[str, Expr]):
    get = __getitem__ = __contains__ = __iter__ = __len__ = items = keys = values = _not_known


class _OpenEnv(Env):
    """Its clock cannot be read, and no random number can be drawn."""

    now = property(_not_known, lambda self, value: None)
    draws = property(lambda self: 0, lambda self, count: count and _not_known())


class _Filler:
    """Runs the ordinary evaluator on each part. A part that touches what is left open stays."""

    def __init__(self, my: Ad, target: Ad | None, env: Env, inline: bool) -> None:
        self.my = my
        self.inline = inline
        self.target = Ad(_OpenAttributes()) if target is None else target
        self.env = _OpenEnv(zone=env.zone, user_maps=env.user_maps)
        self.steps = self.wasted = 0
        self.filled: dict[Node, Expr] = {}
        self.sizes: dict[Node, int] = {}
        self.inlining: list[str] = []

    def fill(self, expr: Expr) -> Expr:
        if not isinstance(expr, Node):
            return expr
        if expr not in self.filled:
            value = self._known(expr)
            self.filled[expr] = self._residue(expr) if value is None else value
        return self.filled[expr]

    def _known(self, node: Node) -> Expr | None:
        if self.steps > MAX_STEPS or self.wasted > _MAX_WASTED_STEPS:
            return None
        self.env.steps = 0
        try:
            value: Any = compiled(node)(self.my, self.target, self.env)
        except (_NotKnown, Abandoned, RecursionError):  # a cycle is not a value: `isError` cannot see it
            self.wasted += self.env.steps
            return None
        finally:
            self.steps += self.env.steps + node.height
        if type(value) is ListValue and all(type(item) in LITERAL_TYPES for item in value.items):
            return as_expr(value)
        return value if type(value) in LITERAL_TYPES else None

    def _residue(self, node: Node) -> Expr:
        match node:
            case nodes.Reference(name):
                return self._inlined(node, fold(name))
            case nodes.Select(nodes.Reference(word) as base, name) if nodes.scope_of(base) == "my":
                return node if fold(word) in self.my else self._inlined(node, fold(name))
            case (
                nodes.Select() | nodes.List() | nodes.Record()
            ):  # they can be printed, or have their own scope
                return node
            case nodes.Logical(operator, operands):
                return self._chain(operator, operands)
            case nodes.Conditional(test, then, otherwise):
                return self._choice(node, test, then, otherwise)
            case nodes.Call(name, (test, then, otherwise)) if fold(name) == "ifthenelse":
                return self._choice(node, test, then, otherwise)
            case nodes.Call(name) if (function := lookup(name)) and function.takes == "nodes":
                return node
            case nodes.Elvis(first, fallback) if self.fill(first) is UNDEFINED:
                return self.fill(fallback)
            case nodes.Parentheses(inner) if type(self.fill(inner)) is nodes.Parentheses:
                return self.fill(inner)
        return map_children(node, self.fill)

    def _inlined(self, reference: Node, key: str) -> Expr:
        definition = self.my.expr(key)
        if not self.inline or definition is None or type(definition) is nodes.Record:
            return reference
        if key in self.inlining or len(self.inlining) > _MAX_INLINE_DEPTH:
            return reference
        self.inlining.append(key)
        filled = self.fill(definition)
        self.inlining.pop()
        return filled if self.size(filled) <= MAX_INLINED else reference

    def size(self, expr: Expr) -> int:
        if not isinstance(expr, Node):
            return 1
        if expr not in self.sizes:
            self.sizes[expr] = 1 + sum([self.size(child) for child in nodes.children(expr)])
        return self.sizes[expr]

    def _choice(self, node: Node, test: Expr, then: Expr, otherwise: Expr) -> Expr:
        chosen = self.fill(test)
        if isinstance(chosen, Node) or type(truth(chosen)) is not bool:
            return map_children(node, self.fill)
        return self.fill(then if chosen else otherwise)

    def _chain(self, operator: str, operands: Sequence[Expr]) -> Expr:
        neutral = operator == "&&"
        kept: list[Expr] = []
        for operand in operands:
            part = self.fill(operand)
            known = None if isinstance(part, Node) else truth(part)
            if known is not neutral:
                kept.append(part)
                if known not in (None, UNDEFINED):
                    break
        if len(kept) == 1 and _is_a_test(kept[0]):
            return kept[0]
        # `true && x` is not `x`: the operator turns a number into a boolean, and a string into error.
        return nodes.Logical(operator, (*[neutral] * (2 - len(kept)), *kept))


def _is_a_test(expr: Expr) -> bool:
    match unwrap(expr):
        case nodes.Logical() | nodes.Unary("!"):
            return True
        case nodes.Binary(operator):
            return operator in _COMPARISONS
    return False


def flatten(expr: Expr, ad: Ad, env: Env) -> Expr | Value:
    """What `ClassAd.flatten` gives in HTCondor's bindings: a value, or a Node if something stays open."""
    try:
        return with_room(lambda: _Flattener(env).flatten(expr, ad))  # type: ignore[no-any-return]
    except (Abandoned, RecursionError):
        return ERROR


class _Group(NamedTuple):
    """Operands of one operator: the known ones as one value, which HTCondor puts first, and the rest."""

    operator: str
    value: Any  # None if there is none
    trees: list[Expr]

    def closed(self) -> Any:
        parts = self.trees if self.value is None else [as_expr(self.value), *self.trees]
        if not self.trees:
            return self.value
        if len(parts) > 1 and self.operator in ("&&", "||"):
            return nodes.Logical(self.operator, tuple(parts))
        return reduce(lambda left, right: nodes.Binary(self.operator, left, right), parts)

    @property
    def mixed(self) -> bool:
        return self.value is not None and bool(self.trees)


class _Flattener:
    def __init__(self, env: Env) -> None:
        self.env = env
        self.attributes: dict[tuple[Expr, int], Any] = {}
        self.depth = 0

    def flatten(self, expr: Any, ad: Ad) -> Any:
        match expr:
            case _ if not isinstance(expr, Node):
                return expr
            case nodes.Reference() | nodes.Absolute() | nodes.Select():
                return self._reference(expr, ad)
            case nodes.Logical(operator) | nodes.Binary(operator) if operator in _REGROUPED:
                return self._group(expr, ad).closed()
            case nodes.Record():
                inside = Ad.of(dict(zip(expr.names, expr.values, strict=True)))
                return map_children(expr, lambda child: as_expr(self.flatten(child, inside)))
            case nodes.Call(name) if lookup(name) is None:
                return ERROR
            case nodes.Conditional(test, then, otherwise):
                chosen = self.flatten(test, ad)
                if chosen is UNDEFINED or isinstance(chosen, Node):
                    arms = [as_expr(self.flatten(arm, ad)) for arm in (then, otherwise)]
                    return nodes.Conditional(test if chosen is UNDEFINED else chosen, *arms)
                return ERROR if truth(chosen) is ERROR else self.flatten(then if chosen else otherwise, ad)
        parts = [self.flatten(child, ad) for child in nodes.children(expr)]
        written = map(as_expr, parts)
        rebuilt = map_children(expr, lambda child: next(written))
        if type(expr) is nodes.List or any(isinstance(part, Node) for part in parts):
            return rebuilt
        return evaluate(expr if type(expr) is nodes.Call else rebuilt, ad, None, self.env)

    def _reference(self, node: nodes.Reference | nodes.Absolute | nodes.Select, ad: Ad) -> Any:
        """An attribute is replaced only by a value, never by its expression."""
        owner: Value = ad.root if type(node) is nodes.Absolute else ad
        if type(node) is nodes.Select:
            owner = evaluate(node.base, ad, None, self.env)
        if not isinstance(owner, Ad):
            return node if owner is UNDEFINED or type(owner) is ListValue else ERROR
        place = scope.locate(fold(node.name), owner, None, self.env)
        if place is None:
            return self.env.now if fold(node.name) == "currenttime" else node
        definition, home, _ = place
        if isinstance(definition, nodes.Record | Ad):
            return node
        key = (definition, id(home.attrs))
        if isinstance(definition, Node) and key not in self.attributes:
            self.depth += 1
            if self.depth > MAX_REFERENCE_DEPTH:
                raise Abandoned
            self.attributes[key] = (self.flatten(definition, home), home)  # the ad keeps its id in use
            self.depth -= 1
        value = self.attributes[key][0] if isinstance(definition, Node) else definition
        return node if isinstance(value, Node) else value

    def _group(self, expr: Any, ad: Ad) -> _Group:
        if type(expr) not in (nodes.Binary, nodes.Logical) or expr.operator not in _REGROUPED:
            flat = self.flatten(expr, ad)
            return _Group("", None, [flat]) if isinstance(flat, Node) else _Group("", flat, [])
        groups = [self._group(child, ad) for child in nodes.children(expr)]
        return reduce(lambda left, right: _combine(expr.operator, left, right), groups)


def _combine(operator: str, left: _Group, right: _Group) -> _Group:
    apply = BINARY[operator]
    if operator in ("&&", "||") and bool(left.trees) != bool(right.trees):
        # The open operand is taken for undefined.
        known, other = (right, left) if left.trees else (left, right)
        outcome = apply(known.value, UNDEFINED)
        if type(outcome) is bool:
            return _Group("", outcome, [])
        if truth(known.value) is True:
            return _Group("", None, [other.closed()])
        if truth(known.value) is False:
            left, right = (left, _Group("", False, [])) if left.trees else (_Group("", False, []), right)
    sides = (left, right)
    if any(side.mixed for side in sides) and not any(
        side.mixed and side.operator == operator for side in sides
    ):
        return _Group(operator, None, [as_expr(side.closed()) for side in sides])
    left, right = [
        _Group("", None, [side.closed()]) if side.trees and side.operator != operator else side
        for side in sides
    ]
    values = [side.value for side in (left, right) if side.value is not None]
    left.trees.extend(right.trees)
    return _Group(operator, reduce(apply, values) if values else None, left.trees)
