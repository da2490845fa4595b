"""Expression text to a tree.

Lark is slow, and dumps repeat themselves. So Lark sees each sequence of token kinds once; what it
finds is kept as a list of steps that builds the tree from any tokens of that shape.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from classad import times
from classad.diagnostics import ExpressionSyntaxError
from classad.limits import MAX_NESTING, TOO_DEEP
from classad.syntax import nodes
from classad.syntax.lexer import ENDS_A_VALUE, WORDS, Tokens
from classad.syntax.nodes import PRECEDENCE, Expr, Node
from classad.values import fold

if TYPE_CHECKING:
    from lark import Lark

# A builder, and where its arguments are among the tokens' values and the results of earlier steps.
_Step: TypeAlias = tuple[Callable[..., Expr], tuple[int, ...]]

_PLAIN: Final = re.compile(r'(?a)"([^"\\\0]*)"|(-?[1-9]\d{0,17}|0)|(-?\d+\.\d+(?:[eE][-+]?\d+)?)')
_CLOSERS: Final = {"_OPEN_PAREN": "_CLOSE_PAREN", "_OPEN_BOX": "_CLOSE_BOX", "_OPEN_BRACE": "_CLOSE_BRACE"}
_TIMES: Final = {"abstime": times.parse_absolute, "reltime": times.parse_relative}


def parse(text: str, old: bool = False) -> Expr:
    """The tree of an expression, or ExpressionSyntaxError. `old` selects the strings of `-long` output."""
    plain = _PLAIN.fullmatch(text)
    if plain is None or not text.isascii():
        return _parse(text, old)
    string, integer, real = plain.groups()
    return string if string is not None else int(integer) if integer else float(real)


def is_identifier(name: str) -> bool:
    """Whether the name can be written in an expression with no quotes."""
    return name.isascii() and name.isidentifier() and name.lower() not in WORDS


@lru_cache(maxsize=4096)
def _parse(text: str, old: bool) -> Expr:
    tokens = Tokens(text, old)
    if tokens.kinds == ["LITERAL"]:
        return tokens.values[0]  # type: ignore[no-any-return]
    if len(tokens.kinds) > MAX_NESTING:
        _check_brackets(tokens)
    try:
        steps = _steps(tuple(tokens.kinds))
    except _Unexpected as stop:
        raise _explain(tokens, stop.args[0]) from None
    results = tokens.values
    try:
        for build, places in steps:
            results.append(_shallow(build(*[results[place] for place in places])))
    except _Refused as refusal:
        raise tokens.error(refusal.args[0], places[0] if places[0] < len(tokens.kinds) else 0) from None
    return results[-1]  # type: ignore[no-any-return]


class _Unexpected(Exception):
    """The index of the token that the grammar does not allow."""


class _Refused(Exception):
    """Why a well-formed part cannot be built."""


def parser_of_kinds(grammar: str) -> Lark:
    """A parser that is given the kinds of some tokens, and not their text."""
    from lark import Lark, Token
    from lark.lexer import Lexer

    class Kinds(Lexer):
        """Hands Lark tokens whose value is their index."""

        def __init__(self, configuration: object) -> None:
            pass

        def lex(self, kinds: Sequence[str]) -> Iterator[Token]:  # type: ignore[override]
            return (Token(kind, index) for index, kind in enumerate(kinds))

    return Lark(grammar, parser="lalr", lexer=Kinds, maybe_placeholders=False)


@cache
def _lark() -> Lark:
    return parser_of_kinds(Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"))


@lru_cache(maxsize=2048)
def _steps(kinds: tuple[str, ...]) -> list[_Step]:
    from lark import Token, UnexpectedToken

    try:
        tree = _lark().parse(kinds)
    except UnexpectedToken as error:
        raise _Unexpected(len(kinds) if error.token.type == "$END" else error.token.value) from None
    steps: list[_Step] = []
    result_of: dict[int, int] = {}
    for rule in tree.iter_subtrees():  # children come before their parent
        places = [part.value if isinstance(part, Token) else result_of[id(part)] for part in rule.children]
        result_of[id(rule)] = len(kinds) + len(steps)
        steps.append((_BUILDERS[str(rule.data)], tuple(places)))
    return steps


def _shallow(expr: Expr) -> Expr:
    if isinstance(expr, Node) and expr.height > MAX_NESTING:
        raise _Refused(TOO_DEEP)
    return expr


def _chain(first: Expr, *rest: Any) -> Expr:
    """Group `a op b op c ...` by precedence, and from left to right within a level."""
    operands, operators = [first], list[str]()

    def reduce_from(level: float) -> None:
        while operators and PRECEDENCE[operators[-1]] >= level:
            operator, count = operators.pop(), 2
            if operator in ("&&", "||"):
                while operators and operators[-1] == operator:
                    operators.pop()
                    count += 1
                node: Node = nodes.Logical(operator, tuple(operands[-count:]))
            else:
                node = nodes.Binary(operator, *operands[-2:])
            operands[-count:] = [_shallow(node)]

    for operator, operand in zip(rest[::2], rest[1::2], strict=True):
        # A run of && or of || waits until it is complete.
        reduce_from(PRECEDENCE[operator] + (0.5 if operator in ("&&", "||") else 0.0))
        operators.append(operator)
        operands.append(operand)
    reduce_from(0)
    return operands[0]


def _call(name: str, *arguments: Expr) -> Expr:
    read_time = _TIMES.get(fold(name))
    if read_time is None or len(arguments) != 1 or type(arguments[0]) is not str:
        return nodes.Call(name, arguments)
    time = read_time(arguments[0])
    if time is None:
        raise _Refused(f"{name} cannot read {arguments[0]!r}")
    return time


def _record(*parts: Any) -> Expr:
    """A repeated name keeps its first spelling and its last value."""
    spelt: dict[str, str] = {}
    values = {
        spelt.setdefault(fold(name), name): value for name, value in zip(parts[::2], parts[1::2], strict=True)
    }
    return nodes.Record(tuple(values), tuple(values.values()))


_BUILDERS: Final[dict[str, Callable[..., Expr]]] = {
    "conditional": nodes.Conditional,
    "chain": _chain,
    "prefix": nodes.Unary,
    "elvis": nodes.Elvis,
    "select": nodes.Select,
    "subscript": nodes.Subscript,
    "reference": nodes.Reference,
    "absolute": nodes.Absolute,
    "parentheses": nodes.Parentheses,
    "call": _call,
    "list": lambda *items: nodes.List(items),
    "record": _record,
}


def _check_brackets(tokens: Tokens) -> list[int]:
    """The indexes of the brackets that stay open. Too many at once are refused before Lark sees them."""
    opened: list[int] = []
    for index, kind in enumerate(tokens.kinds):
        if kind in _CLOSERS:
            opened.append(index)
            if len(opened) > MAX_NESTING:
                raise tokens.error(TOO_DEEP, index)
        elif opened and kind == _CLOSERS[tokens.kinds[opened[-1]]]:
            opened.pop()
    return opened


def _explain(tokens: Tokens, index: int) -> ExpressionSyntaxError:
    """Say in the user's terms why the grammar stopped at this token."""
    kinds = tokens.kinds
    if not kinds:
        return tokens.error("expected an expression")

    def written(place: int) -> str:
        return tokens.text[slice(*tokens.spans[place])][:40]

    at_end = index == len(kinds)
    if index and kinds[index - 1] not in ENDS_A_VALUE:
        wanted = "a name" if kinds[index - 1] == "_DOT" else "a value"
        return tokens.error(f"expected {wanted} after '{written(index - 1)}'", index - at_end)
    if at_end:
        unclosed = _check_brackets(tokens)
        if unclosed:
            return tokens.error(f"this '{written(unclosed[-1])}' is never closed", unclosed[-1])
        return tokens.error("expected ':' and a second value to complete '?'")
    if kinds[index] == "_BOUND_TO":
        return tokens.error("unexpected '='; a comparison is written '=='", index)
    if index and kinds[index] in ("NAME", "LITERAL"):
        return tokens.error(f"expected an operator before '{written(index)}'", index)
    return tokens.error(f"unexpected '{written(index)}'", index)
