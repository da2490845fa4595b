"""The answer of `backtest`, for people."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Final

from matchmaker.output.terminal import Block, Line, Styled, TextTable
from matchmaker.output.text import many
from matchmaker.output.words import listed, span
from matchmaker.whatif.backtest.verdict import RULE, Backtest, PartyFit

_HEADINGS: Final = ("jobs", "mean wait", "predicted", "95% wait", "predicted", "core-hours", "predicted")
_MOST_ROWS: Final = 12  # of one scope, besides those that disagree


def backtest_blocks(result: Backtest) -> Iterator[Block]:
    pool = result.pool
    waits = (
        f"the mean wait was {span(pool.real.wait_mean)}, and {span(pool.predicted.wait_mean)} is predicted."
    )
    if result.agrees:
        yield Styled("The replay agrees with the history: ", "good"), waits
    else:
        yield Styled("The replay disagrees with the history: ", "bad"), waits
        misses = [f"the {' and '.join(fit.misses)} of {_name(fit)}" for fit in result.parties if fit.misses]
        yield f"Too far off: {listed(misses)}."
    yield (
        f"{many(pool.jobs, 'job')} in {span(result.end - result.begin)}, played"
        f" with {many(result.seeds, 'seed')}."
    )
    yield ""
    yield TextTable(["", *_HEADINGS], [[_name(fit), *_cells(fit)] for fit in _shown(result)])
    yield ""
    yield from (Styled(line, "aside") for line in textwrap.wrap(RULE, 110))
    if result.explanations:
        yield ""
        yield Styled("What may explain a gap:", "heading")
        yield from (f"  - {text}" for text in result.explanations)


def _shown(result: Backtest) -> Iterator[PartyFit]:
    for scope in ("pool", "user", "group", "size"):
        own = [fit for fit in result.parties if fit.scope == scope]
        largest = sorted(own, key=lambda fit: -fit.real.core_hours)[:_MOST_ROWS]
        yield from (fit for fit in own if fit.misses or fit in largest)


def _name(fit: PartyFit) -> str:
    return {"pool": "the pool", "size": f"{fit.name} jobs"}.get(fit.scope, f"{fit.scope} {fit.name}")


def _cells(fit: PartyFit) -> list[Line]:
    def marked(text: str, figure: str) -> Line:
        return Styled(f"! {text}", "bad") if figure in fit.misses else text

    real, predicted = fit.real, fit.predicted
    return [
        f"{fit.jobs:,}",
        *(span(real.wait_mean), marked(span(predicted.wait_mean), "wait")),
        *(span(real.wait_p95), span(predicted.wait_p95)),
        *(f"{real.core_hours:,.1f}", marked(f"{predicted.core_hours:,.1f}", "usage")),
    ]
