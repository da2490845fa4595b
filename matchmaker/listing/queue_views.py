"""The views of condor_q, as tables."""

from __future__ import annotations

from typing import Final

from matchmaker.listing.masks import Mask, MaskColumn, MaskLayout, column
from matchmaker.listing.renderers import RENDERERS as AS
from matchmaker.listing.renderers import job_time

COUNTS: Final = ("  DONE", "  RUN ", "  IDLE", "  HOLD", " TOTAL")


def _fixed(expression: str, heading: str, width: int, renderer: str, missing: str = "") -> MaskColumn:
    return column(expression, heading, width, None, AS[renderer], missing, truncates=True)


def view(name: str, time: str) -> MaskLayout:
    """`time` is the kind of RUN_TIME: current, cumulative or cpu."""
    job = [
        column("ClusterId", " ID", 5, "%4d.", suffix=False, truncates=True),
        column("ProcId", " ", 3, "%-3d", prefix=False, truncates=True),
    ]
    owner = _fixed("Owner", "OWNER", -14, "OWNER", "??")
    unknown = "??" if name == "run" else ""
    run_time = "    CPU_TIME" if time == "cpu" else "    RUN_TIME"
    times = [
        _fixed("QDate", "  SUBMITTED", 11, "QDATE", unknown),
        column("RemoteUserCpu", run_time, 12, None, job_time(time), unknown, truncates=True),
    ]
    details = [
        column("JobStatus", "ST", renderer=AS["JOB_STATUS"]),
        column("JobPrio", "PRI"),
        _fixed("ImageSize", "SIZE", 4, "MEMORY_USAGE"),
        _fixed("Cmd", "CMD", 0, "JOB_DESCRIPTION"),
    ]
    since = _fixed("EnteredCurrentStatus", "HELD_SINCE", 11, "QDATE", "??")
    codes = [
        column("HoldReasonCode", "CODE", form="%4d", missing="?", suffix=False),
        column("HoldReasonSubCode", "/SUB", form="/%-3d", prefix=False),
    ]
    reason = column("HoldReason", "HOLD_REASON", 0, "%v")
    columns = {
        "jobs": [*job, owner, *times, *details],
        "dag": [*job, _fixed("Owner", "OWNER/NODENAME", -17, "DAG_OWNER"), *times, *details],
        "run": [*job, owner, *times, _fixed("Owner", "HOST(S)", 0, "REMOTE_HOST", "??")],
        "idle": [
            *job,
            owner,
            column("JobUniverse", "UNIVERSE ", renderer=AS["JOB_UNIVERSE"]),
            column("RequestCpus", "CPUS", form="%4d"),
            column("RequestMemory", "MEMORY", form="%6d"),
            column("NumShadowStarts ?: 0", "STARTS", form="%6d"),
            column("LastRemoteHost", "LAST_HOST", 0, "%v"),
        ],
        "hold": [*job, owner, since, *codes, reason],
        "hold-codes": [
            owner,
            *codes,
            column("JobStatus", "   COUNT ", form="%9d"),
            column("ClusterId", "OLDEST_JOB_ID", renderer=AS["JOB_ID"]),
            since,
            reason,
        ],
        "batch": [
            column("Owner", "OWNER", renderer=AS["OWNER"], missing="??"),
            _fixed("Owner", "BATCH_NAME", -10, "BATCH_NAME"),
            _fixed("QDate", "   SUBMITTED", 12, "QDATE"),
            *[column("0", heading, 6, "%6d", missing="_", grows=True) for heading in COUNTS],
            column("0", "JOB_IDS", 0, "%v"),
        ],
        "totals": [],
    }[name]
    group_by = ["HoldReasonCode", "HoldReasonSubCode"] if name == "hold-codes" else []
    summary = None if name in ("run", "idle", "hold-codes") else Mask()
    return MaskLayout(Mask(columns), group_by=group_by, summary=summary)
