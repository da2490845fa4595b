"""`use CATEGORY : Name(arguments)` (manual: "Configuration Templates"). templates.toml holds the settings."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Final

from attrs import frozen

from classad.config.text import SPACE, Text
from classad.values import fold

_ARGUMENT: Final = re.compile(r"\$\((\d{1,3})([?#+]?)(?::((?:\([^)]*\)|[^()])*))?\)")


@frozen
class Template:
    name: str  # with its category
    meaning: str = ""
    sets: str = ""  # in the configuration language
    needs: int = 0  # arguments
    unmodelled: str = ""  # what it would change in a real pool, and does not change here


@cache
def templates() -> dict[str, Template]:
    categories = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    found = [
        Template(f"{category}:{name}", **fields)
        for category, members in categories.items()
        for name, fields in members.items()
    ]
    return {fold(template.name): template for template in found}


def exists(category: str, name: str) -> bool:
    """Whether there is such a template or, with no name, such a category."""
    key = fold(f"{category}:{name}")
    if key.startswith("part:"):
        return False
    return key in templates() if name else any(known.startswith(key) for known in templates())


def calls(text: Text) -> Iterator[tuple[Text, str | None]]:
    """The name and arguments of each template that a `use` line lists."""
    position = 0
    while found := re.compile(r"([^\s,(]+)\s*(\()?").search(text.text, position):
        name, position = text.slice(*found.span(1)), found.end()
        depth = 1 if found[2] else 0
        while depth:
            if position == len(text.text):
                raise name.error("the arguments' '(' is never closed")
            depth += {"(": 1, ")": -1}.get(text.text[position], 0)
            position += 1
        yield name, text.text[found.end() : position - 1] if found[2] else None


def with_arguments(body: str, arguments: str) -> str:
    """`$(1)` is an argument, `$(1?)` whether it was given, `$(2+)` the rest, `$(0#)` how many, `$(0)` all."""
    starts = [found.start() for found in re.finditer(r"[^,\s][^,]*", arguments)]

    def argument(found: re.Match[str]) -> str:
        index, mark, default = int(found[1]), found[2], found[3] or ""
        if index == 0:
            value = str(len(starts)) if mark in ("#", "+") else arguments
        elif index > len(starts):
            value = _ARGUMENT.sub(argument, default)
        else:
            rest = arguments[starts[index - 1] :]
            value = rest if mark in ("#", "+") else rest.partition(",")[0]
        value = value.strip(SPACE)
        return str(int(bool(value))) if mark == "?" else value

    return _ARGUMENT.sub(argument, body)
