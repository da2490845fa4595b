"""What the files are checked against: the configuration, and the pool or machine if one is given."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Final

from attrs import Factory, define

from classad.ad import Ad, spellings
from classad.config import Config
from classad.config.config import DAEMONS
from classad.config.functions import constant
from classad.config.macros import Definition, names_used
from classad.config.text import Text, split_list
from classad.diagnostics import InputError, Location
from classad.values import Value, fold
from matchmaker.lint.attributes import standard
from matchmaker.lint.spelling import Speller

# The lists of settings that become attributes, by the daemon that reads them.
_PUBLISHING: Final = {
    "STARTD": r"(?:\w+_)?startd_(?:attrs|exprs|latch_exprs)",
    "SCHEDD": r"schedd_(?:attrs|exprs)",
    "SUBMIT": r"(?:system_)?submit_(?:attrs|exprs)",
    "NEGOTIATOR": r"negotiator_(?:attrs|exprs|match_exprs)",
    "TOOL": r"(?:master|collector)_(?:attrs|exprs)",
}
_BRANCH: Final = re.compile(r"(?i)\s*(?:(if)\s(?!\s*[=:])|(endif)\s*$)")
_SETS: Final = r"(?im)^\s*(?:(?:set|default|evalset)|(?:copy|rename)\s+\S+)\s+(\w+)|\b(?:eval_)?set_(\w+)\s*="


@define(eq=False, slots=False)
class Site:
    config: Config
    slots: Sequence[Ad] = ()
    jobs: Sequence[Ad] = ()
    machine: dict[str, int] = Factory(dict)  # whichever of "cpus", "memory" and "disk" were given
    whole: bool = True  # whether every file that the configuration names was read
    by_daemon: bool = False  # whether daemons may read it differently
    broken: set[str] = Factory(set)  # settings that have been reported, and cannot be used
    hosts: Mapping[str, str] = Factory(dict)  # by subsystem, in a pool whose hosts differ
    is_new: Callable[[Location], bool] = lambda place: False  # of a line that is laid over a configuration
    _branches: dict[str, list[bool]] = Factory(dict)

    def view(self, daemon: str) -> Config:
        if not self.by_daemon:
            return self.config
        return self.config.view(daemon, host=self.hosts.get(daemon.upper(), ""))

    @cached_property
    def has_roles(self) -> bool:
        return self.config.has_roles

    @cached_property
    def views(self) -> list[Config]:
        return list(dict.fromkeys([self.config, *map(self.view, DAEMONS)]))

    @cached_property
    def definitions(self) -> list[Definition]:
        """Every assignment that any daemon reads."""
        return list(
            {(each.location, each.name): each for view in self.views for each in view.definitions}.values()
        )

    def is_in_branch(self, place: Location) -> bool:
        """Whether an `if` decides that the line is read."""
        if place.file not in self._branches:
            depth, inside = 0, [False]
            for line in (self.config.files.text(place.file) or "").split("\n"):
                if found := _BRANCH.match(line):
                    depth += 1 if found[1] else -1
                inside.append(depth > 0)
            self._branches[place.file] = inside
        return any(self._branches[place.file][place.line : place.line + 1])

    def usable(self, daemon: str) -> Config:
        """Without the broken settings, so that they hide no other fault."""
        return self.view(daemon).with_values(dict.fromkeys(sorted(self.broken), ""))

    def value(self, daemon: str, knob: str) -> Text | None:
        try:
            return self.view(daemon).expansion(knob)
        except InputError:  # reported with the setting
            return None

    def listed(self, daemon: str, *knobs: str) -> dict[str, str]:
        values = filter(None, (self.value(daemon, knob) for knob in knobs))
        names = (name for value in values for name in split_list(value.text))
        return spellings(*(re.sub(r"(?i)^(?:\+|my\.)", "", name) for name in names))

    @cached_property
    def macros(self) -> dict[str, Definition]:
        return {fold(definition.name): definition for definition in self.definitions}

    @cached_property
    def macros_used(self) -> set[str]:
        """The keys that another macro's value names."""
        return {
            key
            for definition in self.definitions
            if "$" in definition.written.text
            for key in names_used(definition.written.text)
            if key not in (fold(definition.name), fold(definition.name).partition(".")[2])
        }

    @cached_property
    def publishing(self) -> dict[str, str]:
        """The lists of settings to publish that are set, each with the daemon that reads it."""
        return {
            knob: daemon
            for daemon, pattern in _PUBLISHING.items()
            for knob in self.view(daemon).names()
            if fold(knob).endswith(("_attrs", "_exprs")) and re.fullmatch(pattern, fold(knob))
        }

    def published_by(self, daemon: str) -> dict[str, str]:
        return self.listed(daemon, *(knob for knob, reader in self.publishing.items() if reader == daemon))

    @cached_property
    def published(self) -> set[str]:
        return {key for daemon in _PUBLISHING for key in self.published_by(daemon)}

    @cached_property
    def startd_attrs(self) -> dict[str, str]:
        return self.listed("STARTD", "SYSTEM_STARTD_ATTRS") | self.published_by("STARTD")

    def published_value(self, key: str) -> Value | None:
        """What STARTD_ATTRS gives every slot for this attribute, if that is a plain string or number."""
        text = self.value("STARTD", key) if key in self.startd_attrs else None
        is_plain = text and re.fullmatch(r'(?i)\s*(?:"[^"]*"|-?[\d.]+|true|false)\s*', text.text)
        return constant(text.text) if text and is_plain else None

    @cached_property
    def submit_attrs(self) -> dict[str, str]:
        return self.published_by("SUBMIT")

    @cached_property
    def of_jobs(self) -> dict[str, str]:
        return _attributes(self.jobs)

    @cached_property
    def job_attrs(self) -> dict[str, str]:
        return self.listed("STARTD", "STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS", "SYSTEM_STARTD_JOB_ATTRS")

    def transforms(self) -> Iterator[tuple[str, Text]]:
        for name in self.listed("SCHEDD", "JOB_TRANSFORM_NAMES").values():
            if text := self.view("SCHEDD").raw(f"JOB_TRANSFORM_{name}"):
                yield f"JOB_TRANSFORM_{name}", text.strip()

    @cached_property
    def transformed(self) -> dict[str, str]:
        """The attributes that transforms may give a job."""
        return spellings(
            *("".join(both) for _, text in self.transforms() for both in re.findall(_SETS, text.text))
        )

    @cached_property
    def known(self) -> dict[str, dict[str, str]]:
        """By kind of ad, the attributes that one may have."""
        resources = [knob.rpartition("_")[2] for knob in self.view("STARTD").names("MACHINE_RESOURCE_")]
        forms = ("", "Total", "TotalSlot", "Detected", "Assigned", "Available")
        latches = self.listed("STARTD", "STARTD_LATCH_EXPRS").values()
        slot = spellings(
            *(form + name for name in resources for form in forms),
            *(name + part for name in latches for part in ("Value", "Time")),
        )
        slot |= self.startd_attrs | self.job_attrs | _attributes(self.slots)
        job = spellings(*(f"Request{name}" for name in resources))
        job |= self.submit_attrs | self.transformed | self.of_jobs
        job |= self.job_attrs
        matched = spellings(
            *(f"NegotiatorMatchExpr{name}" for name in self.published_by("NEGOTIATOR").values())
        )
        own = {"slot": slot | matched, "job": job | matched, "group": {}}
        own |= dict.fromkeys(("schedd", "submitter"), self.published_by("SCHEDD"))
        return {kind: {**names, **standard(kind).names} for kind, names in own.items()}

    @cached_property
    def speller(self) -> Speller:
        return Speller([*self.known["slot"].values(), *self.known["job"].values()])

    @cached_property
    def cross_name(self) -> re.Pattern[str]:
        """Gives a slot's label, a dynamic slot's number and the attribute."""
        knobs = [knob for knob in self.view("STARTD").names("SLOT_TYPE_") if fold(knob).endswith("_prefix")]
        prefixes = ["slot", *self.listed("STARTD", "STARTD_RESOURCE_PREFIX", *knobs)]
        return re.compile(
            rf"(?ai)\b((?:{'|'.join(map(re.escape, prefixes))})\d+)(?:([._])(\d+))?([._@])(\w+)"
        )


def _attributes(ads: Sequence[Ad]) -> dict[str, str]:
    found: dict[str, str] = {}
    for ad in ads:
        for layer in (ad.attrs, ad.base):
            if not layer.keys() <= found.keys():
                found |= {key: ad.spelling(key) for key in layer}
    return found
