"""The schedd's own ad, as far as CURB_MATCHMAKING, submit requirements and their like have use for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final, TypeAlias

from classad.ad import Ad
from classad.syntax.nodes import Expr
from classad.values import fold
from classad.vocabulary import BLOCKED, HELD, IDLE, LOCAL, REMOVED, RUNNING, SCHEDULER, VANILLA

if TYPE_CHECKING:
    from classad.config import Config

Totals: TypeAlias = Mapping[
    int, Sequence[int]
]  # jobs by universe and status; most universes count as vanilla


def no_jobs() -> list[int]:
    """How many jobs have each JobStatus. A suspended one counts as running."""
    return [0] * (BLOCKED + 1)


def no_totals() -> dict[int, list[int]]:
    return {universe: no_jobs() for universe in (VANILLA, LOCAL, SCHEDULER)}


def total(totals: Totals, *statuses: int) -> int:
    return sum([counts[status] for counts in totals.values() for status in statuses])


def local_counts(totals: Totals) -> dict[str, Expr]:
    return {
        "TotalLocalJobsIdle": totals[LOCAL][IDLE],
        "TotalLocalJobsRunning": totals[LOCAL][RUNNING],
        "TotalSchedulerJobsIdle": totals[SCHEDULER][IDLE],
        "TotalSchedulerJobsRunning": totals[SCHEDULER][RUNNING],
    }


def counts(totals: Totals) -> dict[str, Expr]:
    return local_counts(totals) | {
        "TotalJobAds": total(totals, *range(IDLE, BLOCKED + 1)),
        "TotalIdleJobs": total(totals, IDLE),
        "TotalRunningJobs": total(totals, RUNNING),
        "TotalHeldJobs": total(totals, HELD),
        "TotalRemovedJobs": total(totals, REMOVED),
    }


COUNT_KEYS: Final = frozenset(map(fold, counts(no_totals())))


def idle_schedd_ad(config: Config, name: str) -> Ad:
    """With an empty queue, on a host that is never busy."""
    given = {knob: expr for knob in config.list("SCHEDD_ATTRS") if (expr := config.expr(knob)) is not None}
    return Ad.of(
        {
            **given,
            **counts(no_totals()),
            "MyType": "Scheduler",
            "Name": name,
            "Machine": name.rpartition("@")[2],
            "MaxJobsRunning": config.integer("MAX_JOBS_RUNNING"),
            "RecentDaemonCoreDutyCycle": 0.0,
            "TransferQueueNumWaitingToUpload": 0,
            "TransferQueueNumWaitingToDownload": 0,
        }
    )
