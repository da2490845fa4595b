"""`JobEventLog` and `JobEvent`: the entries of a log, under the attribute names that HTCondor gives them."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from .calls import Emulated, HTCondorException
from .classad2 import ClassAd
from .enums import JobEventType
from .following import LogFollower, job_of

_TIME = re.compile(r"\) (\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.\d+)?(Z?)")
_RESOURCE = re.compile(r"(?m)^\t {3}(\w+)[^:\n]*:((?: +[\d.]+)+)")
_USAGE = re.compile(r"(?m)^\t\t(Usr .*?)  -  (\w+) (\w+) Usage")
_BYTES = re.compile(r"(?m)^\t(\d+)  -  (?:Run|(Total)) Bytes (Sent|Received)")
_EXIT = r"\(return value (?P<ReturnValue>-?\d+)\)|\(signal (?P<TerminatedBySignal>\d+)\)"
_SECOND_LINE = r"\A.*\n\s+(?P<{}>.*)"

# Each type's MyType, and patterns whose groups are named after the attributes that they give.
_TYPES: dict[int, tuple[str, ...]] = {
    JobEventType.SUBMIT: ("SubmitEvent", r"host: (?P<SubmitHost>\S+)", _SECOND_LINE.format("LogNotes")),
    JobEventType.EXECUTE: ("ExecuteEvent", r"host: (?P<ExecuteHost>\S+)", r"SlotName: (?P<SlotName>\S+)"),
    JobEventType.JOB_EVICTED: (
        "JobEvictedEvent",
        _EXIT,
        r"evicted\. Code (?P<ReasonCode>\d+)(?: Subcode (?P<ReasonSubCode>[1-9]\d*))?",
        r"(?:Reason: |termination .*\n(?:\t\(0\) No core file\n)?\t)(?P<Reason>.*)",
    ),
    JobEventType.JOB_TERMINATED: ("JobTerminatedEvent", _EXIT),
    JobEventType.IMAGE_SIZE: (
        "JobImageSizeEvent",
        r"updated: (?P<Size>\d+)",
        r"(?P<MemoryUsage>\d+)  -  MemoryUsage",
        r"(?P<ResidentSetSize>\d+)  -  ResidentSetSize",
    ),
    JobEventType.JOB_ABORTED: ("JobAbortedEvent", _SECOND_LINE.format("Reason")),
    JobEventType.JOB_SUSPENDED: ("JobSuspendedEvent", r"suspended: (?P<NumberOfPIDs>\d+)"),
    JobEventType.JOB_UNSUSPENDED: ("JobUnsuspendedEvent",),
    JobEventType.JOB_HELD: (
        "JobHeldEvent",
        _SECOND_LINE.format("HoldReason"),
        r"\n\tCode (?P<HoldReasonCode>\d+) Subcode (?P<HoldReasonSubCode>-?\d+)\n\Z",
    ),
    JobEventType.JOB_RELEASED: ("JobReleaseEvent", _SECOND_LINE.format("Reason")),
    JobEventType.JOB_DISCONNECTED: ("JobDisconnectedEvent", _SECOND_LINE.format("DisconnectReason")),
    JobEventType.JOB_RECONNECTED: ("JobReconnectedEvent", r"reconnected to (?P<StartdName>\S+)"),
    JobEventType.JOB_RECONNECT_FAILED: ("JobReconnectFailedEvent", _SECOND_LINE.format("Reason")),
    JobEventType.CLUSTER_SUBMIT: ("ClusterSubmitEvent", r"host: (?P<SubmitHost>\S+)"),
    JobEventType.CLUSTER_REMOVE: ("ClusterRemoveEvent", r"Materialized (?P<NextProcId>\d+) jobs"),
}


def _attributes(entry: str) -> dict[str, Any]:
    kind, moment = int(entry[:3]), _TIME.search(entry)
    if not moment:
        raise ValueError("its dates are not as 2027-01-31 12:00:00")
    name, *patterns = _TYPES.get(kind, ("FutureEvent",))
    found: dict[str, Any] = dict(zip(("Cluster", "Proc", "Subproc"), job_of(entry)))
    found.update(MyType=name, EventTypeNumber=kind, EventTime="{}T{}{}{}".format(*moment.groups("")))
    for pattern in patterns:
        match = re.search(pattern, entry)
        for key, text in match.groupdict().items() if match else ():
            if text is not None:
                found[key] = text if key.endswith(("Reason", "Notes", "Host", "Name")) else int(text)
    if kind in (JobEventType.JOB_EVICTED, JobEventType.JOB_TERMINATED):
        found["TerminatedNormally"] = "ReturnValue" in found
        found.update({f"{span}{side}Usage": text for text, span, side in _USAGE.findall(entry)})
        found.update({f"{span}{way}Bytes": float(size) for size, span, way in _BYTES.findall(entry)})
    if kind == JobEventType.JOB_EVICTED:
        found.update(Checkpointed=False, TerminatedAndRequeued="terminated and was requeued" in entry)
    elif kind == JobEventType.JOB_TERMINATED:
        found.update(_resources(entry))
    return found


def _resources(entry: str) -> Iterator[tuple[str, float]]:
    """A row of the table is usage, which may be blank, then request and allocation."""
    for name, cells in _RESOURCE.findall(entry):
        numbers = [float(cell) if "." in cell else int(cell) for cell in cells.split()]
        keys = [f"{name}Usage", f"Request{name}", name]
        yield from zip(keys[1:] if len(numbers) == 2 else keys, numbers)


class JobEvent(Mapping):  # type: ignore[type-arg]
    def __init__(self, entry: str) -> None:
        self._entry, self._ad = entry, ClassAd(_attributes(entry))
        self.type = JobEventType(self["EventTypeNumber"])
        self.cluster, self.proc = self["Cluster"], self["Proc"]

    @property
    def timestamp(self) -> int:
        return int(datetime.fromisoformat(self["EventTime"].replace("Z", "+00:00")).timestamp())

    def __getitem__(self, key: str) -> Any:
        return self._ad[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __str__(self) -> str:
        return self._entry

    def __repr__(self) -> str:
        job = f"cluster={self.cluster}, proc={self.proc}"
        return f"JobEvent(type={self.type.value}, {job}, timestamp={self.timestamp})"


class JobEventLog(Emulated):
    def __init__(self, filename: str) -> None:
        self.__setstate__((os.fspath(filename), 0, math.inf))

    def __getstate__(self) -> tuple[str, int, float]:
        return self._path, self._log.file.tell(), self._deadline

    def __setstate__(self, state: tuple[str, int, float]) -> None:
        self._path, offset, self._deadline = state
        try:
            self._log = LogFollower(self._path, offset)
        except OSError as error:
            raise HTCondorException(f"JobEventLog not initialized: {error}") from None

    def events(self, stop_after: int | None = None) -> JobEventLog:
        """The events that come within so many seconds from now; by default, for ever."""
        self._deadline = math.inf if stop_after is None else time.time() + stop_after
        return self

    def __iter__(self) -> JobEventLog:
        return self

    def __next__(self) -> JobEvent:
        try:
            entry = None if self._log.file.closed else self._log.next_entry(self._deadline)
            if entry is not None:
                return JobEvent(entry)
        except ValueError as error:
            raise HTCondorException(f"{self._path} is not a job event log: {error}") from None
        raise StopIteration

    def close(self) -> None:
        self._log.file.close()

    def __del__(self) -> None:
        if "_log" in vars(self):
            self.close()

    def __enter__(self) -> JobEventLog:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
