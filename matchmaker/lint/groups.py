"""Group quotas that promise more than there is, or that do not hold."""

from __future__ import annotations

from collections.abc import Iterator

from classad.config import Config
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, attribute
from classad.values import as_float, as_int, is_true
from matchmaker.accounting.quotas import Group, Groups
from matchmaker.lint.codes import coded, finding
from matchmaker.lint.site import Site
from matchmaker.lint.slots import AssumedMachine


def quotas(machine: AssumedMachine) -> Iterator[Diagnostic]:
    site = machine.site
    config = site.usable("NEGOTIATOR")
    while True:
        try:
            groups = Groups(config)
            break
        except InputError as error:  # a quota out of range
            yield coded("wrong-type", error.diagnostic, "a dynamic quota of 25% is written 0.25")
            at_fault = [
                name for name in config.names("GROUP_") if config.location(name) == error.diagnostic.location
            ]
            if not any(map(config.text, at_fault)):
                return
            config = config.with_values(dict.fromkeys(at_fault, ""))
    for warning in groups.warnings:
        yield coded("not-listed", warning)
    groups.root.assign_quotas(_pool_weight(site), oversubscribe=False)
    for group in groups.all:
        yield from _above_whole(group, config)
    capped = [group for group in groups.all[1:] if group.configured and not group.accept_surplus]
    if capped and _has_leftovers(machine):
        others = f" and {len(capped) - 1} more" if len(capped) > 1 else ""
        message = (
            f"{capped[0].name}{others} may take no surplus, but after one match with a partitionable slot "
            "the schedd fills the rest of it, past any quota"
        )
        place = site.view("STARTD").location("CLAIM_PARTITIONABLE_LEFTOVERS") or config.location(
            _knob(capped[0])
        )
        yield finding("quota-overrun", place, message)


def _knob(group: Group) -> str:
    return f"GROUP_QUOTA_{'' if group.static else 'DYNAMIC_'}{group.name}"


def _pool_weight(site: Site) -> float:
    return sum(
        as_float(attribute(slot, "slotweight", None, Env()), as_int(slot.expr("cpus"), 1))
        for slot in site.slots
    )


def _above_whole(parent: Group, config: Config) -> Iterator[Diagnostic]:
    whole = f"{parent.name}'s" if parent.parent else "the pool's"
    for static, limit in ((False, 1), (True, parent.configured if parent.static else parent.subtree_quota)):
        children = [child for child in parent.children if child.static == static and child.configured]
        total = sum(child.configured for child in children)
        if limit and total > limit * 1.001:  # thirds are rounded
            terms = " + ".join(f"{child.configured:g}" for child in children[:8]) + (
                " + ..." if len(children) > 8 else ""
            )
            message = (
                f"the quotas come to {total:g} ({terms}), more than {whole} {limit:g}"
                if static
                else f"the shares of {whole} quota come to {total:g} ({terms}), so each is scaled down"
            )
            places = filter(None, (config.location(_knob(child)) for child in children))
            yield finding(
                "quota-above-whole", max(places, key=lambda place: (place.file, place.line)), message
            )


def _has_leftovers(machine: AssumedMachine) -> bool:
    site = machine.site
    if not all(
        site.usable(daemon).boolean("CLAIM_PARTITIONABLE_LEFTOVERS") for daemon in ("STARTD", "SCHEDD")
    ):
        return False
    if site.slots:
        return any(
            is_true(slot.expr("partitionableslot")) and "consumptioncpus" not in slot for slot in site.slots
        )
    settings = machine.settings
    slots = zip(settings.layout.slots, settings.slot_configs, strict=True) if settings else ()
    return any(slot.partitionable and slot.size.cpus > 1 and not kind.consumes for slot, kind in slots)
