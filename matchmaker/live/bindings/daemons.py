"""`Schedd`, `Collector` and `param`. Whatever address they are given, they speak to the emulated pool."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .calls import Emulated, call, lacking
from .classad2 import CODEC, ClassAd, ExprTree
from .enums import AdType, DaemonType, JobAction, QueryOpt, TransactionFlag
from .submit import Submit, SubmitResult, submit_text

_OWN_ITEMS: Any = object()
_ID = re.compile(r"\d+(\.\d+)?")
_LOCATION = ("MyAddress", "CondorVersion", "CondorPlatform", "Name", "Machine", "MyType")


def _ads(
    source: str, constraint: object, names: Sequence[str] | None, limit: int = -1, since: str = ""
) -> Any:
    text = "" if constraint is None else str(constraint)
    return CODEC.decode(call("ads", source, text, list(names or ()), int(limit), since))


def _jobs(spec: object) -> list[str] | str:
    """A list of ids, or else a constraint."""
    if isinstance(spec, list):
        if not all(isinstance(each, str) for each in spec):
            raise TypeError("All elements of the job_spec list must be strings.")
        if not all(map(_ID.fullmatch, spec)):
            raise ValueError("All elements of the job_spec list must be of the form clusterID[.procID]")
        return spec
    if not isinstance(spec, (int, str, ExprTree)):
        raise TypeError("The job_spec must be list of strings, a string, an int, or an ExprTree.")
    return [str(spec)] if _ID.fullmatch(str(spec)) else str(spec)


class Schedd(Emulated):
    def __init__(self, location: ClassAd | None = None) -> None:
        if location is not None and not isinstance(location, ClassAd):
            raise TypeError("location must be a ClassAd")

    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: Any = _OWN_ITEMS,
        queue: str | None = None,
    ) -> SubmitResult:
        if not isinstance(description, Submit):
            raise TypeError("description must be an htcondor2.Submit object")
        if spool:
            lacking("Schedd.submit(spool=True)")
        if queue is not None and (count or itemdata is not _OWN_ITEMS):
            raise ValueError("queue and count/itemdata are mutually exclusive")
        items = None if itemdata is _OWN_ITEMS else itemdata
        text = submit_text(description, count, items, "" if itemdata is None else queue)
        return SubmitResult(*CODEC.decode(call("submit", text, with_environment=True)))

    def query(
        self,
        constraint: str | ExprTree = "True",
        projection: Sequence[str] = (),
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
    ) -> Any:
        if opts & ~QueryOpt.DefaultMyJobsOnly:
            lacking(f"Schedd.query(opts={opts!r})")
        ads = _ads("my jobs" if opts else "jobs", constraint, projection, limit)
        return ads if callback is None else [kept for kept in map(callback, ads) if kept is not None]

    def history(
        self,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | str | ExprTree | None = None,
    ) -> Any:
        return _ads("history", constraint, projection, match, "" if since is None else str(since))

    def act(self, action: JobAction, job_spec: object, reason: str | tuple[str, int] | None = None) -> Any:
        if not isinstance(action, JobAction):
            raise TypeError("action must be a JobAction")
        if action in (JobAction.Suspend, JobAction.Continue):
            lacking(f"JobAction.{action.name}")
        text, subcode = reason if isinstance(reason, tuple) else (reason or "Python-initiated action", 0)
        return CODEC.decode(call("act", int(action), _jobs(job_spec), text, int(subcode)))

    def edit(
        self, job_spec: object, attr: str, value: object, flags: TransactionFlag = TransactionFlag.Default
    ) -> Any:
        return call("edit", _jobs(job_spec), attr, repr(value) if isinstance(value, ExprTree) else str(value))

    def reschedule(self) -> None:
        call("reschedule")


class Collector(Emulated):
    def __init__(self, pool: object = None, security: object = None) -> None:
        pass

    def query(
        self,
        ad_type: AdType = AdType.Any,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] | None = None,
        statistics: str | None = None,
    ) -> Any:
        if not isinstance(ad_type, AdType):
            raise TypeError("ad_type must be an htcondor.AdType")
        return _ads(ad_type.name, constraint, projection)

    def locateAll(self, daemon_type: DaemonType) -> Any:
        return _ads(daemon_type.name, None, _LOCATION)

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> Any:
        named = [ad for ad in self.locateAll(daemon_type) if name in (None, ad["Name"], ad["Machine"])]
        return named[0] if named else None


class Settings(Mapping):  # type: ignore[type-arg]
    """The pool's configuration, which a client cannot change."""

    def __getitem__(self, knob: str) -> Any:
        return call("setting", knob)

    def __setitem__(self, knob: str, value: str) -> None:
        lacking("a change to htcondor2.param")

    def __iter__(self) -> Iterator[str]:
        yield from call("settings")

    def __len__(self) -> int:
        return len(call("settings"))
