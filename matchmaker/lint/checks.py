"""The rules that every expression goes through, in a configuration or a submit file."""

from collections.abc import Iterator
from typing import Final

from classad.diagnostics import Diagnostic
from matchmaker.lint import expressions, logic, names
from matchmaker.lint.written import Written

_RULES: Final = (
    expressions.result_type,
    expressions.calls,
    expressions.operands,
    expressions.list_in_other_ad,
    expressions.macro_grouping,
    expressions.sizes,
    logic.unknown_value,
    logic.never_true,
    logic.always_true,
)


def check(written: Written, words: names.Vocabulary) -> Iterator[Diagnostic]:
    for rule in _RULES:
        yield from rule(written, words.site)
    yield from names.names(written, words)
