"""The macro functions, `$INT()` and the rest (manual: "Function Macros in Configuration")."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, TypeAlias

from attrs import frozen

from classad.ad import EMPTY
from classad.config.text import SPACE
from classad.diagnostics import ExpressionSyntaxError
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import NUMBER_TYPES, Value, as_int, fold, from_bytes, to_bytes

if TYPE_CHECKING:
    from random import Random

Evaluate: TypeAlias = Callable[[Expr], Value]

_FORMAT: Final = r"((?:[^%]|%%)*%[-+ #0]*\d{0,3}(?:\.\d{0,3})?)[lhL]*([a-zA-Z])((?:[^%]|%%)*)"
_INTEGER: Final = re.compile(r"(?a)\s*[-+]?\d{1,18}\s*")
_NESTED: Final = "its argument ends at the first ')'; put the expression in a macro, and name that macro"


class BadCall(Exception):
    """What is wrong with a function's arguments."""


def constant(text: str, env: Env | None = None, in_job: Evaluate | None = None) -> Value | None:
    """The value of a setting's text, or None if it is no expression."""
    if _INTEGER.fullmatch(text):
        return int(text)
    try:
        expr = parse(text, True)
    except ExpressionSyntaxError:
        return None
    return in_job(expr) if in_job else evaluate(expr, EMPTY, None, env or Env())


def number(text: str, env: Env | None = None) -> float | None:
    """The number that a setting's text works out to. True is 1."""
    value = constant(text, env)
    return value if type(value) in NUMBER_TYPES else None  # type: ignore[return-value]


@frozen
class MacroCall:
    name: str
    arguments: str
    value: Callable[[str], str | None]  # a macro's expansion
    in_job: Evaluate | None
    env: Env
    folder: str

    def result(self) -> str:
        return _FUNCTIONS.get(self.name, _file_parts)(self)

    def macro_or_text(self, word: str) -> str:
        value = self.value(word.strip(SPACE))
        return word.strip(SPACE) if value is None else value

    def number(self, word: str) -> float:
        text = self.macro_or_text(word)
        value = number(text, self.env)
        if value is None:
            raise BadCall(_NESTED if "$(" in word else f"{text[:80]!r} is not a number")
        return value


def _items(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip(SPACE))]


def _printf(template: str, letters: str, value: object) -> str:
    found = re.fullmatch(_FORMAT, template)
    if not found or found[2] not in letters:
        raise BadCall(f"{template!r} is not a format with one of %{', %'.join(letters)}")
    if found[2] in "xXou" and type(value) is int and value < 0:
        value %= 2**64 if "ll" in template else 2**32
    return "".join(found.groups()) % (value,)


def _int(call: MacroCall) -> str:
    word, _, template = call.arguments.partition(",")
    return _printf(template or "%d", "diuxXo", as_int(call.number(word)))


def _real(call: MacroCall) -> str:
    word, _, template = call.arguments.partition(",")
    value = float(call.number(word))
    text = _printf(template or "%.16G", "feEgG", value)
    return text + ".0" if template and "." not in text and math.isfinite(value) else text


def _string(call: MacroCall) -> str:
    word, _, template = call.arguments.partition(",")
    text = call.macro_or_text(word)
    value = constant(text, call.env)
    return _printf(template or "%s", "s", value if type(value) is str else text)


def _eval(call: MacroCall) -> str:
    text = call.macro_or_text(call.arguments)
    value = constant(text, call.env, call.in_job)
    if value is None and "$(" in call.arguments:
        raise BadCall(_NESTED)
    return "" if value is None else value if type(value) is str else unparse(value)


def _choice(call: MacroCall) -> str:
    word, *items = _items(call.arguments) or [""]
    if len(items) == 1:
        listed = call.value(items[0])
        if listed is None:
            raise BadCall(f"there is no list named {items[0]}")
        items = _items(listed)
    index = as_int(call.number(word))
    if not 0 <= index < len(items):
        raise BadCall(f"the list has {len(items)} items, and none is number {index}")
    return items[index]


def _substr(call: MacroCall) -> str:
    name, *bounds = _items(call.arguments) or [""]
    if not 1 <= len(bounds) <= 2:
        raise BadCall("expected a name, a start and perhaps a length")
    start, *length = [as_int(call.number(word)) for word in bounds]
    return from_bytes(to_bytes(call.value(name) or "")[start:][: length[0] if length else None])


def _choice_among(listed: str) -> Callable[[Random], str]:
    if not (items := _items(listed)):
        raise BadCall("expected a list")
    return lambda random: random.choice(items)


def _integer_within(bounds: str) -> Callable[[Random], str]:
    words = _items(bounds)
    if len(words) not in (2, 3) or not all(map(_INTEGER.fullmatch, words)):
        raise BadCall("expected whole numbers: the least, the greatest and perhaps a step")
    least, greatest, step = [*map(int, words), 1][:3]
    if least > greatest or step < 1:
        raise BadCall("there are no numbers in that range")
    return lambda random: str(random.randrange(least, greatest + 1, step))


# Each takes its arguments, and gives what draws a value.
RANDOM: Final = {"RANDOM_CHOICE": _choice_among, "RANDOM_INTEGER": _integer_within}


def _random_choice(call: MacroCall) -> str:
    listed = call.arguments if "," in call.arguments else call.macro_or_text(call.arguments)
    return _choice_among(listed)(call.env.draw())


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _path(call: MacroCall, name: str) -> str:
    value = call.value(name)
    return unquoted(name if value is None else value)


def _split(path: str) -> tuple[str, str]:
    """A path's folder, with its last separator, and its file name."""
    cut = path.rfind("/") + 1
    return path[:cut], path[cut:]


def _basename(call: MacroCall) -> str:
    word, _, suffix = call.arguments.partition(",")
    name, suffix = _split(_path(call, word))[1], suffix.lstrip(SPACE)
    return name[: -len(suffix)] if suffix and fold(name).endswith(fold(suffix)) else name


def _file_parts(call: MacroCall) -> str:
    """`$F`: the letters pick the path, directories, name and extension, and say how to write them."""
    letters, path = fold(call.name[1:]), _path(call, call.arguments)
    if "f" in letters:
        path = posixpath.join(call.folder, path.removeprefix("./"))
    if "u" in letters:
        path = path.replace("\\", "/")
    folder, file = _split(path)
    dot = file.rfind(".")
    stem, extension = (file[:dot], file[dot:]) if dot > 0 else (file, "")
    if "d" in letters:
        folder = "/".join(folder.split("/")[-1 - letters.count("d") :])
    elif "p" not in letters and ("n" in letters or "x" in letters):
        folder = ""
    if "n" in letters:
        path = folder + stem + (extension if "x" in letters else "")
    elif "x" in letters:
        path = folder + file if folder else extension["b" in letters :]
    elif "p" in letters or "d" in letters:
        path = folder.removesuffix("/" if "b" in letters else "")
    quote = ("'" if "a" in letters else '"') if "q" in letters else ""
    return quote + (path.replace("/", "\\") if "w" in letters else path) + quote


_FUNCTIONS: Final[dict[str, Callable[[MacroCall], str]]] = {
    "INT": _int,
    "REAL": _real,
    "STRING": _string,
    "EVAL": _eval,
    "CHOICE": _choice,
    "SUBSTR": _substr,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": lambda call: _integer_within(call.arguments)(call.env.draw()),
    "BASENAME": _basename,
    "DIRNAME": lambda call: _split(_path(call, call.arguments))[0],
}
