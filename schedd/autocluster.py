"""How a schedd presents its queue to the negotiator (manual: "Negotiation", "Job Priority").

Jobs that agree in every significant attribute form an autocluster, and the negotiator sees only those
attributes. A submitter's idle jobs go out in the schedd's order, as runs of one autocluster.

In a real queue nearly every job asks for its own amount of memory and disk, and so is an autocluster of its
own. Autoclusters that differ in nothing else form a family, which is our word and not HTCondor's. Jobs that
ask for 1,900, 2,100 and 2,400 MB are three autoclusters of one family: a slot with the wrong `OpSys` is ruled
out once for all three, and a slot with 1,800 MB by comparing it with the least of them.
"""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from attrs import Factory, define, evolve

from classad.ad import Ad, Attributes
from classad.evaluate import Env, attribute, evaluate
from classad.references import is_constant, reads_through
from classad.syntax.nodes import SCOPE_WORDS, Binary, Expr, Node, Reference, Select, clauses, scope_of
from classad.values import as_int, as_str, fold, identity

if TYPE_CHECKING:
    from classad.config import Config

ALWAYS_SIGNIFICANT: Final = frozenset(
    {"requirements", "rank", "concurrencylimits", "requestcpus", "requestmemory", "requestdisk"}
)
ALWAYS_SENT: Final = frozenset({"owner", "clusterid", "procid", "globaljobid"})
PRIORITY_KEYS: Final = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
SUBMITTER_KEYS: Final = ("accountinggroup", "user", "owner")
SIZE_KEYS: Final = ("requestmemory", "requestdisk")  # in which the members of a family differ
_REQUEST_KEYS: Final = ("requestcpus", *SIZE_KEYS)  # in the order of Needs
_KEPT_READY: Final = 512  # the newest autoclusters outlive their jobs, since more such jobs tend to follow


class Needs(NamedTuple):
    """A slot with less of any of these fails the job's Requirements."""

    cpus: float = -math.inf
    memory: float = -math.inf
    disk: float = -math.inf

    def fit(self, slot: Needs) -> bool:
        """Whether a slot that has this much has enough."""
        return self.memory <= slot.memory and self.cpus <= slot.cpus and self.disk <= slot.disk


@define(eq=False)
class AutoclusterFamily:
    """It lasts as long as one of its autoclusters does."""

    ad: Ad  # its first job
    keys: frozenset[str]  # the attributes that tell its autoclusters from all others
    slot_keys: frozenset[str]  # what those read from a slot
    reads_anything: bool = False  # whether they may read more than that
    members: WeakValueDictionary[Hashable, Autocluster] = Factory(WeakValueDictionary)  # by their sizes
    _shared: Attributes | None = None

    def agrees_in(self, keys: frozenset[str] | None) -> bool:
        """Whether all its jobs have the same in these attributes."""
        return keys is not None and keys <= self.keys and keys.isdisjoint(SIZE_KEYS)

    def as_sent(self, job: Ad) -> Ad:
        """The part of one of its jobs that the negotiator gets."""
        if self._shared is None:
            self._shared = self.ad.exprs(self.keys.difference(ALWAYS_SENT, SIZE_KEYS))
        return Ad(job.exprs(ALWAYS_SENT | self.keys.intersection(SIZE_KEYS)), self._shared, job.names)


@define(eq=False)
class Autocluster:
    """Jobs that no slot can tell apart. It lasts as long as a queue or a plan has it, and a little longer."""

    ad: Ad  # the first such job
    family: AutoclusterFamily
    needs: Needs = Factory(Needs)

    @property
    def keys(self) -> frozenset[str]:
        return self.family.keys

    @property
    def slot_keys(self) -> frozenset[str]:
        return self.family.slot_keys

    @property
    def reads_anything(self) -> bool:
        return self.family.reads_anything


class LeastNeeds:
    """The least that any of some autoclusters of one family needs, as they come and go."""

    __slots__ = ("_disk", "_memory", "needs")

    def __init__(self) -> None:
        self._memory: list[float] = []
        self._disk: list[float] = []
        self.needs = Needs()

    def add(self, needs: Needs) -> None:
        insort(self._memory, needs.memory)
        insort(self._disk, needs.disk)
        self.needs = Needs(needs.cpus, self._memory[0], self._disk[0])

    def remove(self, needs: Needs) -> bool:
        """Whether any are left."""
        del self._memory[bisect_left(self._memory, needs.memory)]
        del self._disk[bisect_left(self._disk, needs.disk)]
        if self._memory:
            self.needs = Needs(needs.cpus, self._memory[0], self._disk[0])
        return bool(self._memory)


@define(eq=False)
class ResourceRequest:
    """Consecutive idle jobs of one autocluster."""

    autocluster: Autocluster
    count: int
    jobs: Sequence[Ad] = ()  # in order; a schedd that gives out the slots itself may leave them out


_Request = TypeVar("_Request", bound=ResourceRequest)


def within_budget(requests: Iterable[_Request], budget: int, batch: int) -> Iterator[_Request]:
    """The negotiator fetches `batch` requests at a time, and each full batch gets a fresh budget."""
    left = budget
    for number, request in enumerate(requests, 1):
        if left <= 0:
            return
        yield request if request.count <= left else evolve(request, count=left)
        left = budget if number % batch == 0 else left - request.count


class SubmitterAd(NamedTuple):
    """A submitter's counts, as its schedd last sent them to the collector."""

    idle: int = 0  # IdleJobs: also those that the schedd does not offer, as when they cool down
    running: int = 0
    idle_weight: float = 0.0  # WeightedIdleJobs
    running_weight: float = 0.0
    held: int = 0


@define(eq=False)
class Submitter:
    """What one schedd has for one submitter. List it while it has jobs that are idle or running."""

    name: str  # user@domain or group.user@domain
    schedd: str = ""
    requests: Sequence[ResourceRequest] = Factory(list)
    running: int = 0
    running_weight: float = 0.0  # of the slots that those jobs hold
    advertised: SubmitterAd | None = None  # None if there are only the present counts
    last_heard_from: int = 0  # when the collector got that ad
    unoffered: Sequence[ResourceRequest] = ()  # of a dump: those behind `requests`, past MAX_JOBS_RUNNING

    def families(self) -> Mapping[AutoclusterFamily, LeastNeeds]:
        """At least those of `requests`."""
        return families_of(dict.fromkeys([request.autocluster for request in self.requests]))


def families_of(autoclusters: Iterable[Autocluster]) -> dict[AutoclusterFamily, LeastNeeds]:
    families: dict[AutoclusterFamily, LeastNeeds] = {}
    for autocluster in autoclusters:
        families.setdefault(autocluster.family, LeastNeeds()).add(autocluster.needs)
    return families


class AutoclusterTable:
    """Sorts one schedd's jobs. Make a new one when `Negotiator.significant` changes."""

    def __init__(self, significant: Iterable[str] = (), config: Config | None = None) -> None:
        self.significant = frozenset(significant)
        self.keys = self.significant | ALWAYS_SIGNIFICANT
        if config:
            fixed, added, removed = (
                frozenset(map(fold, config.list(f"{prefix}SIGNIFICANT_ATTRIBUTES")))
                for prefix in ("", "ADD_", "REMOVE_")
            )
            self.keys = fixed or (self.keys | added) - removed
        self._families = WeakValueDictionary[Hashable, AutoclusterFamily]()
        self._likely_keys: dict[Expr | None, tuple[str, ...]] = {}  # of the last job with these Requirements
        self._newest = deque[Autocluster](maxlen=_KEPT_READY)

    def of(self, job: Ad) -> Autocluster:
        """The job may change afterwards."""
        sizes = _amount(job, "requestmemory"), _amount(job, "requestdisk")
        likely = self._likely_keys.get(job.expr("requirements"))
        family = (likely and self._families.get(_signature(job, likely, sizes))) or self._family(job, sizes)
        return self.in_family(family, job)

    def in_family(self, family: AutoclusterFamily, job: Ad) -> Autocluster:
        """The same for a job whose family is known."""
        member = (
            identity((job.expr("requestmemory"), job.expr("requestdisk")))
            if family.keys.issuperset(SIZE_KEYS)
            else None
        )
        autocluster = family.members.get(member)
        if autocluster is None:
            needs = Needs() if member is None or family.reads_anything else _needs(job, family.keys)
            autocluster = family.members[member] = Autocluster(_copy(job), family, needs)
            self._newest.append(autocluster)
        return autocluster

    def _family(self, job: Ad, sizes: tuple[Any, Any]) -> AutoclusterFamily:
        """Whatever a significant attribute reads of the job is significant too."""
        found = reads_through([expr for key in self.keys if isinstance(expr := job.expr(key), Node)], job)
        keys = found.my.union(job.flat() if found.unknown else (), self.keys)
        apart = SIZE_KEYS if keys.issuperset(SIZE_KEYS) else ()
        # A job that has an attribute named as a scope may read anything.
        order = (*sorted(keys.difference(apart)), *SCOPE_WORDS)
        if len(self._likely_keys) > _KEPT_READY:
            self._likely_keys.clear()
        if not found.unknown:
            self._likely_keys[job.expr("requirements")] = order
        family = AutoclusterFamily(_copy(job), keys, found.target, found.unknown)
        return self._families.setdefault(_signature(job, order, sizes), family)


def _copy(job: Ad) -> Ad:
    return Ad(job.attrs.copy(), job.base, job.names)


def _amount(job: Ad, key: str) -> Any:
    """A request as it is written, or its value if that is a whole number such as `2 * 1024`."""
    expr = job.expr(key)
    if (
        isinstance(expr, Node)
        and is_constant(expr)
        and type(value := evaluate(expr, job, None, Env())) is int
    ):
        return value
    return expr


def _signature(job: Ad, keys: tuple[str, ...], sizes: tuple[Any, Any]) -> Hashable:
    """Equal for the jobs of one family. A size counts only if it is no whole number."""
    memory, disk = sizes
    values = (
        int if type(memory) is int else memory,
        int if type(disk) is int else disk,
        *map(job.attrs.get, keys, map(job.base.get, keys)),
    )
    return keys, identity(values)


def _needs(job: Ad, keys: frozenset[str]) -> Needs:
    bounded = _bounded(job.expr("requirements") or False) if "requirements" in keys else ()
    amounts = [_amount(job, key) if key in bounded else None for key in _REQUEST_KEYS]
    return Needs(*[amount if type(amount) is int else -math.inf for amount in amounts])


@lru_cache(maxsize=1024)
def _bounded(requirements: Expr) -> list[str]:
    """The requests that have a clause such as `TARGET.Memory >= RequestMemory`, which condor_submit adds."""
    found = []
    for clause in clauses(requirements):
        match clause:
            case Binary(">=", Select(base, name), Reference(request)) if scope_of(base) == "target":
                if fold(name) in Needs._fields and fold(request) == fold(f"Request{name}"):
                    found.append(fold(request))
    return found


def job_priority(job: Ad, env: Env) -> tuple[int, ...]:
    """A submitter's jobs go by this, lowest first, and then by cluster and proc."""
    return tuple([-as_int(attribute(job, key, None, env)) for key in PRIORITY_KEYS])


def accounting_domain(config: Config) -> str | None:
    """The domain of all a schedd's submitters, if it is set apart from that of their jobs."""
    return config.text("ACCOUNTING_DOMAIN") if config.is_set("ACCOUNTING_DOMAIN") else None


def submitter_name(job: Ad, uid_domain: str, env: Env, domain: str | None = None) -> str:
    """Who is charged for the job: in `domain`, or else in that of its User, or else in `uid_domain`."""
    group, user, owner = (as_str(attribute(job, key, None, env)) for key in SUBMITTER_KEYS)
    name, at, own_domain = user.rpartition("@")
    return f"{group or name or user or owner or 'nobody'}@{domain or (own_domain if at else uid_domain)}"
