"""One run of lint: sorts the files, reads them, applies every rule, and puts the findings in order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Final

from attrs import evolve

from classad.ad import Ad, spellings
from classad.config import Config, knobs, load_config
from classad.config.config import DAEMONS
from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.values import fold
from classad.vocabulary import VANILLA
from matchmaker.lint import knob_names, published, settings, slots, values
from matchmaker.lint.checks import check
from matchmaker.lint.codes import CODES, places
from matchmaker.lint.mending import QUEUE, from_reader, in_users_file, mended
from matchmaker.lint.names import Vocabulary, two_spellings
from matchmaker.lint.overwriting import overwritten
from matchmaker.lint.silence import unsilenced
from matchmaker.lint.site import Site
from matchmaker.lint.slots import AssumedMachine
from matchmaker.lint.written import Written
from matchmaker.snapshot import inner_ads
from schedd.dag_files import is_dag_file

if TYPE_CHECKING:
    from classad.api.classad2 import AdLike
    from schedd.submit.reading import CommandLine

Paths = Iterable[str | os.PathLike[str]]

_SUBMIT_NAMES: Final = (".sub", ".submit", ".jdl")
_CONFIG_NAMES: Final = (".config", ".conf", "condor_config", "condor_config.local")
_NOT_OURS: Final = {
    "toml": "lint reads configuration and submit files; name those that this scenario uses",
    "ads": "lint reads configuration and submit files; a dump goes after -slots or -jobs",
}
_SUBMIT_LINE: Final = rf"(?m)^\ufeff?(?:{QUEUE[4:]}|[ \t]*(?:executable|universe|request_\w+|\+\w+)[ \t]*=)"
_BY_HOST: Final = ("SCHEDD", "STARTD")
_BY_DAEMON: Final = r"(?im)^[ \t]*(?:(?:if|elif)\s.*\$|[a-z]+\.\w+[ \t]*[=@:])|\$\((?:subsystem|localname)"
_OF_SETTINGS: Final = (
    knob_names.setting_names,
    knob_names.wrong_daemons,
    knob_names.wrong_roles,
    overwritten,
    published.lists_without_members,
    published.unset_entries,
    published.unknown_entries,
)


def lint(
    paths: Paths = (),
    *,
    config: Config | Paths = (),
    slots: Iterable[AdLike] = (),
    jobs: Iterable[AdLike] = (),
    cpus: int | None = None,
    memory: int | None = None,
    disk: int | None = None,
    ignore: Collection[str] = (),
    macros: Mapping[str, str] | None = None,
    append: Iterable[str] = (),
) -> list[Diagnostic]:
    """The findings in these files and folders, in order of file and line.

    The configuration files among them are read in order, as one configuration, on top of `config`.
    With no `paths`, `config` itself is checked. In a captured pool's, each daemon has its own settings.
    `memory` is in MiB and `disk` in KiB. `macros` and `append` are as condor_submit takes them.
    """
    for code in ignore:
        if code not in CODES:
            raise InputError(f"there is no code {code}{did_you_mean(code, CODES)}")
    machine = {
        key: size for key, size in (("cpus", cpus), ("memory", memory), ("disk", disk)) if size is not None
    }
    if any(size < 1 for size in machine.values()):
        raise InputError("a machine needs at least one core, and some memory and disk")
    # The lines at fault are taken out of the texts as they are found, so the caller's own are left alone.
    start = (
        Config.from_embedded(config.embedded()).extended([]) if isinstance(config, Config) else load_config()
    )
    run = _Run(start.on_host(_facts(machine)), inner_ads(slots), inner_ads(jobs), machine)
    beneath = [] if isinstance(config, Config) else [os.fspath(path) for path in config]
    named = [os.fspath(path) for path in paths]
    dags = _dags_among(named)
    configs, submits = _sorted_out([path for path in named if path not in dags], run.files, dags)
    findings = run.configuration(beneath, configs, bool(submits or dags))
    append = list(append)
    if dags:
        found, taken_in = run.dags(dags)
        findings += found
        submits = [path for path in submits if path not in dags and os.path.abspath(path) not in taken_in]
    for path in submits:
        findings += run.submit_file(path, macros, append)
    if passed_over := run.passed_over(configs):
        again = run.configuration([*beneath, *configs], passed_over)
        findings += [each for each in again if each.code not in ("overwrites", "drops-entries")]
    if run.has_roles:  # hosts share most of their files, and a capture has a copy for each
        findings = list({_gist(each): each for each in findings}.values())
    kept = _in_order(unsilenced(_causes(findings), run.texts), sorted(run.texts, key=submits.__contains__))
    return [each for each in kept if each.code not in ignore]


class _Run:
    def __init__(
        self, base: Config, slots: Sequence[Ad], jobs: Sequence[Ad], machine: dict[str, int]
    ) -> None:
        self.files, self._base, self.has_roles = base.files, base, base.has_roles
        self.texts: dict[str, str] = {}  # each file as it first was
        self._site = Site(base, slots, jobs, machine)
        self._host = AssumedMachine(self._site)
        self._expressions: list[Written] = []

    def configuration(
        self, beneath: list[str], named: list[str], has_others: bool = False
    ) -> list[Diagnostic]:
        """Of what lies beneath, only what cannot be read is reported, unless nothing else is named."""
        faults: list[Diagnostic] = []
        config = mended(lambda: _read(self._base, [*beneath, *named], self.texts), self.files, faults)
        config = config or self._base
        noted = [each for view in config.readers for each in view.findings]
        findings = [*faults, *from_reader([*noted, *config.warnings])]
        is_layered = bool(beneath or self._base.paths or self.has_roles)
        self._site = evolve(
            self._site,
            config=config,
            whole=not any(each.code == "not-checked" or "no such file" in each.message for each in findings),
            by_daemon=self.has_roles or bool(self._base.paths) or _is_by_daemon(self.texts),
            is_new=self._within(named if is_layered else []),
        )
        pairs = _hosts(config)[: 1 if has_others and not named else None]
        for hosts in reversed(pairs):  # submit files are checked against the first
            self._host, self._expressions = AssumedMachine(evolve(self._site, hosts=hosts, broken=set())), []
            findings += map(in_users_file, _configuration(self._host, self._expressions))
        if not (is_layered and (named or has_others)):
            return findings
        return [each for each in findings if each in faults or any(map(self._site.is_new, places(each)))]

    def _within(self, paths: list[str]) -> Callable[[Location], bool]:
        def folder(path: str) -> str:
            return os.path.join(self.files.absolute(path), "")

        named = tuple(map(folder, paths))
        return lambda place: folder(place.file).startswith(named)

    def dags(self, paths: list[str]) -> tuple[list[Diagnostic], set[str]]:
        """The findings, and the files that the DAGs take in. Those are checked only as part of them."""
        from matchmaker.lint.dags import DagLint

        findings, taken_in = {}, set[str]()
        for path in paths:
            checker = DagLint(self._host.site.usable("SUBMIT"), self._submit_findings)
            findings[path] = list(checker.findings(path))
            texts = {name: text for name, text in checker.files.texts().items() if text}
            # Looking for comments in a large DAG takes time.
            self.texts |= {name: text if "lint:" in text else "" for name, text in texts.items()}
            taken_in |= set(map(os.path.abspath, texts)) - {os.path.abspath(path)}
        outermost = [path for path in paths if os.path.abspath(path) not in taken_in] or paths
        return [each for path in outermost for each in findings[path]], taken_in

    def submit_file(self, path: str, macros: Mapping[str, str] | None, append: list[str]) -> list[Diagnostic]:
        from schedd.submit.reading import CommandLine

        self.texts[path] = self.files.text(path) or ""
        return self._submit_findings(path, CommandLine.of(macros, append), self.files)

    def _submit_findings(self, path: str, command_line: CommandLine, files: Files) -> list[Diagnostic]:
        from matchmaker.lint.submit import lint_submit

        settings = {file for view in self._host.site.views for file in view.paths}
        found = lint_submit(path, command_line, files, self._host, self._expressions)
        return [each for each in found if any(at.file not in settings for at in places(each))]

    def passed_over(self, paths: list[str]) -> list[str]:
        """The configuration files in these folders that their main file does not bring in."""
        read = {self.files.absolute(file) for view in self._site.config.readers for file in view.paths}
        inside = [
            os.path.join(path, name)
            for path in paths
            for name in self.files.listing(path) or ()
            if fold(name).endswith(_CONFIG_NAMES)
        ]
        return [] if self.has_roles else [path for path in inside if self.files.absolute(path) not in read]


def _hosts(config: Config) -> list[dict[str, str]]:
    """Pairs of a schedd and a machine, so that each that has a configuration of its own is in one."""
    if not config.has_roles:
        return [{}]
    schedds, machines = ([view.host for view in config.views(each) if view.host] or [""] for each in _BY_HOST)
    pairs = islice(zip(cycle(schedds), cycle(machines)), max(len(schedds), len(machines)))
    return [{"SCHEDD": schedd, "SUBMIT": schedd, "STARTD": machine} for schedd, machine in pairs]


def _facts(machine: dict[str, int]) -> dict[str, str]:
    names = {
        "cpus": ("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_PHYSICAL_CPUS"),
        "memory": ("DETECTED_MEMORY",),
    }
    return {name: str(size) for key, size in machine.items() for name in names.get(key, ())}


def _dags_among(paths: list[str]) -> list[str]:
    """Those named, and the `.dag` files of the folders."""
    files, dags = Files(), list[str]()
    for path in dict.fromkeys(paths):
        if (names := files.listing(path)) is not None:
            dags += [os.path.join(path, name) for name in names if fold(name).endswith(".dag")]
        elif os.path.isfile(path) and is_dag_file(path, files):
            dags.append(path)
    return dags


def _sorted_out(paths: list[str], files: Files, dags: list[str]) -> tuple[list[str], list[str]]:
    """Configuration files and folders, and submit files."""
    configs, submits = list[str](), list[str]()
    for path in dict.fromkeys(paths):
        names = files.listing(path)
        if names is None:
            (submits if _is_submit(path, files) else configs).append(path)
            continue
        if not names:
            raise InputError("the folder is empty", Location(path))
        inside = [os.path.join(path, name) for name in names if fold(name).endswith(_SUBMIT_NAMES)]
        inside = [file for file in inside if _is_submit(file, files)]
        submits += inside
        if (
            not (inside or any(os.path.join(path, name) in dags for name in names))
            or {"condor_config", "pool.config"} & {*names}
            or files.listing(os.path.join(path, "config.d"))
        ):
            configs.append(path)
        else:
            configs += [os.path.join(path, name) for name in names if fold(name).endswith(_CONFIG_NAMES)]
    return configs, submits


def _is_submit(path: str, files: Files) -> bool:
    text = files.text(path)
    if text is None:
        raise InputError("no such file", Location(path))
    if fold(path).endswith((".toml", ".ads")):
        raise InputError(_NOT_OURS[fold(path).rpartition(".")[2]], Location(path))
    if fold(path).endswith(_CONFIG_NAMES):
        return False
    outside_blocks = re.sub(r"(?s)@=(\w+)\s.*?\n\s*@\1\b", "", text)
    if re.search(_SUBMIT_LINE, outside_blocks, re.IGNORECASE):
        return True
    if not fold(path).endswith(_SUBMIT_NAMES) or fold(os.path.basename(path)).startswith("condor_config"):
        return False
    return not any(map(knobs.find_knob, re.findall(r"(?m)^[ \t]*([A-Z]+_\w+)[ \t]*=", text)))


def _read(base: Config, paths: list[str], texts: dict[str, str]) -> Config:
    """A file that an earlier one brought in is not read twice. `texts` gets each file as it first was."""
    config, files = base, base.files
    try:
        for path in paths:
            if files.absolute(path) not in map(files.absolute, config.paths):
                config = config.extended([path])
    finally:
        for question, text in files.answers.items():
            if question.startswith("text:") and text is not None:
                texts.setdefault(question.removeprefix("text:"), text)
    for view in [config, *map(config.view, DAEMONS)] if _is_by_daemon(texts) else [config]:
        _ = view.macros
    return config


def _is_by_daemon(texts: dict[str, str]) -> bool:
    return any(re.search(_BY_DAEMON, text) for text in texts.values())


def _configuration(machine: AssumedMachine, expressions: list[Written]) -> Iterator[Diagnostic]:
    """`expressions` gets those that parse. A family of rules is loaded only for its own settings."""
    site = machine.site
    if not site.macros:
        return
    yield from values.trailing_comments(site.definitions)
    for rule in _OF_SETTINGS:
        yield from rule(site)
    found = list(settings.settings(site))
    if has_defaults := bool(site.submit_attrs or site.transformed or any(site.transforms())):
        from matchmaker.lint import transforms

        rules: list[transforms.TransformRule] = []
        found += transforms.transforms(site, rules)
    expressions += [each for each in found if isinstance(each, Written)]
    yield from (each for each in found if isinstance(each, Diagnostic))
    complete = frozenset(kind for kind, ads in (("slot", site.slots), ("job", site.jobs)) if ads)
    macros = spellings(*(each.name for each in site.macros.values() if not each.template))
    words = Vocabulary(site, site.known, complete, macros, site.speller)
    for written in expressions:
        yield from filter(_is_the_users, check(written, words))
    yield from filter(_is_the_users, two_spellings(expressions, words))
    yield from slots.layout(machine)
    yield from slots.cross_names(expressions, machine)
    yield from slots.copied_expressions(expressions, site)
    yield from slots.published_only(expressions, site)
    if has_defaults:
        yield from transforms.overridable_defaults(rules, expressions, site)
    if site.listed("NEGOTIATOR", "GROUP_NAMES"):
        from matchmaker.lint.groups import quotas

        yield from quotas(machine)
    if any("system_periodic_" in fold(written.title) for written in expressions):
        from matchmaker.lint.retries import Retries

        retries = Retries(Ad({"jobuniverse": VANILLA}), site.usable("SCHEDD"), expressions)
        yield from retries.loops()
        yield from retries.held_again()


def _is_the_users(found: Diagnostic) -> bool:
    """Not in the text of a default or a template."""
    place = found.location
    return bool(place and place.line and not re.match(r"(?i)\s*use\s+\w+\s*:", place.source))


def _gist(found: Diagnostic) -> Hashable:
    at = found.location or Location("")
    return found.code, found.message, at.source, at.column


def _causes(findings: list[Diagnostic]) -> Iterator[Diagnostic]:
    """Without what only follows from a comment in a value, or from a misspelling at the same place."""
    comments = {each.location for each in findings if each.code == "trailing-comment" and each.location}
    commented = {(place.file, place.line) for place in comments}
    misspelt = {(at.file, at.line) for each in findings if each.code == "misspelt" and (at := each.location)}
    for each in findings:
        line = (each.location.file, each.location.line) if each.location else ("", 0)
        follows = line in commented and each.code in ("syntax", "wrong-type", "refused", "bad-layout")
        follows |= line in misspelt and each.code in ("not-checked", "unused-command")
        follows |= line in misspelt and each.message.startswith("the job asks for")
        if not follows:
            yield each


def _in_order(findings: Iterable[Diagnostic], files: list[str]) -> list[Diagnostic]:
    """One finding of a code for each place, though a macro may be used in many settings."""
    ranks = {file: rank for rank, file in enumerate(files)}
    first: dict[tuple[int, str, int, int, str], Diagnostic] = {}
    for each in findings:
        at = each.location or Location("")
        first.setdefault((ranks.get(at.file, len(ranks)), at.file, at.line, at.column, each.code), each)
    return [first[key] for key in sorted(first)]
