"""The submitter ads that a schedd would send for a queue, as far as `status -submitters` shows them."""

from __future__ import annotations

from collections import Counter
from typing import Any

from classad.ad import Ad
from classad.values import as_str
from classad.vocabulary import HELD, IDLE, ON_A_SLOT, SCHEDULER
from matchmaker.listing.masks import each
from matchmaker.listing.request import ListingSource
from matchmaker.listing.table import AdTable, named

_LOCAL_UNIVERSE = 12


def _submitter(group: Any, user: Any, owner: Any) -> str:
    name, at, domain = as_str(user, as_str(owner)).partition("@")
    return as_str(group, name) + at + domain


def submitter_ads(queue: ListingSource) -> list[Ad]:
    table = AdTable.load(queue, named("accountinggroup user owner globaljobid jobstatus jobuniverse"))
    names = each(_submitter, *table.columns("accountinggroup user owner"))
    schedds = [as_str(job).partition("#")[0] for job in table["globaljobid"]]
    counts: dict[tuple[str, str], Counter[Any]] = {}
    for name, schedd, status, universe in zip(
        names, schedds, *table.columns("jobstatus jobuniverse"), strict=True
    ):
        on_a_slot = status == HELD or universe not in (SCHEDULER, _LOCAL_UNIVERSE)
        counts.setdefault((name, schedd), Counter())[status] += on_a_slot
    return [
        Ad.of(
            {
                "MyType": "Submitter",
                "Name": name,
                "Machine": schedd,
                "ScheddName": schedd,
                "RunningJobs": sum(jobs[status] for status in ON_A_SLOT),
                "IdleJobs": jobs[IDLE],
                "HeldJobs": jobs[HELD],
            }
        )
        for (name, schedd), jobs in counts.items()
    ]
