"""Putting the page together. It reads no ad and no input of a run, so it can hold no secret of theirs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Final

from attrs import frozen
from jinja2 import Environment, PackageLoader, StrictUndefined

from classad.diagnostics import Diagnostic, printable
from matchmaker.output.files import AnyPath, output_text
from matchmaker.output.sqlite import storable
from matchmaker.output.units import time_text
from matchmaker.runs.reading import open_run
from matchmaker.whatif.compare import text
from matchmaker.whatif.compare.comparison import FIGURES_FILE, SIDES, Comparison, Effect, stored_comparison
from matchmaker.whatif.compare.outcome import METRICS, outcome_of
from matchmaker.whatif.report.panels import Panels

_SIGNATURE: Final = '<meta name="generator" content="classad-matchmaker">'
_MOST_ROWS: Final = 200
_COLUMNS: Final = (
    "jobs",
    "succeeded",
    "never_started",
    "wait_median",
    "wait_p95",
    "cores",
    "quota",
    "of_quota",
)
_TILES: Final = ("utilisation", "succeeded", "never_started", "wait_median", "wait_p95", "work_lost")


@frozen
class _Table:
    heading: str
    keys: list[str]
    rows: Sequence[Effect]
    left_out: int


def write_report(
    out: AnyPath, run: AnyPath, other: AnyPath | None = None, machine: str | None = None
) -> list[Diagnostic]:
    """On one stored run, two, or the folder of a comparison. Returns the warnings that the page shows."""
    folders = [Path(folder) for folder in (run, other) if folder is not None]
    stored = stored_comparison(run) if other is None and Path(run, FIGURES_FILE).is_file() else None
    if stored:
        folders = [Path(run, side) for side in SIDES]
    with output_text(out, _SIGNATURE) as file, ExitStack() as stack:
        runs = [stack.enter_context(open_run(folder)) for folder in folders]
        outcomes = [stored.before[0], stored.after[0]] if stored else list(map(outcome_of, folders))
        # One run is shown as a comparison with itself, in which every figure appears once.
        comparison = stored or Comparison((str(run), str(other)), (outcomes[0],), (outcomes[-1],))
        paired = len(runs) == 2
        warnings = list(comparison.warnings() if paired else outcomes[0].warnings)
        with runs[0].decoding():
            page = _render(
                run=runs[0],
                paired=paired,
                comparison=comparison,
                warnings=warnings,
                panels=list(Panels(runs, outcomes).all(machine)),
                tables=[_table(comparison, scope) for scope in text.scopes_of(comparison)],
            )
        file.write(printable(storable([page])[0]))
    return warnings


def _table(comparison: Comparison, scope: str) -> _Table:
    effects = comparison.effects[scope]
    rows = effects
    if len(effects) > _MOST_ROWS:
        busiest = sorted(effects, key=lambda effect: -(effect.changes["jobs"].after or 0))
        rows = text.by_size(busiest)[:_MOST_ROWS]
    return _Table(text.SCOPES[scope], text.columns_of(rows, _COLUMNS), rows, len(effects) - len(rows))


def _render(**values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = {"text": text, "metrics": METRICS, "tiles": _TILES, "time_text": time_text}
    return environment.get_template("page.html").render(**helpers, **values)
