"""Storing a run while it is played. Memory stays flat: each batch of records goes straight to disk."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from attrs import evolve

from classad.values import to_bytes
from matchmaker.output.files import AnyPath, output_folder
from matchmaker.output.sqlite import Row, SqlTable, new_database
from matchmaker.pool.recorder import Recorder
from matchmaker.pool.records import Records
from matchmaker.runs import schema
from matchmaker.runs.ledger import job_event_rows
from matchmaker.runs.packing import ADS_IN_A_BLOCK, pack
from matchmaker.runs.versions import VersionWriter
from matchmaker.secrets import Secrets
from matchmaker.snapshot import Snapshot
from schedd.eventlog import log_text
from schedd.records import JobEvent
from startd.records import SlotChange, Step


@contextmanager
def writing_run(out: AnyPath, start: int, inputs: Iterable[AnyPath] = ()) -> Iterator[RunWriter]:
    with ExitStack() as stack:
        folder = stack.enter_context(output_folder(out, "stored run", inputs))
        database = stack.enter_context(
            new_database(
                folder / schema.DATABASE, schema.TABLES, schema.APPLICATION_ID, schema.FORMAT_VERSION
            )
        )
        yield RunWriter(folder, database, start, stack)


class RunWriter:
    """Tell `secrets` of the inputs before anything is added."""

    def __init__(self, folder: Path, database: sqlite3.Connection, start: int, stack: ExitStack) -> None:
        self._folder, self._database, self._start, self._stack = folder, database, start, stack
        self.secrets = Secrets()
        self._logs: dict[str, BinaryIO] = {}
        self._paths: dict[tuple[Step, ...], int] = {}
        self._versions: dict[str, VersionWriter] = {}
        self._log(schema.FIRST_SCHEDD)

    def add_rows(self, rows: Mapping[SqlTable, Iterable[Row]]) -> None:
        for table, some in rows.items():
            table.insert(self._database, some)

    def add_events(self, records: Records) -> None:
        events = [self._without_secrets(event) if event.reason else event for event in records.jobs]
        schema.JOB_EVENTS.insert(self._database, job_event_rows(events, self._start))
        self._write_logs(events)
        self._add_slot_changes(records.slots)

    def _without_secrets(self, event: JobEvent) -> JobEvent:
        reason = self.secrets.text(event.reason)
        return event if reason == event.reason else evolve(event, reason=reason)

    def add_versions(self, recorder: Recorder, now: int, is_last: bool = False) -> None:
        for kind, versions in recorder.take(is_last).items():
            if kind not in self._versions:
                self._versions[kind] = VersionWriter(kind, self._start, self.secrets)
            writer, reach = self._versions[kind], recorder.reach if kind == "slots" else 0
            for row in chain(writer.add(versions, now, reach), writer.flush() if is_last else ()):
                schema.VERSIONS.insert(self._database, [row])

    def keep(self, t: int, snapshot: Snapshot) -> None:
        """Store the pool's ads whole, which is the quickest to open."""
        for kind in ("slots", "jobs", "userprio"):
            ads = getattr(snapshot, kind)
            for first in range(0, len(ads) or 1, ADS_IN_A_BLOCK):
                block = pack(ads[first : first + ADS_IN_A_BLOCK], self.secrets)
                schema.ADS.insert(self._database, [(kind, t, block)])

    def add_inputs(self, inputs: Mapping[str, Any]) -> None:
        schema.INPUTS.insert(self._database, [(name, json.dumps(data)) for name, data in inputs.items()])

    def _add_slot_changes(self, changes: Sequence[SlotChange]) -> None:
        paths, start = self._paths, self._start
        rows = [(c.time - start, c.slot, paths.get(c.path) or self._new_path(c.path)) for c in changes]
        schema.SLOT_CHANGES.insert(self._database, rows)

    def _new_path(self, path: tuple[Step, ...]) -> int:
        self._paths[path] = number = len(self._paths) + 1
        schema.SLOT_PATHS.insert(self._database, [(number, index, *step) for index, step in enumerate(path)])
        return number

    def _write_logs(self, events: Sequence[JobEvent]) -> None:
        """Each schedd numbers its own jobs, so each has its own log."""
        schedds = dict.fromkeys([event.facts.schedd for event in events])
        for schedd in schedds:
            own = events if len(schedds) == 1 else [event for event in events if event.facts.schedd == schedd]
            self._log(schedd).write(to_bytes(log_text(own)))

    def _log(self, schedd: str) -> BinaryIO:
        if schedd not in self._logs:
            from urllib.parse import quote

            name = "events.log" if schedd == schema.FIRST_SCHEDD else f"events-{quote(schedd, safe='')}.log"
            self._logs[schedd] = self._stack.enter_context((self._folder / name).open("ab"))
        return self._logs[schedd]
