"""The new form: `[ Name = expression; ... ]`, one after another or in the list that `-long:new` prints."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

from classad.ad import Ad
from classad.diagnostics import ExpressionSyntaxError
from classad.formats.members import Irregular, Lines, Members
from classad.formats.source import BANNER, Brackets
from classad.syntax.nodes import Expr, Record
from classad.syntax.parser import is_identifier, parse
from classad.syntax.printer import name_text, unparse

_COMMENT: Final = r"//[^\n]*+|/\*.*?\*/"
_OPAQUE: Final = rf""""(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+'|{_COMMENT}|/(?!\*)"""
_FLAT: Final = rf"""(?>[^\[\]"'/]++|{_OPAQUE})*+"""
# The text up to a semicolon that is in no string or nested ad. What has none gives an empty piece.
_PIECE: Final = rf"""(?s)[\s;]*+(?:((?>[^;\[\]"'/]++|{_OPAQUE}|\[{_FLAT}\])++);|.++)"""


def record_of(text: str) -> Record:
    record = parse(text)
    if type(record) is not Record:
        raise ExpressionSyntaxError("expected an ad, as in [Name = value]", text, 0)
    return record


def _member(piece: str) -> tuple[str, Expr]:
    name, _, text = piece.partition(" = ")
    if is_identifier(name) and "//" not in text:
        return name, parse(text.rstrip(" "))
    record = record_of(f"[{piece}]")
    if len(record.names) != 1:
        raise Irregular
    return record.names[0], record.values[0]


def _whole(text: str, members: Members) -> Ad:
    try:
        return members.ad(re.findall(_PIECE, text[1:-1].rstrip("; \n") + ";"))
    except (Irregular, ExpressionSyntaxError):
        record = record_of(text)
        return Ad.of(dict(zip(record.names, record.values, strict=True)))


NEW: Final = Brackets(
    gap=rf"(?s)(?>[\s,\ufeff]++|{_COMMENT}|#[^\n]*+|{BANNER})*+",
    start=r"\[",
    opening=r"\{",
    closing=r"\}",
    step=rf"(?s){_FLAT}(?:(\[)|(\]))",
    whole=_whole,
    member=_member,
)


def write_new_list(ads: Iterable[Ad]) -> Iterator[str]:
    lines, before = Lines(lambda name, expr: f"{name_text(name)} = {unparse(expr)}"), "{"
    for ad in ads:
        yield f"{before}\n[ {'; '.join(lines.of(ad))} ]\n"
        before = ","
    if before == ",":
        yield "}\n"
