"""The answer of `check`, for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from matchmaker.output.terminal import Block, Styled, TextTable
from matchmaker.output.words import listed, span
from matchmaker.whatif.check.checking import CheckResult
from matchmaker.whatif.check.harm import Harm
from matchmaker.whatif.check.settings import ChangedSetting

_WIDTH: Final = 44  # of a value
_MOST_ROWS: Final = 40


def check_blocks(result: CheckResult) -> Iterator[Block]:
    if result.harms:
        yield Styled("This change does harm:", "bad")
    elif result.played:
        yield Styled(f"No harm found, in {span(result.played)} of the pool played each way.", "good")
    else:
        what = "no decision that is modelled reads what changes" if result.settings else "no setting changes"
        yield Styled(f"No harm found: {what}.", "good")
    for number, harm in enumerate(result.harms, 1):
        yield from _harm(number, harm)
    if result.settings:
        yield ""
        yield TextTable(
            ["read by", "setting", "before", "after"], list(map(_row, result.settings[:_MOST_ROWS])), "<<<<"
        )
    if result.settings[_MOST_ROWS:]:
        yield f"and {len(result.settings) - _MOST_ROWS:,} more; -json has all"
    if result.caveats:
        yield ""
        yield from (Styled(caveat, "aside") for caveat in result.caveats)


def _harm(number: int, harm: Harm) -> Iterator[Block]:
    yield ""
    yield Styled(f"{number}. {harm.summary}", "heading")
    if harm.example:
        yield f"   {harm.example}"
    if place := harm.location:
        yield f"   {place.file}:{place.line}: ", Styled(place.source.strip(), "caution")


def _row(setting: ChangedSetting) -> list[str]:
    hosts = f" on {listed([host.partition('.')[0] for host in setting.hosts], 2)}" if setting.hosts else ""
    before, after = (
        " ".join((value or "").split()) or "(not set)" for value in (setting.before, setting.after)
    )
    # Where a change adds to a long value, the end is the news.
    if len(after) > _WIDTH and after.startswith(before[:_WIDTH]):
        before, after = (
            f"...{value[3 - _WIDTH :]}" if len(value) > _WIDTH else value for value in (before, after)
        )
    values = [value if len(value) <= _WIDTH else f"{value[: _WIDTH - 3]}..." for value in (before, after)]
    return [(setting.role or "no decision") + hosts, setting.name, *values]
