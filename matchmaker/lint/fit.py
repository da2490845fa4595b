"""Whether a job could ever have a slot. How busy the pool is now does not come into it: `why` tells that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from classad.ad import Ad
from classad.config.text import Text
from classad.diagnostics import Diagnostic
from classad.evaluate import Env, attribute
from classad.match import accepts
from classad.references import reads_through
from classad.values import INT_MAX, as_int
from matchmaker.lint.codes import finding
from matchmaker.lint.logic import unmet_between
from matchmaker.lint.retries import MAX_RUNGS, NOW, Retries
from matchmaker.lint.site import Site
from matchmaker.lint.slots import BOUNDLESS, AssumedMachine
from matchmaker.lint.written import Written
from schedd.match_macros import CannotExpand, any_macro, expansions

_UNITS: Final = {"memory": "MB", "disk": "KB"}
# What a slot has less of, or otherwise, while it is in use.
_FLEETING: Final = re.compile(
    r"(?:cpus|memory|disk|gpus|state|activity|dynamicslot|slottype|name|totalslots|.*(?:idle|loadavg|time))$"
    r"|remote|entered|child|available|assigned|clock|num|job|slot\d"
)


def requests(retries: Retries, origins: dict[str, Text], machine: AssumedMachine) -> Iterator[Diagnostic]:
    for key, place in origins.items():
        if not key.startswith("request") or key in machine.site.transformed or not place.location.line:
            continue
        resource = key.removeprefix("request")
        unit = _UNITS.get(resource, retries.job.spelling(key)[len("Request") :])
        if (largest := machine.largest(resource)) is not None:
            limit = f"the largest slot has {largest} {unit}"
        elif resource in BOUNDLESS and retries.grows(key):
            largest, limit = BOUNDLESS[resource], "no machine has that much"
        else:
            continue
        ladder = list(retries.ladder(key))
        tries = next((tries for tries, amount in enumerate(ladder, 1) if amount > largest), 0)
        if tries == 1:
            yield finding("matches-no-slot", place, f"the job asks for {ladder[0]} {unit}, and {limit}")
        elif tries:
            steps = [*map(str, ladder[:tries])]
            steps[3:-2] = ["..."] if tries > 8 else steps[3:-2]
            is_counted = tries < len(ladder) < MAX_RUNGS - 1
            lost = f", and tries {tries} to {len(ladder)} never happen" if is_counted else ""
            message = f"the requests go {', '.join(steps)} {unit}, and {limit}: at try {tries} "
            yield finding("ladder-too-high", place, f"{message}the job stays idle{lost}")


def unmet_sizes(written: Written, job: Ad, machine: AssumedMachine) -> Iterator[Diagnostic]:
    """Submit adds that a slot must have at least what the job requests."""
    for resource in BOUNDLESS:
        least = as_int(attribute(job, f"request{resource}", None, Env(NOW)))
        largest = machine.largest(resource)
        if clause := unmet_between(written, resource, least, INT_MAX):
            message = (
                f"the job requests {least} of {resource}, and no such slot meets {written.shown(clause)}"
            )
            yield finding("never-true", written.of(clause), message, "remove it, or change the request")
        elif largest is not None and (clause := unmet_between(written, resource, 0, largest)):
            message = f"no slot meets {written.shown(clause)}: the largest has {largest}"
            yield finding("matches-no-slot", written.of(clause), message)


def unmet_clauses(written: Written, job: Ad, found: list[Diagnostic], site: Site) -> Iterator[Diagnostic]:
    """`found` is what has been said of the expression: a clause with a fault needs no second finding."""
    from classad.columns import Table

    table = Table(site.slots, Env(NOW))
    reported = {(at.file, at.line, at.column) for each in found if (at := each.location)}
    for clause in written.root.clauses():
        read, text = reads_through([clause.expr], job), written.of(clause)
        if (
            not read.target
            or read.clock
            or read.random
            or read.unknown
            or any(map(_FLEETING.match, read.target))
        ):
            continue
        places = [piece.location for piece in text.pieces()]
        covered = ((at.file, at.line, at.column + step) for at in places for step in range(at.length))
        if reported.isdisjoint(covered) and not table.where(clause.expr, my=job).any():
            message = f"no slot of the {len(site.slots):,} meets {written.shown(clause)}"
            yield finding("matches-no-slot", text, message)


def unmet_macros(job: Ad, origins: dict[str, Text], site: Site) -> Iterator[Diagnostic]:
    """A `$$()` that none of the slots which meet the job's requirements can fill in."""
    if not (site.slots and any_macro(job.flat().values())):
        return
    env, lacking = Env(NOW), None
    for slot in [slot for slot in site.slots if accepts(job, slot, env)] or site.slots:
        try:
            expansions(job, slot, env)
            return
        except CannotExpand as fault:
            lacking = f"$$({fault.macro})"
    assert lacking
    place = next((text for text in origins.values() if lacking in text.text), origins.get("cmd"))
    yield finding("match-macro", place, f"no slot for this job can fill in {lacking}, so the job is held")
