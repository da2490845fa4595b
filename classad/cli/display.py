"""What the REPL and the subcommands print."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterable

from classad.ad import Ad
from classad.diagnostics import InputError, did_you_mean, printable
from classad.evaluate import Env
from classad.match import rank
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import quote, unparse_old
from classad.values import Value, is_true

_WIDTH = 80


def write(pieces: Iterable[str]) -> None:
    """A file or pipe gets every byte as it is. A terminal gets control characters spelt out."""
    sys.stdout.writelines(map(printable, pieces) if sys.stdout.isatty() else pieces)


def value_text(item: Expr | Value) -> str:
    """One line. A string can be typed back in as it is printed, and its accents stay readable."""
    if type(item) is str:
        return '"' + re.sub(r'["\\]|[^ -~]', _escaped, item) + '"'
    return printable(unparse_old(item).strip()).replace("\n", "\\n")


def _escaped(found: re.Match[str]) -> str:
    character = found[0]
    return character if character.isprintable() and not character.isascii() else quote(character)[1:-1]


def match_text(my: Ad, target: Ad, env: Env) -> str:
    from classad.explain import explain

    lines, matched = [], True
    for side, ad, other in (("MY", my, target), ("TARGET", target, my)):
        explanation = explain(parse(f"{side}.Requirements"), my, target, env)
        if is_true(explanation.value):
            lines.append(f"{side}.Requirements is true; its Rank is {rank(ad, other, env):.16g}")
        else:
            lines.append(f"{side}.Requirements is {explanation}")
            matched = False
    return "\n".join(["match" if matched else "no match", *lines])


def function_help(name: str) -> str:
    from classad.functions import BUILTINS, FAMILIES

    if name == "functions":
        families = {
            title: [each.name for each in BUILTINS.values() if each.body.__module__ == module.__name__]
            for title, module in FAMILIES.items()
        }
        return "\n".join(
            textwrap.fill(f"{title}: {' '.join(names)}", _WIDTH, subsequent_indent="    ")
            for title, names in families.items()
        )
    function = BUILTINS.get(name.rstrip("()").lower())
    if function is None:
        hint = did_you_mean(name, [known.name for known in BUILTINS.values()])
        raise InputError(f"there is no function {name}{hint or '; :help functions lists them'}")
    examples = [f"  {example}  gives  {value}" for example, value in function.examples.items()]
    return "\n".join([function.signature, textwrap.fill(function.doc, _WIDTH), *examples])
