"""Taking a submission into the queue, at once or as it is needed (manual: "Late Materialization")."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from attrs import define

from classad.ad import Ad, Attributes, spellings
from classad.evaluate import Env, attribute, evaluate
from classad.memo import JobSignature
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.values import as_int, as_str
from classad.vocabulary import HELD, IDLE, MAX_TRANSFER_INPUT_EXCEEDED, VANILLA, VacateReason
from schedd.deferral import CRON_KEYS
from schedd.job import KEPT, Job, JobAd
from schedd.match_macros import any_macro
from schedd.rounding import Rounding
from schedd.transforms import Refused

if TYPE_CHECKING:
    from classad.config import Config
    from schedd.jobs import Jobs, UserRecord

Hidden: TypeAlias = Callable[[Ad], Any]  # gives each job, in order, what no policy may see

_NAMES: Final = KEPT | spellings("Owner", "User", "TotalSubmitProcs", "JobMaterializeDate")
_BASICS: Final[dict[str, Expr]] = {
    "MyType": "Job",
    "TargetType": "Machine",
    "Cmd": "job",
    "JobUniverse": VANILLA,
    "JobPrio": 0,
    "Rank": 0.0,
    "RequestCpus": 1,
    "RequestMemory": 128,
    "RequestDisk": 1_048_576,
    "ImageSize": 1,
    "NumJobStarts": 0,
    "NumJobCompletions": 0,
    "RemoteWallClockTime": 0.0,
}
_MOST_FILES: Final = 1024
_OF_EVERY_JOB: Final = frozenset({"procid", "jobstatus"})
_RARE: Final = ("deferraltime", *CRON_KEYS, "wantftoncheckpoint", "nextjobstartdelay", "maxtransferinputmb")
_REQUIREMENTS: Final = "(TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory)"


@cache
def _basics() -> Ad:
    basics = Ad.of({**_BASICS, "Requirements": parse(_REQUIREMENTS)})
    return Ad(basics.attrs, names={**basics.names, **_NAMES})


def completed(ads: Sequence[Ad], cluster: int, owner: str, now: int) -> list[Ad]:
    """Ready ads as condor_submit would hand them over. Those that share a base still do."""
    basics = _basics()
    given: Attributes = {"clusterid": cluster, "owner": owner, "qdate": now, "enteredcurrentstatus": now}
    bases: dict[int, tuple[Attributes, dict[str, str]]] = {}
    jobs = []
    for proc, ad in enumerate(ads):
        shared, own = (ad.base, ad.attrs) if ad.base else (ad.attrs, {})
        if id(shared) not in bases:
            base = {**basics.attrs, **shared, **given}
            base.pop("user", None)
            bases[id(shared)] = (base, {**ad.names, **basics.names})
        attrs = {key: expr for key, expr in own.items() if key not in given and key != "user"}
        attrs |= {"procid": proc, "jobstatus": HELD if ad.expr("jobstatus") == HELD else IDLE}
        jobs.append(Ad(attrs, *bases[id(shared)]))
    return jobs


class QueueLimits:
    """How many jobs the queue takes."""

    def __init__(self, config: Config) -> None:
        self._config = config
        knobs = ("MAX_JOBS_PER_SUBMISSION", "MAX_JOBS_PER_OWNER", "MAX_JOBS_SUBMITTED")
        self._most = {knob: config.integer(knob) for knob in knobs}
        self.per_owner = self._most["MAX_JOBS_PER_OWNER"]
        self.per_late_cluster = min(
            config.integer("MAX_MATERIALIZED_JOBS_PER_CLUSTER"), self._most["MAX_JOBS_PER_SUBMISSION"]
        )

    def check(self, new: int, owned: int, queued: int) -> None:
        for (knob, most), count in zip(self._most.items(), (new, owned + new, queued + new), strict=True):
            if count > most:
                raise Refused(f"Number of submitted jobs would exceed {knob}", self._config.location(knob))


def oversize_input(job: Ad, most: Expr, env: Env) -> VacateReason | None:
    """Why a new job is held for its input. Its own limit takes the place of MAX_TRANSFER_INPUT_MB."""
    limit = as_int(
        attribute(job, "maxtransferinputmb", None, env), as_int(evaluate(most, job, None, env), -1)
    )
    size = as_int(attribute(job, "transferinputsizemb", None, env))
    if not 0 <= limit < size:
        return None
    text = f"TransferInputSizeMB ({size}) is greater than MAX_TRANSFER_INPUT_MB ({limit}) at submit time"
    return VacateReason(text, MAX_TRANSFER_INPUT_EXCEEDED)


class ClusterNumbers:
    def __init__(self, config: Config) -> None:
        self._first = self.next = max(1, config.integer("SCHEDD_CLUSTER_INITIAL_VALUE"))
        self._step = max(1, config.integer("SCHEDD_CLUSTER_INCREMENT_VALUE"))
        self._last = max(0, config.integer("SCHEDD_CLUSTER_MAXIMUM_VALUE")) or math.inf
        self.highest = 0  # that has been given

    def take(self) -> int:
        number = self.next
        self.note(number)
        return number

    def note(self, number: int) -> None:
        """That number is in use."""
        self.highest = max(self.highest, number)
        if number >= self.next:
            self.next = number + self._step if number + self._step <= self._last else self._first


def is_plain(attrs: Attributes) -> bool:
    """Whether they have no `$$()`, and none of the attributes that few jobs have."""
    return attrs.keys().isdisjoint(_RARE) and not any_macro(attrs.values())


class Spellings:
    """The names of queued jobs' attributes. All the clusters that one file makes share them."""

    def __init__(self, rounding: Rounding) -> None:
        self._rounding = rounding
        self._known: dict[tuple[int, int], tuple[Mapping[str, str], dict[str, str]]] = {}

    def beside(self, submitted: Mapping[str, str]) -> dict[str, str]:
        key = id(submitted), len(submitted)  # it is kept alive here, and only grows
        if key not in self._known:
            if len(self._known) >= _MOST_FILES:
                self._known.clear()
            self._known[key] = submitted, {**self._rounding.names, **submitted, **_NAMES}
        return self._known[key][1]


class _Shared(NamedTuple):
    """What the jobs of a cluster have in common."""

    submitted: Attributes
    ad: JobAd
    signature: JobSignature | None
    is_plain: bool


@define(eq=False)
class JobFactory:
    """Makes the jobs of one cluster."""

    jobs: Jobs
    rounding: Rounding
    spellings: Spellings
    cluster: int
    ads: Sequence[Ad]
    hidden: Hidden
    user: UserRecord
    is_late: bool = False
    most: float = math.inf  # in the queue at once
    most_idle: float = math.inf  # idle or held
    most_owned: float = math.inf  # by its user
    made: int = 0
    running: int = 0
    on_made: Callable[[list[Job]], None] | None = None
    _shared: _Shared | None = None

    def room(self) -> int:
        """HTCondor counts the cluster's own jobs twice against the owner's limit."""
        queued = len(self.jobs.clusters.get(self.cluster, ()))
        most = min(self.most, self.most_owned - self.user.jobs, self.most_idle + self.running)
        return int(max(0, min(len(self.ads) - self.made, most - queued)))

    def stop(self) -> None:
        self.made = len(self.ads)

    def make(self, count: int) -> list[Job]:
        jobs, now = self.jobs, self.jobs.env.now
        factory = self if self.is_late else None
        made = []
        for proc in range(self.made, self.made + count):
            given = self.ads[proc]
            if self._shared is None or given.base is not self._shared.submitted:
                base = self._base(given)
                self._shared = _Shared(given.base, base, jobs.signature(base), is_plain(base.attrs))
            _, base, signature, plain = self._shared
            attrs = given.attrs.copy()
            if not attrs.keys() <= _OF_EVERY_JOB:
                attrs |= self.rounding.changes(attrs)
                plain = plain and is_plain(attrs)
            attrs["globaljobid"] = f"{jobs.name}#{self.cluster}.{proc}#{now}"
            if factory:
                attrs["enteredcurrentstatus"] = attrs["jobmaterializedate"] = now
                base.attrs["jobmaterializenextprocid"] = proc + 1
                base.names.update(given.names)
            ad = JobAd(attrs, base.attrs, base.names)
            if signature and not signature.schema.keys.isdisjoint(attrs):
                signature = jobs.signature(ad)
            status = HELD if ad.expr("jobstatus") == HELD else IDLE
            made.append(
                Job(
                    ad,
                    signature,
                    self.cluster,
                    proc,
                    factory,
                    status,
                    self.hidden(ad),
                    plain and jobs.shortcuts,
                )
            )
        self.made += count
        if self.on_made:
            self.on_made(made)
        return made

    def _base(self, job: Ad) -> JobAd:
        user = f"{as_str(job.expr('owner'))}@{self.jobs.domain}"
        base = job.base.copy()
        base.setdefault("user", user)
        base.setdefault("enteredcurrentstatus", self.jobs.env.now)
        base["totalsubmitprocs"] = len(self.ads)
        base |= self.rounding.changes(base)
        return JobAd(base, names=self.spellings.beside(job.names))
