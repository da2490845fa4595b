"""One job of each kind that the pool has lately had, as its user submitted it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache
from operator import itemgetter
from typing import Final

from attrs import frozen

from classad.ad import Ad
from classad.values import as_int, fold
from matchmaker.scenario.past import Past, PastJob, as_submitted
from schedd.intake import completed
from schedd.transforms import Admission, Refused

MOST_KINDS: Final = 5_000
# What makes a kind, besides its user and all that the pool's expressions read.
_DECIDE: Final = re.compile(
    r"require\w+|request\w+|acc\w*group|concurrencylimits\w*|jobuniverse|periodic\w+|allowed\w+duration|want\w+"
)
_WRITTEN: Final = re.compile(r"(?im)^\s*(?:set|default|evalset)\s+(\w+)|\b(?:eval_)?set_(\w+)\s*=")


@frozen(eq=False)
class Kind:
    example: PastJob  # the one that ran longest
    count: int
    ad: Ad  # as it was submitted


class Kinds:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._decides = cache(lambda key: past.secrets.is_read(key) or bool(_DECIDE.fullmatch(key)))
        self._admission = cache(self._admission_of)
        self.left_out = 0  # jobs of the rarest kinds

    def of(self, jobs: Iterable[PastJob]) -> list[Kind]:
        alike: dict[Hashable, list[PastJob]] = defaultdict(list)
        traits: dict[Hashable, Hashable] = {}
        for job in jobs:
            trace = job.trace
            whole = job.schedd, job.owner, trace.attributes, trace.cpus, trace.memory, trace.disk, trace.gpus
            if whole not in traits:
                own = as_submitted(job).flat()
                traits[whole] = whole[:2], frozenset([item for item in own.items() if self._decides(item[0])])
            alike[traits[whole]].append(job)
        common = sorted(alike.values(), key=len, reverse=True)
        self.left_out = max(self.left_out, sum(map(len, common[MOST_KINDS:])))
        examples = [
            (max(same, key=lambda job: job.trace.runtime or 0), len(same)) for same in common[:MOST_KINDS]
        ]
        return [Kind(job, count, self._before_transforms(job)) for job, count in examples]

    def _admission_of(self, schedd: str) -> tuple[Admission, frozenset[str]]:
        config = self._past.snapshot.config.view("SCHEDD", host=schedd)
        rules = [config.raw(f"JOB_TRANSFORM_{name}") for name in config.list("JOB_TRANSFORM_NAMES")]
        written = ["".join(found) for text in rules if text for found in _WRITTEN.findall(text.text)]
        return Admission(config, Ad.of({"Name": schedd})), frozenset(map(fold, written))

    def _before_transforms(self, job: PastJob) -> Ad:
        """Without what the present transforms would give it again, so that a new default shows."""
        ad, (admission, written) = as_submitted(job), self._admission(job.schedd)
        if written.isdisjoint(ad.flat()):
            return ad
        bare = ad.without(written)
        try:
            (again,), _ = admission.admit_jobs(completed([bare], 1, job.owner, job.submitted), job.submitted)
        except Refused:
            return ad
        own = {key: expr for key, expr in ad.flat().items() if key not in written or again.expr(key) != expr}
        return Ad(own, names=ad.names)


def largest_submissions(past: Past) -> list[tuple[PastJob, int]]:
    """For each user of each schedd, a job of their largest cluster, and its size."""
    clusters = defaultdict(list)
    for job in past.jobs:
        if "jobmaterializenextprocid" not in job.ad:
            clusters[job.schedd, job.owner, as_int(job.ad.expr("clusterid"))].append(job)
    sized = [
        (jobs[0], max(len(jobs), as_int(jobs[0].ad.expr("totalsubmitprocs")))) for jobs in clusters.values()
    ]
    return list(
        {(job.schedd, job.owner): (job, size) for job, size in sorted(sized, key=itemgetter(1))}.values()
    )
