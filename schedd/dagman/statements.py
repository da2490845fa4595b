"""From the text of a DAG file to its commands, by `grammar.lark`.

Lark sees each sequence of token kinds once. `RETRY a 2` and `retry b 5` are both RETRY WORD WORD, from which
it learns that the node is token 1 and the count token 2. A large DAG has only a few such sequences.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from classad.config.files import BYTE_ORDER_MARK
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.syntax.parser import parser_of_kinds

if TYPE_CHECKING:
    from lark import Lark

Place: TypeAlias = tuple[str, int, str]  # a file, and the number and text of a line
Lines: TypeAlias = Iterator[tuple[int, str]]
Statement: TypeAlias = tuple[str, dict[str, int], list[Any]]  # its rule, the index of each field, its tokens

_GRAMMAR: Final = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
_DECLARED: Final = " ".join(re.findall(r"(?m)^%declare (.*)", _GRAMMAR)).split()
_COMMANDS: Final = _DECLARED[_DECLARED.index("JOB") : _DECLARED.index("EXTERNAL")]
_KEYWORDS: Final = {
    spelling: name
    for name in _DECLARED[_DECLARED.index("JOB") :]
    for spelling in (name, name.replace("_", "-"))
}
_DESCRIBED: Final = frozenset({"JOB", "FINAL", "SERVICE", "PROVISIONER", "SUBMIT_DESCRIPTION"})
_QUOTED: Final = r""""(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+'"""
_WORD: Final = re.compile(rf"""(?>[^\s"']++|{_QUOTED})++|["']""")
_PAIR: Final = re.compile(rf"""([^\s="']++)\s*+=\s*+(?!=)((?>[^\s"']++|{_QUOTED})++)\s*+""")
_PAIRS: Final = re.compile(rf"""(?>(?!(?i:queue))[^\s="']++\s*+=\s*+(?!=)(?>[^\s"']++|{_QUOTED})++\s*+)++""")
_MOST_WORDS: Final = 16  # that the grammar needs to see; the rest are a script's arguments
_IN_MESSAGES: Final = {
    "WORD": "a name or value",
    "NAMES": "a node's name",
    "REST": 'name="value"',
    "$END": "nothing more",
}


class Description(str):
    """Submit commands that stand in a DAG file, where a file's name would."""

    place: Place  # of the line that opens them


def location(place: Place) -> Location:
    return Location(place[0], place[1], source=place[2])


def fault(place: Place, message: str, code: str = "dag-syntax", fix: str = "") -> InputError:
    return InputError(Diagnostic(message, location(place), code=code, fix=fix))


def numbered(text: str) -> Lines:
    return enumerate(map(str.strip, text.removeprefix(BYTE_ORDER_MARK).split("\n")), 1)


def places(lines: Lines, file: str) -> Iterator[Place]:
    """One for each command. Whoever reads an inline description takes its lines out of `lines`."""
    for number, line in lines:
        if not line or (line[0] in "#/" and _is_skipped(line)):
            continue
        if line[-1] != "\\" or (line := _continued(line, lines)):
            yield file, number, line


def command_of(line: str) -> str | None:
    return _KEYWORDS.get(line.split(None, 1)[0].upper())


def statement(place: Place, lines: Lines) -> Statement:
    line, keyword = place[2], _KEYWORDS.get
    capitals = line.upper().split()
    command = keyword(capitals[0])
    if command == "VARS":
        kinds, tokens = _vars(capitals, line, place)
    elif command == "PARENT":
        kinds, tokens = _parent(capitals, line)
    elif command == "SET_JOB_ATTR":
        tokens = line.split(None, 1)
        kinds = (command, "REST")[: len(tokens)]
    else:
        tokens = line.split()
        if ('"' in line or "'" in line) and command != "SCRIPT":
            tokens = _quoted_words(line, place)
            capitals = list(map(str.upper, tokens))
        if command in _DESCRIBED and len(tokens) > 2 and tokens[2].startswith(("{", "@=")):
            tokens[2:] = _description(tokens[2], place, lines)
            capitals = list(map(str.upper, tokens))
        kinds = tuple(map(keyword, capitals[:_MOST_WORDS]))
    parsed = _parsed(kinds)
    if isinstance(parsed, int):
        raise _unexpected(kinds, tokens, parsed, place)
    return parsed[0], parsed[1], tokens


def _is_skipped(line: str) -> bool:
    return not line or line.startswith(("#", "//"))


def _continued(line: str, lines: Lines) -> str:
    parts = [line[:-1]]
    for _, more in lines:
        if not _is_skipped(more):
            parts.append(more.removesuffix("\\"))
            if more[-1] != "\\":
                break
    return " ".join(parts).strip()


def _vars(capitals: list[str], line: str, place: Place) -> tuple[tuple[str | None, ...], list[Any]]:
    if len(capitals) > 2 and capitals[2] in ("PREPEND", "APPEND"):
        kinds: tuple[str | None, ...] = ("VARS", None, capitals[2], "REST")
    else:
        kinds = ("VARS", None, "REST")
    tokens = line.split(None, len(kinds) - 1)
    if len(tokens) < len(kinds):
        return kinds[: len(tokens)], tokens
    found = _PAIRS.match(tokens[-1])
    if not found or found.end() < len(tokens[-1]):
        rest = tokens[-1][found.end() if found else 0 :]
        if rest.lower().startswith("queue"):
            raise fault(place, "a variable's name cannot begin with queue")
        raise fault(place, f'expected name="value", not {rest[:60]}')
    return kinds, tokens


def pairs(text: str) -> tuple[tuple[str, ...], list[str]]:
    """The names and the values of a VARS command. `+Name` is `My.Name`."""
    found = _PAIR.findall(text)
    names = tuple([f"My.{name[1:]}" if name[0] == "+" else name for name, _ in found])
    return names, [_trimmed(_unescaped(value) if "\\" in value else value) for _, value in found]


def _unescaped(word: str) -> str:
    """Inside quotes, a backslash takes the next character as it is."""
    return re.sub(_QUOTED, lambda quoted: re.sub(r"\\(.)", r"\1", quoted[0]), word)


def _trimmed(word: str) -> str:
    return word[1:-1] if word[0] in "\"'" else word


def _parent(capitals: list[str], line: str) -> tuple[tuple[str | None, ...], list[Any]]:
    words = line.split()
    middle = capitals.index("CHILD") if "CHILD" in capitals else len(words)
    if 1 < middle < len(words) - 1:
        return ("PARENT", "NAMES", "CHILD", "NAMES"), [
            words[0],
            words[1:middle],
            "CHILD",
            words[middle + 1 :],
        ]
    parts = [("PARENT", words[:1]), ("NAMES", words[1:middle]), ("CHILD", words[middle : middle + 1])]
    return tuple(kind for kind, part in parts if part), [part[0] for _, part in parts if part]


def _quoted_words(line: str, place: Place) -> list[str]:
    words = _WORD.findall(line)
    if '"' in words or "'" in words:
        raise fault(place, "a quote is never closed")
    return [re.sub(_QUOTED, lambda quoted: _unescaped(quoted[0])[1:-1], word) for word in words]


def _description(opening: str, place: Place, lines: Lines) -> list[str]:
    """The commands up to the closing mark, and the words after that."""
    end, body = "}" if opening[0] == "{" else f"@{opening[2:]}", list[str]()
    if end == "@":
        raise fault(place, "@= needs a word that ends the description, as in @=end")
    for _, line in lines:
        if line == end or line.startswith(f"{end} "):
            description = Description("\n".join(body))
            description.place = place
            return [description, *_quoted_words(line[len(end) :], place)]
        body.append("" if _is_skipped(line) else line)
    raise fault(place, f"this submit description is never closed by a line with {end}")


@lru_cache(maxsize=4096)
def _parsed(kinds: tuple[str | None, ...]) -> tuple[str, dict[str, int]] | int:
    """The command's rule and its fields, or the index of the token that does not fit."""
    from lark import Tree, UnexpectedToken

    try:
        tree = _lark().parse([kind or "WORD" for kind in kinds])
    except UnexpectedToken as error:
        return len(kinds) if error.token.type == "$END" else int(error.token.value)
    fields = [child for child in tree.children if isinstance(child, Tree)]
    return str(tree.data), {str(field.data): int(field.children[0]) for field in fields}  # type: ignore[arg-type]


def _unexpected(kinds: Sequence[str | None], tokens: list[Any], index: int, place: Place) -> InputError:
    from lark import Token

    if index == 0:
        word = tokens[0][:40] if tokens else "this"
        return fault(place, f"{word} is not a DAG command{did_you_mean(word, _COMMANDS)}")
    parser = _lark().parse_interactive()
    for kind in kinds[:index]:
        parser.feed_token(Token(kind or "WORD", 0))
    fitting = parser.accepts()  # type: ignore[no-untyped-call]
    if "WORD" in fitting:
        fitting &= {"WORD", "$END"}
    expected = " or ".join(sorted(_IN_MESSAGES.get(kind, kind.replace("_", "-")) for kind in fitting))
    found = f", not {tokens[index][:40]}" if index < len(tokens) else " at the end"
    return fault(place, f"{kinds[0]} expects {expected}{found}")


@cache
def _lark() -> Lark:
    return parser_of_kinds(_GRAMMAR)
