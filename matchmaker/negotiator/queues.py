"""One submitter's progress through a cycle, and what stopped it."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import Factory, define

from matchmaker.accounting.accountant import Account
from matchmaker.accounting.limits import LimitReached
from matchmaker.negotiator.plan import Reason
from schedd.autocluster import Autocluster, ResourceRequest, Submitter


@define
class Stop:
    """The cycle gave up on some jobs, at least for that turn."""

    reason: Reason
    at: int  # how many matches had been made by then
    autocluster: Autocluster | None = None  # None for all of the submitter's
    room: float | None = None
    limit: LimitReached | None = None


@define(eq=False)
class RequestQueue:
    submitter: Submitter
    account: Account
    priority: float
    idle: int  # as its schedd last advertised
    requests: Sequence[ResourceRequest]  # those that the constraints let through
    matched: dict[ResourceRequest, int] = Factory(dict)
    offline: dict[ResourceRequest, list[str]] = Factory(dict)  # those of its matches that cannot be claimed
    stops: list[Stop] = Factory(list)
    latest: int = 0  # how many matches had been made by its own last one
