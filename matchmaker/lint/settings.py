"""Each setting of a configuration by itself: its type, and where its expression is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Final

from classad.config import Config, knobs
from classad.config.functions import number
from classad.config.knobs import Knob
from classad.config.macros import unset_macros
from classad.config.text import Text
from classad.diagnostics import Diagnostic, InputError
from classad.values import fold
from matchmaker.lint import values
from matchmaker.lint.attributes import KIB, MIB
from matchmaker.lint.codes import coded, finding
from matchmaker.lint.expressions import UNIT_NAMES, size_doubt
from matchmaker.lint.knob_names import unlisted
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller
from matchmaker.lint.written import Role, Written, brief

_POLICY: Final = (
    r"(?:suspend|continue|preempt|kill|want_suspend|want_vacate)(?:_vanilla)?|want_hold(?:_subcode)?|is_owner"
    r"|maxjobretirementtime|machinemaxvacatetime|\w+_start_expr"
)
# The first pattern that fits a knob's key gives its role.
_ROLES: Final = {
    "start": Role("slot", "job", "number", "start", judged=True),
    "rank": Role("slot", "job", "number", "rank", judged=True),
    "want_hold_reason": Role("slot", "job", "text", judged=True),
    _POLICY: Role("slot", "job", "number", judged=True),
    "claim_worklife": Role("slot", "", "number", judged=True),
    r"negotiator_(?:pre|post)_job_rank|preemption_\w+|consumption_\w+": Role("slot", "job", "number"),
    r"cgroup_hard_memory_limit_expr|withinresourcelimits": Role("slot", "job", "number"),
    r"negotiator_slot_\w+|defrag_\w+|slot_?weight|group_dynamic_mach_constraint": Role("slot", "", "number"),
    "group_sort_expr": Role("group", "", "number"),
    "negotiator_submitter_constraint": Role("submitter", "", "number"),
    r"daemon_shutdown(?:_fast)?": Role("other", "", "number"),
    "curb_matchmaking": Role("schedd", "", "number"),
    r"start_(?:local|scheduler)_universe": Role("schedd", "job", "number"),
    r"schedd_slot_weight|max_transfer_input_mb|job_default_lease_duration": Role("job", "", "number"),
    r"system_periodic_\w+_reason": Role("job", "", "text"),
    r"system_periodic_\w+|negotiator_job_constraint|system_on_vacate_cool_down": Role("job", "", "number"),
    r"submit_requirement_\w+_reason": Role("schedd", "job", "text"),
    r"submit_requirement_\w+": Role("schedd", "job", "number"),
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
# The ads in which the settings that each daemon publishes are evaluated.
_PUBLISHED_IN: Final = {
    "STARTD": ("slot", "job"),
    "SUBMIT": ("job", "slot"),
    **dict.fromkeys(("SCHEDD", "NEGOTIATOR", "TOOL"), ("other", "other")),
}
_MANY_UNSET: Final = 3  # with this many macros not set, the files are taken for part of a configuration


def _in_force(site: Site) -> Iterator[tuple[Config, str, Knob | Role]]:
    """Each setting whose meaning we know, with the configuration as the daemon that reads it sees it."""
    for daemon in knobs.DAEMONS if site.by_daemon else ("general",):
        config = site.config if daemon == "general" else site.view(daemon)
        for name in config.names():
            knob = knobs.find_knob(name)
            if knob and knob.name != "<name>_LIMIT" and (knob.daemon == daemon or not site.by_daemon):
                yield config, name, knob
    for daemon, (my, target) in _PUBLISHED_IN.items():
        config, listed = site.view(daemon), site.published_by(daemon)
        for name in config.names() if listed else ():
            key = knobs.SLOT_PREFIX.sub("", fold(name)) if daemon == "STARTD" else fold(name)
            if key in listed and ((knob := knobs.find_knob(name)) is None or knob.type == "text"):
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
        unset = unset_macros(config.raw(name) or Text.line("", 0, ""), config.raw)
        unset = {macro: at for macro, at in unset.items() if not knobs.find_knob(macro) and at.location.line}
        misspelt = list(values.misspelt_macros(unset, macro_speller))
        yield from misspelt
        found = _setting(config, name, kind, site)
        if isinstance(found, Diagnostic) and found.severity == "error":
            site.broken.add(name)
            if unset and found.code != "refused":
                lacking += [] if misspelt else [(name, unset)]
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
        role = Role() if unlisted(name, site) else _role(name)
        return None if takes_units else values.written(name, text, role, site)
    is_lenient = fold(kind.name).startswith(("auto_use", "require_local"))
    if kind.type in _WANTED and not is_lenient and number(text.text) is None:
        message = f"{name} must be {_WANTED[kind.type]}, not {brief(text.text)}"
        return finding("wrong-type", text, message, f"write {_WANTED[kind.type]}, with no unit or quotes")
    return None
