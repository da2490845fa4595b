"""What an expression reads. Columns, autoclusters, caches and horizons all rest on this.

The answer may name more than an evaluation touches, never less. `unknown` means it could be anything.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, NamedTuple

from classad import scope
from classad.ad import Ad
from classad.diagnostics import ExpressionSyntaxError
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, remember, scope_of
from classad.syntax.parser import parse
from classad.values import LITERAL_TYPES, fold

_NONE: Final = frozenset[str]()
_WHOLE_AD: Final = (scope.SPECIAL | scope.TARGET_WORDS) - {"currenttime"}
_IN_CONTEXTS: Final = ("evalineachcontext", "countmatches")
_PASS_A_LIST_ON: Final = ("ifthenelse", "debug", "quantize", "usermap", *_IN_CONTEXTS)


class Reads(NamedTuple):
    """Keys of attributes, including those that turn out to be absent."""

    my: frozenset[str] = _NONE
    target: frozenset[str] = _NONE
    bare: frozenset[str] = _NONE  # mine if I have it, otherwise the target's
    selected: frozenset[str] = _NONE  # `x` of `nested.x`, which may be found in either ad
    clock: bool = False
    random: bool = False
    contexts: bool = False  # names are also looked up from inside nested ads, where MY and TARGET may swap
    unknown: bool = False
    inner: frozenset[str] = _NONE  # bare names that a nested ad answers, unless they move to another context

    @property
    def every(self) -> frozenset[str]:
        """All the keys. Any of them may be looked for in my ad, once a function has changed the context."""
        return self.my.union(self.target, self.bare, self.selected, self.inner)


_NOTHING: Final = Reads()
_ANYTHING: Final = Reads(unknown=True)


def union(parts: Iterable[Reads]) -> Reads:
    parts = [part for part in parts if part is not _NOTHING]
    if len(parts) < 2:
        return parts[0] if parts else _NOTHING
    my, target, bare, selected, *flags, inner = zip(*parts, strict=True)
    join = _NONE.union
    clock, random, contexts, unknown = map(any, flags)
    return Reads(
        join(*my), join(*target), join(*bare), join(*selected), clock, random, contexts, unknown, join(*inner)
    )


def reads(expr: Expr) -> Reads:
    """What the expression itself names, whatever those attributes go on to read."""
    if not isinstance(expr, Node):
        return _NOTHING
    found = expr.reads
    if found is None:
        found = _analyse(expr)
        remember(expr, "reads", found)
    return found


def is_constant(expr: Expr | None) -> bool:
    """Whether it is a literal, or made only of literals as `2 * 1024` is."""
    return not isinstance(expr, Node) or not any(reads(expr))


def _named(side: str, name: str) -> Reads:
    key = fold(name)
    return Reads(**{side: frozenset({key})}, clock=key == "currenttime", unknown=key in _WHOLE_AD)  # type: ignore[arg-type]


def _names(found: Reads) -> frozenset[str]:
    return found.my | found.target | found.bare | found.inner


def _parts(node: Node) -> list[Expr]:
    """The children, with the members in place of a list that is used on the spot."""
    parts = nodes.children(node)
    passes_on = type(node) is nodes.Call and fold(node.name) in _PASS_A_LIST_ON
    if passes_on or type(node) not in (nodes.Call, nodes.Subscript):
        return parts
    return [member for part in parts for member in (part.items if type(part) is nodes.List else [part])]


def _analyse(node: Node) -> Reads:
    match node:
        case nodes.Reference(name):
            return _named("bare", name)
        case nodes.Absolute(name):
            return _named("selected", name)
        case nodes.Select(base, name) | nodes.Subscript(base, str(name)):
            side = scope_of(base)
            return _named(side, name) if side else union([reads(base), _named("selected", name)])
    inside = union([reads(child) for child in _parts(node)])
    match node:
        case nodes.List() if inside is not _NOTHING:  # a function in either ad may evaluate the members there
            return inside._replace(selected=inside.selected | _names(inside))
        case nodes.Record(names):
            answered = inside.bare.intersection(map(fold, names))
            return inside._replace(bare=inside.bare - answered, inner=inside.inner | answered)
        case nodes.Call():
            return union([inside, _of_function(node)])
    return inside


def _of_function(call: nodes.Call) -> Reads:
    from classad.functions import BUILTINS, lookup

    name, function = fold(call.name), lookup(call.name)
    if name == "unresolved":
        return _ANYTHING
    if name == "eval":
        try:
            return reads(parse(call.arguments[0])) if call.height == 1 else _ANYTHING  # type: ignore[arg-type]
        except (ExpressionSyntaxError, IndexError, TypeError):
            return _NOTHING
    if function is not None and name not in BUILTINS:  # a program's own
        return Reads(clock=True, random=True, unknown=True)
    if function is None or not (function.clock or function.random or name in _IN_CONTEXTS):
        return _NOTHING
    clock = function.clock and not call.arguments  # absTime and formatTime read it only for want of one
    return Reads(clock=clock, random=function.random, contexts=name in _IN_CONTEXTS)


def reads_through(exprs: Iterable[Expr], my: Ad, target: Ad | None = None) -> Reads:
    """What evaluating in `my` may read from each ad, following attributes through the ads given.

    The result has only `my` and `target` keys. With no target, the keys that one would be asked for are
    listed and not followed.
    """
    ads = (my, target)
    keys = (set[str](), set[str]())
    met: list[Reads] = []
    pending = [(reads(expr), 0) for expr in exprs if type(expr) not in LITERAL_TYPES]
    both_sides = clock = random = unknown = False
    while pending:
        found, side = pending.pop()
        met.append(found)
        clock, random, unknown = clock or found.clock, random or found.random, unknown or found.unknown
        if found.contexts and not both_sides:
            both_sides = True
            pending += [(Reads(selected=_names(earlier)), 0) for earlier in met]
        own = ads[side]
        unanswered = found.bare if own is None else [key for key in found.bare if key not in own]
        either = found.selected | _names(found) if both_sides else found.selected
        mine = found.my.union(found.bare, either)
        theirs = found.target.union(unanswered, either)
        for owner, wanted in ((side, mine), (1 - side, theirs)):
            ad = ads[owner]
            for key in wanted - keys[owner]:
                keys[owner].add(key)
                if ad is not None and isinstance(expr := ad.expr(key), Node):
                    pending.append((reads(expr), owner))
    hidden = _hides_a_scope(my) or (target is not None and _hides_a_scope(target))
    return Reads(
        frozenset(keys[0]), frozenset(keys[1]), _NONE, _NONE, clock, random, both_sides, hidden or unknown
    )


def _hides_a_scope(ad: Ad) -> bool:
    return "my" in ad or "target" in ad or "self" in ad or "other" in ad
