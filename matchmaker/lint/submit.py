"""A submit file: its commands, its expressions, and its jobs against the pool."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Final

from attrs import evolve

from classad.ad import EMPTY, Ad, spellings
from classad.config.files import Files
from classad.config.macros import Definition, names_used, unset_macros
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError, Location, nearest
from classad.references import reads_through
from classad.syntax.nodes import Node, walk
from classad.values import fold
from classad.vocabulary import ON_NO_SLOT
from matchmaker.lint import values
from matchmaker.lint.attributes import IDENTITY, KIB, MIB, standard
from matchmaker.lint.checks import check
from matchmaker.lint.codes import CODES, coded, finding
from matchmaker.lint.expressions import UNIT_NAMES, size_doubt
from matchmaker.lint.fit import requests, unmet_clauses, unmet_macros, unmet_sizes
from matchmaker.lint.mending import QUEUE, from_reader, mended
from matchmaker.lint.names import Vocabulary, read_by_policy
from matchmaker.lint.retries import NOW, Retries
from matchmaker.lint.site import Site
from matchmaker.lint.slots import AssumedMachine
from matchmaker.lint.spelling import Speller
from matchmaker.lint.written import Role, Written, name_of
from schedd.submit import Cluster, SubmitFile
from schedd.submit.reading import CommandLine
from schedd.submit.resources import STANDARD, size

MAX_JOBS: Final = 10_000  # looked at, for those whose expressions or requests differ
MAX_VARIANTS: Final = 50

# The first pattern that fits an attribute's key gives its role.
_ROLES: Final = {
    r"(?:periodic|onexit)\w+reason": Role("job", "", "text"),
    r"periodic(?:hold|release|remove|vacate)(?:subcode)?|onexit\w+|leavejobinqueue": Role(
        "job", "", "number"
    ),
    r"requiregpus": Role("other", "other", "number"),
    r"requirements|rank|request(?:cpus|memory|disk|gpus)|allowed\w+duration": Role("job", "slot", "number"),
}
_UNITS: Final = {"requestmemory": MIB, "requestdisk": KIB, "gpusminmemory": MIB}
_SYNONYMS: Final = {"request_ram": "request_memory", "request_cores": "request_cpus"}
_NEEDS: Final = {
    r"require_gpus$|gpus_(?:minimum_(?:capability|memory|runtime)|maximum_capability)$": "request_gpus",
    r"(?:cron|deferral)_(?:prep_time|window)$": "deferral_time or a cron schedule",
    r"grid_resource$": "universe = grid",
    r"retry_request_memory(?:_max|_increase)?$": "a request_memory that is one size",
}
# Real commands that bear on no decision here.
_NOT_MODELLED: Final = re.compile(
    r"(?:ec2|gce|azure|arc|vm|xen|cloud_label|tool_daemon|remote|interactive|parallel_script)_"
    r"|batch_(?:extra_submit_args|project|queue|runtime)$|container_service_names$|\w+_container_port$"
    r"|(?:common_input_files|java_vm_arguments2|memory_usage|suspend_job_at_exec)$"
)
_PROVIDED: Final = (
    "Cluster ClusterId Process ProcId Step Row Item ItemIndex Node JobId SUBMIT_FILE SUBMIT_TIME"
)
_PARSER_WORDS: Final = re.compile(
    r"never closed|^expected (?:a value|a name|an operator|an expression|':')|^unexpected"
)


def lint_submit(
    path: str, command_line: CommandLine, files: Files, machine: AssumedMachine, system: Sequence[Written]
) -> Iterator[Diagnostic]:
    site, faults = machine.site, list[Diagnostic]()
    config, original = site.usable("SUBMIT"), files.text(path) or ""
    files_read: list[SubmitFile] = []

    def read() -> Cluster:
        files_read.append(SubmitFile(path, files, {}, command_line))
        cluster = files_read[-1].cluster(1, "user", config, NOW)
        cluster.jobs[:1]
        return cluster

    cluster = mended(read, files, faults)
    definitions = files_read[0].definitions if files_read else []
    yield from values.trailing_comments(definitions)
    yield from _macros_and_refusals(definitions, faults, original, site)
    used = set(names_used("\n".join([original, *command_line.appended])))
    yield from _misspelt_attributes(definitions, used, site)
    yield from from_reader(files_read[0].findings if files_read else ())
    if cluster is None:
        return
    wanted = _read_by_policy(site, system)
    yield from _nearly_read(definitions, cluster, used, wanted)
    yield from _unused(cluster, used)
    yield from _at_the_schedd(cluster, Location.at(path, original, _queue_at(original), 5), site, system)
    for proc, job in _variants(cluster):
        yield from _job(job, cluster.origins(proc), definitions, machine, system)


def _macros_and_refusals(
    definitions: Sequence[Definition], faults: list[Diagnostic], original: str, site: Site
) -> Iterator[Diagnostic]:
    """A macro that the file does not set may come from DAGMan or the command line."""
    lines = original.split("\n")
    queued = [word for line in lines if re.match(QUEUE, line) for word in re.findall(r"\w+", line)]
    known = spellings(*_PROVIDED.split(), *queued, *(definition.name for definition in definitions))
    speller = cache(lambda: Speller(known.values()))
    open_lines: dict[int, str] = {}
    for definition in definitions:
        unset = unset_macros(definition.written, lambda key: Text.line("", 0, "") if key in known else None)
        yield from values.misspelt_macros(unset, speller)
        open_lines |= {at.location.line: name for name, at in unset.items()}
    queue_is_gone = False
    for fault in faults:
        source, line = (fault.location.source, fault.location.line) if fault.location else ("", 0)
        is_queue = bool(re.match(QUEUE, source))
        lost_executable = any(
            re.match(r"(?i)\s*executable\b", each.location.source) for each in faults if each.location
        )
        if (queue_is_gone and "$" in source) or (
            is_queue and lost_executable and "executable" in fault.message
        ):
            continue
        queue_is_gone |= is_queue
        if line in open_lines:
            message = f"the file does not set {open_lines[line]}, and this line is refused without it"
            yield finding("not-checked", fault.location, message, "give the macro a default, as in $(NAME:1)")
        elif _PARSER_WORDS.search(fault.message):
            yield _syntax(fault, definitions, site)
        else:
            yield (
                coded("wrong-type", evolve(fault, fix=""))
                if re.match(r"expected .*, not ", fault.message)
                else fault
            )


def _syntax(fault: Diagnostic, definitions: Sequence[Definition], site: Site) -> Diagnostic:
    at = fault.location or Location("")
    for definition in definitions:
        key, text = fold(definition.name), definition.written
        if (definition.location.file, definition.location.line) != (at.file, at.line) or "$" in text.text:
            continue
        if key in ("request_memory", "request_disk") and re.fullmatch(r"[\d.]+\s*\w+", text.text):
            return coded("syntax", fault, "the units are K, M, G and T, with or without B")
        role = Role(attribute=key) if key.startswith("my.") or key.endswith("_reason") else Role()
        return values.syntax_fault(definition.name.removeprefix("MY."), text, fault, role, site)
    return coded("syntax", fault)


def _unused(cluster: Cluster, used: set[str]) -> Iterator[Diagnostic]:
    names = {definition.location: definition.name for definition in cluster.unused}
    for warning in cluster.warnings:
        if warning.code != "unused-command" or warning.location is None:
            yield from from_reader([warning])
            continue
        name = names[warning.location]
        hint = warning.message.partition("did you mean ")[2].removesuffix("?")
        needed = next((need for pattern, need in _NEEDS.items() if re.match(pattern, fold(name))), None)
        if fold(name) in used or _NOT_MODELLED.match(fold(name)):
            continue
        if fold(name) == "machine_count":
            message = f"{name} does nothing outside the parallel universe"
            yield finding(
                "submit-warning", warning.location, message, "remove it; request_cpus asks for cores"
            )
        elif needed:
            yield finding("submit-warning", warning.location, f"{name} does nothing alone", f"add {needed}")
        elif hint not in ("", fold(name)) and nearest(name, [hint], 0.8):
            message = f"{name} is no command; did you mean {hint}?"
            yield finding("misspelt", warning.location, message, f"write {hint}")
        else:
            yield coded("unused-command", warning)


def _misspelt_attributes(
    definitions: Sequence[Definition], used: set[str], site: Site
) -> Iterator[Diagnostic]:
    """condor_submit takes any `request_` for a custom resource, and any `+Name`."""
    for definition in definitions:
        name, key = definition.name, fold(definition.name)
        if key.startswith("request_") and key not in (*STANDARD, *used) and key[8:] not in site.known["slot"]:
            cut_short = (command for command in STANDARD if len(key) > 10 and command.startswith(key))
            if meant := Speller(STANDARD, long=13).meant(key) or next(cut_short, _SYNONYMS.get(key)):
                message = f"{name} does not set {meant}, so the job gets the default"
                yield finding("misspelt", definition.location, message, f"write {meant}")
        elif key.startswith("my.") and fold(meant := site.speller.meant(name[3:]) or "") in site.known["job"]:
            message = f"jobs have no attribute {name[3:]}; did you mean {meant}?"
            yield finding("misspelt", definition.location, message, f"write +{meant}")


def _read_by_policy(site: Site, system: Sequence[Written]) -> dict[str, str]:
    """The site's own attributes that its settings or its slots look for in a job."""
    words = Vocabulary(site, site.known | {"job": standard("job").names}, frozenset(), {}, site.speller)
    names = spellings(*(name.spelt for _, _, name in read_by_policy(system, words)))
    for expr in {slot.expr(key) for slot in site.slots for key in ("start", "requirements", "rank")}:
        found = (name_of(part) for part in walk(expr)) if isinstance(expr, Node) else ()
        names |= {name.key: name.spelt for name in found if name and words.is_foreign(name)}
    return names


def _nearly_read(
    definitions: Sequence[Definition], cluster: Cluster, used: set[str], wanted: dict[str, str]
) -> Iterator[Diagnostic]:
    """An attribute that nothing reads, beside one that the policy reads and the job lacks."""
    job = cluster.jobs[0] if cluster.jobs else EMPTY
    lacking = {key: name for key, name in wanted.items() if key not in job}
    speller, read = Speller(lacking.values()), reads_through(job.flat().values(), job).every
    for definition in definitions:
        key, name = fold(definition.name).removeprefix("my."), definition.name[3:]
        if not fold(definition.name).startswith("my."):
            if key in lacking and key not in used and definition in cluster.unused:
                message = (
                    f"the policy reads {lacking[key]}, and without a + this line does not give it to the job"
                )
                yield finding("misspelt", definition.location, message, f"write +{lacking[key]}")
        elif key not in wanted and key not in read and (meant := speller.meant(name)):
            message = f"nothing reads {name}, and the policy reads {meant}"
            yield finding("misspelt", definition.location, message, f"write +{meant}")


def _queue_at(text: str) -> int:
    found = re.search(f"(?m)^(?i:{QUEUE[4:]})", text)
    return found.start() if found else 0


def _at_the_schedd(
    cluster: Cluster, queue: Location, site: Site, system: Sequence[Written]
) -> Iterator[Diagnostic]:
    """What transforms and submit requirements say. Lint does not know whose job it is."""
    from schedd.transforms.admission import Admission, Refused

    if not (any(site.transforms()) or site.listed("SCHEDD", "SUBMIT_REQUIREMENT_NAMES")):
        return
    try:
        admission = Admission(config := site.usable("SCHEDD"))
    except InputError:  # such as a map that is not at hand
        return
    personal = set(IDENTITY)
    for _, text in site.transforms():
        if not IDENTITY.isdisjoint(words := re.findall(r"\w+", fold(text.text))):
            personal |= site.transformed.keys() & set(words)
    for _, job in _variants(cluster):
        try:
            said = list(admission.admit_jobs([job], NOW)[1])
        except Refused as refusal:
            said = [evolve(refusal.diagnostic, code="refused")]
        for each in said:
            tests = (written for written in system if config.location(written.title) == each.location)
            is_personal = any(name.key in personal for written in tests for _, name in written.names)
            rule = (Diagnostic("by this rule", each.location, "note"),) if each.location else each.notes
            message = f"unless its owner makes a difference, {each.message}" if is_personal else each.message
            code = "not-checked" if is_personal else each.code if each.code in CODES else "submit-warning"
            fix = (
                "try it with matchmaker submit -owner"
                if is_personal
                else "give the job what the rule asks for"
            )
            yield coded(code, Diagnostic(message, queue, notes=rule), fix)


def _variants(cluster: Cluster) -> Iterator[tuple[int, Ad]]:
    seen = set[object]()
    for proc in range(min(len(cluster.jobs), MAX_JOBS)):
        try:
            job = cluster.jobs[proc]
        except InputError:  # a late job, which the schedd would fail to make
            return
        own = tuple(
            (key, expr)
            for key, expr in job.attrs.items()
            if isinstance(expr, Node) or key.startswith("request")
        )
        if own not in seen and len(seen) < MAX_VARIANTS:
            seen.add(own)
            yield proc, job


def _expressions(
    job: Ad, origins: dict[str, Text], definitions: Sequence[Definition], site: Site
) -> Iterator[Written]:
    """Those that the file gives. Submit makes several attributes from one command, and adds to some."""
    custom = {
        fold(definition.name)[3:] for definition in definitions if fold(definition.name).startswith("my.")
    }
    files = {definition.location.file for definition in definitions}
    for key, text in origins.items():
        role = next((role for pattern, role in _ROLES.items() if re.fullmatch(pattern, key)), None)
        is_expression = role or key in custom or isinstance(job.expr(key), Node)
        if is_expression and text.text.strip() and text.location.file in files and size(text.text, 1) is None:
            role = role or Role("job", "slot")
            written = values.written(job.spelling(key), text.strip(), role._replace(attribute=key), site)
            if isinstance(written, Written) and (
                key in ("requirements", "onexitremove", "requiregpus", "rank")
                or written.expr == job.expr(key)
            ):
                yield written


def _job(
    job: Ad,
    origins: dict[str, Text],
    definitions: Sequence[Definition],
    machine: AssumedMachine,
    system: Sequence[Written],
) -> Iterator[Diagnostic]:
    site = machine.site
    known = {**site.known, "job": {**site.known["job"], **{key: job.spelling(key) for key in job.flat()}}}
    resources = [job.spelling(key)[7:] for key in job.flat() if key.startswith("request")]
    known["slot"] = spellings(*resources) | known["slot"]
    words = Vocabulary(
        site,
        known,
        frozenset(["job", "slot"] if site.slots else []),
        spellings(*(definition.name for definition in definitions)),
        Speller([*known["slot"].values(), *known["job"].values()]),
    )
    expressions = list(_expressions(job, origins, definitions, site))
    for written in expressions:
        found = list(check(written, words))
        yield from found
        if written.role.attribute == "requirements" and _needs_a_slot(job):
            yield from unmet_sizes(written, job, machine)
            yield from unmet_clauses(written, job, found, site) if site.slots else ()
    for key, unit in _UNITS.items():
        text = origins.get(key)
        if (
            text
            and re.fullmatch(r"\d*\.?\d+", text.text.strip())
            and (meant := size_doubt(float(text.text), unit))
        ):
            message = f"a size with no unit is in {UNIT_NAMES[unit]}, and {text.text} looks like {meant}"
            yield finding("size-unit", text, message, "add the unit: K, M, G or T")
    retries = Retries(job, site.usable("SCHEDD"), [*expressions, *system])
    yield from retries.loops()
    yield from retries.held_again()
    if _needs_a_slot(job):
        yield from requests(retries, origins, machine)
        yield from unmet_macros(job, origins, site)


def _needs_a_slot(job: Ad) -> bool:
    return job.expr("jobuniverse") not in ON_NO_SLOT
