"""Expression text to tokens (manual: "ClassAd Syntax").

The old syntax, which `-long` output, configuration and submit files use, differs only in its strings:
there a backslash is an ordinary character, unless a quote follows that does not end the text.
"""

import re
from collections.abc import Iterator
from typing import Any, Final

from classad.diagnostics import ExpressionSyntaxError
from classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, from_bytes, to_bytes

_SPACE = r"(?>\s+|//[^\n]*|/\*.*?\*/)*+"
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_OPERATOR = r"=\?=|=!=|>>>|<<|>>|[<>=!]=|&&|\|\||\?:|/\*"
_NEW_QUOTED = r"""(?:"(?>[^"\\]|\\.)*+"(?:\s*(?="))?)+|(?:'(?>[^'\\]|\\.)*+'(?:\s*(?='))?)+"""
_OLD_QUOTED = r""""(?>[^"\\]|\\"(?!\s*\Z)|\\)*+"|'(?>[^'\\]|\\'(?!\s*\Z)|\\)*+'"""
_TOKEN: Final = {
    old: rf"(?as){_SPACE}([A-Za-z_]\w*|{_NUMBER}|{quoted}|{_OPERATOR}|.|\Z)"
    for old, quoted in ((False, _NEW_QUOTED), (True, _OLD_QUOTED))
}

WORDS: Final[dict[str, tuple[str, Any]]] = {
    "true": ("LITERAL", True),
    "false": ("LITERAL", False),
    "undefined": ("LITERAL", UNDEFINED),
    "error": ("LITERAL", ERROR),
    "is": ("OPERATOR", "=?="),
    "isnt": ("OPERATOR", "=!="),
}
_SYMBOLS: Final = {
    **dict.fromkeys(["||", "&&", "|", "^", "&", "==", "!=", "=?=", "=!=", "<", "<=", ">", ">="], "OPERATOR"),
    **dict.fromkeys(["<<", ">>", ">>>", "*", "/", "%"], "OPERATOR"),
    **{"+": "SIGN", "-": "SIGN", "!": "NOT", "~": "NOT"},
    **{"?": "_QUESTION", ":": "_COLON", "?:": "_ELVIS", ".": "_DOT", ",": "_COMMA", ";": "_SEMICOLON"},
    **{"=": "_BOUND_TO", "(": "_OPEN_PAREN", ")": "_CLOSE_PAREN", "[": "_OPEN_BOX", "]": "_CLOSE_BOX"},
    **{"{": "_OPEN_BRACE", "}": "_CLOSE_BRACE"},
}
ENDS_A_VALUE: Final = frozenset({"LITERAL", "NAME", "_CLOSE_PAREN", "_CLOSE_BOX", "_CLOSE_BRACE"})
ESCAPES: Final = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class Tokens:
    """The tokens of a text, as parallel lists: kind (a terminal of the grammar), value and place."""

    def __init__(self, text: str, old: bool = False) -> None:
        self.text = text
        self.kinds: list[str] = []
        self.values: list[Any] = []
        self.spans: list[tuple[int, int]] = []
        for found in re.finditer(_TOKEN[old], text):
            word = found[1]
            if not word:
                break
            self.spans.append(found.span(1))
            kind = _SYMBOLS.get(word)
            kind, value = (kind, word) if kind else self._read(word, old)
            self.kinds.append(kind)
            self.values.append(value)

    def __iter__(self) -> Iterator[tuple[str, Any, tuple[int, int]]]:
        return zip(self.kinds, self.values, self.spans, strict=True)

    def error(self, message: str, index: int = -1) -> ExpressionSyntaxError:
        start, end = self.spans[index] if self.spans else (0, 1)
        return ExpressionSyntaxError(message, self.text, start, end - start)

    def _read(self, word: str, old: bool) -> tuple[str, Any]:
        first = word[0]
        if first.isascii():
            if first.isalpha() or first == "_":
                return WORDS.get(word.lower()) or ("NAME", word)
            if first.isdigit() or first == ".":
                return "LITERAL", self._number(word)
        if first in "\"'":
            if len(word) == 1:
                raise self.error("this quote is never closed")
            try:
                content = word[1:-1].replace("\\" + first, first) if old else _unquote(word)
                content = content if content.isascii() else from_bytes(to_bytes(content))  # bytes may join up
            except UnicodeEncodeError:
                raise self.error("this string is not valid Unicode") from None
            if "\0" in content:
                raise self.error("a string cannot hold the byte 0")
            return ("LITERAL" if first == '"' else "NAME"), content
        if word == "/*":
            raise self.error("this comment is never closed")
        raise self.error(f"unexpected character {word!a}")

    def _number(self, word: str) -> int | float:
        if not word.isdigit():
            return self._sign() * float(word)
        if self.text.startswith(".", self.spans[-1][1]):
            raise self.error("a decimal point needs a digit after it")
        sign = self._sign()
        if word[0] == "0" and len(word) > 1 and sign > 0:  # HTCondor does read -010, as -10
            raise self.error("an integer cannot start with 0")
        number = sign * int(word.lstrip("0")[:21] or 0)
        if not INT_MIN <= number <= INT_MAX:
            raise self.error("this integer does not fit in 64 bits")
        return number

    def _sign(self) -> int:
        """A minus that cannot be a subtraction belongs to the number right after it."""
        kinds, spans = self.kinds, self.spans
        if not kinds or kinds[-1] != "SIGN" or self.values[-1] != "-" or spans[-2][1] != spans[-1][0]:
            return 1
        if len(kinds) > 1 and kinds[-2] in ENDS_A_VALUE:
            return 1
        del kinds[-1], self.values[-1]
        spans[-2:] = [(spans[-2][0], spans[-1][1])]
        return -1


def _unquote(word: str) -> str:
    """Neighbouring literals are joined, and an unknown escape loses its backslash."""
    quote = word[0]
    if "\\" not in word and word.count(quote) == 2:
        return word[1:-1]
    pieces = re.findall(rf"(?s){quote}((?>[^{quote}\\]|\\.)*+){quote}", word)
    return re.sub(r"(?s)\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", _escaped, "".join(pieces))


def _escaped(found: re.Match[str]) -> str:
    code = found[1]
    return from_bytes(bytes([int(code, 8)])) if code[0] in "01234567" else ESCAPES.get(code, code)
