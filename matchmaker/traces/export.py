"""Turning a trace into a SQLite table or a file of job ads: the library calls behind `matchmaker import`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from classad.formats.old import write_old
from matchmaker.output.files import AnyPath, output_file, output_text
from matchmaker.output.sqlite import added_to, new_database
from matchmaker.traces.ads import finished_ad
from matchmaker.traces.jobs import JOBS, TraceJob

_APPLICATION: Final = b"CAmt"
_ADS_HEADER: Final = "# Job ads written by matchmaker import\n"


def write_table(jobs: Iterable[TraceJob], out: AnyPath, inputs: Iterable[AnyPath] = ()) -> None:
    """Nobody can read `out` who cannot read the files in `inputs`."""
    with (
        output_file(out, _APPLICATION, inputs, lambda earlier: added_to(earlier, [JOBS])) as path,
        new_database(path, [JOBS], int.from_bytes(_APPLICATION), 1) as database,
    ):
        JOBS.insert(database, jobs)


def write_job_ads(jobs: Iterable[TraceJob], out: AnyPath, inputs: Iterable[AnyPath] = ()) -> None:
    with output_text(out, _ADS_HEADER, inputs) as stream:
        stream.write(_ADS_HEADER)
        stream.writelines(f"{write_old(finished_ad(job))}\n" for job in jobs)
