"""SQLite tables declared once, for making them, filling them and documenting them."""

from __future__ import annotations

import errno
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

Row: TypeAlias = tuple[Any, ...]

_ROWS_AT_ONCE: Final = 40  # in one INSERT; old SQLite allows 999 values


class SqlColumn(NamedTuple):
    name: str
    type: str
    meaning: str


class SqlTable:
    def __init__(self, name: str, meaning: str, *columns: SqlColumn, view: str = "") -> None:
        self.name, self.meaning, self.columns, self.view = name, meaning, columns, view
        self.names = tuple(column.name for column in columns)

    def create(self, database: sqlite3.Connection) -> None:
        """The comments show in `.schema`."""
        if self.view:
            database.execute(f"CREATE VIEW {self.name} AS SELECT {', '.join(self.names)} {self.view}")
            return
        lines = [f"\n  {name} {kind} /* {meaning} */" for name, kind, meaning in self.columns]
        database.execute(f"CREATE TABLE {self.name} ( -- {self.meaning}{','.join(lines)}\n)")

    def insert(self, database: sqlite3.Connection, rows: Iterable[Row]) -> None:
        rest = iter(rows)
        while some := list(islice(rest, _ROWS_AT_ONCE)):
            statement = _insert_statement(self, len(some))
            try:
                database.execute(statement, list(chain.from_iterable(some)))
            except UnicodeEncodeError:
                database.execute(statement, storable(chain.from_iterable(some)))

    def markdown(self) -> str:
        rows = [f"| `{name}` | {kind} | {meaning} |\n" for name, kind, meaning in self.columns]
        head = f"### `{self.name}`\n\n{self.meaning}\n\n| Column | Type | Meaning |\n|---|---|---|\n"
        return head + "".join(rows)


@cache
def _insert_statement(table: SqlTable, count: int) -> str:
    row = f"({','.join('?' * len(table.columns))})"
    return f"INSERT INTO {table.name} VALUES {','.join([row] * count)}"


def storable(values: Iterable[Any]) -> Row:
    """SQLite's text is UTF-8, so any other byte in a user's text is spelt out, as `\\xe9`."""
    return tuple(
        value.encode(errors="surrogateescape").decode(errors="backslashreplace")
        if type(value) is str
        else value
        for value in values
    )


@contextmanager
def new_database(
    path: Path, tables: Iterable[SqlTable], application: int, version: int
) -> Iterator[sqlite3.Connection]:
    """A database at a path from `output.files`. It bears its application id only once it is whole."""
    try:
        with closing(sqlite3.connect(path, cached_statements=512)) as database:
            database.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
            )
            for table in tables:
                table.create(database)
            yield database
            database.commit()
            database.executescript(f"PRAGMA user_version = {version}; PRAGMA application_id = {application}")
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error)) from error


def added_to(path: Path, tables: Iterable[SqlTable]) -> str:
    """Names what a database has besides these tables and their columns. An index holds no data."""
    own = {table.name: table.names for table in tables}
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            listed = "SELECT type, name FROM sqlite_master WHERE type != 'index' AND name NOT GLOB 'sqlite_*'"
            found = [f"the {kind} {name}" for kind, name in database.execute(listed) if name not in own]
            for table, names in own.items():
                columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                found += [f"the column {table}.{column}" for column in columns if column not in names]
    except sqlite3.Error as error:
        return f"what cannot be read ({error})"
    return ", ".join(found)
