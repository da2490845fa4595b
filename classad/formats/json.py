r"""The JSON form. An expression is a string written `"\/Expr(...)\/"`, and undefined is null."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

from classad.ad import Ad
from classad.diagnostics import ExpressionSyntaxError
from classad.formats.members import Irregular, Lines, record_of
from classad.formats.source import BANNER, Brackets, converted
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import ad_order, real_text, unparse
from classad.values import INT_MAX, INT_MIN, UNDEFINED, as_str, from_bytes, to_bytes

# Only its backslash tells an expression from a string, and a JSON reader drops that. So first it becomes
# a character that no text has.
_MARK: Final = "\ud800"
_ESCAPED: Final = re.compile(r'[\x00-\x1f"\\]')
_ESCAPES: Final = dict(zip('"\\\b\f\n\r\t', '"\\bfnrt', strict=True))
_PLAIN: Final = re.compile(
    r'(?a)(\w+)": ("[ !#-\[\]-~]*"|-?[1-9]\d{0,17}|0|-?(?:0|[1-9]\d*)\.\d+|true|false)'
)


def _attributes(text: str) -> Mapping[str, Expr]:
    marked = text.replace('"\\/Expr(', f'"{_MARK}{_MARK}Expr(')
    try:
        return converted(lambda: _members(json.loads(marked, strict=False)), text)
    except json.JSONDecodeError as error:
        raise ExpressionSyntaxError(f"bad JSON: {error.msg.lower()}", text, error.pos) from None
    except UnicodeEncodeError:
        raise ExpressionSyntaxError("a string in this ad is not valid Unicode", text, 0) from None
    except ValueError as error:
        raise ExpressionSyntaxError(f"in this ad, {error}", text, 0) from None


def _members(members: dict[str, Any]) -> dict[str, Expr]:
    if "" in members:
        raise ValueError("an attribute has no name")
    return {_string(name): _expr(value) for name, value in members.items()}


def _string(text: str) -> str:
    if "\0" in text:
        raise ValueError("a string holds the byte 0")
    return text if text.isascii() else from_bytes(to_bytes(text.replace(2 * _MARK, "/")))


def _expr(value: Any) -> Expr:
    kind = type(value)
    if kind is str:
        if not (value.startswith(2 * _MARK) and value.endswith(")/")):
            return _string(value)
        try:
            return parse(_string(value[7:-2]))
        except ExpressionSyntaxError as error:
            raise ValueError(f"{error.message}: {error.text[:80]}") from None
    if kind is list:
        return nodes.List(tuple([_expr(item) for item in value]))
    if kind is dict:
        return record_of(_members(value))
    if kind is int and not INT_MIN <= value <= INT_MAX:
        raise ValueError("an integer does not fit in 64 bits")
    return UNDEFINED if value is None else value


def _member(piece: str) -> tuple[str, Expr]:
    if plain := _PLAIN.fullmatch(piece):  # written the same way in both languages
        return plain[1], parse(plain[2])
    attributes = _attributes(f'{{"{piece}}}')
    if len(attributes) != 1:
        raise Irregular
    return next(iter(attributes.items()))


JSON: Final = Brackets(
    gap=rf"(?>[\s,\ufeff]++|{BANNER})*+",
    start=r"\{",
    opening=r"\[",
    closing=r"\]",
    step=r'(?s)(?>[^\[\]{}"]++|"(?>[^"\\]++|\\.)*+")*+(?:([\[{])|([\]}]))',
    whole=lambda text, members: Ad.of(_attributes(text)),
    member=_member,
    layout=('{\n  "', ',\n  "', "\n}"),
)


def with_expressions(ad: Ad) -> Ad:
    """Undo what `jq` and `json.dump` do. They drop the backslashes, which shows in Requirements."""
    if not as_str(ad.expr("requirements")).startswith("/Expr("):
        return ad
    return Ad({key: _revived(expr) for key, expr in ad.attrs.items()}, names=ad.names)


def _revived(expr: Expr) -> Expr:
    if type(expr) is str and expr.startswith("/Expr(") and expr.endswith(")/"):
        with suppress(ExpressionSyntaxError):  # then it was a string all along
            return parse(expr[6:-2])
    return nodes.map_children(expr, _revived)


def _escape(text: str) -> str:
    return _ESCAPED.sub(lambda found: "\\" + _ESCAPES.get(found[0], f"u{ord(found[0]):04X}"), text)


def _text(expr: Expr, margin: str) -> str:
    if type(expr) is str:
        return f'"{_escape(expr)}"'
    if type(expr) is int or type(expr) is bool:
        return unparse(expr)
    if type(expr) is float and math.isfinite(expr):
        return real_text(expr, old=True)
    inner = margin + "  "
    if type(expr) is nodes.List:
        return f"[{','.join([inner + _text(item, inner) for item in expr.items])}{margin}]"
    if type(expr) is nodes.Record:
        members = sorted(zip(expr.names, expr.values, strict=True), key=lambda member: ad_order(member[0]))
        return f"{{{','.join([_line(name, value, inner) for name, value in members])}{margin}}}"
    return "null" if expr is UNDEFINED else f'"\\/Expr({_escape(unparse(expr))})\\/"'


def _line(name: str, expr: Expr, margin: str = "\n  ") -> str:
    return f'{margin}"{_escape(name)}": {_text(expr, margin)}'


_LINES: Final = Lines(_line)


def write_json(ad: Ad, stored_order: bool = False) -> str:
    return f"{{{','.join(_LINES.of(ad, stored_order))}\n}}"


def write_json_list(ads: Iterable[Ad]) -> Iterator[str]:
    before = "["
    for ad in ads:
        yield f"{before}\n{write_json(ad)}\n"
        before = ","
    if before == ",":
        yield "]\n"
