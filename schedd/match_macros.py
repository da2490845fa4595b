"""`$$(Name)`, `$$(Name:default)` and `$$([expression])`, which a job fills in from the slot that it gets.

The job's ad keeps the macros. It notes each value as `MATCH_Name`, and each attribute as it is sent to the
slot as `MATCH_EXP_Attribute` (manual: "condor_submit", "Macros").
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Call, Expr, map_children, walk
from classad.syntax.parser import parse
from classad.syntax.printer import unparse
from classad.values import LITERAL_TYPES, fold

SENT_PREFIX: Final = "match_exp_"
_MACRO: Final = re.compile(
    r"\$\$\((?:\[(?P<expression>.*?)\]|(?P<name>[\w./]+)(?::(?P<default>(?:[\w./$ ,\\:]|\([^)]*\))*))?)\)",
    re.ASCII | re.DOTALL,
)


class CannotExpand(Exception):
    """The schedd holds the job with this text."""

    def __init__(self, macro: str) -> None:
        super().__init__(f"Cannot expand $$ expression ({macro}).")
        self.macro = macro


@lru_cache(maxsize=4096)
def _is_in_tree(node: Expr) -> bool:
    return any(type(part) is str and "$$(" in part for part in walk(node))


def any_macro(exprs: Iterable[Expr]) -> bool:
    for expr in exprs:
        if type(expr) is str:
            if "$$(" in expr:
                return True
        elif type(expr) not in LITERAL_TYPES and _is_in_tree(expr):
            return True
    return False


def expansions(job: Ad, slot: Ad, env: Env) -> dict[str, Expr]:
    """What the job's ad notes, by names as spelt. Raises CannotExpand."""
    notes: dict[str, Expr] = {}

    def value(macro: re.Match[str]) -> str:
        name, expression = macro["name"], macro["expression"]
        if name is None:
            return _evaluated(expression, job, slot, env)
        if fold(name) == "dollardollar":
            return "$$"
        found = slot.expr(fold(name))
        found = macro["default"] if found is None else found
        if found is None or "." in name:
            raise CannotExpand(name)
        notes[f"MATCH_{name}"] = found
        return found if type(found) is str else unparse(found)

    def expanded(expr: Expr) -> Expr:
        return _MACRO.sub(value, expr) if type(expr) is str else map_children(expr, expanded)

    for key, expr in job.flat().items():
        if not key.startswith("match_") and any_macro([expr]) and (sent := expanded(expr)) != expr:
            notes[f"MATCH_EXP_{job.spelling(key)}"] = sent
    return notes


def _evaluated(text: str, job: Ad, slot: Ad, env: Env) -> str:
    try:
        value = evaluate(Call("string", (parse(text),)), job, slot, env)
    except InputError:
        raise CannotExpand(f"[{text}]") from None
    if type(value) is not str:
        raise CannotExpand(f"[{text}]")
    return value


def as_sent(job: Ad) -> Ad:
    """A running job's ad as its starter has it, with the macros filled in."""
    sent = {
        key.removeprefix(SENT_PREFIX): expr for key, expr in job.attrs.items() if key.startswith(SENT_PREFIX)
    }
    return Ad(job.attrs | sent, job.base, job.names)
