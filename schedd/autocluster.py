"""How a schedd presents its queue to the negotiator (manual: "Negotiation", "Job Priority").

Jobs that agree in every attribute that a match can read have one shape, which HTCondor calls an
autocluster. A submitter's idle jobs go out in the schedd's order, as runs of one shape.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby, pairwise
from operator import is_, itemgetter
from typing import Final, NamedTuple

from attrs import Factory, define

from classad.ad import Ad
from classad.evaluate import Env, attribute, evaluate
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node
from classad.values import as_float, as_int, as_str, identity
from classad.vocabulary import ON_A_SLOT, ON_NO_SLOT
from schedd import runnable

ALWAYS_SIGNIFICANT: Final = frozenset(
    {"requirements", "rank", "concurrencylimits", "requestcpus", "requestmemory", "requestdisk"}
)
PRIORITY_KEYS: Final = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
SUBMITTER_KEYS: Final = ("accountinggroup", "user", "owner")
_BOOKKEEPING: Final = frozenset({*PRIORITY_KEYS, *SUBMITTER_KEYS, *runnable.KEYS, "clusterid"})
_SIZES: Final = ("memory", "disk")


@define(eq=False)
class Autocluster:
    """Jobs that no slot can tell apart. The negotiator remembers its verdicts under this object."""

    ad: Ad  # the first such job
    keys: frozenset[str]  # the attributes in which they agree
    slot_keys: frozenset[str]  # what those read from a slot
    reads_anything: bool = False  # whether they may read more than that
    _weight: tuple[Expr, float] | None = None

    def weight(self, slot_weight: Expr, env: Env) -> float:
        """The schedd's guess at what such a job will be charged: SLOT_WEIGHT of a slot that just fits it."""
        if self._weight is None or self._weight[0] is not slot_weight:
            cpus = as_int(attribute(self.ad, "requestcpus", None, env), 1)
            sizes = [as_int(attribute(self.ad, f"request{key}", None, env), cpus * 1024) for key in _SIZES]
            slot = Ad({"cpus": cpus, **dict(zip(_SIZES, sizes, strict=True))})
            self._weight = (slot_weight, as_float(evaluate(slot_weight, slot, None, env), cpus))
        return self._weight[1]


@define(eq=False)
class ResourceRequest:
    """Consecutive idle jobs of one shape."""

    shape: Autocluster
    count: int
    jobs: Sequence[Ad] = ()  # in order; a schedd that gives out the slots itself may leave them out


class SubmitterAd(NamedTuple):
    """A submitter's counts, as its schedd last sent them to the collector."""

    idle: int = 0  # IdleJobs: also those that the schedd does not offer, as when they cool down
    running: int = 0
    idle_weight: float = 0.0  # WeightedIdleJobs
    running_weight: float = 0.0


@define(eq=False)
class Submitter:
    """What one schedd has for one submitter. List it while it has jobs that are idle or running."""

    name: str  # user@domain or group.user@domain
    schedd: str = ""
    requests: Sequence[ResourceRequest] = Factory(list)
    running: int = 0
    running_weight: float = 0.0  # of the slots that those jobs hold
    advertised: SubmitterAd | None = None  # None if there are only the present counts, as of a dump
    last_heard_from: int = 0  # when the collector got that ad

    def shapes(self) -> Mapping[Autocluster, int]:
        """How many jobs of each shape are in `requests`."""
        counts: dict[Autocluster, int] = {}
        for request in self.requests:
            counts[request.shape] = counts.get(request.shape, 0) + request.count
        return counts


def idle_shapes(submitters: Iterable[Submitter]) -> dict[Autocluster, int]:
    """Each shape once, as the keys."""
    shapes: dict[Autocluster, int] = {}
    for submitter in submitters:
        if submitter.requests:
            shapes.update(submitter.shapes())
    return shapes


class AutoclusterTable:
    """Gives jobs their shapes. Make a new one when `Negotiator.significant` changes."""

    def __init__(self, significant: Iterable[str] = ()) -> None:
        self.significant = frozenset(significant)
        self._keys = tuple(self.significant | ALWAYS_SIGNIFICANT)
        self._shapes: dict[Hashable, Autocluster] = {}

    def shape(self, job: Ad) -> Autocluster:
        flat = job.flat()
        found = reads_through([expr for key in self._keys if isinstance(expr := flat.get(key), Node)], job)
        keys = found.my.union(flat if found.unknown else (), self._keys)
        signature = frozenset([(key, identity(flat[key])) for key in keys if key in flat])
        shape = self._shapes.get(signature)
        if shape is None:
            shape = self._shapes[signature] = Autocluster(job, keys, found.target, found.unknown)
        return shape


def job_priority(job: Ad, env: Env) -> tuple[int, ...]:
    """A submitter's jobs go by this, lowest first, and then by cluster and proc."""
    return tuple([-as_int(attribute(job, key, None, env)) for key in PRIORITY_KEYS])


def submitter_name(job: Ad, domain: str, env: Env) -> str:
    """Who is charged for the job. `domain` serves where its User names none."""
    group, user, owner = (as_str(attribute(job, key, None, env)) for key in SUBMITTER_KEYS)
    name, at, own_domain = user.rpartition("@")
    return f"{group or name or user or owner or 'nobody'}@{own_domain if at else domain}"


def schedd_name(job: Ad) -> str:
    return as_str(job.get("globaljobid")).partition("#")[0]


def _runs(jobs: Iterable[Ad], significant: Iterable[str]) -> list[tuple[str, Autocluster, list[Ad]]]:
    """Neighbours in a dump that differ in nothing that matters here, with their schedd and shape.

    Most jobs are like the one before, and then share its very values.
    """
    autoclusters: dict[str, AutoclusterTable] = {}
    runs: list[tuple[str, Autocluster, list[Ad]]] = []
    like_the_last: Callable[[Ad], bool] | None = None
    for job in jobs:
        if like_the_last and like_the_last(job):
            runs[-1][2].append(job)
            continue
        schedd = schedd_name(job)
        if schedd not in autoclusters:
            autoclusters[schedd] = AutoclusterTable(significant)
        shape = autoclusters[schedd].shape(job)
        runs.append((schedd, shape, [job]))
        like_the_last = _likeness(job, shape.keys, schedd)
    return runs


def _likeness(model: Ad, keys: frozenset[str], schedd: str) -> Callable[[Ad], bool] | None:
    """A quick test for a later proc with the model's schedd, bookkeeping and these attributes."""
    if any(isinstance(model.get(key), Node) for key in _BOOKKEEPING):
        return None
    own, base, prefix = model.attrs, model.base, f"{schedd}#"
    keys = keys | _BOOKKEEPING
    present = [key for key in own if key in keys]
    if len(present) < 2:
        return None
    absent, pick = tuple(keys.difference(present)), itemgetter(*present)
    name, values, latest = own.get("globaljobid"), pick(own), _proc(model)

    def alike(job: Ad) -> bool:
        nonlocal latest
        attrs = job.attrs
        proc = attrs.get("procid")
        if type(proc) is not int or proc < latest:
            return False
        latest = proc
        other = attrs.get("globaljobid")
        if job.base is not base or not (other is name or (type(other) is str and other.startswith(prefix))):
            return False
        try:
            return all(map(is_, pick(attrs), values)) and attrs.keys().isdisjoint(absent)
        except KeyError:
            return False

    return alike


def submitters_of(
    jobs: Iterable[Ad],
    significant: Iterable[str],
    domain: str,
    slot_weight: Expr,
    env: Env,
    slots: Iterable[Ad] = (),
) -> list[Submitter]:
    """What the schedds that hold these jobs would present. A job without a JobStatus counts as idle.

    A running job weighs what its slot does, if that is among `slots`.
    """
    hosts = cache(lambda: {slot.get("name"): slot for slot in slots})
    submitters: dict[tuple[str, str], Submitter] = {}
    idle: dict[Submitter, list[tuple[tuple[int, ...], Autocluster, list[Ad]]]] = {}
    for schedd, shape, run in _runs(jobs, significant):
        name = submitter_name(run[0], domain, env)
        submitter = submitters.get((name, schedd)) or submitters.setdefault(
            (name, schedd), Submitter(name, schedd)
        )
        status, universe = (as_int(attribute(run[0], key, None, env)) for key in ("jobstatus", "jobuniverse"))
        if status in ON_A_SLOT and universe not in ON_NO_SLOT:
            submitter.running += len(run)
            guess = shape.weight(slot_weight, env)
            submitter.running_weight += sum(
                _weight(hosts().get(job.get("remotehost")), guess, env) for job in run
            )
        elif runnable.why_not_runnable(run[0], env) is None:
            idle.setdefault(submitter, []).append(
                ((*job_priority(run[0], env), as_int(run[0].get("clusterid"))), shape, run)
            )
    for submitter, runs in idle.items():
        submitter.requests = _requests(runs)
    return [submitter for submitter in submitters.values() if submitter.running or submitter.requests]


def _weight(slot: Ad | None, guess: float, env: Env) -> float:
    if slot is None or slot.get("partitionableslot") is True:
        return guess
    return as_float(attribute(slot, "slotweight", None, env), guess)


def _requests(runs: list[tuple[tuple[int, ...], Autocluster, list[Ad]]]) -> list[ResourceRequest]:
    """Each run comes with its priority and cluster."""
    requests: list[ResourceRequest] = []
    for _, alike in groupby(sorted(runs, key=itemgetter(0)), itemgetter(0)):
        for shape, run in _by_proc([run[1:] for run in alike]):
            if not requests or requests[-1].shape is not shape:
                requests.append(ResourceRequest(shape, 0, jobs := list[Ad]()))
            jobs += run
            requests[-1].count = len(jobs)
    return requests


def _by_proc(runs: list[tuple[Autocluster, list[Ad]]]) -> list[tuple[Autocluster, list[Ad]]]:
    """The runs of one cluster, in order. A dump has them so already."""
    if all(_proc(one[-1]) <= _proc(other[0]) for (_, one), (_, other) in pairwise(runs)):
        return runs
    singles = [(shape, [job]) for shape, run in runs for job in run]
    return sorted(singles, key=lambda single: _proc(single[1][0]))


def _proc(job: Ad) -> int:
    return as_int(job.get("procid"))
