"""The lists that name settings to publish as attributes, attributes to copy, or rules to apply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from classad.config import knobs
from classad.config.text import Text
from classad.diagnostics import Diagnostic
from classad.values import fold
from matchmaker.lint.attributes import standard
from matchmaker.lint.codes import finding
from matchmaker.lint.knob_names import LISTS
from matchmaker.lint.site import Site
from matchmaker.lint.spelling import Speller

# Lists of attributes, with the daemon that reads each and the kind of ad that it takes them from.
_COPIED: Final = {
    "STARTD_SLOT_ATTRS": ("STARTD", "slot"),
    "STARTD_PARTITIONABLE_SLOT_ATTRS": ("STARTD", "slot"),
    "STARTD_JOB_ATTRS": ("STARTD", "job"),
    "SYSTEM_JOB_MACHINE_ATTRS": ("SCHEDD", "slot"),
}


def lists_without_members(site: Site) -> Iterator[Diagnostic]:
    for knob in LISTS.values():
        for name in site.listed("SCHEDD", knob).values() if knob != "GROUP_NAMES" and site.whole else ():
            member = f"{knob.removesuffix('NAMES')}{name}"
            if not site.view("SCHEDD").is_set(member):
                message = f"{knob} lists {name}, but {member} is not set"
                yield finding("not-set", entry(site, "SCHEDD", knob, name), message)


def unset_entries(site: Site) -> Iterator[Diagnostic]:
    """A daemon passes over a name that nothing sets."""
    bare = (knobs.SLOT_PREFIX.sub("", key.rpartition(".")[2]) for key in site.macros)
    known = {*bare, *knobs.defaults(), *standard("slot").names}
    for knob, daemon in site.publishing.items():
        unset = [name for key, name in site.listed(daemon, knob).items() if key not in known]
        unused = (
            [each.name for key, each in site.macros.items() if key not in site.published] if unset else []
        )
        speller, plain = Speller(name for name in unused if fold(name) not in knobs.defaults()), []
        for name in unset:
            if meant := speller.meant(name):
                message = f"{knob} lists {name}, which nothing sets; did you mean {meant}?"
                yield finding("misspelt", entry(site, daemon, knob, name), message, f"write {meant}")
            else:
                plain.append(name)
        if plain and site.whole:
            names = f"{plain[0]} and {len(plain) - 1} more" if plain[1:] else plain[0]
            message = f"{knob} lists {names}, which these files do not set, so nothing is published"
            yield finding("no-value", entry(site, daemon, knob, plain[0]), message)


def unknown_entries(site: Site) -> Iterator[Diagnostic]:
    for knob, (daemon, kind) in _COPIED.items():
        known = site.known[kind]
        if knob == "STARTD_JOB_ATTRS":  # its own entries count as attributes of jobs
            known = {key: name for key, name in known.items() if key not in site.job_attrs}
            known |= dict(standard("job").names) | site.submit_attrs | site.transformed | site.of_jobs
        listed = site.listed(daemon, knob) if site.view(daemon).is_set(knob) else {}
        unknown = [name for key, name in listed.items() if key not in known]
        speller = Speller(known.values() if unknown else ())
        for name in unknown:
            if meant := speller.meant(name):
                message = f"{knob} lists {name}, which no {kind} has; did you mean {meant}?"
                yield finding("misspelt", entry(site, daemon, knob, name), message, f"write {meant}")


def entry(site: Site, daemon: str, knob: str, name: str) -> Text | None:
    """Where a list names a member."""
    text = site.value(daemon, knob)
    found = text and re.search(rf"(?i)(?<![\w.]){re.escape(name)}(?![\w.])", text.text)
    return text.slice(*found.span()) if text and found else text
