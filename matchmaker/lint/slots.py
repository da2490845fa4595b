"""The startd's side: the layout of slots, cross-slot names, and what a slot's own ad lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Final

from attrs import evolve

from classad.ad import Ad
from classad.config import Config
from classad.diagnostics import Diagnostic, InputError, did_you_mean
from classad.references import reads, reads_through
from classad.syntax.nodes import Select
from classad.values import as_int, fold
from matchmaker.lint.attributes import MIB, standard
from matchmaker.lint.codes import CODES, coded, finding
from matchmaker.lint.expressions import size_doubt
from matchmaker.lint.published import entry
from matchmaker.lint.site import Site
from matchmaker.lint.values import dotted
from matchmaker.lint.written import Part, Written

if TYPE_CHECKING:
    from startd.settings import Settings

# Where a size is not known, only what no machine could give is a fault.
BOUNDLESS: Final = {"cpus": 960, "memory": 2**30, "disk": 2**50}
_KNOBS: Final = {"cpus": "NUM_CPUS", "memory": "MEMORY", "disk": "DISK"}
_SHAPING: Final = ("num_slots", "slot_type_", "startd_slot_", "startd_resource_prefix", "machine_resource_")
_LISTS: Final = ("STARTD_SLOT_ATTRS", "SYSTEM_STARTD_SLOT_ATTRS")
_OF_A_CLAIM: Final = re.compile(
    r"remote|preempting|job(?:id|start)$|accountinggroup|total(?:job|claim)|client"
)
_FRESH: Final = re.compile(r"totalslot(?:cpus|memory|s)|numdynamicslots|child")
_MACHINE_WIDE: Final = re.compile(
    r"total(?!slot.|job|claim|time)|detected|machine$|opsys|arch|has|clock|currenttime"
)


class AssumedMachine:
    """The machine that was named; or else the most that the pool's machines have; or else a boundless one."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.fault: Diagnostic | None = None
        totals = {
            key: max((as_int(slot.expr(f"total{key}")) for slot in site.slots), default=0) for key in _KNOBS
        }
        self.given = site.machine or {key: total for key, total in totals.items() if total}
        self.is_shaped = any(key.rpartition(".")[2].startswith(_SHAPING) for key in site.macros)

    def knows(self, key: str) -> bool:
        return key in self.given or (key in _KNOBS and self.site.view("STARTD").is_set(_KNOBS[key]))

    @cached_property
    def settings(self) -> Settings | None:
        from startd.settings import Settings

        size, config = BOUNDLESS | self.given, self.site.usable("STARTD")
        programs = [knob.rpartition("_")[2] for knob in config.names("MACHINE_RESOURCE_INVENTORY_")]
        if _detects_gpus(config):
            programs.append("GPUs")
        inventories = {name: Ad.of({f"Detected{name}": BOUNDLESS["cpus"]}) for name in programs}
        try:
            return Settings(config, size["cpus"], size["memory"], size["disk"], inventories)
        except InputError as error:
            self.fault = error.diagnostic
            return None

    def largest(self, resource: str) -> int | None:
        """The most that one job can get, where that is known."""
        if self.site.slots and not self.site.machine:
            keys = (f"totalslot{resource}", resource)
            return max(as_int(slot.expr(key)) for slot in self.site.slots for key in keys)
        if not self.knows(resource) or self.settings is None:
            return None
        return max(
            (getattr(slot.size, resource) for slot in self.settings.layout.slots if not slot.broken),
            default=None,
        )


def _detects_gpus(config: Config) -> bool:
    """A startd looks for GPUs by default. Only a slot type that asks for some makes that matter here."""
    is_off = fold(config.text("STARTD_DETECT_GPUS") or "") in ("false", "0")
    types = (config.raw(knob) for knob in config.names("SLOT_TYPE_"))
    is_wanted = any(text and "gpus" in fold(text.text) for text in types)
    return is_wanted and not is_off and not config.is_set("MACHINE_RESOURCE_GPUs")


def layout(machine: AssumedMachine) -> Iterator[Diagnostic]:
    site = machine.site
    if not machine.is_shaped:
        return
    yield from _small_shares(site)
    if (settings := machine.settings) is None:
        fault = machine.fault
        if fault and fault.location:
            code = "bad-layout" if site.whole or "no resource" not in fault.message else "not-checked"
            yield coded(fault.code if fault.code in CODES else code, fault)
        return
    shortfall = settings.layout.shortfall
    totals = dict(zip(_KNOBS, settings.size.amounts(), strict=False))
    for warning in settings.layout.warnings:
        if guessed := [
            title for title in shortfall if fold(title) in _KNOBS and not machine.knows(fold(title))
        ]:
            message = f"the slot types take more than all the {' and '.join(guessed)} of any machine"
        else:
            needs = [
                f"; the layout needs {totals[key] + short} of {title} and the machine has {totals[key]}"
                for title, short in shortfall.items()
                if (key := fold(title)) in totals
            ]
            message = warning.message + "".join(needs)
        yield coded("layout-does-not-fit", evolve(warning, message=message))


def _small_shares(site: Site) -> Iterator[Diagnostic]:
    for knob in site.view("STARTD").names("SLOT_TYPE_"):
        text = site.value("STARTD", knob) if knob.rpartition("_")[2].isdigit() else None
        found = text and re.search(
            r"(?i)\b(?:m|mem|memory|ram)\s*=\s*(\d+)(?=\s*(?:,|$|[a-z]+\s*=))", text.text
        )
        if text and found and size_doubt(float(found[1]), MIB) == "GB":
            message = f"a slot's memory is in MiB, and {found[1]} looks like GB"
            yield finding("size-unit", text.slice(*found.span(1)), message, f"write {int(found[1]) * 1024}")


def _is_evaluated(site: Site) -> bool:
    return site.usable("STARTD").boolean("STARTD_EVAL_SLOT_ATTRS")


def _judged(expressions: Sequence[Written]) -> list[Written]:
    """The policy, and the attributes from STARTD_ATTRS that it leads to."""
    policy = [written for written in expressions if written.role.judged]
    attrs = [written for written in expressions if written.role.my == "slot" and written.role.attribute]
    slot = Ad({written.role.attribute: written.expr for written in attrs})
    reached = reads_through([written.expr for written in policy], slot).my
    return policy + [
        written for written in attrs if written.role.attribute in reached and not written.role.judged
    ]


def published_only(expressions: Sequence[Written], site: Site) -> Iterator[Diagnostic]:
    for written in _judged(expressions):
        for part, name in written.names:
            if name.side != "target" and name.key not in site.startd_attrs and _is_added_later(name.key):
                message = (
                    f"only the published ad has {name.spelt}: the negotiator sees it, "
                    f"but it is undefined when the startd evaluates {written.title}"
                )
                yield finding("published-only", written.of(part), message)


def _is_added_later(key: str) -> bool:
    if key not in standard("slot"):
        return False
    from startd.claim_checks import own_ad

    return key not in own_ad(Ad({key: True}))


def cross_names(expressions: Sequence[Written], machine: AssumedMachine) -> Iterator[Diagnostic]:
    site, judged = machine.site, _judged(expressions)
    for written in expressions:
        for part, name in written.names if written.role.my == "slot" else ():
            if part.parent and type(part.parent.expr) is Select:
                part = part.parent
            text = written.of(part)
            found = site.cross_name.search(text.text)
            if not found or name.key in site.startd_attrs or name.side == "target":
                continue
            if found[2] == "." or found[4] != "_":
                yield dotted(text.slice(*found.span()))
            elif fault := _unpublished(found, machine):
                yield finding(
                    "cross-slot-unpublished", text, f"{found[0]} is undefined: {fault[0]}", fault[1]
                )
            elif written in judged:
                yield from _stale(written, part, found, site)


def _unpublished(found: re.Match[str], machine: AssumedMachine) -> tuple[str, str] | None:
    site, (label, _, dynamic, _, attribute) = machine.site, found.groups()
    listed = site.listed("STARTD", *_LISTS)
    if fold(found[0]) in site.known["slot"] and not listed:  # from a file that we were not given
        return None
    if fold(attribute) not in listed:
        hint = did_you_mean(attribute, listed.values())
        return f"STARTD_SLOT_ATTRS does not list {attribute}{hint}", f"add {attribute} to STARTD_SLOT_ATTRS"
    if (
        fold(attribute) not in site.known["slot"]
        and site.whole
        and not site.view("STARTD").is_set("STARTD_CRON_JOBLIST")
    ):
        return f"no slot has {attribute} to show", f"add {attribute} to STARTD_ATTRS or STARTD_JOB_ATTRS"
    if not site.view("STARTD").names("NUM_SLOTS") or machine.settings is None:
        return None
    slots = {fold(slot.label): slot for slot in machine.settings.layout.slots}
    if fold(label) not in slots:
        return f"the machine has no {label}", f"name one of {', '.join(list(slots)[:8])}"
    if dynamic and not slots[fold(label)].partitionable:
        return f"{label} is not partitionable", f"write {label}_{attribute}"
    return None


def _stale(written: Written, part: Part, found: re.Match[str], site: Site) -> Iterator[Diagnostic]:
    label, _, dynamic, _, attribute = found.groups()
    read = {name.key for _, name in written.names}
    if dynamic:
        if not any(map(_FRESH.match, read)):
            message = (
                f"when {label}_{dynamic} is deleted, the startd goes on seeing the last value of {found[0]}"
            )
            fix = "also test something that stays fresh, such as Cpus == TotalSlotCpus"
            yield finding("stale-cross-slot", written.of(part), message, fix)
    elif read.isdisjoint({fold(f"{label}_State"), fold(f"{label}_Activity")}):
        comes_and_goes = _OF_A_CLAIM.match(fold(attribute)) or fold(attribute) in site.job_attrs
        if comes_and_goes and _is_evaluated(site):
            message = f"with STARTD_EVAL_SLOT_ATTRS, {found[0]} keeps its last value after the claim ends"
            yield finding(
                "stale-cross-slot", written.of(part), message, f'also test {label}_State == "Claimed"'
            )


def copied_expressions(expressions: Sequence[Written], site: Site) -> Iterator[Diagnostic]:
    listed = site.listed("STARTD", _LISTS[0])
    for written in expressions if listed and not _is_evaluated(site) else ():
        if written.role.my != "slot" or written.role.attribute not in listed:
            continue
        found, known = reads(written.expr), site.known["slot"]
        own = sorted(
            known[key] for key in found.my | found.bare if key in known and not _MACHINE_WIDE.match(key)
        )
        if own := [name for name in own if not site.cross_name.fullmatch(name)]:
            name = listed[written.role.attribute]
            message = (
                f"slot1_{name} is a copy of the expression, so its {own[0]} is that of the slot that reads it"
            )
            note = Diagnostic("the expression", written.text.location, "note")
            yield evolve(
                finding("cross-slot-copied", entry(site, "STARTD", _LISTS[0], name), message), notes=(note,)
            )
