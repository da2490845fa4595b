"""Asking a real pool for its state: first the collector, then the daemons that it names."""

from __future__ import annotations

import io
import platform
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any, Final

from attrs import Factory, define, evolve, frozen

from classad.ad import EMPTY, Ad
from classad.config import Config
from classad.diagnostics import InputError
from classad.formats.files import parse_ads, write_ads
from classad.values import as_int, as_str, fold
from matchmaker.capture.dump import Dump
from matchmaker.capture.index import PARTS, SUBSYSTEMS, Missing, whole_name
from matchmaker.capture.kinds import TRAITS, kinds_of_machine
from matchmaker.capture.tools import QueryFailed, Tools, checked
from matchmaker.output.progress import Progress, no_progress

HISTORY: Final = 5_000  # finished jobs of each schedd
MOST_KINDS: Final = 20  # of machine whose configuration is asked for
_AT_ONCE: Final = 4  # queries
_DAEMONS: Final = ("Scheduler", "Negotiator", "Defrag", "Collector", "Submitter")


@define
class DaemonConfig:
    role: str
    name: str
    hosts: Sequence[str]  # that it stands for
    summary: str  # as condor_config_val printed it
    config: Config
    maps: dict[str, str] = Factory(dict)  # the text of each map file, by the map's name


@define
class Survey:
    """What the tools told, secrets and all."""

    dumps: dict[str, Dump] = Factory(dict)  # one that no query gave is absent
    daemons: list[Ad] = Factory(list)
    configs: list[DaemonConfig] = Factory(list)
    missing: list[Missing] = Factory(list)
    queries: int = 0

    def close(self) -> None:
        for dump in self.dumps.values():
            dump.close()

    def schedds_with_jobs(self) -> set[str]:
        ids = self.dumps["jobs"].values("GlobalJobId") if "jobs" in self.dumps else ()
        return {id.lstrip('"').partition("#")[0] for id in ids}


@frozen
class _Query:
    about: Missing  # what is missing if it fails
    ask: Callable[[], IO[str]]
    take: Callable[[Missing, IO[str]], None]


def survey(
    tools: Tools,
    schedds: Sequence[str] = (),
    history: int = HISTORY,
    parts: Collection[str] = PARTS,
    progress: Progress = no_progress,
) -> Survey:
    """A query that fails costs only its own part. With no `schedds`, all are asked."""
    surveyor = _Surveyor(tools, schedds, history, set(parts) - (set() if history else {"history"}), progress)
    surveyor.run(surveyor.of_the_pool())
    surveyor.run(surveyor.of_every_queue())
    surveyor.run([*surveyor.of_the_schedds(), *surveyor.of_the_others()])
    surveyor.run(surveyor.of_the_maps())
    return surveyor.found


class _Surveyor:
    def __init__(
        self, tools: Tools, named: Sequence[str], history: int, parts: set[str], progress: Progress
    ) -> None:
        self.tools, self.named, self.history, self.parts = tools, named, history, parts
        self.found, self._progress = Survey(), progress

    def run(self, queries: Iterator[_Query] | Sequence[_Query]) -> None:
        queries, found = list(queries), self.found
        total = found.queries + len(queries)
        threads = ThreadPoolExecutor(_AT_ONCE)
        try:
            answers = [threads.submit(query.ask) for query in queries]
            for query in queries:
                try:
                    with answers.pop(0).result() as answer:
                        query.take(query.about, answer)
                except QueryFailed as failure:
                    found.missing.append(evolve(query.about, reason=str(failure)))
                except InputError as error:  # without the line, which may hold a secret
                    reason = f"the answer cannot be read: {error.diagnostic.message}"
                    found.missing.append(evolve(query.about, reason=reason))
                found.queries += 1
                self._progress(found.queries, total)
        finally:
            threads.shutdown(cancel_futures=True)

    def _dump(self, about: Missing, tool: str, *words: str) -> _Query:
        return _Query(about, partial(self._ask, tool, about.name, *words, "-long"), self._take_ads)

    def _ask(self, tool: str, name: str, *words: str) -> IO[str]:
        return self.tools.ask(tool, *(["-name", checked(name)] if name else []), *words)

    def _take_ads(self, about: Missing, answer: IO[str]) -> None:
        if about.part in ("users", "daemons"):
            answer = io.StringIO("".join(write_ads(self._amended(about, answer.read()))))
        dump = self.found.dumps.get(about.part) or Dump()
        dump.add(answer)
        self.found.dumps[about.part] = dump

    def _amended(self, about: Missing, text: str) -> list[Ad]:
        ads = parse_ads(text, about.what, "old")
        if about.part == "users":
            return [ad.updated({"ScheddName": about.name}) for ad in ads]
        self.found.daemons = [ad for ad in ads if ad.expr("mytype") in _DAEMONS]
        if not self.found.daemons:
            raise QueryFailed("the collector knows of no daemons")
        return self.found.daemons

    def _daemons(self, kind: str) -> list[Ad]:
        return [ad for ad in self.found.daemons if ad.expr("mytype") == kind]

    def of_the_pool(self) -> Iterator[_Query]:
        if "slots" in self.parts:
            yield self._dump(Missing("slots"), "condor_status")
        if self.parts - {"slots", "userprio"}:
            wanted = " || ".join(f'MyType == "{kind}"' for kind in _DAEMONS)
            yield self._dump(Missing("daemons"), "condor_status", "-any", "-constraint", wanted)
        if "userprio" in self.parts:
            yield self._dump(Missing("userprio"), "condor_userprio", "-allusers", "-modular")

    def of_every_queue(self) -> Iterator[_Query]:
        """Without the schedds' ads, only their jobs tell their names."""
        if "jobs" in self.parts and not self.named and "daemons" not in self.found.dumps:
            about = Missing("jobs", "schedd", "any schedd")
            yield _Query(
                about, partial(self.tools.ask, "condor_q", "-global", "-allusers", "-long"), self._take_ads
            )

    def _schedds(self) -> list[str]:
        """The first is the default: the one that was named first, this host's, or else the busiest."""
        ads = {as_str(ad.expr("name")): ad for ad in self._daemons("Scheduler")}
        if self.named:
            return list(dict.fromkeys([whole_name(name, ads) for name in self.named]))
        here = _short(self.tools.ssh or platform.node())
        names = ads or dict.fromkeys(self.found.schedds_with_jobs(), EMPTY)
        order = sorted(
            (_short(name) != here, -as_int(ad.expr("totaljobads")), name) for name, ad in names.items()
        )
        return [name for *_, name in order if name]

    def of_the_schedds(self) -> Iterator[_Query]:
        names, has_jobs = self._schedds(), "jobs" in self.found.dumps
        for name in names:
            about = partial(Missing, role="schedd", name=name)
            if "jobs" in self.parts and not has_jobs:
                yield self._dump(about("jobs"), "condor_q", "-allusers")
            if "users" in self.parts:
                yield self._dump(about("users"), "condor_qusers")
            if "history" in self.parts:
                yield self._dump(about("history"), "condor_history", "-limit", str(self.history))
            if "config" in self.parts:
                yield self._config(about("config", hosts=[name]), "-schedd")
        for ad in self._daemons("Scheduler"):
            if (name := as_str(ad.expr("name"))) not in names and ad.expr("totalidlejobs") != 0:
                self.found.missing.append(
                    Missing("jobs", "schedd", name, (), "-name left it out", failed=False)
                )

    def of_the_others(self) -> Iterator[_Query]:
        if "config" not in self.parts:
            return
        negotiators = sorted(as_str(ad.expr("name")) for ad in self._daemons("Negotiator"))
        name = (
            negotiators[0] if negotiators and (self.tools.pool or negotiators[1:]) else ""
        )  # the tool insists
        yield self._config(Missing("config", "negotiator", name), "-negotiator")
        for name in negotiators[1:]:
            self.found.missing.append(
                Missing("config", "negotiator", name, (), "only one is modelled", False)
            )
        for ad in self._daemons("Defrag")[:1]:
            ask = partial(self._ask_at, as_str(ad.expr("myaddress")))
            yield _Query(Missing("config", "defrag", as_str(ad.expr("machine"))), ask, self._take_config)
        kinds = kinds_of_machine(self.found.dumps["slots"].ads(TRAITS)) if "slots" in self.found.dumps else []
        for hosts in kinds[:MOST_KINDS]:
            yield self._config(Missing("config", "startd", hosts[0], hosts), "-startd")
        if rare := [host for hosts in kinds[MOST_KINDS:] for host in hosts]:
            reason = f"only the {MOST_KINDS} most common kinds of machine are asked"
            self.found.missing.append(Missing("config", "startd", rare[0], rare, reason, failed=False))

    def _ask_at(self, address: str) -> IO[str]:
        return self.tools.ask("condor_config_val", "-address", checked(address), "-summary")

    def _config(self, about: Missing, option: str) -> _Query:
        def ask() -> IO[str]:
            name = ["-name", checked(about.name)] if about.name else []
            return self.tools.ask("condor_config_val", option, *name, "-summary")

        return _Query(about, ask, self._take_config)

    def _take_config(self, about: Missing, answer: IO[str]) -> None:
        summary = answer.read()
        config = read_summary(summary).view(SUBSYSTEMS[about.role], host=about.name)
        self.found.configs.append(DaemonConfig(about.role, about.name, about.hosts, summary, config))

    def of_the_maps(self) -> Iterator[_Query]:
        """Map files are read where the tools run, which shares them at most sites."""
        for daemon in self.found.configs:
            for name, path in _map_files(daemon):
                about = Missing("map", daemon.role, name, daemon.hosts)
                yield _Query(about, partial(self.tools.read, path), partial(_take_map, daemon))


def read_summary(summary: str) -> Config:
    """What a daemon says is set. Whatever it says, no file of this host is read."""
    if not summary.startswith("# ") or "$CondorVersion" not in summary.partition("\n")[0]:
        raise QueryFailed("the answer is no summary of a configuration")
    data: dict[str, Any] = {"files": {"text:summary": summary}, "steps": [["path", "summary", ""]]}
    return Config.from_embedded({**data, "environ": {}, "host": {}})


def _map_files(daemon: DaemonConfig) -> Iterator[tuple[str, str]]:
    try:
        for name in daemon.config.map_names:
            if path := daemon.config.text(f"CLASSAD_USER_MAPFILE_{name}"):
                yield name, path
    except InputError:
        return  # whoever reads the saved settings reports that


def _take_map(daemon: DaemonConfig, about: Missing, file: IO[str]) -> None:
    """Only what `userMap()` reads, so that a daemon cannot have some other file of ours copied."""
    lines = [line.strip() for line in file.read().removeprefix("\ufeff").split("\n")]
    daemon.maps[about.name] = "\n".join([line for line in lines if line.startswith(("* ", "*\t"))])
    if any(line and not line.startswith(("#", "* ", "*\t")) for line in lines):
        raise QueryFailed("only its lines that start with * were saved")


def _short(name: str) -> str:
    return fold(name).rpartition("@")[2].partition(".")[0]
