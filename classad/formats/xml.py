"""The XML form. The XML parser sees one ad at a time and never the prolog, so no entity can be defined."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Final

from classad import times
from classad.ad import Ad
from classad.diagnostics import ExpressionSyntaxError
from classad.formats.members import Irregular, Lines, record_of
from classad.formats.source import BANNER, Brackets, converted
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import ad_order, quote, real_text, unparse
from classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, AbsTime, RelTime

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_HEADER: Final = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_PLAIN: Final = re.compile(r"""(?a)(\w+)"><([sir])>([ -%'-;=?-\[^-~]*)</\2>""")


def _attributes(text: str) -> Mapping[str, Expr]:
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        return converted(lambda: _members(fromstring(text)), text)
    except ParseError as error:
        line, column = error.position
        offset = sum(len(earlier) + 1 for earlier in text.split("\n")[: line - 1]) + column
        raise ExpressionSyntaxError(f"bad XML: {str(error).partition(':')[0]}", text, offset) from None
    except UnicodeEncodeError as error:
        raise ExpressionSyntaxError("bad XML: this byte is not UTF-8", text, error.start) from None
    except ValueError as error:
        raise ExpressionSyntaxError(f"in this ad, {error}", text, 0) from None


def _parts(element: "Element") -> list["Element"]:
    if any(text and text.strip() for text in (element.text, *[part.tail for part in element])):
        raise ValueError(f"<{element.tag}> holds stray text")
    return list(element)


def _members(ad: "Element") -> dict[str, Expr]:
    members = {}
    for attribute in _parts(ad):
        name, parts = attribute.get("n"), _parts(attribute)
        if attribute.tag != "a" or not name or len(parts) != 1:
            raise ValueError('expected <a n="Name"> around one value')
        members[_string(name)] = _expr(parts[0])
    return members


def _expr(element: "Element") -> Expr:
    if element.tag == "l":
        return nodes.List(tuple([_expr(item) for item in _parts(element)]))
    if element.tag == "c":
        return record_of(_members(element))
    if len(element):
        raise ValueError(f"<{element.tag}> cannot hold <{element[0].tag}>")
    return _leaf(element.tag, element.get("v", "") if element.tag == "b" else element.text or "")


def _leaf(tag: str, text: str) -> Expr:
    value: Expr | None = None
    match tag:
        case "s":
            value = _string(text)
        case "i" if re.fullmatch(r"\s*-?[0-9]{1,19}\s*", text) and INT_MIN <= int(text) <= INT_MAX:
            value = int(text)
        case "r" if text.isascii() and "_" not in text:
            value = float(text)
        case "b":
            value = {"t": True, "f": False}.get(text.lower())
        case "un" | "er":
            value = UNDEFINED if tag == "un" else ERROR
        case "at" | "rt":
            value = (times.parse_absolute if tag == "at" else times.parse_relative)(text)
        case "e":
            value = _parsed(text)
    if value is None:
        raise ValueError(f"cannot read <{tag}>{text[:40]}</{tag}>")
    return value


def _parsed(text: str) -> Expr:
    try:
        return parse(text)
    except ExpressionSyntaxError as error:
        raise ValueError(f"{error.message}: {text[:80]}") from None


def _string(text: str) -> str:
    """The content of `<s>` has the escapes of a string literal, but bare quotes."""
    if "\\" not in text:
        return text
    return str(
        _parsed('"' + re.sub(r'(?s)(\\.)|"|\\', lambda found: found[1] or "\\" + found[0], text) + '"')
    )


def _member(piece: str) -> tuple[str, Expr]:
    if plain := _PLAIN.fullmatch(piece):
        try:
            return plain[1], _leaf(plain[2], plain[3])
        except ValueError:
            raise Irregular from None
    attributes = _attributes(f'<c><a n="{piece}</a></c>')
    if len(attributes) != 1:
        raise Irregular
    return next(iter(attributes.items()))


XML: Final = Brackets(
    gap=rf"(?s)(?>[\s\ufeff]++|<\?[^>]*+>|<!--.*?-->|<!DOCTYPE[^\[>]*+>|<classads\s*/>|{BANNER})*+",
    start=r"<c\s*/?>",
    opening=r"<classads(?:\s[^>]*)?>",
    closing=r"</classads\s*>",
    step=r"(?s)(?>[^<]++|<!--.*?-->|<!\[CDATA\[.*?\]\]>|<(?!!|/?c\s*/?>))*+(?:(<c\s*>)|(</c\s*>)|<c\s*/>)",
    whole=lambda text, members: Ad.of(_attributes(text)),
    member=_member,
    layout=('<c>\n    <a n="', '</a>\n    <a n="', "</a>\n</c>"),
)


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _content(text: str) -> str:
    return _escape(quote(text)[1:-1].replace('\\"', '"'))


def _text(expr: Expr, margin: str) -> str:
    match expr:
        case str():
            return f"<s>{_content(expr)}</s>"
        case bool():
            return f'<b v="{"t" if expr else "f"}"/>'
        case int():
            return f"<i>{expr}</i>"
        case float():
            written = real_text(expr + 0.0) if math.isfinite(expr) else real_text(expr).split('"')[1]
            return f"<r>{written}</r>"
        case AbsTime():
            return f"<at>{times.absolute_text(expr)}</at>"
        case RelTime():
            return f"<rt>{times.relative_text(expr)}</rt>"
        case nodes.List(items):
            return f"<l>{''.join([_text(item, margin) for item in items])}</l>"
        case nodes.Record(names, values):
            members = sorted(zip(names, values, strict=True), key=lambda member: ad_order(member[0]))
            return f"<c>\n{''.join([_line(*member, margin + '    ') for member in members])}{margin}</c>"
    return "<un/>" if expr is UNDEFINED else "<er/>" if expr is ERROR else f"<e>{_escape(unparse(expr))}</e>"


def _line(name: str, expr: Expr, margin: str = "    ") -> str:
    written = _content(name).replace('"', "&quot;")
    return f'{margin}<a n="{written}">{_text(expr, margin)}</a>\n'


def write_xml_list(ads: Iterable[Ad], gap: str) -> Iterator[str]:
    lines = Lines(_line)
    yield _HEADER
    for ad in ads:
        yield f"<c>\n{''.join(lines.of(ad))}</c>\n{gap}"
    yield "</classads>\n"
