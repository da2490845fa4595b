"""One job in the queue, and the attributes that the schedd and the shadow keep in its ad."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

from attrs import define

from classad.ad import Draft, spellings
from classad.memo import JobSignature
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED, as_int
from classad.vocabulary import (
    CODE_NAMES,
    FAILED_TO_ACTIVATE_CLAIM,
    HELD,
    IDLE,
    RUNNING,
    TRANSFER_INPUT_ERROR,
    VacateReason,
)

if TYPE_CHECKING:
    from schedd.claims import MatchRecord
    from schedd.intake import JobFactory
    from schedd.queue import JobRange, Queue
    from schedd.records import JobFacts


INSTANTS: Final = spellings(
    *("QDate", "EnteredCurrentStatus", "JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
    *("JobLastStartDate", "ShadowBday", "LastMatchTime", "CompletionDate", "LastVacateTime"),
)
KEPT: Final = INSTANTS | spellings(
    *("ClusterId", "ProcId", "GlobalJobId", "JobStatus", "LastJobStatus", "CurrentHosts", "ServerTime"),
    *("NumJobStarts", "NumShadowStarts", "JobRunCount", "NumJobMatches", "NumJobCompletions"),
    *("NumHolds", "NumHoldsByReason", "NumVacates", "NumVacatesByReason", "NumVacatesPreExecution"),
    *("RemoteHost", "LastRemoteHost", "RemoteSlotID", "RemoteWallClockTime", "LastRemoteWallClockTime"),
    *("CumulativeSlotTime", "CommittedTime", "CommittedSlotTime", "ExitCode", "ExitBySignal"),
    *("TotalSuspensions", "LastSuspensionTime", "CumulativeSuspensionTime"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "ReleaseReason", "RemoveReason", "RequeueReason"),
    *("LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode", "LastReleaseReason"),
    *("VacateReason", "VacateReasonCode", "VacateReasonSubCode"),
    *(
        "ResidentSetSize",
        "ImageSize",
        "MemoryUsage",
        "CpusProvisioned",
        "MemoryProvisioned",
        "DiskProvisioned",
    ),
)


class JobAd(Draft):
    """The ad of a queued job, which only its schedd changes. Its cluster shares `base` and `names`."""

    __slots__ = ()
    names: dict[str, str]


@define(eq=False)
class Job:
    ad: JobAd
    shape: JobSignature | None
    cluster: int
    proc: int
    factory: JobFactory | None  # of a cluster that is materialised late
    status: int = IDLE
    hidden: Any = None  # whatever the submitter attached; no policy sees it
    facts: JobFacts = None  # type: ignore[assignment]  # this and the next two are set as it is queued
    queue: Queue = None  # type: ignore[assignment]
    order: tuple[tuple[int, ...], int, int] = ((), 0, 0)
    run: JobRange | None = None  # while it waits for a match
    match: MatchRecord | None = None
    quiet_until: float = 0  # no periodic rule fires before this, unless the ad changes
    due: int = 0  # when its periodic policy is next evaluated; 0 for never

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    def number(self, key: str) -> int:
        attrs = self.ad.attrs
        value = attrs[key] if key in attrs else self.ad.base.get(key)
        return value if type(value) is int else 0 if value is None else as_int(value)

    def spell(self, names: Mapping[str, str]) -> None:
        self.ad.names.update(names)

    def set_status(self, status: int, now: int) -> None:
        attrs = self.ad.attrs
        attrs["lastjobstatus"], attrs["jobstatus"], attrs["enteredcurrentstatus"] = self.status, status, now
        self.status = status

    def discard(self, key: str) -> Expr | None:
        """Take an attribute away. One that the cluster has becomes undefined, as in a real queue."""
        old = self.ad.get(key)
        self.ad.attrs.pop(key, None)
        if key in self.ad.base:
            self.ad.attrs[key] = UNDEFINED
        return old

    def tally(self, total: str, code: int) -> None:
        """Count a hold or an eviction, in all and by its reason."""
        attrs, name = self.ad.attrs, CODE_NAMES.get(code, "Unspecified")
        earlier = self.ad.get(f"{total}byreason")
        counts = (
            dict(zip(earlier.names, earlier.values, strict=True)) if type(earlier) is nodes.Record else {}
        )
        counts[name] = as_int(counts.get(name)) + 1
        attrs[total] = self.number(total) + 1
        attrs[f"{total}byreason"] = nodes.Record(tuple(counts), tuple(counts.values()))

    def note_hold(self, reason: VacateReason, now: int) -> None:
        if self.status != HELD:
            self.set_status(HELD, now)
            self.tally("numholds", reason.code)
        self._keep_as_last("releasereason")
        self.ad.attrs.update(zip(("holdreason", "holdreasoncode", "holdreasonsubcode"), reason, strict=True))

    def note_end_of_hold(self) -> None:
        for key in ("holdreason", "holdreasoncode", "holdreasonsubcode"):
            self._keep_as_last(key)

    def _keep_as_last(self, key: str) -> None:
        if key in self.ad and (old := self.discard(key)) is not None:
            self.ad.attrs[f"last{key}"] = old

    def note_vacate(self, reason: VacateReason, now: int) -> None:
        self.tally("numvacates", reason.code)
        self.ad.attrs.update(
            zip(("vacatereason", "vacatereasoncode", "vacatereasonsubcode"), reason, strict=True)
        )
        self.ad.attrs["lastvacatetime"] = now
        if reason.code in (TRANSFER_INPUT_ERROR, FAILED_TO_ACTIVATE_CLAIM):
            self.ad.attrs["numvacatespreexecution"] = self.number("numvacatespreexecution") + 1

    def note_launch(self, slot: str, now: int) -> None:
        """The shadow is born. The job counts as started only once the startd has agreed."""
        attrs = self.ad.attrs
        self.set_status(RUNNING, now)
        if "numshadowstarts" in attrs or "numshadowstarts" in self.ad.base:
            attrs["joblaststartdate"] = self.number("jobcurrentstartdate")
            starts = self.number("numshadowstarts") + 1
            for key in ("vacatereason", "vacatereasoncode", "vacatereasonsubcode"):
                self.discard(key)
        else:
            attrs["jobstartdate"], starts = now, 1
        attrs["shadowbday"] = attrs["jobcurrentstartdate"] = attrs["lastmatchtime"] = now
        attrs["numshadowstarts"] = attrs["jobruncount"] = attrs["numjobmatches"] = starts
        attrs["remotehost"], attrs["currenthosts"] = slot, 1

    def note_landing(self, seconds: int, weight: float) -> None:
        """The shadow has gone."""
        attrs = self.ad.attrs
        del attrs["shadowbday"], attrs["remoteslotid"]
        attrs["lastremotehost"], attrs["currenthosts"] = attrs.pop("remotehost"), 0
        attrs["lastremotewallclocktime"] = float(seconds)
        attrs["remotewallclocktime"] = self._real("remotewallclocktime") + seconds
        attrs["cumulativeslottime"] = self._real("cumulativeslottime") + seconds * weight

    def _real(self, key: str) -> float:
        value = self.ad.get(key)
        return value if type(value) is float else 0.0 if value is None else float(as_int(value))
