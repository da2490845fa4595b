"""One run of lint: sorts the files, reads them, applies every rule, and puts the findings in order."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Final

from classad.ad import Ad, spellings
from classad.config import Config, load_config
from classad.config.config import DAEMONS
from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.values import fold
from classad.vocabulary import VANILLA
from matchmaker.lint import settings, slots, values
from matchmaker.lint.checks import check
from matchmaker.lint.codes import CODES, places
from matchmaker.lint.mending import QUEUE, from_reader, in_users_file, mended
from matchmaker.lint.names import Vocabulary
from matchmaker.lint.silence import unsilenced
from matchmaker.lint.site import Site
from matchmaker.lint.slots import AssumedMachine
from matchmaker.lint.written import Written

Paths = Iterable[str | os.PathLike[str]]

_SUBMIT_NAMES: Final = (".sub", ".submit", ".jdl")
_CONFIG_NAMES: Final = (".config", ".conf", "condor_config", "condor_config.local")
_NOT_OURS: Final = {
    "toml": "lint reads configuration and submit files; name those that this scenario uses",
    "ads": "lint reads configuration and submit files; a dump goes after -slots or -jobs",
}
_SUBMIT_LINE: Final = rf"(?m)^\ufeff?(?:{QUEUE[4:]}|[ \t]*(?:executable|universe|request_\w+|\+\w+)[ \t]*=)"
_BY_DAEMON: Final = r"(?im)^[ \t]*(?:(?:if|elif)\s.*\$|[a-z]+\.\w+[ \t]*[=@:])|\$\((?:subsystem|localname)"


def lint(
    paths: Paths = (),
    *,
    config: Paths = (),
    slots: Sequence[Ad] = (),
    jobs: Sequence[Ad] = (),
    cpus: int | None = None,
    memory: int | None = None,
    disk: int | None = None,
    ignore: Collection[str] = (),
) -> list[Diagnostic]:
    """The findings in these files and folders, in order of file and line.

    The configuration files among them are read in order, as one configuration, on top of `config`.
    With no `paths`, `config` itself is checked. `memory` is in MiB and `disk` in KiB.
    """
    for code in ignore:
        if code not in CODES:
            raise InputError(f"there is no code {code}{did_you_mean(code, CODES)}")
    machine = {
        key: size for key, size in (("cpus", cpus), ("memory", memory), ("disk", disk)) if size is not None
    }
    if any(size < 1 for size in machine.values()):
        raise InputError("a machine needs at least one core, and some memory and disk")
    base = load_config().on_host(_facts(machine))
    files, beneath = base.files, [os.fspath(path) for path in config]
    configs, submits = _sorted_out([os.fspath(path) for path in paths], files)
    texts: dict[str, str] = {}
    faults: list[Diagnostic] = []
    read = mended(lambda: _read(base, [*beneath, *configs], texts), files, faults)
    findings = faults.copy()
    whole = read or base
    findings += from_reader([*whole.findings, *whole.warnings])
    is_whole = not any(each.code == "not-checked" or "no such file" in each.message for each in findings)
    site = Site(whole, slots, jobs, machine, is_whole, _is_by_daemon(texts))
    host, expressions = AssumedMachine(site), list[Written]()
    findings += map(in_users_file, _configuration(host, expressions))
    if configs or submits:
        findings = [each for each in findings if each in faults or _is_within(each, configs, beneath, files)]
    for path in submits:
        from matchmaker.lint.submit import lint_submit

        texts[path] = files.text(path) or ""
        found = lint_submit(path, files, host, expressions)
        findings += [each for each in found if any(at.file not in whole.paths for at in places(each))]
    return [
        each for each in _in_order(unsilenced(_causes(findings), texts), [*texts]) if each.code not in ignore
    ]


def _facts(machine: dict[str, int]) -> dict[str, str]:
    names = {
        "cpus": ("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_PHYSICAL_CPUS"),
        "memory": ("DETECTED_MEMORY",),
    }
    return {name: str(size) for key, size in machine.items() for name in names.get(key, ())}


def _sorted_out(paths: list[str], files: Files) -> tuple[list[str], list[str]]:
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
        submits += inside
        if (
            not inside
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
    if fold(path).endswith((*_SUBMIT_NAMES, *_CONFIG_NAMES)):
        return fold(path).endswith(_SUBMIT_NAMES)
    outside_blocks = re.sub(r"(?s)@=(\w+)\s.*?\n\s*@\1\b", "", text)
    return bool(re.search(_SUBMIT_LINE, outside_blocks, re.IGNORECASE))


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
    yield from values.trailing_comments(site.config.definitions)
    yield from settings.setting_names(site)
    yield from settings.lists_without_members(site)
    yield from settings.misspelt_entries(site)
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


def _is_within(found: Diagnostic, configs: list[str], beneath: list[str], files: Files) -> bool:
    """Whether the finding touches the configuration that is checked, and not only what lies beneath it."""
    if not beneath:
        return True
    named = [os.path.join(files.absolute(path), "") for path in configs]
    return any(os.path.join(files.absolute(at.file), "").startswith(tuple(named)) for at in places(found))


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
