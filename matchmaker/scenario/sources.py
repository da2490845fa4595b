"""Everything that a run reads. It is kept, so that a stored run can replay with no file at hand."""

from __future__ import annotations

import base64
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from classad.ad import Ad
from classad.config import Config, load_config
from classad.config.files import Files
from classad.formats.files import iter_ads
from matchmaker.output.sqlite import Row, SqlTable
from matchmaker.runs.packing import ADS_IN_A_BLOCK, pack, unpack
from matchmaker.runs.schema import TRACE_ATTRIBUTES, TRACE_JOBS

_TRACE_TABLES: Final = (TRACE_JOBS, TRACE_ATTRIBUTES)


class Sources:
    """Reads the disk or, given what `to_store` made and a database with its `tables`, never does."""

    def __init__(
        self, stored: Mapping[str, Any] | None = None, database: sqlite3.Connection | None = None
    ) -> None:
        self._stored, self._database, self._traces = stored, database, 0
        self.sealed = stored is not None
        self._blank = load_config()  # every configuration extends this one, and so shares its files
        self._configs: dict[str, Config] = {}
        self._ads: dict[str, list[Ad]] = {}
        # The scenario, the submit files, and whatever else is no configuration.
        self.files = Files() if stored is None else Files(stored["files"], sealed=True)

    def config(self, paths: Sequence[str]) -> Config:
        key = json.dumps(paths)
        if key not in self._configs:
            stored = self._stored
            self._configs[key] = (
                self._blank.extended(paths) if stored is None else _sealed(stored, stored["configs"][key])
            )
        return self._configs[key]

    def ads(self, path: str, keys: Sequence[str] | None = None) -> list[Ad]:
        """A dump without its claim ids, tokens and environments, and with only `keys` if they are given."""
        from matchmaker.capture import cleaned

        name = json.dumps([path, keys])
        if name not in self._ads:
            if self._stored is not None:
                ads = [ad for block in self._stored["ads"][name] for ad in unpack(base64.b64decode(block))]
            elif keys:
                ads = [
                    Ad({k: v for k in keys if (v := ad.get(k)) is not None}) for ad in iter_ads(path, keys)
                ]
            else:
                ads = list(cleaned(iter_ads(path), set()))
            self._ads[name] = ads
        return self._ads[name]

    def new_trace(self) -> tuple[sqlite3.Connection, int]:
        """The database that holds the jobs of traces, and the number of the next trace."""
        if self._database is None:
            self._database = sqlite3.connect("")  # a temporary file that has no name
            for table in _TRACE_TABLES:
                table.create(self._database)
        self._traces += 1
        return self._database, self._traces

    def tables(self) -> dict[SqlTable, Iterable[Row]]:
        database = self._database
        return {table: database.execute(f"SELECT * FROM {table.name}") for table in _TRACE_TABLES if database}

    def close(self) -> None:
        if self._database and not self.sealed:
            self._database.close()

    def to_store(self, pool_config: Config) -> dict[str, Any]:
        from matchmaker.scenario.secrets import without_secrets

        configs = {key: config.embedded()["steps"] for key, config in self._configs.items()}
        return {
            "files": self.files.answers,
            "ads": {name: _packed(ads) for name, ads in self._ads.items()},
            "configs": configs,
            "pool_config": pool_config.embedded()["steps"],
            "config_files": without_secrets(
                self._blank.files.answers, [pool_config, *self._configs.values()]
            ),
        }


def _packed(ads: Sequence[Ad]) -> list[str]:
    firsts = range(0, len(ads), ADS_IN_A_BLOCK)
    return [base64.b64encode(pack(ads[first : first + ADS_IN_A_BLOCK])).decode() for first in firsts]


def stored_pool_config(stored: Mapping[str, Any]) -> Config:
    return _sealed(stored, stored["pool_config"])


def _sealed(stored: Mapping[str, Any], steps: Any) -> Config:
    return Config.from_embedded({"files": stored["config_files"], "environ": {}, "host": {}, "steps": steps})
