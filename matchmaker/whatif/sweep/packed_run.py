"""A run's inputs, packed for a worker.

A worker elsewhere may not see the user's files, and gets no secret: it is given what the daemons read of the
configuration as the scenario was set up here. If a run asks about a file that was not packed, such as
`input = part$(Cluster)`, the question comes back with the outcome.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import zlib
from contextlib import closing
from typing import Any, TypeAlias

from attrs import asdict, evolve, frozen

from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError
from classad.release import VERSION
from matchmaker.output.sqlite import Row
from matchmaker.runs.schema import TRACE_COUNTS
from matchmaker.scenario.player import Player
from matchmaker.scenario.sources import TRACE_TABLES, Sources
from matchmaker.scenario.stage import RunRequest
from matchmaker.secrets import Secrets
from matchmaker.whatif.compare.outcome import Outcome, play

Answers: TypeAlias = dict[str, Any]  # by question, as in `Files`


@frozen
class PackedRun:
    request: RunRequest
    release: str
    inputs: str  # JSON, as `Sources.packed` makes it
    traces: bytes  # compressed JSON: the rows of each table
    trace_counts: list[Row]  # a worker does not know what the traces' readers left out
    warnings: tuple[Diagnostic, ...]  # nor what was said of the files as they were read
    digest: str  # of all that bears on the outcome


@frozen
class Reply:
    result: Outcome | Diagnostic
    questions: list[str]  # that the run asked in vain, and so took to be about files that do not exist


def digest_of(data: object, more: bytes = b"") -> str:
    return hashlib.sha256(json.dumps(data).encode() + more).hexdigest()[:32]


def pack(request: RunRequest, is_local: bool, paths: set[str], secrets: Secrets | None = None) -> PackedRun:
    """`paths` gets those of the files that were read, and `secrets` learns what their expressions read."""
    sources, secrets = Sources(), secrets or Secrets()
    with closing(sources):
        stage = Player(request, sources).begin(lambda records: None)
        tables = [list(rows) for rows in sources.tables().values()]
    paths.update(sources.paths())
    traces, counts = zlib.compress(json.dumps(tables).encode(), 1), stage.rows.get(TRACE_COUNTS, [])
    inputs, safe = json.dumps(sources.packed(request.scenario, secrets)), request.without(secrets)
    digest = digest_of([asdict(safe), VERSION, inputs, counts], traces)
    if is_local:
        inputs = json.dumps(sources.packed(request.scenario, None))
    return PackedRun(
        request if is_local else safe, VERSION, inputs, traces, counts, tuple(stage.warnings), digest
    )


def answer(files: Files, question: str) -> Any:
    kind, _, path = question.partition(":")
    {name: getattr(files, name) for name in ("text", "listing", "absolute", "size", "matching")}[kind](path)
    return files.answers.get(question)


class _Noting(Answers):
    """Answers that note the questions which they lack."""

    def __init__(self, answers: Answers, lacking: list[str]) -> None:
        super().__init__(answers)
        self._lacking = lacking

    def get(self, question: str, default: Any = None) -> Any:
        if question not in self:
            self._lacking.append(question)
        return self.setdefault(question, default)


def play_packed(packed: PackedRun, seed: int, late: Answers) -> Reply:
    """On the worker. `late` answers the questions of an earlier reply."""
    if packed.release != VERSION:
        return Reply(Diagnostic(f"a worker has classad-matchmaker {VERSION}, not {packed.release}"), [])
    inputs = json.loads(packed.inputs)
    questions: list[str] = []
    inputs["files"] = _Noting(inputs["files"] | late, questions)
    with closing(sqlite3.connect(":memory:")) as database:
        for table, rows in zip(TRACE_TABLES, json.loads(zlib.decompress(packed.traces)), strict=False):
            table.create(database)
            table.insert(database, rows)
        try:
            request, sources = evolve(packed.request, seed=seed), Sources(inputs, database)
            outcome = play(request, sources, {TRACE_COUNTS: packed.trace_counts}, packed.warnings)
            return Reply(outcome, questions)
        except InputError as error:
            return Reply(error.diagnostic, questions)
