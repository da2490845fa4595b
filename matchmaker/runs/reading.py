"""Opening a stored run. It may be a stranger's, so nothing in it is run and no other file is read."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from classad.ad import Ad
from classad.diagnostics import InputError, Location
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.output.units import seconds, time_text
from matchmaker.runs import schema
from matchmaker.runs.packing import unpack
from matchmaker.runs.versions import history_until


@contextmanager
def open_run(folder: str | PathLike[str]) -> Iterator[StoredRun]:
    """The run in a folder, or in a database file that was taken out of one."""
    place = Location(str(folder))
    path = Path(folder) / schema.DATABASE if Path(folder).is_dir() else Path(folder)
    if not path.is_file():
        raise InputError("there is no stored run here; `matchmaker simulate -out` makes one", place)
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield StoredRun(database, place)
    except sqlite3.Error as error:
        raise InputError(f"this is no stored run, or it is damaged: {error}", place) from None


class StoredRun:
    """`database` is open for any query; docs/stored-run.md lists the tables."""

    def __init__(self, database: sqlite3.Connection, place: Location) -> None:
        self.database, self.place = database, place
        if database.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise InputError("this is no stored run, or one that was never finished", place)
        self.format = version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.FORMAT_VERSION:
            raise InputError(f"this run has format {version}, so it needs a later classad-matchmaker", place)
        with self.decoding():
            (row,) = self.rows(schema.RUN)
            self.scenario, self.release = str(row[0]), str(row[4])
            self.start, self.until, self.seed = map(int, row[1:4])

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Around code that takes stored data to have the shape in which it was written."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
            raise InputError(f"this stored run is damaged: {error!r:.100}", self.place) from error

    def rows(self, table: SqlTable, where: str = "1", values: Sequence[object] = ()) -> Iterator[Row]:
        """In the order written. `where` is SQL, with a `?` for each of `values`.

        A table that is newer than the run is empty, and such a column is None.
        """
        stored = {column[1] for column in self.database.execute(f"PRAGMA table_info({table.name})")}
        if not stored:
            return iter(())
        order = "" if table.view else " ORDER BY rowid"
        names = ", ".join(name if name in stored else "NULL" for name in table.names)
        return self.database.execute(f"SELECT {names} FROM {table.name} WHERE {where}{order}", values)

    def inputs(self) -> dict[str, Any]:
        with self.decoding():
            return {name: json.loads(text) for name, text in self.rows(schema.INPUTS)}

    def moment(self, when: str | int | None) -> int:
        """A time as users give it, within this run. None is the end."""
        try:
            t = self.until if when is None else seconds(when)
        except ValueError as wanted:
            raise InputError(f"the moment must be {wanted}, not {when!r}") from None
        if t > self.until:
            raise InputError(f"this run ends at {time_text(self.until)}, before {time_text(t)}", self.place)
        return t

    def kept_moments(self) -> list[int]:
        return [
            t for (t,) in self.database.execute("SELECT DISTINCT t FROM ads WHERE kind = 'slots' ORDER BY t")
        ]

    def ads(self, kind: str, t: int) -> list[Ad]:
        """The slots, jobs or userprio of a kept moment."""
        with self.decoding():
            blocks = self.rows(schema.ADS, "kind = ? AND t = ?", (kind, t))
            return [ad for _, _, data in blocks for ad in unpack(data)]

    def history(self, t: int) -> Iterator[Ad]:
        """The jobs that had left the queue by then, newest first."""
        with self.decoding():
            yield from self._history_of_format_1(t) if self.format == 1 else history_until(self, t)

    def _history_of_format_1(self, t: int) -> Iterator[Ad]:
        query = self.database.execute
        (later,) = query("SELECT count(*) FROM jobs WHERE ended > ?", (t,)).fetchone()
        for (data,) in query("SELECT data FROM ads WHERE kind = 'history' ORDER BY rowid DESC"):
            ads = unpack(data)
            yield from reversed(ads[: max(0, len(ads) - later)])
            later = max(0, later - len(ads))
