"""A trace's job as a job ad: as it was submitted, for a scenario, and as it ended, for `history`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from classad.ad import EMPTY, Ad
from classad.formats.files import parse_ads
from classad.syntax.nodes import Expr
from classad.vocabulary import COMPLETED, IDLE, REMOVED, RUNNING, VANILLA
from matchmaker.traces.jobs import TraceJob

UNKNOWN_OWNER: Final = "user"


def submitted_ad(job: TraceJob, owner: str) -> Ad:
    """What the trace's own attributes say stands, since a request may be an expression."""
    group = job.accounting_group
    from_columns = {
        "RequestCpus": job.cpus,
        "RequestMemory": job.memory,
        "RequestDisk": job.disk,
        "RequestGPUs": job.gpus or None,
        "AcctGroup": group,
        "AcctGroupUser": group and owner,
        "AccountingGroup": group and f"{group}.{owner}",
        "TraceQueue": job.queue,
        "TraceTimeLimit": job.time_limit,
    }
    ad = _parsed(job.attributes)
    return ad.updated({name: value for name, value in _known(from_columns).items() if name.lower() not in ad})


def finished_ad(job: TraceJob) -> Ad:
    owner = job.owner or UNKNOWN_OWNER
    cluster, _, proc = job.id.partition(".")
    status = {"completed": COMPLETED, "removed": REMOVED}.get(job.status, RUNNING if job.started else IDLE)
    outcome = {
        "MyType": "Job",
        "ClusterId": int(cluster),
        "ProcId": int(proc or 0),
        "Owner": owner,
        "JobStatus": status,
        "QDate": job.submitted,
        "JobCurrentStartDate": job.started,
        "CompletionDate": job.ended if status == COMPLETED else None,
        "EnteredCurrentStatus": job.ended or job.started or job.submitted,
        "RemoteWallClockTime": float(job.runtime or 0),
        "CommittedTime": job.runtime if status == COMPLETED else None,
        "ExitCode": job.exit_code,
        "MemoryUsage": job.memory_used,
        "LastRemoteHost": job.host,
        "NumHolds": job.holds,
        "LastHoldReason": job.hold_reason,
        "LastHoldReasonCode": job.hold_code,
    }
    # HTCondor's tools list no job that lacks these.
    basics: dict[str, Expr] = {
        "Cmd": "",
        "JobUniverse": VANILLA,
        "JobPrio": 0,
        "ImageSize": 0,
        "RemoteUserCpu": 0.0,
    }
    ad = submitted_ad(job, owner)
    return ad.updated(
        {name: value for name, value in basics.items() if name.lower() not in ad} | _known(outcome)
    )


def _known(attributes: Mapping[str, Any]) -> dict[str, Expr]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}


@lru_cache(maxsize=1024)
def _parsed(attributes: str) -> Ad:
    return next(parse_ads(attributes, "<trace>", "old"), EMPTY) if attributes else EMPTY
