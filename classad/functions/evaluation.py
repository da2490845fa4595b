"""Functions that steer evaluation, or look at an expression instead of its value."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from classad import scope
from classad.ad import EMPTY, Ad
from classad.compile import Code, Compiler, choice, constant
from classad.diagnostics import ExpressionSyntaxError
from classad.functions import pcre
from classad.functions.arguments import ANY, BadArgument, weight
from classad.functions.lists import members
from classad.functions.registry import BUILTINS, builtin
from classad.operators import refuse
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.syntax.parser import parse
from classad.syntax.printer import pretty, unparse
from classad.values import ERROR, UNDEFINED, ListValue, Value, as_literal, fold, is_true, to_bytes

if TYPE_CHECKING:
    from classad.evaluate import Env

_REFERENCES: Final = (nodes.Reference, nodes.Select, nodes.Absolute)
_FREE_TEXT: Final = 4_096  # the length up to which parsing costs `eval` no steps

_Locator: TypeAlias = "Callable[[Ad, Ad | None, Env], scope.Place]"


def _value(name: str, expr: Expr, my: Ad, target: Ad | None, env: Env) -> Value:
    return env.follow(name, expr, my, target) if isinstance(expr, Node) else expr


@builtin("ifThenElse", [], {'ifThenElse(2 > 1, "yes", 1 / 0)': '"yes"'}, takes="nodes")
def if_then_else(sub: Compiler, test: Expr, then: Expr, otherwise: Expr) -> Code:
    """`test ? then : otherwise`. Only the chosen branch is evaluated."""
    return choice(sub(test), sub(then), sub(otherwise))


@builtin("debug", [ANY], {"debug(1 + 1)": "2"})
def debug(value: Value) -> Value:
    """The value itself. HTCondor also logs how it was evaluated."""
    return value


@builtin("eval", [], {'[a = 2; b = eval(strcat("a", " * 3"))].b': "6"}, takes="nodes")
def evaluate_text(sub: Compiler, text: Expr) -> Code:
    """Parse the text as an expression, and evaluate that in place of the call. Undefined gives error."""
    source, to_text = sub(text), BUILTINS["string"].apply

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        written = source(my, target, env)
        if type(written) is not str and type(written := to_text(written)) is not str:
            return ERROR
        if len(written) > _FREE_TEXT:
            env.spend(len(written))
        try:
            expr = parse(written)
        except ExpressionSyntaxError:
            return ERROR
        return _value("eval", expr, my, target, env)

    return run


def _locator(sub: Compiler, reference: Expr) -> _Locator:
    """The expression that a reference names, or None, and the ad and target at which the search ended."""
    if not isinstance(reference, _REFERENCES):
        return lambda my, target, env: (None, my, target)
    key, bare = fold(reference.name), type(reference) is nodes.Reference
    base = sub(reference.base) if type(reference) is nodes.Select else None

    def locate(my: Ad, target: Ad | None, env: Env) -> scope.Place:
        start = base(my, target, env) if base else my if bare else my.root if target is None else EMPTY
        if not isinstance(start, Ad):
            return None, my, target
        other = scope.opposite(start, my, target)
        # In a match, a search that fails ends in HTCondor's hidden wrapper around the two ads.
        return scope.locate(key, start, other, env, bare) or (None, EMPTY if other else start.root, None)

    return locate


def _in_each_context(sub: Compiler, expr: Expr, ads: Expr, finish: Callable[[Value], Value]) -> Code:
    locate, contexts, written_out = _locator(sub, expr), sub(ads), type(ads) is nodes.List

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        # HTCondor looks for the list from wherever its search for the first argument ended.
        found, there, its_target = locate(my, target, env)
        listed = contexts(my, target, env) if written_out else contexts(there, its_target, env)
        if type(listed) is not ListValue:
            return finish(refuse(listed))
        listed, chosen = scope.opened(listed, there, its_target, env), expr if found is None else found
        results: list[Value] = []
        for ad in members(listed):
            if isinstance(ad, Ad):
                context = scope.Context(ad.attrs, ad.base, ad.names, ad.parent)
                results.append(_value("a context", chosen, context, scope.opposite(ad, my, target), env))
            else:
                results.append(refuse(ad))
        return finish(ListValue.of(results))

    return run


@builtin("evalInEachContext", [], {"evalInEachContext(n * 2, {[n = 1], [n = 4]})": "{2, 8}"}, takes="nodes")
def eval_in_each_context(sub: Compiler, expression: Expr, ads: Expr) -> Code:
    """The list of the expression's values in each of the ads. If the expression is the name of an attribute
    that exists, that attribute's expression is what is evaluated."""

    def as_literals(results: Value) -> Value:
        if type(results) is ListValue:
            return ListValue(tuple(map(as_literal, results.items)), results.scope)
        return results

    return _in_each_context(sub, expression, ads, as_literals)


@builtin(
    "countMatches",
    [],
    {
        "countMatches(Capability > 7, {[Capability = 6.1], [Capability = 8.0]})": "1",
        "countMatches(true, a)": "0",
    },
    takes="nodes",
)
def count_matches(sub: Compiler, expression: Expr, ads: Expr) -> Code:
    """How many of the values of `evalInEachContext` are true. An undefined list has none."""

    def count(results: Value) -> Value:
        if type(results) is ListValue:
            return sum(map(is_true, results.items))
        return 0 if results is UNDEFINED else ERROR

    return _in_each_context(sub, expression, ads, count)


@builtin("unparse", [], {"[a = b+1; text = unparse(a)].text": '"b + 1"'}, takes="nodes")
def unparse_attribute(sub: Compiler, attribute: Expr) -> Code:
    """The text of one of this ad's own attributes, named without `MY.`, or "" if it has none of that name."""
    if type(attribute) not in _REFERENCES:
        return constant(ERROR)
    key = fold(unparse(attribute))

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        expr = my.expr(key)
        text = "" if expr is None else pretty(expr)
        if steps := weight(text):
            env.spend(steps)
        return text

    return run


@builtin(
    "unresolved",
    [],
    {
        "[a = b + c; b = 1; names = unresolved(a)].names": '"c"',
        '[a = Disk; r = unresolved(a, "^d")].r': "true",
    },
    takes="nodes",
)
def unresolved(sub: Compiler, attribute: Expr, pattern: Expr | None = None) -> Code:
    """The names that an attribute needs and its ad does not define, as a string list. Given a pattern,
    whether any of them matches it, in any case."""
    if type(attribute) not in _REFERENCES:
        return constant(ERROR)
    locate, wanted = _locator(sub, attribute), None if pattern is None else sub(pattern)

    def run(my: Ad, target: Ad | None, env: Env) -> Value:
        place = locate(my, target, env)
        if place[0] is None:
            return UNDEFINED
        names = [
            name[7:] if fold(name).startswith("target.") else name for name in _undefined_names(place, env)
        ]
        if wanted is None:
            return ",".join(names)
        text = wanted(my, target, env)
        if type(text) is not str:
            return ERROR
        try:
            search = pcre.compiled(text, "i")
            return any(
                start < end for name in names for (start, end), *_ in search.find(to_bytes(name), len(name))
            )
        except BadArgument:
            return ERROR

    return run


def _undefined_names(start: scope.Place, env: Env) -> list[str]:
    """In HTCondor's order. There are none if the expression selects from something that is not an ad."""
    names: dict[str, str] = {}
    pending: list[Any] = [start]
    seen = set()
    while pending:
        expr, ad, target = pending.pop()
        if not isinstance(expr, Node) or (expr, id(ad.attrs)) in seen:
            continue
        seen.add((expr, id(ad.attrs)))
        if not isinstance(expr, _REFERENCES):
            pending += [(child, ad, target) for child in reversed(nodes.children(expr))]
            continue
        owner: Value = ad if type(expr) is not nodes.Absolute else ad.root if target is None else EMPTY
        name, place = expr.name, None
        if type(expr) is nodes.Select:
            owner = _value("unresolved", expr.base, ad, target, env)
        if isinstance(owner, Ad):
            place = scope.locate(fold(name), owner, scope.opposite(owner, ad, target), env)
        elif owner is UNDEFINED:
            name = f"{unparse(expr.base)}.{name}"
        else:
            return []
        if place:
            pending.append(place)
        else:
            names.setdefault(fold(name), name)
    return sorted(names.values(), key=fold)
