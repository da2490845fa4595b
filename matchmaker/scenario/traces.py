"""`[[trace]]`: the jobs of a recorded workload, submitted again at the same intervals.

A trace is in no order of submission, so it goes through a table on disk. A stored run keeps that table.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Final, Literal

from attrs import Factory, frozen

from classad.ad import Ad
from classad.diagnostics import Diagnostic, Location
from classad.values import to_bytes
from matchmaker.output.sqlite import Row
from matchmaker.output.units import Seconds
from matchmaker.pool.behaviour import Behaviour
from matchmaker.runs.schema import TRACE_ATTRIBUTES, TRACE_COUNTS, TRACE_JOBS
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import Attributes, FileName, KeyProblem, Name
from matchmaker.secrets import Secrets
from matchmaker.traces.ads import UNKNOWN_OWNER, submitted_ad
from matchmaker.traces.jobs import ImportCounts, TraceJob

_COLUMNS: Final = TRACE_JOBS.names[1:-1]  # those of a TraceJob
_ONE_CLUSTER: Final = attrgetter(
    "submitted",
    "owner",
    "accounting_group",
    "queue",
    "time_limit",
    "cpus",
    "memory",
    "disk",
    "gpus",
    "attributes",
)


@frozen
class TraceSection:
    file: FileName
    format: Literal["history", "eventlog", "swf", "lsf"] | None = None
    at: Seconds = Seconds(0)
    skip: Seconds = Seconds(0)
    owner: Name = Name(UNKNOWN_OWNER)
    attrs: Attributes = Factory(lambda: Attributes({}))
    schedd: Name | None = None
    memory_unit: Literal["KB", "MB", "GB"] | None = None
    skip_damaged: bool = False

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        database, number = stage.sources.new_trace(stage.path(self.file))
        account = ImportCounts()
        if not stage.sources.sealed:
            self._load(stage, database, number, account)
            stage.warn(Diagnostic(text, Location(self.file), "warning", "trace") for text in account.warnings)
        query = database.execute
        (first,) = query("SELECT min(submitted) FROM trace_jobs WHERE trace = ?", (number,)).fetchone()
        since = (first or 0) + self.skip
        window = {"trace": number, "since": since, "until": since + stage.until - self.at}
        placed = query(
            "SELECT CASE WHEN submitted < :since THEN 'before skip'"
            " WHEN submitted > :until THEN 'after the end' ELSE '' END AS cause, count(*)"
            " FROM trace_jobs WHERE trace = :trace GROUP BY cause",
            window,
        ).fetchall()
        counts = [("not played" if cause else "played", cause, count) for cause, count in placed]
        counts += [("not played", *item) for item in account.problems.most_common()]
        counts += [("skipped", *item) for item in account.skipped.most_common()]
        stage.add_rows(TRACE_COUNTS, [(number, self.file, *row) for row in counts])
        stage.count_jobs(dict(placed).get("", 0))
        return self._cues(stage, _in_order(database, window), self.at - since)

    def _load(self, stage: Stage, database: sqlite3.Connection, number: int, account: ImportCounts) -> None:
        from matchmaker.traces.reading import read_trace

        numbers: dict[bytes, int] = {}
        path, secrets = stage.path(self.file), Secrets()
        for definition in stage.config().definitions:
            secrets.note_setting(definition.name, definition.written.text)

        def row(job: TraceJob) -> Row:
            job = job._replace(memory=job.memory or job.memory_used)  # or the default request would kill it
            digest = hashlib.blake2b(to_bytes(job.attributes), digest_size=16).digest()
            if digest not in numbers:
                numbers[digest] = len(numbers)
                TRACE_ATTRIBUTES.insert(database, [(number, numbers[digest], job.attributes)])
            return (number, *(getattr(job, name) for name in _COLUMNS), numbers[digest])

        try:
            jobs = read_trace(
                f"./{path}" if path == "-" else path,
                account,
                self.format,
                memory_unit=self.memory_unit,
                skip_damaged=self.skip_damaged,
                secrets=secrets,
            )
            TRACE_JOBS.insert(database, (row(job) for job in jobs if not job.problem))
        except OSError as error:
            raise KeyProblem("file", f"cannot read {path}: {error.strerror}") from None

    def _cues(self, stage: Stage, jobs: Iterator[TraceJob], shift: int) -> Iterator[Cue]:
        for (submitted, *_), alike in groupby(jobs, _ONE_CLUSTER):
            yield submitted + shift, partial(self._submit, stage, list(alike))

    def _submit(self, stage: Stage, jobs: list[TraceJob]) -> None:
        owner = jobs[0].owner or self.owner
        common = submitted_ad(jobs[0], owner).updated({"TraceJobId": "", **self.attrs.exprs})
        base = common.flat()
        ads = [Ad({"tracejobid": job.id}, base, common.names) for job in jobs]
        behaviours = [
            Behaviour(job.runtime or 0, job.exit_code or 0, 0, job.memory_used or 0) for job in jobs
        ]
        stage.pool.submit_ads(ads, owner, behaviours, self.schedd, self.file)


def _in_order(database: sqlite3.Connection, window: dict[str, int]) -> Iterator[TraceJob]:
    rows = database.execute(
        f"SELECT {', '.join(_COLUMNS)}, text FROM trace_jobs JOIN trace_attributes USING (trace, attributes)"
        " WHERE trace = :trace AND submitted BETWEEN :since AND :until"
        " ORDER BY submitted, CAST(id AS INTEGER), length(id), id, trace_jobs.rowid",
        window,
    )
    for *values, text in rows:
        yield TraceJob(**dict(zip(_COLUMNS, values, strict=True)), attributes=text)
