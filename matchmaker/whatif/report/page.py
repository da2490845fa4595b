"""The page on a run or a comparison. It reads no ad and no input, so it holds no secret of theirs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Final

from attrs import frozen

from classad.diagnostics import Diagnostic, InputError
from matchmaker.output.files import AnyPath
from matchmaker.output.units import time_text
from matchmaker.runs.reading import open_run
from matchmaker.runs.schema import DATABASE
from matchmaker.runs.summary import summary_of
from matchmaker.whatif.compare import text
from matchmaker.whatif.compare.comparison import FIGURES_FILE, SIDES, Comparison, Effect, stored_comparison
from matchmaker.whatif.compare.outcome import METRICS, outcome_of
from matchmaker.whatif.report.findings import comparison_findings, run_findings
from matchmaker.whatif.report.panels import Panels
from matchmaker.whatif.report.rendering import MOST_ROWS, ReportPage
from matchmaker.whatif.report.sweep_page import sweep_page
from matchmaker.whatif.sweep.points import SWEEP_FILE, stored_sweep

_COLUMNS: Final = (
    "jobs",
    "succeeded",
    "never_started",
    "wait_mean",
    "wait_median",
    "wait_p95",
    "cores",
    "quota",
    "of_quota",
)
_TILES: Final = (
    "utilisation",
    "memory_use",
    "gpu_use",
    "succeeded",
    "never_started",
    "wait_mean",
    "wait_p95",
)


@frozen
class _Table:
    heading: str
    keys: list[str]
    rows: Sequence[Effect]
    left_out: int


def write_report(
    out: AnyPath, run: AnyPath, other: AnyPath | None = None, machine: str | None = None
) -> list[Diagnostic]:
    """On one stored run, two, or the folder of a comparison or a sweep. Returns the page's warnings."""
    page = page_on(run, other, machine)
    page.write(out, files_of(run, other))
    return list(page.warnings)


def files_of(run: AnyPath, other: AnyPath | None) -> list[Path]:
    places = [Path(place) for place in (run, other) if place is not None]
    return [place / name for place in places for name in ("", DATABASE, FIGURES_FILE, SWEEP_FILE)]


def page_on(run: AnyPath, other: AnyPath | None = None, machine: str | None = None) -> ReportPage:
    if other is None and Path(run, SWEEP_FILE).is_file():
        if machine:
            raise InputError("a sweep stores no slots, so its page shows no machine")
        return sweep_page(stored_sweep(run))
    folders = [Path(folder) for folder in (run, other) if folder is not None]
    stored = stored_comparison(run) if other is None and Path(run, FIGURES_FILE).is_file() else None
    if stored:
        folders = [Path(run, side) for side in SIDES]
    with ExitStack() as stack:
        runs = [stack.enter_context(open_run(folder)) for folder in folders]
        summaries = list(map(summary_of, folders))
        outcomes = list(map(outcome_of, folders, summaries))
        # One run is shown as a comparison with itself, in which every figure appears once.
        comparison = stored or Comparison((str(run), str(other)), (outcomes[0],), (outcomes[-1],))
        paired = len(runs) == 2
        with runs[0].decoding():
            findings = list(map(run_findings, runs, summaries))
            values = {
                "run": runs[0],
                "paired": paired,
                "comparison": comparison,
                "panels": list(Panels(runs, outcomes).all(machine)),
                "tables": [_table(comparison, scope) for scope in text.scopes_of(comparison)],
                "idle": text.idle_changes(comparison),
            }
    return ReportPage(
        "Comparison" if paired else runs[0].scenario,
        comparison_findings(comparison, *findings) if paired else list(findings[0].values()),
        list(comparison.warnings() if paired else outcomes[0].warnings),
        "page.html",
        values | {"text": text, "metrics": METRICS, "tiles": _TILES, "time_text": time_text},
    )


def _table(comparison: Comparison, scope: str) -> _Table:
    effects = comparison.effects[scope]
    rows = effects
    if len(effects) > MOST_ROWS:
        busiest = sorted(effects, key=lambda effect: -(effect.changes["jobs"].after or 0))
        rows = text.by_size(busiest)[:MOST_ROWS]
    return _Table(text.SCOPES[scope], text.columns_of(rows, _COLUMNS), rows, len(effects) - len(rows))
