"""Why capacity stands idle. `why -idle` and the samples of a run both ask here.

Each slot that runs no job is cut into pieces, so the causes add up. The idle jobs that it matches take
their requests from it: first those that wait only for a cycle, then those that a quota or limit holds back.
What is then left has one cause, by the first of these that holds:

    stranded    it has no cores, memory or disk left at all
    pilot-end   START refuses jobs that want it and fit, and would have taken them at an earlier time
    start       START refuses such jobs, or every job
    stranded    jobs would match it if it were empty, but one resource is short
    no-demand

Take a machine with 8 cores and 6 GB free. Two jobs of 1 core and 1 GB are over their quota, and a third needs
13 GB. Then 2 cores and 2 GB are idle for the quota, and 6 cores and 4 GB are stranded for want of Memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Final, NamedTuple

import numpy as np
from attrs import frozen

from classad.ad import Ad
from classad.columns import Mask, Table
from classad.columns.table import REQUIREMENTS
from classad.evaluate import Env, attribute, evaluate
from classad.match import accepts
from classad.references import reads, reads_through
from classad.syntax.nodes import Expr, Reference, clauses
from classad.values import as_int, as_str, fold, is_true
from matchmaker.negotiator import Reason
from matchmaker.pool.pool import Pool
from schedd.obstacles import obstacle
from startd.resources import STANDARD, custom_resources, whole_again

_FEW_PAIRS: Final = 200  # quicker one by one than in columns
_READ_HERE: Final = frozenset(
    """name state activity partitionableslot backfillslot offline draining drainreason remoteuser start
    requirements machineresources gpus""".split()  # noqa: SIM905
)
_POLICY_KEYS: Final = ("start", "requirements", "withinresourcelimits")
_OTHER_TIMES: Final = (0, 3 * 86_400 + 43_200)  # long ago, by night and by day


class IdleCause(StrEnum):
    CYCLE = "next-cycle"
    LIMIT = "quota-or-limit"
    START = "start"
    PILOT_END = "pilot-end"
    STRANDED = "stranded"
    DRAINING = "draining"
    CLAIMED = "claimed"
    OFFLINE = "offline"
    NO_DEMAND = "no-demand"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS: Final = {
    IdleCause.CYCLE: "waiting for a cycle",
    IdleCause.LIMIT: "quota or limit",
    IdleCause.START: "START",
    IdleCause.PILOT_END: "pilots near their end",
    IdleCause.STRANDED: "stranded",
    IdleCause.DRAINING: "draining",
    IdleCause.CLAIMED: "claimed, with no job",
    IdleCause.OFFLINE: "offline",
    IdleCause.NO_DEMAND: "no demand",
}
_BY_REASON: Final = {
    **dict.fromkeys((Reason.SHARE, Reason.QUOTA, Reason.CEILING, Reason.CONCURRENCY_LIMIT), IdleCause.LIMIT),
    **dict.fromkeys((Reason.EXCLUDED, Reason.WITHHELD), IdleCause.LIMIT),
    Reason.SHUTTING_DOWN: IdleCause.PILOT_END,
}


class Capacity(NamedTuple):
    cpus: int = 0
    memory: int = 0  # MiB
    gpus: int = 0


@frozen(eq=False)
class Demand:
    """Idle jobs that no slot can tell apart. `cause` is why a slot that they match stays idle."""

    job: Ad
    count: int
    cause: IdleCause = IdleCause.CYCLE
    detail: str = ""  # such as the quota or the limit


@frozen(eq=False)
class IdlePiece:
    slot: Ad
    capacity: Capacity
    cause: IdleCause
    detail: str = ""  # the demand's, or the resource that is short
    job: Ad | None = None  # one that it keeps out


def cause_for(reason: Reason | None) -> IdleCause:
    """Of capacity that matches a job which the negotiator left idle for this reason."""
    return _BY_REASON.get(reason, IdleCause.CYCLE) if reason else IdleCause.CYCLE


def total(pieces: Iterable[IdlePiece]) -> Capacity:
    return Capacity(*map(sum, zip(*[piece.capacity for piece in pieces], strict=True)))


def by_cause(pieces: Iterable[IdlePiece]) -> dict[IdleCause, Capacity]:
    found: dict[IdleCause, list[IdlePiece]] = {}
    for piece in pieces:
        found.setdefault(piece.cause, []).append(piece)
    return {cause: total(found[cause]) for cause in IdleCause if cause in found}


def runs_no_job(slot: Ad) -> bool:
    """A backfill slot only shows again what the machine's other slots have."""
    is_in_use = slot.expr("state") in ("Claimed", "Preempting") and slot.expr("activity") != "Idle"
    return (not is_in_use or slot.expr("partitionableslot") is True) and slot.expr("backfillslot") is not True


def idle_pieces(
    slots: Iterable[Ad],
    demands: Iterable[Demand],
    env: Env,
    starting: Mapping[Ad, Sequence[Ad]] | None = None,
    constraint: Expr | None = None,
) -> list[IdlePiece]:
    """`starting` has the jobs that are known to start on a slot in the next cycle, and are no demand.

    `constraint` is NEGOTIATOR_SLOT_CONSTRAINT.
    """
    pieces, open_slots = list[IdlePiece](), list[_Free]()
    for slot in filter(runs_no_job, slots):
        free = _Free(slot, env)
        if jobs := starting and starting.get(slot):
            needs = [_requests(job, free.keys, env) for job in jobs]
            pieces.append(free.cut([*map(sum, zip(*needs, strict=True))], IdleCause.CYCLE, "", jobs[0]))
        if not any(free.capacity):
            continue
        if closed := _closed(free, constraint, env):
            pieces.append(free.rest(*closed))
        else:
            open_slots.append(free)
    if open_slots:
        waiting = sorted(demands, key=lambda demand: demand.cause is not IdleCause.CYCLE)
        pieces += _Market(open_slots, waiting, env).pieces()
    return [piece for piece in pieces if any(piece.capacity)]


def idle_in(pool: Pool) -> list[IdlePiece]:
    """Of a running pool, which is not changed. A job is held back by what held it in the last cycle."""
    now = pool.loop.now
    constraint = pool.cycles.config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
    found = reads(constraint or False)
    read = [timer.daemon.slot_keys() for timer in pool.wiring.schedds.values()]
    is_known = pool.shortcuts and None not in read and not found.unknown
    keys = _READ_HERE.union(found.every, *filter(None, read)) if is_known else None
    slots = [ad for timer in pool.wiring.machines.values() for ad in timer.daemon.jobless_ads(now, keys)]
    return idle_pieces(slots, _demands_in(pool), Env(now), None, constraint)


def _demands_in(pool: Pool) -> Iterator[Demand]:
    stops, accountant = pool.cycles.negotiator.latest_stops(), pool.cycles.accountant
    for queue in pool.cycles.queues():
        if not queue.idle:
            continue
        kept = obstacle(pool.wiring.schedds[queue.schedd].daemon, queue.requests[0].members[0])
        group = accountant.groups.of(queue.name)
        is_hard = group.parent and not (group.accept_surplus or group.autoregroup)
        is_stopped = (kept and kept.kind == "limit") or (
            is_hard and accountant.usage(group.name) >= group.quota
        )
        its_stops = stops.get((queue.schedd, queue.name), ())
        # The last cycle shared out all that there was. What is idle now waits for the next one.
        reasons = {
            stop.autocluster and stop.autocluster.family: stop.reason
            for stop in its_stops
            if stop.reason is not Reason.SHARE
        }
        for autocluster, count in queue.counts.items():
            cause = (
                IdleCause.LIMIT
                if is_stopped
                else cause_for(reasons.get(autocluster.family) or reasons.get(None))
            )
            yield Demand(autocluster.ad, count, cause)


class _Free:
    """What is left of one slot."""

    def __init__(self, slot: Ad, env: Env) -> None:
        self.slot, self.is_divisible = slot, slot.expr("partitionableslot") is True
        names = [*STANDARD, *custom_resources(slot)]
        self.names = names if "gpus" not in slot or "gpus" in map(fold, names) else [*names, "GPUs"]
        self.keys = tuple(map(fold, self.names))
        self.left = [max(0, as_int(attribute(slot, key, None, env))) for key in self.keys]

    def _capacity(self, amounts: Sequence[int]) -> Capacity:
        return Capacity(
            amounts[0], amounts[1], amounts[self.keys.index("gpus")] if "gpus" in self.keys else 0
        )

    @property
    def capacity(self) -> Capacity:
        return self._capacity(self.left)

    def cut(self, wanted: Sequence[int], cause: IdleCause, detail: str, job: Ad | None) -> IdlePiece:
        """A job takes the whole of a slot that cannot be divided."""
        taken = list(map(min, wanted, self.left)) if self.is_divisible else self.left
        self.left = [have - part for have, part in zip(self.left, taken, strict=True)]
        return IdlePiece(self.slot, self._capacity(taken), cause, detail, job)

    def rest(self, cause: IdleCause, detail: str = "", job: Ad | None = None) -> IdlePiece:
        return self.cut(self.left, cause, detail, job)

    def room_for(self, needs: Sequence[int]) -> int:
        """How many such jobs fit. A resource that the ad does not tell of sets no bound."""
        pairs = zip(self.keys, self.left, needs, strict=True)
        most = min([have // need for key, have, need in pairs if need and key in self.slot], default=1)
        return most if self.is_divisible else min(most, 1)

    def lacking(self, needs: Sequence[int]) -> str:
        """Cores are named only if nothing else is short."""
        short = [name for name, have, need in zip(self.names, self.left, needs, strict=True) if have < need]
        return next((name for name in short[::-1] if fold(name) in self.slot), "")


def _requests(job: Ad, keys: Sequence[str], env: Env) -> list[int]:
    amounts = [max(0, as_int(attribute(job, f"request{key}", None, env))) for key in keys]
    return [max(1, amounts[0]), *amounts[1:]]


def _closed(free: _Free, constraint: Expr | None, env: Env) -> tuple[IdleCause, str] | None:
    """The causes that hold whatever jobs there are."""
    slot = free.slot
    if slot.expr("offline") is True:
        return IdleCause.OFFLINE, ""
    if slot.expr("state") == "Drained" or slot.expr("draining") is True:
        return IdleCause.DRAINING, as_str(slot.expr("drainreason"))
    if slot.expr("state") == "Matched":
        return IdleCause.CYCLE, ""
    if slot.expr("state") in ("Claimed", "Preempting") and not free.is_divisible:
        return IdleCause.CLAIMED, as_str(slot.expr("remoteuser"))
    if spent := [
        name for name, left in zip(STANDARD, free.left, strict=False) if not left and fold(name) in slot
    ]:
        return IdleCause.STRANDED, spent[0]
    if constraint is not None and not is_true(evaluate(constraint, slot, None, env)):
        return IdleCause.LIMIT, "NEGOTIATOR_SLOT_CONSTRAINT"
    return None


class _Market:
    """Each matrix has a row for each slot and a column for each demand."""

    def __init__(self, slots: Sequence[_Free], demands: Sequence[Demand], env: Env) -> None:
        self._slots, self._demands, self._env = slots, demands, env
        self._jobs = [demand.job for demand in demands]
        self._unplaced = np.array([demand.count for demand in demands], np.intp)
        self._needs: dict[tuple[str, ...], np.ndarray] = {}
        ads = [free.slot for free in slots]
        self._wanted, self._willing = _accepting(self._jobs, ads, env).T, _accepting(ads, self._jobs, env)

    @cached_property
    def _when_empty(self) -> Mask:
        found: Mask = self._wanted & self._willing
        wholes = {row: whole_again(free.slot) for row, free in enumerate(self._slots) if free.is_divisible}
        if rows := [row for row, ad in wholes.items() if ad is not self._slots[row].slot]:
            ads, env = [wholes[row] for row in rows], self._env
            found[rows] = _accepting(self._jobs, ads, env).T & _accepting(ads, self._jobs, env)
        return found

    def _needs_of(self, free: _Free) -> np.ndarray:
        if free.keys not in self._needs:
            needs = [_requests(job, free.keys, self._env) for job in self._jobs]
            self._needs[free.keys] = np.array(needs, np.float64).reshape(len(needs), len(free.keys))
        return self._needs[free.keys]

    def _fitting(self, free: _Free) -> Mask:
        left = [have if key in free.slot else np.inf for key, have in zip(free.keys, free.left, strict=True)]
        return np.asarray((self._needs_of(free) <= left).all(axis=1))

    def pieces(self) -> Iterator[IdlePiece]:
        for row, free in enumerate(self._slots if self._demands else ()):
            yield from self._served(row, free)
        is_held_back = np.array([demand.cause is not IdleCause.CYCLE for demand in self._demands], np.bool_)
        waiting = is_held_back | (self._unplaced > 0)
        for row, free in enumerate(self._slots):
            if any(free.capacity):
                yield free.rest(*self._remainder(row, free, waiting))

    def _served(self, row: int, free: _Free) -> Iterator[IdlePiece]:
        for column in np.flatnonzero(self._wanted[row] & self._willing[row] & (self._unplaced > 0)).tolist():
            demand, needs = self._demands[column], list(map(int, self._needs_of(free)[column]))
            if count := min(free.room_for(needs), int(self._unplaced[column])):
                self._unplaced[column] -= count
                yield free.cut([count * need for need in needs], demand.cause, demand.detail, demand.job)
            if not free.left[0]:
                return

    def _remainder(self, row: int, free: _Free, waiting: Mask) -> tuple[IdleCause, str, Ad | None]:
        slot, env = free.slot, self._env
        if closed := _closed(free, None, env):
            return *closed, None
        fitting = self._fitting(free) if self._demands else waiting
        if self._demands and (refused := waiting & fitting & self._wanted[row] & ~self._willing[row]).any():
            job = self._jobs[int(refused.argmax())]
            return IdleCause.PILOT_END if _is_too_late(slot, job) else IdleCause.START, "", job
        if slot.expr("state") == "Owner" or _refuses_every_job(slot, env):
            return IdleCause.PILOT_END if _is_too_late(slot, None) else IdleCause.START, "", None
        if not (self._demands and free.is_divisible):
            return IdleCause.NO_DEMAND, "", None
        too_large = (self._unplaced > 0) & ~fitting
        if too_large.any() and (kept_out := too_large & self._when_empty[row]).any():
            column = int((self._unplaced * kept_out).argmax())
            return IdleCause.STRANDED, free.lacking(self._needs_of(free)[column]), self._jobs[column]
        return IdleCause.NO_DEMAND, "", None


def _accepting(judges: Sequence[Ad], others: Sequence[Ad], env: Env) -> Mask:
    """A row for each judge: whether its Requirements is true of each of the others."""
    shape = len(judges), len(others)
    if shape[0] * shape[1] <= _FEW_PAIRS:
        return np.array([accepts(my, target, env) for my in judges for target in others], np.bool_).reshape(
            shape
        )
    if len(judges) <= len(others):
        table = Table(others, env)
        return np.array([table.where(REQUIREMENTS, my=judge) for judge in judges])
    table = Table(judges, env)
    return np.array([table.where(REQUIREMENTS, target=other) for other in others]).T


def _refuses_every_job(slot: Ad, env: Env) -> bool:
    """By a clause that reads nothing of a job."""
    return any(
        not is_true(evaluate(clause, slot, None, env)) and not reads_through([clause], slot).target
        for clause in _own_clauses(*map(slot.expr, _POLICY_KEYS))
    )


@lru_cache(maxsize=1024, typed=True)
def _own_clauses(*policy: Expr | None) -> list[Expr]:
    """Of START and Requirements, less those that plainly read the job."""
    start, requirements, _ = policy
    parts = {key: expr for key, expr in zip(_POLICY_KEYS, policy, strict=True) if expr is not None}
    found = [clause for expr in (start, requirements) if expr is not None for clause in clauses(expr)]
    meant = [parts.get(fold(each.name), each) if type(each) is Reference else each for each in found]
    return [clause for clause, expr in zip(found, meant, strict=True) if not reads(expr).target]


def _is_too_late(slot: Ad, job: Ad | None) -> bool:
    """Whether START refuses now, and would not have long ago at any time of day."""
    read = reads_through([REQUIREMENTS], slot, job)
    if not (read.clock or "mycurrenttime" in read.my):
        return False
    for time in _OTHER_TIMES:
        earlier = Ad(slot.attrs | {"mycurrenttime": time}, slot.base, slot.names)
        verdict = attribute(earlier, "start" if "start" in slot else "requirements", job, Env(time))
        if verdict is False or (job is not None and not is_true(verdict)):
            return False
    return True
