"""A submit file's jobs, as a schedd would take them in behind those of a dump."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Protocol

from classad.ad import EMPTY, Ad
from classad.values import as_int, as_str
from classad.vocabulary import schedd_name
from matchmaker.analysis.records import Answer, Verdict, WaitCause
from matchmaker.analysis.sources import Origins
from matchmaker.snapshot import Snapshot
from schedd.intake import QueueLimits
from schedd.schedd import Schedd
from schedd.transforms import Refused

if TYPE_CHECKING:
    from classad.config import Config
    from classad.config.text import Text
    from schedd.submit import Cluster


class Submittable(Protocol):
    def clusters(self, first_id: int, owner: str, config: Config, now: int) -> list[Cluster]: ...


class TrialSubmission:
    """With no `schedd`, it goes to the one that has jobs of this owner, or else to that of the first job."""

    def __init__(self, snapshot: Snapshot, file: Submittable, owner: str, schedd: str, seed: int) -> None:
        model = next((job for job in snapshot.jobs if job.expr("owner") == owner), None)
        model = model or next(iter(snapshot.jobs), EMPTY)
        self._schedd = Schedd(schedd or schedd_name(model), snapshot.config, snapshot.now, seed=seed)
        self.schedd, self._now, self._owner = self._schedd.name, snapshot.now, owner
        if "@" in (user := as_str(model.expr("user"))):  # so that they join their owner's queue
            self._schedd.assume_domain(user.rpartition("@")[2])
        self._queued = [job for job in snapshot.jobs if schedd_name(job) == self._schedd.name]
        first = 1 + max([as_int(job.expr("clusterid")) for job in self._queued], default=0)
        self._clusters = {
            each.id: each for each in file.clusters(first, owner, self._schedd.config, self._now)
        }
        for cluster in self._clusters.values():
            cluster.check_size()
        self.origins = Origins(snapshot.config, self._command, self._readmitted)
        self._commands = cache(self._commands_of)
        self.warnings = [each for cluster in self._clusters.values() for each in cluster.warnings]

    def queue(self) -> list[Ad]:
        """The new jobs. Raises Refused."""
        schedd = self._schedd
        try:
            for cluster in self._clusters.values():
                self._submit(cluster)
        finally:
            self.warnings += [each for each in schedd.take_warnings() if "modelled" not in each.code]
        new = sum([len(cluster.jobs) for cluster in self._clusters.values() if not cluster.late])
        owned = sum([job.expr("owner") == self._owner for job in self._queued])
        QueueLimits(schedd.config).check(new, owned, len(self._queued))
        return schedd.ads(self._now)

    def queue_each(self) -> tuple[list[Ad], list[Answer]]:
        """The new jobs, and the answers for the clusters that are refused."""
        refusals = []
        for cluster in self._clusters.values():
            try:
                self._submit(cluster)
            except Refused as refusal:
                refusals.append(self.refused(refusal, [cluster]))
        return self._schedd.ads(self._now), refusals

    def _submit(self, cluster: Cluster) -> None:
        self._schedd.numbers.next = cluster.id
        self._schedd.submit_cluster(partial(_as_it_is, cluster), self._owner, self._now, lambda _: None)

    def unmade(self, queued: list[Ad]) -> list[Answer]:
        """For the jobs of a late cluster that the schedd does not make at once."""
        text = "is not in the queue yet: by max_materialize or max_idle, it is made as others start or leave"
        answers, counts = [], Counter([job.expr("clusterid") for job in queued])
        for number, cluster in self._clusters.items():
            made = counts[number] if cluster.late else len(cluster.jobs)
            if jobs := [cluster.jobs[proc] for proc in range(made, len(cluster.jobs))]:
                answers.append(Answer(Verdict.SCHEDD_LIMIT, text, topic="late", jobs=jobs))
        return answers

    def refused(self, refusal: Refused, clusters: Sequence[Cluster] = ()) -> Answer:
        fault = refusal.diagnostic
        causes = [WaitCause("policy", note.message, (), note.location) for note in fault.notes]
        if place := fault.location:
            causes.append(WaitCause("policy", f"The rule: {place.source}", (), place))
        text = f"would be refused at submission: {refusal.reason.rstrip('.')}"
        jobs = [job for cluster in clusters or self._clusters.values() for job in cluster.jobs]
        return Answer(Verdict.SUBMIT_REFUSED, text, tuple(causes), jobs=jobs)

    def _commands_of(self, cluster: int, proc: int) -> dict[str, Text]:
        return self._clusters[cluster].origins(proc) if cluster in self._clusters else {}

    def _command(self, job: Ad, key: str) -> Text | None:
        return self._commands(as_int(job.expr("clusterid")), as_int(job.expr("procid"))).get(key)

    def _readmitted(self, job: Ad) -> Ad | None:
        try:
            return self._schedd.admission.admit_jobs([job], self._now)[0][0]
        except Refused:
            return None


def _as_it_is(cluster: Cluster, number: int) -> Cluster:
    return cluster
