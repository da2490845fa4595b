"""Each setting of a configuration by itself: its name, its type, and where its expression is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Final

from classad.ad import spellings
from classad.config import Config, knobs
from classad.config.functions import number
from classad.config.knobs import Knob
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.values import fold
from matchmaker.lint import values
from matchmaker.lint.attributes import KIB, MIB, standard, vocabulary
from matchmaker.lint.codes import coded, finding
from matchmaker.lint.expressions import UNIT_NAMES, size_doubt
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller
from matchmaker.lint.written import Role, Written, brief

_POLICY: Final = (
    r"(?:suspend|continue|preempt|kill|want_suspend|want_vacate)(?:_vanilla)?|want_hold(?:_subcode)?|is_owner"
    r"|maxjobretirementtime|machinemaxvacatetime|claim_worklife|\w+_start_expr"
)
# The first pattern that fits a knob's key gives its role.
_ROLES: Final = {
    "start": Role("slot", "job", "number", "start", judged=True),
    "rank": Role("slot", "job", "number", "rank", judged=True),
    "want_hold_reason": Role("slot", "job", "text", judged=True),
    _POLICY: Role("slot", "job", "number", judged=True),
    r"negotiator_(?:pre|post)_job_rank|preemption_\w+|slot_weight|consumption_\w+": Role(
        "slot", "job", "number"
    ),
    r"negotiator_slot_\w+|defrag_\w+": Role("slot", "", "number"),
    r"system_periodic_\w+_reason": Role("job", "", "text"),
    r"system_periodic_\w+|negotiator_job_constraint|system_on_vacate_cool_down": Role("job", "", "number"),
    r"submit_requirement_\w+_reason": Role("other", "job", "text"),
    r"submit_requirement_\w+": Role("other", "job", "number"),
    r"modify_request_expr_\w+|job_default_request\w+|(?:default|append)_r\w+": Role("job", "slot", "number"),
}
_WANTED: Final = {"integer": "a whole number", "real": "a number", "boolean": "true or false"}
_SIZES: Final = {
    "memory": MIB,
    "reserved_memory": MIB,
    "job_default_requestmemory": MIB,
    "disk": KIB,
    "job_default_requestdisk": KIB,
}
# Families of settings whose members count only if a list names them.
_LISTS: Final = {
    r"group_(?:quota_dynamic|quota|prio_factor|accept_surplus|autoregroup)_(.+)": "GROUP_NAMES",
    r"job_transform_(.+)": "JOB_TRANSFORM_NAMES",
    r"submit_requirement_(.+?)(?:_reason|_is_warning)?": "SUBMIT_REQUIREMENT_NAMES",
    **{
        rf"system_periodic_{action}_(?!reason$|subcode$)(.+?)(?:_reason|_subcode)?": (
            f"SYSTEM_PERIODIC_{action.upper()}_NAMES"
        )
        for action in ("hold", "release", "remove", "vacate")
    },
}
_MANY_UNSET: Final = 3  # with this many macros not set, the files are taken for part of a configuration


def _in_force(site: Site) -> Iterator[tuple[Config, str, Knob | Role]]:
    """Each setting whose meaning we know, with the configuration as the daemon that reads it sees it."""
    attrs = {"STARTD": (site.startd_attrs, "slot", "job"), "SUBMIT": (site.submit_attrs, "job", "slot")}
    for daemon in knobs.DAEMONS if site.by_daemon else ("general",):
        config = site.config if daemon == "general" else site.view(daemon)
        for name in config.names():
            knob, key = knobs.find_knob(name), knobs.SLOT_PREFIX.sub("", fold(name))
            if knob and knob.name != "<name>_LIMIT" and (knob.daemon == daemon or not site.by_daemon):
                yield config, name, knob
            for reader, (listed, my, target) in attrs.items():
                is_read = fold(reader) == daemon or not site.by_daemon
                if is_read and key in listed and (knob is None or knob.type == "text"):
                    yield config, name, Role(my, target, attribute=key)


def _role(name: str) -> Role:
    key = re.sub(r"^(?:\w+\.)?(?:slot_type_\d+_|slot\d+_)?", "", fold(name))
    return next((role for pattern, role in _ROLES.items() if re.fullmatch(pattern, key)), Role())


def settings(site: Site) -> Iterator[Written | Diagnostic]:
    """The expressions, and the faults of what is no expression."""
    macro_speller = cache(
        lambda: Speller([*(d.name for d in site.macros.values()), *knobs.default_names().values()])
    )
    lacking: list[tuple[str, dict[str, Text]]] = []
    for config, name, kind in _in_force(site):
        unset = values.unset_macros(config.raw(name) or Text.line("", 0, ""), config.raw)
        unset = {macro: at for macro, at in unset.items() if not knobs.find_knob(macro) and at.location.line}
        misspelt = list(values.misspelt_macros(unset, macro_speller))
        yield from misspelt
        found = _setting(config, name, kind, site)
        if isinstance(found, Diagnostic) and found.severity == "error":
            site.broken.add(name)
            if unset and found.code != "refused":
                lacking += [(name, unset)] * (not misspelt)
                continue
        if found:
            yield found
    is_part = not site.whole or len({fold(macro) for _, unset in lacking for macro in unset}) >= _MANY_UNSET
    for name, unset in lacking:
        message = f"these files do not set {brief(', '.join(unset))}, and {name} is broken without that"
        yield finding("not-checked" if is_part else "undefined-macro", next(iter(unset.values())), message)


def _setting(config: Config, name: str, kind: Knob | Role, site: Site) -> Written | Diagnostic | None:
    try:
        text = config.expansion(name)
    except InputError as error:
        return coded("refused", error.diagnostic)
    if text is None or not (text := text.strip()).text:
        return None
    if isinstance(kind, Role):
        return values.written(name, text, kind, site)
    unit = _SIZES.get(fold(kind.name))
    amount = float(text.text) if re.fullmatch(r"[0-9]+", text.text) else 0
    meant = size_doubt(amount, unit) if unit and amount > 1 else ""  # 1 is "as little as can be"
    if unit and meant and (meant != "KB" or kind.daemon == "submit"):  # a machine may have terabytes
        message = f"{name} is in {UNIT_NAMES[unit]}, and {text.text} looks like {meant}"
        return finding("size-unit", text, message, f"give the size in {UNIT_NAMES[unit]}")
    if kind.type == "expression":
        takes_units = unit and re.fullmatch(r"(?i)[\d.]+\s*[kmgt]b?", text.text)
        role = Role() if _unlisted(name, site) else _role(name)
        return None if takes_units else values.written(name, text, role, site)
    is_lenient = fold(kind.name).startswith(("auto_use", "require_local"))
    if kind.type in _WANTED and not is_lenient and number(text.text) is None:
        message = f"{name} must be {_WANTED[kind.type]}, not {brief(text.text)}"
        return finding("wrong-type", text, message, f"write {_WANTED[kind.type]}, with no unit or quotes")
    return None


def _own_macros(site: Site) -> set[str]:
    """The keys that the site itself gives a use."""
    lists = [name for name in site.config.names() if re.search(r"(?i)_(?:attrs|exprs)$", name)]
    return site.macros_used | site.listed("TOOL", *lists).keys() | site.startd_attrs.keys()


def setting_names(site: Site) -> Iterator[Diagnostic]:
    words = vocabulary()["settings"]
    groups = site.listed("NEGOTIATOR", "GROUP_NAMES").values()
    known = [knob.name.replace("<n>", "1") for knob in knobs.knobs().values()]
    known += [name.replace("<group>", group) for name in known if "<group>" in name for group in groups]
    speller = Speller([*(name for name in known if "<" not in name), *words["common"].split()], long=12)
    real = _own_macros(site) | spellings(*words["alike"].split()).keys() | knobs.defaults().keys()
    for key, definition in site.macros.items():
        prefix, dot, bare = definition.name.partition(".")
        name = bare if dot and "_" not in prefix else definition.name
        if definition.template or key in real or fold(name) in real:
            continue
        knob, numbers = knobs.find_knob(name), re.search(r"(?<=_)\d+(?=_|$)", name)
        meant = None
        if knob is None or "<" in knob.name.replace("<n>", ""):
            meant = speller.meant(re.sub(r"(?<=_)\d+(?=_|$)", "1", name) if knob is None else name)
        unlisted = _unlisted(name, site) if knob and "<" in knob.name else None
        if meant and (knob is None or unlisted):
            meant = re.sub(r"(?<=_)1(?=_|$)", numbers[0], meant) if numbers else meant
            message = f"HTCondor has no setting {name}, and nothing uses it; did you mean {meant}?"
            yield finding("misspelt", definition.location, message, f"write {meant}")
        elif unlisted:
            yield finding("not-listed", definition.location, unlisted)


def _unlisted(name: str, site: Site) -> str | None:
    for pattern, knob in _LISTS.items():
        found = re.fullmatch(pattern, name, re.IGNORECASE)
        if found and fold(found[1]) != "names":
            listed = site.listed("NEGOTIATOR" if knob == "GROUP_NAMES" else "SCHEDD", knob)
            if fold(found[1]) not in listed and site.whole and (listed or knob != "GROUP_NAMES"):
                hint = did_you_mean(found[1], listed.values())
                return f"{name} has no effect, because {knob} does not list {found[1]}{hint}"
    return None


def lists_without_members(site: Site) -> Iterator[Diagnostic]:
    for knob in _LISTS.values():
        for name in site.listed("SCHEDD", knob).values() if knob != "GROUP_NAMES" and site.whole else ():
            member = f"{knob.removesuffix('NAMES')}{name}"
            if not site.view("SCHEDD").is_set(member):
                yield finding(
                    "not-set",
                    entry(site, "SCHEDD", knob, name),
                    f"{knob} lists {name}, but {member} is not set",
                )


def misspelt_entries(site: Site) -> Iterator[Diagnostic]:
    """The startd passes over a name that it cannot find."""
    for knob in ("STARTD_ATTRS", "STARTD_SLOT_ATTRS"):
        is_own = knob == "STARTD_ATTRS"
        known = spellings(*(each.name for each in site.macros.values())) if is_own else site.known["slot"]
        unknown = [name for key, name in site.listed("STARTD", knob).items() if key not in known]
        speller = Speller(known.values() if unknown else ())
        for name in unknown:
            meant = None if fold(name) in standard("slot") else speller.meant(name)
            if meant and not (is_own and fold(meant) in (*site.startd_attrs, *knobs.defaults())):
                message = f"{knob} lists {name}, which nothing sets; did you mean {meant}?"
                yield finding("misspelt", entry(site, "STARTD", knob, name), message, f"write {meant}")


def entry(site: Site, daemon: str, knob: str, name: str) -> Text | None:
    """Where a list names a member."""
    text = site.value(daemon, knob)
    found = text and re.search(rf"(?i)(?<![\w.]){re.escape(name)}(?![\w.])", text.text)
    return text.slice(*found.span()) if text and found else text
