"""The queue of a format-1 run at any second: each job's last ad, turned back by its events."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Final, NamedTuple

from classad.ad import Ad
from classad.syntax.nodes import Expr
from classad.values import as_int, as_str, fold
from classad.vocabulary import HELD, IDLE, REMOVED, RUNNING, SUSPENDED, USER_REQUEST, JobKey, schedd_name
from matchmaker.runs import schema
from matchmaker.runs.format1.script import StoredScenario

if TYPE_CHECKING:
    from matchmaker.runs.reading import StoredRun

# All that the schedd and the shadow of 0.1.0 wrote into a job after its submission.
_KEPT_BY_THE_SCHEDD: Final = re.compile(
    r"""(?x) (last)?jobstatus | enteredcurrentstatus | job(current|last)?start(executing)?date | shadowbday
    | lastmatchtime | completiondate | lastvacatetime | currenthosts | servertime | jobruncount
    | num(jobstarts|shadowstarts|jobmatches|jobcompletions|holds.*|vacates.*) | (last)?remotehost
    | remoteslotid | (last)?remotewallclocktime | cumulative(slot|suspension)time | committed(slot)?time
    | exitcode | exitbysignal | totalsuspensions | lastsuspensiontime | (last)?(hold|release)reason.*
    | (remove|requeue|vacate)reason.* | residentsetsize | imagesize | memoryusage
    | .+provisioned | assigned.+ | machineattr.+"""
)
_ENDS_A_RUN: Final = ("evicted", "held", "aborted", "terminated")


class _Event(NamedTuple):
    t: int
    name: str
    slot: str
    reason: str
    code: int
    subcode: int


def jobs_at(run: StoredRun, script: StoredScenario, t: int) -> list[Ad]:
    events: dict[JobKey, list[_Event]] = {
        row[:3]: [] for row in run.rows(schema.JOBS, "submitted <= ?1 AND coalesce(ended > ?1, 1)", (t,))
    }
    busy = _busy_since(run, t)
    launches: dict[JobKey, tuple[str, int]] = {}  # the next event on a busy slot is that of its job
    for at, schedd, cluster, proc, name, slot, _, *reason in run.rows(schema.JOB_EVENTS):
        key = (schedd, cluster, proc)
        if key in events:
            events[key].append(_Event(at, name, slot, *reason))
        if at > t and slot in busy:
            launches.setdefault(key, (slot, busy.pop(slot)))
    last_ads = dict(_last_ads(run, t))
    schedds = {
        name: n for n, name in enumerate(dict.fromkeys([schema.FIRST_SCHEDD, *(k[0] for k in events)]))
    }
    return [
        _Job(run.start, last_ads[key], events[key], t).ad(script, key, launches.get(key))
        for key in sorted(events, key=lambda key: (schedds[key[0]], *key[1:]))
    ]


def _last_ads(run: StoredRun, t: int) -> Iterator[tuple[JobKey, Ad]]:
    """Of the jobs that had not left by then. The rows of `jobs` are in the order of the ads."""
    left = [row[:3] for row in run.rows(schema.JOBS, "ended > ?", (t,))]
    yield from zip(reversed(left), islice(run.history(run.until), len(left)), strict=True)
    schedds = defaultdict(list)
    for schedd, cluster, proc, *_ in run.rows(schema.JOBS, "ended IS NULL"):
        schedds[cluster, proc].append(schedd)
    for ad in run.ads("jobs", run.until):
        id = as_int(ad.expr("clusterid")), as_int(ad.expr("procid"))
        named = schedd_name(ad)
        yield (named if named in schedds[id] else schedds[id][0], *id), ad


def _busy_since(run: StoredRun, t: int) -> dict[str, int]:
    """When each slot that was still busy then had started its job."""
    last_steps = {path: because for path, _, _, _, because, _ in run.rows(schema.SLOT_PATHS)}
    latest = {slot: (at, path) for at, slot, path in run.rows(schema.SLOT_CHANGES, "t <= ?", (t,))}
    return {slot: at for slot, (at, path) in latest.items() if last_steps[path] == "a job started"}


class _Job:
    def __init__(self, start: int, last_ad: Ad, events: Sequence[_Event], t: int) -> None:
        self._start, self._last_ad, self._t = start, last_ad, t
        self._past = [event for event in events if event.t <= t]
        self._future = events[len(self._past) :]
        # Counting back from the end is right also for a captured job, which has started before second 0.
        starts = as_int(last_ad.expr("numjobstarts")) - sum(each.name == "execute" for each in self._future)
        self._known: dict[str, Expr] = {"NumJobStarts": max(0, starts), "ServerTime": start + t}

    def ad(self, script: StoredScenario, key: JobKey, launch: tuple[str, int] | None) -> Ad:
        for event in self._past:
            self._follow(event)
        if launch:
            self._follow_failed_transfer(*launch)
        changed = self._changed_on_eviction()
        for at, command in script.commands(key):
            if at > self._t:
                changed.update(map(fold, command.get("attrs", ())))
            elif at >= self._past[0].t:
                self._follow_command(at, command["action"])
        last = self._last_ad
        if "RemoteHost" in self._known and self._is_on_its_last_slot():
            self._known |= {name: expr for name, expr in last.spelt_items() if name.endswith("Provisioned")}
        attrs = {
            key: expr
            for key, expr in last.flat().items()
            if key not in changed and not _KEPT_BY_THE_SCHEDD.fullmatch(key)
        }
        return Ad(attrs, names=last.names).updated(self._known)

    def _is_on_its_last_slot(self) -> bool:
        on_slots = [each.name for each in self._future if each.slot]
        return "execute" not in on_slots and sum(name in _ENDS_A_RUN for name in on_slots) <= 1

    def _follow(self, event: _Event) -> None:
        known, now = self._known, self._start + event.t
        if event.name in _ENDS_A_RUN and "RemoteHost" in known:
            known["LastRemoteHost"] = known.pop("RemoteHost")
            known.pop("ShadowBday", None)
        if event.name == "submit":
            # A job that is submitted on hold has no `held` event, so its release is the only sign.
            later = [each.name for each in (*self._past, *self._future)][1:2]
            is_held = later == ["released"] or (not later and self._last_ad.expr("jobstatus") == HELD)
            is_held |= later == ["aborted"] and self._last_ad.expr("lastjobstatus") == HELD
            self._enter(HELD if is_held else IDLE, now)
        elif event.name == "execute":
            self._launch(event.slot, now)
        elif event.name in ("suspended", "unsuspended"):
            known["JobStatus"] = SUSPENDED if event.name == "suspended" else RUNNING
        elif event.name == "held":
            self._enter(HELD, now)
            if event.code == USER_REQUEST and "LastRemoteHost" in known:
                known.pop("EnteredCurrentStatus", None)  # the event may have waited for the job to leave
            known.update(HoldReason=event.reason, HoldReasonCode=event.code, HoldReasonSubCode=event.subcode)
        elif event.name in ("evicted", "released"):
            self._enter(IDLE, now)
            for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
                known.pop(name, None)

    def _enter(self, status: int, now: int) -> None:
        self._known.update(JobStatus=status, EnteredCurrentStatus=now)
        if self._is_as_captured(now):
            del self._known["EnteredCurrentStatus"]

    def _is_as_captured(self, now: int) -> bool:
        """The events of second 0 only say how a captured job was found."""
        return now == self._start and as_int(self._last_ad.expr("qdate")) < now

    def _launch(self, slot: str, now: int) -> None:
        self._enter(RUNNING, now)
        self._known["RemoteHost"] = slot
        if not self._is_as_captured(now):
            self._known.update(JobCurrentStartDate=now, ShadowBday=now)
        if (first := self._last_ad.expr("jobstartdate")) is not None:
            self._known["JobStartDate"] = first

    def _follow_failed_transfer(self, slot: str, launched: int) -> None:
        """A job whose input cannot be sent is on its slot for a while, and has no `execute` event."""
        if self._known["JobStatus"] == IDLE and self._future[0].name == "evicted":
            self._launch(slot, self._start + launched)

    def _follow_command(self, at: int, action: str) -> None:
        """A running job is held or removed at once, though its event waits until it has left the slot."""
        since = as_int(self._known.get("JobCurrentStartDate")) - self._start
        if action in ("hold", "remove") and "RemoteHost" in self._known and since < at:
            self._enter(HELD if action == "hold" else REMOVED, self._start + at)

    def _changed_on_eviction(self) -> set[str]:
        """What the job's own transforms may have set later, as those of `retry_request_memory` do."""
        if not any(each.name == "evicted" for each in self._future):
            return set()
        ad = self._last_ad.flat()
        bodies = " ".join(as_str(ad[key]) for key in ad if key.startswith("transformbody_"))
        return set(map(fold, re.findall(r"(?i)\b(?:set|default|evalset)\s+(\w+)", bodies)))
