"""A submit file that has been read, and can be submitted any number of times."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, Final

from classad.ad import spellings
from classad.config import Config
from classad.config.files import Files
from classad.config.macros import Definition
from classad.diagnostics import Diagnostic, InputError, Location
from schedd.submit.cluster import Cluster, ClusterPlan
from schedd.submit.job import Submission
from schedd.submit.reading import Batch, CommandLine, SubmitReader

_NOTHING: Final = CommandLine()


class SubmitFile:
    """Files that it names are looked for beside it, then in the working folder."""

    def __init__(
        self, path: str, files: Files, environ: Mapping[str, str], command_line: CommandLine = _NOTHING
    ) -> None:
        self.path, self.files, self._environ, self._command_line = path, files, dict(environ), command_line
        self._plans: dict[tuple[Config, str, str | None, bool], ClusterPlan] = {}
        self._read(None)  # to report faults of syntax at once

    def _read(self, config: Config | None) -> SubmitReader:
        reader = SubmitReader(self.path, self.files, self._environ, config)
        reader.read(self._command_line)
        if not reader.batches:
            raise InputError("the file has no queue statement", Location(self.path))
        self.definitions: list[Definition] = reader.macros.definitions  # as written; `+Name` is `MY.Name`
        self.findings: list[Diagnostic] = reader.findings  # for lint alone, such as a byte order mark
        return reader

    def __reduce__(self) -> tuple[Any, ...]:
        return SubmitFile, (self.path, self.files, self._environ, self._command_line)

    def embedded(self) -> dict[str, Any]:
        """Data, fit for JSON, for `from_embedded`. Take it after `cluster`, which looks up sizes of files."""
        data = {"path": self.path, "files": dict(self.files.answers), "environ": self._environ}
        given = self._command_line
        return data if given == _NOTHING else data | {"macros": dict(given.macros), "append": given.appended}

    @classmethod
    def from_embedded(cls, data: Mapping[str, Any]) -> SubmitFile:
        given = CommandLine.of(data.get("macros"), data.get("append", ()))
        return cls(data["path"], Files(data["files"], sealed=True), data["environ"], given)

    def cluster(
        self,
        cluster_id: int,
        owner: str,
        config: Config,
        now: int,
        iwd: str | None = None,
        *,
        seed: int = 0,
        shortcuts: bool = True,
        lazy: bool = False,
    ) -> Cluster:
        """The jobs as condor_submit hands them to the schedd. `iwd` only names the folder in the ads.

        `seed` decides what `$RANDOM_CHOICE` and `$RANDOM_INTEGER` draw. With `lazy` the jobs after the first
        are made only as they are asked for.
        """
        config = config.view("SUBMIT")
        key = (config, owner, iwd, shortcuts)
        if key not in self._plans:
            reader = self._read(config)
            groups = _by_executable(reader)
            for group in groups[1:]:
                message = (
                    "condor_submit starts a new cluster here, for the new executable; this is one cluster"
                )
                reader.warn(
                    group[0].queue.statement, "one-cluster", message, "give each executable its own file"
                )
            batches = [batch for group in groups for batch in group]
            self._plans[key] = ClusterPlan(reader, batches, self._submission(owner, config, iwd), shortcuts)
        return self._plans[key].cluster(cluster_id, now, seed, lazy=lazy)

    def clusters(
        self, first_id: int, owner: str, config: Config, now: int, iwd: str | None = None
    ) -> list[Cluster]:
        """The same, but with a new cluster wherever the executable changes between queue statements."""
        reader = self._read(config.view("SUBMIT"))
        return [
            ClusterPlan(reader, batches, self._submission(owner, config, iwd), True).cluster(cluster_id, now)
            for cluster_id, batches in enumerate(_by_executable(reader), first_id)
        ]

    def _submission(self, owner: str, config: Config, iwd: str | None) -> Submission:
        iwd, folder = iwd or f"/home/{owner}", self._command_line.folder or os.path.dirname(self.path)
        return Submission(
            config.view("SUBMIT"), owner, iwd, self.path, folder, self.files, spellings("ProcId")
        )


def _by_executable(reader: SubmitReader) -> list[list[Batch]]:
    batches = [batch for batch in reader.batches if batch.queue.size]
    if not batches:
        raise reader.batches[-1].queue.statement.error("there are no items, so the file queues no jobs")
    return [list(group) for _, group in groupby(batches, lambda batch: batch.executable)]


def read_submit(
    path: str | os.PathLike[str],
    environ: Mapping[str, str] | None = None,
    *,
    macros: Mapping[str, str] | None = None,
    append: Iterable[str] = (),
) -> SubmitFile:
    """`environ` serves `$ENV()` and `getenv`. The rest are condor_submit's `name=value` and `-append`."""
    return SubmitFile(os.fspath(path), Files(), environ or {}, CommandLine.of(macros, append))


def submit_from_text(
    text: str, name: str = "job.sub", *, macros: Mapping[str, str] | None = None, append: Iterable[str] = ()
) -> SubmitFile:
    """A submit file that is not on disk, and so can name no other file that is."""
    files = Files({f"text:{name}": text.replace("\r\n", "\n")}, sealed=True)
    return SubmitFile(name, files, {}, CommandLine.of(macros, append))
