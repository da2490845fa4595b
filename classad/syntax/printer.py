"""Trees, values and ads as text, character for character as HTCondor prints them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Final

from classad import times
from classad.ad import Ad
from classad.syntax import nodes
from classad.syntax.lexer import ESCAPES
from classad.syntax.nodes import PRECEDENCE, Expr, Node
from classad.syntax.parser import is_identifier
from classad.values import AbsTime, ListValue, RelTime, Value, fold, to_bytes

_UNARY: Final = max(PRECEDENCE.values()) + 1
_ELVIS: Final = _UNARY + 1
_POSTFIX: Final = _ELVIS + 1
_LEVELS: Final = {nodes.Conditional: 0, nodes.Unary: _UNARY, nodes.Elvis: _ELVIS}
_NEW_SPELLING: Final = {"=?=": "is", "=!=": "isnt"}
_ESCAPED: Final = {
    **{byte: chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in range(256)},
    **{ord(character): "\\" + letter for letter, character in [*ESCAPES.items(), ("\\", "\\")]},
}
_WIDEST_INDENT: Final = 240  # beyond this, the text would grow with the square of the depth


def unparse(item: Expr | Value) -> str:
    """One line in the new syntax."""
    return _NEW.text(item)


def unparse_old(item: Expr | Value) -> str:
    """One line in the old syntax, as after the `=` in `-long` output."""
    return _OLD.text(item)


def pretty(item: Expr | Value) -> str:
    """The new syntax, with each member of a list or ad on its own line."""
    return _Printer(indent=0).text(item)


def quote(text: str, mark: str = '"') -> str:
    """A string literal (or, with `'`, a quoted name) in the new syntax."""
    if not (text.isascii() and text.isprintable()) or "\\" in text:
        text = to_bytes(text).decode("latin-1").translate(_ESCAPED)
    return mark + text.replace(mark, "\\" + mark) + mark


def name_text(name: str) -> str:
    return name if is_identifier(name) else quote(name, "'")


def _attribute_text(name: str) -> str:
    return f"'{name}'" if fold(name) == "parent" else name_text(name)


def real_text(real: float, old: bool = False) -> str:
    if not math.isfinite(real):
        return 'real("NaN")' if math.isnan(real) else 'real("INF")' if real > 0 else 'real("-INF")'
    if real == 0:
        return repr(real)
    if not old:
        return f"{real:.15E}"
    text = f"{real:.16G}"
    return text if "." in text or "E" in text else text + ".0"


def ad_order(name: str) -> tuple[int, str]:
    """The sort key for the order in which HTCondor keeps an ad's attributes."""
    return len(name), fold(name)


class _Printer:
    def __init__(self, old: bool = False, indent: int | None = None) -> None:
        self.old = old
        self.indent = indent  # None prints on one line

    def text(self, item: Any) -> str:
        kind = type(item)
        if kind is str:
            return '"' + item.replace('"', '\\"') + '"' if self.old else quote(item)
        if kind is int:
            return str(item)
        if kind is float:
            return real_text(item, self.old)
        if kind is ListValue:
            return self._list(item.items)
        if kind is AbsTime:
            return f'absTime("{times.absolute_text(item)}")'
        if kind is RelTime:
            return f'relTime("{times.relative_text(item)}")'
        if isinstance(item, Node):
            return self._node(item)
        if isinstance(item, Ad):
            return self._ad(item.spelt_items())
        return repr(item).lower()  # true, false, undefined, error

    def _node(self, node: Node) -> str:
        match node:
            case nodes.Reference(name):
                return _attribute_text(name)
            case nodes.Binary(operator, left, right):
                level = PRECEDENCE[operator]
                word = operator if self.old else _NEW_SPELLING.get(operator, operator)
                return f"{self._operand(left, level)} {word} {self._operand(right, level + 1)}"
            case nodes.Parentheses(inner):
                return f"({self.text(inner)})"
            case nodes.Select(base, name):
                return f"{self._operand(base, _POSTFIX)}.{name_text(name)}"
            case nodes.Logical(operator, operands):
                return f" {operator} ".join([self._operand(part, PRECEDENCE[operator]) for part in operands])
            case nodes.Call(name, arguments):
                return f"{name_text(name)}({','.join([self.text(part) for part in arguments])})"
            case nodes.Unary(operator, operand):
                return f" {operator}{self._operand(operand, _UNARY)}"
            case nodes.Conditional(test, then, otherwise):
                return f"{self._operand(test, 1)} ? {self.text(then)} : {self.text(otherwise)}"
            case nodes.Elvis(value, fallback):
                return f"{self._operand(value, _POSTFIX)} ?: {self._operand(fallback, _ELVIS)}"
            case nodes.Subscript(base, index):
                return f"{self._operand(base, _POSTFIX)}[{self.text(index)}]"
            case nodes.List(items):
                return self._list(items)
            case nodes.Record(names, values):
                return self._ad(zip(names, values, strict=True))
            case nodes.Absolute(name):
                return f".{_attribute_text(name)}"
        raise TypeError(f"not an expression: {node!r}")

    def _operand(self, expr: Any, level: int) -> str:
        """A parsed tree holds its own parentheses; one built by a program may need some."""
        kind = type(expr)
        own = (
            PRECEDENCE[expr.operator]
            if kind in (nodes.Binary, nodes.Logical)
            else _LEVELS.get(kind, _POSTFIX)
        )
        return self.text(expr) if own >= level else f"({self.text(expr)})"

    def _list(self, items: Iterable[Any]) -> str:
        inner = self._nested(3)
        return self._enclose("{}", [inner.text(item) for item in items], ",", 3)

    def _ad(self, items: Iterable[tuple[str, Expr]]) -> str:
        inner = self._nested(4)
        ordered = sorted(items, key=lambda item: ad_order(item[0]))
        return self._enclose(
            "[]", [f"{_attribute_text(name)} = {inner.text(expr)}" for name, expr in ordered], "; ", 4
        )

    def _nested(self, step: int) -> _Printer:
        return self if self.indent is None else _Printer(indent=min(self.indent + 2 * step, _WIDEST_INDENT))

    def _enclose(self, brackets: str, members: list[str], separator: str, step: int) -> str:
        opening, closing = brackets[0], brackets[1]
        if self.indent is None:
            return f"{opening} {separator.join(members)} {closing}"
        margin = "\n" + " " * (self.indent + step)
        lines = [margin + " " * step + member for member in members]
        return f"{margin}{opening}{separator.join(lines)}{margin}{closing}"


_NEW: Final = _Printer()
_OLD: Final = _Printer(old=True)
