"""An expression as it was written: where each part of its tree is, and in which ads it is evaluated."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

from attrs import Factory, define

from classad.config.text import Text
from classad.limits import make_room
from classad.syntax import nodes
from classad.syntax.lexer import Tokens
from classad.syntax.nodes import Expr
from classad.values import AbsTime, RelTime, fold

# How many tokens of its own a node has before its children, and after them.
_BEFORE: Final[dict[type, int]] = {nodes.Unary: 1, nodes.Parentheses: 1, nodes.List: 1, nodes.Call: 2}
_AFTER: Final[dict[type, int]] = {
    **dict.fromkeys((nodes.Unary, nodes.Binary, nodes.Logical, nodes.Conditional, nodes.Elvis), 0),
    **{nodes.Select: 2, nodes.Absolute: 2, AbsTime: 4, RelTime: 4},
}
_BETWEEN: Final = ("_COMMA", "_SEMICOLON", "_COLON")


class Role(NamedTuple):
    """`my` and `target` are a kind of ad in vocabulary.toml, "other" for one that we do not know, or ""."""

    my: str = "other"
    target: str = "other"
    wants: Literal["number", "text", "any"] = "any"  # a boolean counts as a number
    attribute: str = ""  # the key under which `my` holds the expression
    judged: bool = False  # by the startd, in its own ad


@define(eq=False)
class Part:
    expr: Expr
    parent: Part | None
    first: int  # tokens
    end: int = 0
    children: list[Part] = Factory(list)

    @property
    def inner(self) -> Part:
        """Without its parentheses."""
        part = self
        while type(part.expr) is nodes.Parentheses:
            part = part.children[0]
        return part

    @property
    def outer(self) -> Part | None:
        """What it is an operand or argument of."""
        part = self.parent
        while part and type(part.expr) is nodes.Parentheses:
            part = part.parent
        return part

    @property
    def operator(self) -> str:
        return getattr(self.expr, "operator", "")

    @property
    def function(self) -> str:
        return fold(self.expr.name) if type(self.expr) is nodes.Call else ""

    def ancestors(self) -> Iterator[Part]:
        part = self.parent
        while part:
            yield part
            part = part.parent

    def clauses(self, operator: str = "&&") -> list[Part]:
        part = self.inner
        if part.operator != operator:
            return [part]
        return [clause for child in part.children for clause in child.clauses(operator)]


class Name(NamedTuple):
    side: str  # "my", "target", or "" for a bare name
    key: str
    spelt: str


def name_of(expr: Expr) -> Name | None:
    """The attribute that the expression is a reference to."""
    expr = nodes.unwrap(expr)
    if type(expr) is nodes.Reference and not nodes.scope_of(expr):
        return Name("", fold(expr.name), expr.name)
    if type(expr) is nodes.Select and (side := nodes.scope_of(expr.base)):
        return Name(side, fold(expr.name), expr.name)
    return None


class Written:
    """What is inside a nested ad has other scopes, and so has no parts."""

    def __init__(self, title: str, text: Text, expr: Expr, role: Role) -> None:
        self.title, self.text, self.expr, self.role = title, text, expr, role
        self.tokens = Tokens(text.text, True)
        self.parts: list[Part] = []
        make_room()
        self.root = self._part(expr, None, 0)
        self.names = [
            (part, name)
            for part in self.parts
            if type(part.expr) is not nodes.Parentheses and (name := name_of(part.expr))
        ]

    def _part(self, expr: Expr, parent: Part | None, at: int) -> Part:
        part, kinds = Part(expr, parent, at), self.tokens.kinds
        self.parts.append(part)
        if type(expr) is nodes.Record:
            depth = 0
            while depth := depth + (kinds[at] == "_OPEN_BOX") - (kinds[at] == "_CLOSE_BOX"):
                at += 1
        else:
            at += _BEFORE.get(type(expr), 0)
            for index, child in enumerate(nodes.children(expr)):
                at += bool(index)
                at += kinds[at] in _BETWEEN  # `a ? : b`
                part.children.append(self._part(child, part, at))
                at = part.children[-1].end
            if type(expr) in (nodes.Call, nodes.List):
                at += kinds[at] in _BETWEEN
        part.end = at + _AFTER.get(type(expr), 1)
        return part

    def of(self, part: Part) -> Text:
        spans = self.tokens.spans
        return self.text.slice(spans[part.first][0], spans[part.end - 1][1])

    def shown(self, part: Part) -> str:
        return brief(self.of(part).text)


def brief(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= 80 else words[:77] + "..."
