"""capture.json: when a capture was taken, whose configuration each file is, and what could not be got."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Final

from attrs import asdict, field, frozen
from attrs.validators import deep_iterable, in_, instance_of, optional

from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.vocabulary import names_schedd
from matchmaker.doubts import Doubt, StartStep

INDEX: Final = "capture.json"
KIND: Final = "captured pool"
FORMAT: Final = 2  # the folders of release 0.1.0 have no index
DUMPS: Final = ("slots", "jobs", "userprio", "history", "users", "daemons")
PARTS: Final = (*DUMPS, "config")
SUBSYSTEMS: Final = {role: role.upper() for role in ("negotiator", "defrag", "schedd", "startd")}

_WHAT: Final = {
    "slots": "the slots",
    "daemons": "the daemons' own ads",
    "userprio": "the priorities",
    "jobs": "the queue of {name}",
    "users": "the users of {name}",
    "history": "the history of {name}",
    "config": "the configuration of the {role} {name}",
    "map": "the {role}'s map {name}",
}
# By part and role: the step on the way to a start that is in doubt without it, and why.
_DOUBTS: Final = {
    ("slots", ""): (StartStep.MATCH, "any of them may match"),
    ("userprio", ""): (StartStep.SHARE, "they decide who comes first"),
    ("jobs", "schedd"): (StartStep.SHARE, "its jobs may come first"),
    ("users", "schedd"): (StartStep.CLAIM, "one may be limited or disabled"),
    ("config", "negotiator"): (StartStep.SHARE, "its limits, ranks and preemption are not known"),
    ("config", "schedd"): (StartStep.CLAIM, "it may limit which jobs start"),
    ("config", "startd"): (StartStep.CLAIM, "it may round a request up, or end the claim"),
    ("map", "negotiator"): (StartStep.MATCH, "a match may read it"),
    ("map", "startd"): (StartStep.CLAIM, "START may read it"),
}
_TEXT: Final = instance_of(str)
_ROLE: Final = in_(("", *SUBSYSTEMS))


@frozen
class SavedConfig:
    role: str = field(validator=in_(SUBSYSTEMS))
    name: str = field(validator=_TEXT)  # of the daemon that was asked
    file: str = field(validator=_TEXT)  # in the folder config/
    hosts: tuple[str, ...] = field(
        converter=tuple[str, ...], validator=deep_iterable(_TEXT)
    )  # that it is for


@frozen
class Missing:
    part: str = field(validator=in_(_WHAT))
    role: str = field(default="", validator=_ROLE)
    name: str = field(default="", validator=_TEXT)
    hosts: tuple[str, ...] = field(default=(), converter=tuple[str, ...], validator=deep_iterable(_TEXT))
    reason: str = field(default="", validator=_TEXT)
    failed: bool = True  # or else it was not asked for

    @property
    def what(self) -> str:
        alike = f" and {len(self.hosts) - 1:,} like it" if len(self.hosts) > 1 else ""
        return _WHAT[self.part].format(role=self.role, name=self.name).strip() + alike

    def warning(self, folder: str = "") -> Diagnostic:
        message = f"the capture lacks {self.what}: {self.reason}".removesuffix(": ")
        return Diagnostic(message, Location(folder) if folder else None, "warning", "not-captured")

    def doubts(self) -> Iterator[Doubt]:
        if (self.part, self.role) not in _DOUBTS or (self.role == "startd" and not self.failed):
            return  # a machine's ad tells what decides a match
        stage, why = _DOUBTS[self.part, self.role]
        text = f"The capture lacks {self.what}, and {why}."
        if self.role == "startd":
            yield from (Doubt(self.what, text, stage, machine=host) for host in self.hosts)
        else:
            yield Doubt(self.what, text, stage, schedd=self.name if stage is StartStep.CLAIM else "")


@frozen
class CaptureIndex:
    time: int | None = field(default=None, validator=optional(instance_of(int)))
    configs: tuple[SavedConfig, ...] = ()  # the first schedd's is the default
    missing: tuple[Missing, ...] = ()
    history_limit: int = field(default=0, validator=instance_of(int))  # of each schedd's finished jobs
    queues: int = field(default=1, validator=instance_of(int))  # how many schedds have jobs in it

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def parse(cls, text: str, path: str) -> CaptureIndex:
        try:
            data = json.loads(text)
            if data["format"] > FORMAT:
                raise InputError("a later release made this capture; upgrade to read it", Location(path))
            configs = tuple([SavedConfig(**each) for each in data["configs"]])
            missing = tuple([Missing(**each) for each in data["missing"]])
            return cls(data["time"], configs, missing, data["history_limit"], data["queues"])
        except json.JSONDecodeError as error:
            raise InputError(f"this is not JSON: {error.msg}", Location(path, error.lineno)) from None
        except (KeyError, TypeError, ValueError, RecursionError):
            raise InputError("this is not the index of a capture", Location(path)) from None


def whole_name(name: str, known: Collection[str]) -> str:
    """A schedd's whole name, which is how its jobs name it."""
    fitting = [each for each in known if names_schedd(name, each)]
    if known and len(fitting) != 1:
        hint = did_you_mean(name, known) or f"; it has {', '.join(sorted(known)[:10])}"
        raise InputError(f"the pool has no one schedd named {name}{hint}")
    return fitting[0] if fitting else name
