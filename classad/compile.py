"""Trees to closures. `classad.evaluate` runs them.

Each builder gets its children's closures from `sub`, so that an observer can wrap every one of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from classad import scope
from classad.ad import Ad, spellings
from classad.operators import BINARY, UNARY, truth
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node, remember
from classad.values import ERROR, LITERAL_TYPES, UNDEFINED, ListValue, Value, fold

if TYPE_CHECKING:
    from classad.evaluate import Env

Code: TypeAlias = "Callable[[Ad, Ad | None, Env], Value]"
Compiler: TypeAlias = "Callable[[Expr], Code]"


def compiled(expr: Expr) -> Code:
    if not isinstance(expr, Node):
        return constant(expr)
    code = expr.code
    if code is None:
        code = build(expr, compiled)
        remember(expr, "code", code)
    return code


def build(node: Node, sub: Compiler) -> Code:
    return _BUILDERS[type(node)](node, sub)


def constant(value: Value) -> Code:
    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        return value

    run.constant = value  # type: ignore[attr-defined]
    return run


def constant_of(code: Code) -> Value | None:
    """The value of a closure that reads nothing."""
    return getattr(code, "constant", None)


def _reference(node: nodes.Reference, sub: Compiler) -> Code:
    key, find = fold(node.name), scope.find
    ordinary = scope.is_ordinary(key)

    def run(my: Ad, target: Ad | None, env: Env) -> Any:
        expr: Any = my.attrs.get(key)
        if expr is None:
            expr = my.base.get(key)
            if expr is None:
                nowhere_else = (
                    ordinary
                    and my.parent is None
                    and (
                        target is None
                        or not (key in target.attrs or key in target.base or target.parent is not None)
                    )
                )
                return UNDEFINED if nowhere_else else find(key, my, target, env, True)
        return expr if type(expr) in LITERAL_TYPES else env.follow(key, expr, my, target)

    return run


def _absolute(node: nodes.Absolute, sub: Compiler) -> Code:
    key = fold(node.name)

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        # In a match the outermost ad is HTCondor's hidden wrapper around the two.
        return scope.find(key, my.root, None, env) if target is None else UNDEFINED

    return run


def _select(node: nodes.Select, sub: Compiler) -> Code:
    key, base = fold(node.name), sub(node.base)

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        return scope.select(base(my, target, env), key, my, target, env)

    side = nodes.scope_of(node.base)
    if side is None:
        return run
    word = fold(node.base.name)  # type: ignore[union-attr]

    def run_in_a_match(my: Ad, target: Ad | None, env: Env) -> Any:
        """`MY.name` and `TARGET.name`, when the attribute is there and nothing hides the word."""
        ad, other = (my, target) if side == "my" else (target, my)
        if ad is None or my.parent is not None or word in my.attrs or word in my.base:
            return run(my, target, env)
        expr: Any = ad.attrs.get(key)
        if expr is None:
            expr = ad.base.get(key)
            if expr is None:
                return scope.find(key, ad, other, env)
        return expr if type(expr) in LITERAL_TYPES else env.follow(key, expr, ad, other)

    return run_in_a_match


def _subscript(node: nodes.Subscript, sub: Compiler) -> Code:
    base, index = sub(node.base), sub(node.index)
    return lambda my, target, env: scope.subscript(
        base(my, target, env), index(my, target, env), my, target, env
    )


def _unary(node: nodes.Unary, sub: Compiler) -> Code:
    apply, operand = UNARY[node.operator], sub(node.operand)
    if (known := constant_of(operand)) is not None:
        return constant(apply(known))
    return lambda my, target, env: apply(operand(my, target, env))


def _binary(node: nodes.Binary, sub: Compiler) -> Code:
    apply, left, right = BINARY[node.operator], sub(node.left), sub(node.right)
    known = constant_of(right)
    if known is None:
        return lambda my, target, env: apply(left(my, target, env), right(my, target, env))
    if (known_left := constant_of(left)) is not None:
        return constant(apply(known_left, known))
    return lambda my, target, env: apply(left(my, target, env), known)


def _logical(node: nodes.Logical, sub: Compiler) -> Code:
    apply, operands = BINARY[node.operator], [sub(operand) for operand in node.operands]
    decisive = node.operator == "||"
    neutral = not decisive

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        result: Value = neutral
        for operand in operands:
            value = operand(my, target, env)
            if value is neutral:
                continue
            if value is decisive:
                return value
            result = apply(result, value)
            if result is decisive or result is ERROR:
                break
        return result

    return run


def choice(test: Code, then: Code, otherwise: Code) -> Code:
    """`test ? then : otherwise`, which evaluates one branch only."""

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        chosen = test(my, target, env)
        if chosen is not True and chosen is not False:
            chosen = truth(chosen)
            if type(chosen) is not bool:
                return chosen
        return then(my, target, env) if chosen else otherwise(my, target, env)

    return run


def _elvis(node: nodes.Elvis, sub: Compiler) -> Code:
    first, fallback = sub(node.value), sub(node.fallback)

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        value = first(my, target, env)
        return fallback(my, target, env) if value is UNDEFINED else value

    return run


def _call(node: nodes.Call, sub: Compiler) -> Code:
    from classad.functions import compile_call  # the functions are loaded by the first call

    return compile_call(node, sub)


def _list(node: nodes.List, sub: Compiler) -> Code:
    items = node.items
    if node.height == 1:
        return constant(ListValue(items))
    return lambda my, target, env: ListValue(items, (my, target, env))


def _record(node: nodes.Record, sub: Compiler) -> Code:
    attrs = dict(zip(map(fold, node.names), node.values, strict=True))
    names = spellings(*node.names)
    return lambda my, target, env: Ad(attrs, names=names, parent=my)


_BUILDERS: Final[dict[type, Callable[[Any, Compiler], Code]]] = {
    nodes.Reference: _reference,
    nodes.Absolute: _absolute,
    nodes.Select: _select,
    nodes.Subscript: _subscript,
    nodes.Unary: _unary,
    nodes.Binary: _binary,
    nodes.Logical: _logical,
    nodes.Conditional: lambda node, sub: choice(sub(node.test), sub(node.then), sub(node.otherwise)),
    nodes.Elvis: _elvis,
    nodes.Parentheses: lambda node, sub: sub(node.inner),
    nodes.Call: _call,
    nodes.List: _list,
    nodes.Record: _record,
}
