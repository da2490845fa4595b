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
    HELD,
    IDLE,
    RUNNING,
    SCHEDULER,
    VacateReason,
)

if TYPE_CHECKING:
    from schedd.claims import MatchRecord
    from schedd.intake import JobFactory
    from schedd.jobs import Place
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
    *("NumVacatesByReasonPreExecution", "NumJobCoolDowns", "ExitSignal", "JobMaterializeNextProcId"),
    *("JobLastCheckpointTime", "CheckpointNumber"),
    *("ResidentSetSize", "ResidentSetSize_RAW", "ImageSize", "ImageSize_RAW", "MemoryUsage"),
    *("CpusProvisioned", "MemoryProvisioned", "DiskProvisioned"),
)


class JobAd(Draft):
    """The ad of a queued job, which only its schedd changes. Its cluster shares `base` and `names`."""

    __slots__ = ()
    names: dict[str, str]


@define(eq=False)
class Job:
    ad: JobAd
    signature: JobSignature | None
    cluster: int
    proc: int
    factory: JobFactory | None  # of a cluster that is materialised late
    status: int = IDLE
    hidden: Any = None  # whatever the submitter attached; no policy sees it
    is_plain: bool = False  # known to have no `$$()`, and none of the attributes that few jobs have
    place: Place = None  # type: ignore[assignment]  # this and the next three are set as it is queued
    facts: JobFacts = None  # type: ignore[assignment]
    queue: Queue = None  # type: ignore[assignment]
    order: tuple[tuple[int, ...], int, int] = ((), 0, 0)
    run: JobRange | None = None  # while it waits for a match
    match: MatchRecord | None = None
    counted_as: int = 0  # the status under which the schedd's counts have it; 0 for none
    weight: int | None = None  # what it adds to its submitter's idle jobs, while it is one of them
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
        old = self.ad.expr(key)
        self.ad.attrs.pop(key, None)
        if key in self.ad.base:
            self.ad.attrs[key] = UNDEFINED
        return old

    def tally(self, total: str, by_reason: str, code: int, times: int = 1) -> None:
        """Count a hold or an eviction, in all and by its reason."""
        attrs, name = self.ad.attrs, CODE_NAMES.get(code, "Unspecified")
        earlier = self.ad.expr(by_reason)
        counts = (
            dict(zip(earlier.names, earlier.values, strict=True)) if type(earlier) is nodes.Record else {}
        )
        counts[name] = as_int(counts.get(name)) + times
        attrs[total] = self.number(total) + times
        attrs[by_reason] = nodes.Record(tuple(counts), tuple(counts.values()))

    def note_hold(self, reason: VacateReason, now: int, times: int = 1) -> None:
        """The schedd counts each time that it is told the code, and a shadow may tell it several `times`."""
        if self.status != HELD:
            self.set_status(HELD, now)
            self.tally("numholds", "numholdsbyreason", reason.code, times)
        self._keep_as_last("releasereason")
        self.ad.attrs.update(zip(("holdreason", "holdreasoncode", "holdreasonsubcode"), reason, strict=True))

    def note_end_of_hold(self) -> None:
        for key in ("holdreason", "holdreasoncode", "holdreasonsubcode"):
            self._keep_as_last(key)

    def _keep_as_last(self, key: str) -> None:
        if key in self.ad and (old := self.discard(key)) is not None:
            self.ad.attrs[f"last{key}"] = old

    def note_vacate(self, reason: VacateReason, now: int, has_executed: bool, times: int = 1) -> None:
        self.tally("numvacates", "numvacatesbyreason", reason.code, times)
        if not has_executed:
            self.tally("numvacatespreexecution", "numvacatesbyreasonpreexecution", reason.code, times)
        self.ad.attrs.update(
            zip(("vacatereason", "vacatereasoncode", "vacatereasonsubcode"), reason, strict=True)
        )
        self.ad.attrs["lastvacatetime"] = now

    def note_exit(self, exit_code: int) -> None:
        """A negative code is the signal that ended it."""
        attrs = self.ad.attrs
        if exit_code < 0 or "exitsignal" in attrs:
            self.discard("exitcode")
            self.discard("exitsignal")
        attrs["exitsignal" if exit_code < 0 else "exitcode"] = abs(exit_code)
        attrs["exitbysignal"] = exit_code < 0

    def note_launch(self, slot: str, now: int) -> None:
        """The shadow is born. The job counts as started only once the startd has agreed."""
        attrs = self.ad.attrs
        self.set_status(RUNNING, now)
        if "jobruncount" in attrs or "jobruncount" in self.ad.base:
            attrs["joblaststartdate"] = self.number("jobcurrentstartdate")
            starts = self.number("jobruncount") + 1
            for key in ("vacatereason", "vacatereasoncode", "vacatereasonsubcode"):
                self.discard(key)
        else:
            attrs["jobstartdate"], starts = now, self.number("numshadowstarts") + 1
        attrs["shadowbday"] = attrs["jobcurrentstartdate"] = now
        attrs["jobruncount"], attrs["currenthosts"] = starts, 1
        if self.place.universe != SCHEDULER:
            attrs["numshadowstarts"] = starts
        if slot:
            attrs["remotehost"], attrs["lastmatchtime"], attrs["numjobmatches"] = slot, now, starts

    def note_landing(self, seconds: int, weight: float) -> None:
        """The shadow has gone."""
        attrs = self.ad.attrs
        del attrs["shadowbday"]
        if "remotehost" in attrs:
            attrs["lastremotehost"] = attrs.pop("remotehost")
            attrs.pop("remoteslotid", None)
        attrs["lastremotewallclocktime"], attrs["currenthosts"] = float(seconds), 0
        attrs["remotewallclocktime"] = self._real("remotewallclocktime") + seconds
        attrs["cumulativeslottime"] = self._real("cumulativeslottime") + seconds * weight

    def _real(self, key: str) -> float:
        value = self.ad.expr(key)
        return value if type(value) is float else 0.0 if value is None else float(as_int(value))
