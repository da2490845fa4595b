"""From the text of a setting or command to an expression, or to the reason why it is none."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Final

from attrs import evolve

from classad.config.macros import Definition
from classad.config.text import Text
from classad.diagnostics import Diagnostic, ExpressionSyntaxError, InputError
from classad.functions import lookup
from classad.syntax.nodes import Call, walk
from classad.syntax.parser import parse
from matchmaker.lint.codes import coded, finding
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller
from matchmaker.lint.written import Role, Written, brief

MAX_EXPRESSION: Final = 200_000  # characters
_MAX_TRIES: Final = 20  # places where a bracket may be missing
_CURLY: Final = "\u201c\u201d\u2018\u2019"
_STRING: Final = r'"(?>[^"\\]|\\.)*+"'


def written(title: str, text: Text, role: Role, site: Site) -> Written | Diagnostic:
    if len(text.text) > MAX_EXPRESSION:
        return finding("not-checked", text, f"{title} is over {MAX_EXPRESSION:,} characters", "shorten it")
    try:
        return Written(title, text, text.expr(), role)
    except InputError as error:
        return syntax_fault(title, text, error.diagnostic, role, site)


def syntax_fault(title: str, text: Text, fault: Diagnostic, role: Role, site: Site) -> Diagnostic:
    """The likeliest cause, if it says more than the parser does."""
    plain = _without_strings(text.text)
    for found in site.cross_name.finditer(plain):
        if found[2] == "." or found[4] != "_":
            return dotted(text.slice(*found.span()))
    if stray := re.search(r"(?<!\$)\$\([^)]*\)", plain):
        message = f"{title} does not parse: {brief(stray[0])} is no macro's name, and so stays as it is"
        return finding("syntax", text.slice(*stray.span()), message, "remove the $, or name a macro")
    may_be_text = role.wants == "text" or (role.attribute and role.wants == "any")
    if may_be_text and re.fullmatch(r"[^\"()=<>&|{}\[\]?]+", text.text):
        message = f"{title} does not parse: a string needs double quotes"
        return finding("syntax", text, message, f'write "{brief(text.text).strip(_CURLY)}"')
    if plain.count("(") == plain.count(")") + 1 and (unclosed := _unclosed(title, text, plain)):
        return unclosed
    return coded("syntax", evolve(fault, message=f"{title} does not parse: {fault.message}"))


def _unclosed(title: str, text: Text, plain: str) -> Diagnostic | None:
    """The bracket that is left open, if closing it in one place gives every function its arguments."""
    commas = [found.start() for found in re.finditer(r"\s*,", plain)]
    for end in [len(plain), *commas[:_MAX_TRIES]]:
        try:
            parts = walk(parse(f"{text.text[:end]}){text.text[end:]}", True))
        except ExpressionSyntaxError:
            continue
        calls = [(lookup(part.name), len(part.arguments)) for part in parts if type(part) is Call]
        if all(function is None or function.least <= count <= function.most for function, count in calls):
            opened: list[int] = []
            for found in re.finditer(r"[()]", plain[:end]):
                opened = [*opened, found.start()] if found[0] == "(" else opened[:-1]
            deeper = text.piece_at(end - 1).uses[len(text.piece_at(opened[-1]).uses) :]
            last = deeper[0].reference if deeper else brief(text.text[:end].split()[-1])
            message = f"{title} does not parse: this bracket is never closed"
            return finding("syntax", text.slice(opened[-1], opened[-1] + 1), message, f"add ')' after {last}")
    return None


def dotted(name: Text) -> Diagnostic:
    message = f"no slot publishes {name.text}: the parts of a cross-slot name are joined by '_'"
    return finding("cross-slot-name", name, message, f"write {re.sub('[.@]', '_', name.text)}")


def _without_strings(text: str) -> str:
    return re.sub(_STRING, lambda found: "_" * len(found[0]), text)


def trailing_comments(definitions: Iterable[Definition]) -> Iterator[Diagnostic]:
    for definition in definitions:
        text = definition.written
        if "#" not in text.text or "\n" in text.text or definition.template:
            continue
        plain = re.sub(r"'[^']*'", lambda found: "_" * len(found[0]), _without_strings(text.text))
        if found := re.search(r"(?<!\S)#", plain):
            message = f"this is no comment: it is part of the value of {definition.name}"
            yield finding("trailing-comment", text.slice(found.start()), message)


def misspelt_macros(unset: dict[str, Text], speller: Callable[[], Speller]) -> Iterator[Diagnostic]:
    for name, reference in unset.items():
        if meant := speller().meant(name):
            message = f"nothing sets {name}, so it stands for no text; did you mean {meant}?"
            yield finding("misspelt", reference, message, f"write $({meant})")
