"""Help with a line that is still being typed: whether it goes on, its colours, and its completions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from classad.cli.choosing import label
from classad.cli.display import value_text
from classad.diagnostics import ExpressionSyntaxError
from classad.syntax.lexer import ENDS_A_VALUE, WORDS, Tokens
from classad.syntax.parser import is_identifier
from classad.values import fold

if TYPE_CHECKING:
    from classad.cli.session import Session

_COMMAND: Final = r"\s*:(\S*)\s*"
_MOST_COMPLETIONS: Final = 500


def _split(text: str) -> tuple[str, Tokens]:
    """The command, if there is one, and the tokens after it as far as they can be read."""
    command = found[0] if (found := re.match(_COMMAND, text)) else ""
    rest = text[len(command) :]
    while True:
        try:
            return command, Tokens(rest)
        except ExpressionSyntaxError as error:
            rest = rest[: min(error.offset, len(rest) - 1)]


def open_brackets(text: str) -> int:
    """How many more brackets the text opens than it closes."""
    if not re.search(r"[][(){}]", text) or text.lstrip().startswith(":l"):
        return 0
    return sum(kind.startswith("_OPEN") - kind.startswith("_CLOSE") for kind in _split(text)[1].kinds)


def unfinished(text: str) -> bool:
    """Whether Enter should start another line: a bracket is open, or an operator comes last."""
    if text.lstrip().startswith(":l") or not text.rpartition("\n")[2].strip():
        return False
    command, tokens = _split(text)
    if len(command + tokens.text) < len(text) or not tokens.kinds:
        return False
    return open_brackets(text) > 0 or tokens.kinds[-1] not in ENDS_A_VALUE


def styled(text: str) -> Iterator[tuple[str, str]]:
    """The whole text in pieces, each with the name of its style."""
    command, tokens = _split(text)
    yield "command", command
    rest, done = text[len(command) :], 0
    for (kind, value, (start, end)), following in zip(tokens, [*tokens.kinds[1:], ""], strict=False):
        yield "comment", rest[done:start]
        if kind == "NAME":
            scope = fold(value) in ("my", "target")
            style = "function" if following == "_OPEN_PAREN" else "keyword" if scope else ""
        elif kind == "LITERAL":
            style = "string" if type(value) is str else "number" if type(value) in (int, float) else "keyword"
        else:
            style = ""
        yield style, rest[start:end]
        done = end
    yield "string" if rest[done:].lstrip().startswith('"') else "", rest[done:]


def completions(session: Session, before: str) -> tuple[str, list[tuple[str, str]]]:
    """The word that ends at the cursor, and what could replace it, each with a note."""
    from classad.cli.session import COMMANDS
    from classad.functions import BUILTINS

    word = re.split(r"\W", before)[-1]
    if re.fullmatch(r"\s*:\w*", before):
        offers = {command.name: command.help for command in COMMANDS}
    elif found := re.fullmatch(r"\s*:(?:my|target)\s+(?!\[)(\S*)", before):
        word, offers = found[1], dict.fromkeys(filter(None, map(label, session.ads)), "")
    elif re.fullmatch(r"\s*:help\s+\w*", before):
        offers = {function.name: function.signature for function in BUILTINS.values()}
    elif found := re.search(r"(?i)\b(my|target)\.\w*$", before):
        offers = _attributes(session, fold(found[1]))
    else:
        offers = _attributes(session, "target") | _attributes(session, "my")
        offers |= {f"{function.name}(": function.signature for function in BUILTINS.values()}
        offers |= dict.fromkeys([*WORDS, "MY.", "TARGET."], "")
    fitting = [(text, note) for text, note in offers.items() if fold(text).startswith(fold(word))]
    return word, sorted(fitting, key=lambda offer: fold(offer[0]))[:_MOST_COMPLETIONS]


def _attributes(session: Session, side: str) -> dict[str, str]:
    items = session.chosen[side].spelt_items() if side in session.chosen else ()
    return {name: f"{side.upper()}: {value_text(expr)[:40]}" for name, expr in items if is_identifier(name)}
