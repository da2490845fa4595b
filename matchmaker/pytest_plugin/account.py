"""What a failed test prints of its pool: why jobs wait, why they were stopped, and the run's warnings."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from attrs import evolve

from classad.diagnostics import printable
from matchmaker.analysis import Answer, Report, Verdict, why
from matchmaker.analysis.history import with_history
from matchmaker.output.units import time_text
from matchmaker.pool.records import Records
from matchmaker.pytest_plugin.pool import SimulatedPool
from matchmaker.runs import schema
from matchmaker.runs.reading import open_run
from matchmaker.runs.writing import writing_run

_MOST: Final = 5  # stopped jobs, and warnings
_STOPS: Final = ("evicted", "held", "aborted")


def section(pool: SimulatedPool) -> tuple[str, str]:
    """A title and a text."""
    try:
        report = why(pool.snapshot())
        lines = [*report.lines(), *_stops(pool, report)]
    except Exception as error:  # whatever a hook raises ends the whole session
        lines = [f"The pool cannot be explained: {type(error).__name__}: {error}"]
    lines += map(str, pool.warnings[:_MOST])
    return f"the pool at {time_text(pool.elapsed)}", printable("\n".join(lines))


def _stops(pool: SimulatedPool, report: Report) -> Iterator[str]:
    stopped = [job for job in pool.jobs() if any(event.event in _STOPS for event in job.events)]
    if not stopped:
        return
    shown, start = stopped[:_MOST], pool.now - pool.elapsed
    # For a job that waits at the end of a stored run, the history is just its stops.
    report = evolve(report, answers=[Answer(Verdict.BUSY, "", jobs=[job.ad for job in shown])])
    with TemporaryDirectory() as folder:
        with writing_run(Path(folder, "run"), start) as writer:
            writer.add_events(Records([event for job in shown for event in job.events], pool.records.slots))
            writer.add_rows({schema.RUN: [("", start, pool.elapsed, 0, "")]})
        with open_run(Path(folder, "run")) as run:
            report = with_history(report, run)
    for answer in report.answers:
        yield f"\nJob {answer.job} was stopped:"
        for cause in answer.causes:
            yield from (f"  {cause.text}", *(f"    {detail}" for detail in cause.details))
    if len(stopped) > len(shown):
        yield f"And {len(stopped) - len(shown):,} more were stopped."
