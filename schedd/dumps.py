"""What the schedds that hold the jobs of a dump would present to the negotiator."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, groupby, pairwise, repeat
from operator import is_, itemgetter
from typing import TYPE_CHECKING, Final

from attrs import Factory, define

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.syntax.nodes import Node
from classad.values import as_int
from classad.vocabulary import HELD, ON_A_SLOT, ON_NO_SLOT, schedd_name
from schedd import runnable
from schedd.autocluster import (
    PRIORITY_KEYS,
    SUBMITTER_KEYS,
    Autocluster,
    AutoclusterTable,
    ResourceRequest,
    Submitter,
    SubmitterAd,
    accounting_domain,
    job_priority,
    submitter_name,
    within_budget,
)
from schedd.weights import JobWeights

if TYPE_CHECKING:
    from classad.config import Config

_BOOKKEEPING: Final = frozenset({*PRIORITY_KEYS, *SUBMITTER_KEYS, *runnable.KEYS, "clusterid"})


def submitters_of(
    jobs: Iterable[Ad], significant: Iterable[str], config: Config, env: Env, slots: Iterable[Ad] = ()
) -> list[Submitter]:
    """A job without a JobStatus counts as idle. A running job weighs what its slot does, if among `slots`."""
    hosts = cache(lambda: {slot.expr("name"): slot for slot in slots})
    rules = cache(lambda schedd: _rules(config.view("SCHEDD", host=schedd)))
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    for schedd, autocluster, run in _runs(jobs, significant, config):
        first, (weights, uid_domain, domain) = run[0], rules(schedd)
        tally = tallies[submitter_name(first, uid_domain, env, domain), schedd]
        status, universe = (as_int(attribute(first, key, None, env)) for key in ("jobstatus", "jobuniverse"))
        if status in ON_A_SLOT and universe not in ON_NO_SLOT:
            tally.running += len(run)
            for job in run:
                slot = hosts().get(job.expr("remotehost"))
                if slot is None or slot.expr("partitionableslot") is True:
                    tally.running_weight += weights.guess(job, env)
                else:
                    tally.running_weight += weights.of_slot(slot, env)
        elif status == HELD:
            tally.held += len(run)
        elif runnable.why_not_runnable(first, env) is None:
            tally.idle += len(run)
            tally.idle_weight += len(run) * weights.of_idle_job(first, env)
            tally.runs.append(
                ((*job_priority(first, env), as_int(first.expr("clusterid"))), autocluster, run)
            )
    submitters = [tally.submitter(*who) for who, tally in tallies.items() if tally.idle or tally.running]
    _hold_to_budgets(submitters, config)
    return submitters


def _hold_to_budgets(submitters: list[Submitter], config: Config) -> None:
    """A dump does not say what MAX_JOBS_RUNNING was, so its default is not assumed."""
    batch = max(1, config.view("NEGOTIATOR").integer("NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE"))
    running = Counter[str]()
    for submitter in submitters:
        running[submitter.schedd] += submitter.running
    for submitter in submitters:
        view, requests = config.view("SCHEDD", host=submitter.schedd), submitter.requests
        if view.is_set("MAX_JOBS_RUNNING"):
            room = view.integer("MAX_JOBS_RUNNING") - running[submitter.schedd]
            submitter.requests = list(within_budget(requests, room, batch))
            offered = chain([request.count for request in submitter.requests], repeat(0))
            submitter.unoffered = [
                ResourceRequest(request.autocluster, request.count - count, request.jobs[count:])
                for request, count in zip(requests, offered, strict=False)
                if count < request.count
            ]


@define
class _Tally:
    idle: int = 0
    running: int = 0
    held: int = 0
    idle_weight: float = 0.0
    running_weight: float = 0.0
    runs: list[tuple[tuple[int, ...], Autocluster, list[Ad]]] = Factory(list)  # of idle jobs

    def submitter(self, name: str, schedd: str) -> Submitter:
        ad = SubmitterAd(self.idle, self.running, self.idle_weight, self.running_weight, self.held)
        return Submitter(name, schedd, _requests(self.runs), self.running, self.running_weight, ad)


def _rules(config: Config) -> tuple[JobWeights, str, str | None]:
    return JobWeights(config), config.text("UID_DOMAIN") or "example.org", accounting_domain(config)


def _runs(
    jobs: Iterable[Ad], significant: Iterable[str], config: Config
) -> list[tuple[str, Autocluster, list[Ad]]]:
    """Neighbours in a dump that differ in nothing that matters here, with their schedd and autocluster.

    Most jobs are like the one before, and then share its very values.
    """
    tables: dict[str, AutoclusterTable] = {}
    runs: list[tuple[str, Autocluster, list[Ad]]] = []
    like_the_last: Callable[[Ad], bool] | None = None
    for job in jobs:
        if like_the_last and like_the_last(job):
            runs[-1][2].append(job)
            continue
        schedd = schedd_name(job)
        if schedd not in tables:
            tables[schedd] = AutoclusterTable(significant, config.view("SCHEDD", host=schedd))
        autocluster = tables[schedd].of(job)
        runs.append((schedd, autocluster, [job]))
        like_the_last = _likeness(job, autocluster.keys, schedd)
    return runs


def _likeness(model: Ad, keys: frozenset[str], schedd: str) -> Callable[[Ad], bool] | None:
    """A quick test for a later proc with the model's schedd, bookkeeping and these attributes."""
    if any(isinstance(model.expr(key), Node) for key in _BOOKKEEPING):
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


def _requests(runs: list[tuple[tuple[int, ...], Autocluster, list[Ad]]]) -> list[ResourceRequest]:
    """Each run comes with its priority and cluster."""
    requests: list[ResourceRequest] = []
    for _, alike in groupby(sorted(runs, key=itemgetter(0)), itemgetter(0)):
        for autocluster, run in _by_proc([run[1:] for run in alike]):
            if not requests or requests[-1].autocluster is not autocluster:
                requests.append(ResourceRequest(autocluster, 0, jobs := list[Ad]()))
            jobs += run
            requests[-1].count = len(jobs)
    return requests


def _by_proc(runs: list[tuple[Autocluster, list[Ad]]]) -> list[tuple[Autocluster, list[Ad]]]:
    """The runs of one cluster, in order. A dump has them so already."""
    if all(_proc(one[-1]) <= _proc(other[0]) for (_, one), (_, other) in pairwise(runs)):
        return runs
    singles = [(autocluster, [job]) for autocluster, run in runs for job in run]
    return sorted(singles, key=lambda single: _proc(single[1][0]))


def _proc(job: Ad) -> int:
    return as_int(job.expr("procid"))
