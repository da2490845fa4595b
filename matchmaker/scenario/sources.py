"""Everything that a run reads. It is kept, so that a worker can be given it and need no file."""

from __future__ import annotations

import base64
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

from classad.ad import Ad
from classad.config import Config, load_config
from classad.config.files import Files
from classad.formats.files import iter_ads
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.runs.packing import ADS_IN_A_BLOCK, pack, unpack
from matchmaker.runs.schema import TRACE_ATTRIBUTES, TRACE_JOBS
from matchmaker.scenario.cleaning import cleaned, note_requirements
from matchmaker.secrets import Secrets

TRACE_TABLES: Final = (TRACE_JOBS, TRACE_ATTRIBUTES)


class Sources:
    """Reads the disk, unless it is given what `packed` made and a database with its `tables`."""

    def __init__(
        self, packed: Mapping[str, Any] | None = None, database: sqlite3.Connection | None = None
    ) -> None:
        self._packed, self._database = packed, database
        self.sealed = packed is not None
        self._blank = load_config()  # every configuration extends this one, and so shares its files
        self._configs: dict[str, Config] = {}
        self._ads: dict[str, list[Ad]] = {}
        self._dumps: list[str] = []
        self._traces: list[str] = []
        # The scenario, the submit files, and whatever else is no configuration.
        self.files = Files() if packed is None else Files(packed["files"], sealed=True)

    def config(self, key: str, make: Callable[[Config], Config]) -> Config:
        """What `make` lays over an empty configuration. Within one run, `key` tells it from the others."""
        if key not in self._configs:
            if self._packed and self._packed["configs"] is not None:
                self._configs[key] = Config.from_embedded(self._packed["configs"][key])
            else:
                self._configs[key] = make(self._blank)
        return self._configs[key]

    def ads(self, path: str, keys: Sequence[str] | None = None) -> list[Ad]:
        """A dump, with only `keys` if they are given."""
        name = json.dumps([path, keys])
        if name not in self._ads:
            if self._packed is not None:
                ads = [ad for block in self._packed["ads"][name] for ad in unpack(base64.b64decode(block))]
            elif keys:
                ads = [Ad(ad.exprs(keys)) for ad in iter_ads(path, keys)]
            else:
                ads = list(iter_ads(path))
            self._ads[name] = ads
            self._dumps.append(path)
        return self._ads[name]

    def forget_ads(self) -> None:
        """Once a pool has been filled from them, the dumps take a third of a run's memory for nothing."""
        self._ads.clear()

    def new_trace(self, path: str) -> tuple[sqlite3.Connection, int]:
        """The database that holds the jobs of traces, and the number of this one."""
        if self._database is None:
            self._database = sqlite3.connect("")  # a temporary file that has no name
            for table in TRACE_TABLES:
                table.create(self._database)
        self._traces.append(path)
        return self._database, len(self._traces)

    def tables(self) -> dict[SqlTable, Iterable[Row]]:
        database = self._database
        return {table: database.execute(f"SELECT * FROM {table.name}") for table in TRACE_TABLES if database}

    def close(self) -> None:
        if self._database and not self.sealed:
            self._database.close()

    def paths(self) -> Iterator[str]:
        """Every file that has been read by the time that this is gone through."""
        yield from self.files.texts()
        yield from self._blank.files.texts()
        yield from (*self._dumps, *self._traces)

    def tell(self, secrets: Secrets) -> None:
        """What the expressions of all inputs read is no secret, even before they come into play."""
        for config in self._configs.values():
            secrets.note_config(config)
        for ads in self._ads.values():
            secrets.note_ads(ads)
        note_requirements(self.files.texts().values(), secrets)

    def packed(self, scenario: str, secrets: Secrets | None) -> dict[str, Any]:
        """Data, fit for JSON. With `secrets` it has none, and of the configuration only what was read.

        Without, it is for a process that can read the configuration for itself.
        """
        files, configs = dict(self.files.answers), None
        if secrets:
            self.tell(secrets)
            files = cleaned(self.files, scenario, secrets)
            configs = {key: each.as_read(secrets.setting).embedded() for key, each in self._configs.items()}
        ads = {name: _packed(ads, secrets) for name, ads in self._ads.items()}
        return {"files": files, "ads": ads, "configs": configs}


def _packed(ads: Sequence[Ad], secrets: Secrets | None) -> list[str]:
    blocks = [
        pack(ads[first : first + ADS_IN_A_BLOCK], secrets) for first in range(0, len(ads), ADS_IN_A_BLOCK)
    ]
    return [base64.b64encode(block).decode() for block in blocks]
