"""A run's inputs, packed for a worker that may not see the user's files.

The worker plays as a replay does, with no file at hand. If the run asks about a file that the parcel does not
cover, such as `input = part$(Cluster)`, the question comes back with the outcome.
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
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.outcome import Outcome, play

Answers: TypeAlias = dict[str, Any]  # by question, as in `Files`


@frozen
class PackedRun:
    request: RunRequest
    release: str
    inputs: str  # JSON, as a stored run holds them: without comments and secrets
    traces: bytes  # a compressed database
    trace_counts: list[Row]  # a replay does not know what the traces' readers left out

    def digest(self) -> str:
        return digest_of([asdict(self.request), self.release, self.inputs, self.trace_counts], self.traces)


@frozen
class Reply:
    result: Outcome | Diagnostic
    questions: list[str]  # that the run asked in vain, and so took to be about files that do not exist


def digest_of(data: object, more: bytes = b"") -> str:
    return hashlib.sha256(json.dumps(data).encode() + more).hexdigest()[:32]


def pack(request: RunRequest) -> PackedRun:
    sources = Sources()
    with closing(sources), closing(sqlite3.connect(":memory:")) as database:
        stage = Player(request, sources).begin(lambda records: None)
        for table, rows in sources.tables().items():
            table.create(database)
            table.insert(database, rows)
        traces = zlib.compress(database.serialize(), 1) if database.total_changes else b""
        inputs = json.dumps(sources.to_store(stage.config()))
    return PackedRun(request, VERSION, inputs, traces, stage.rows.get(TRACE_COUNTS, []))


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


def play_parcel(parcel: PackedRun, seed: int, late: Answers) -> Reply:
    """On the worker. `late` answers the questions of an earlier reply."""
    if parcel.release != VERSION:
        return Reply(Diagnostic(f"a worker has classad-matchmaker {VERSION}, not {parcel.release}"), [])
    inputs = json.loads(parcel.inputs)
    questions: list[str] = []
    inputs |= {key: _Noting(inputs[key] | late, questions) for key in ("files", "config_files")}
    with closing(sqlite3.connect(":memory:")) as database:
        if parcel.traces:
            database.deserialize(zlib.decompress(parcel.traces))
        try:
            request, sources = evolve(parcel.request, seed=seed), Sources(inputs, database)
            return Reply(play(request, sources, {TRACE_COUNTS: parcel.trace_counts}), questions)
        except InputError as error:
            return Reply(error.diagnostic, questions)
