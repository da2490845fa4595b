"""A pool at one moment with what its next cycle does, and what every analysis derives from the two."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns import Mask
from classad.config import Config
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, attribute
from classad.values import as_float, fold
from classad.vocabulary import ON_A_SLOT, schedd_name
from matchmaker.accounting.reported import is_configured, with_reported_quotas
from matchmaker.analysis.slot_set import SlotSet, as_negotiated, emptied, is_partitionable
from matchmaker.analysis.sources import Origins
from matchmaker.negotiator import Plan
from matchmaker.pool.captured.first_cycle import FirstCycle
from matchmaker.snapshot import Snapshot


def _unparsed_rules(config: Config) -> Iterator[tuple[str, Diagnostic]]:
    """The periodic rules that a schedd passes over, each with a warning."""
    for view in config.views("SCHEDD"):
        for knob in view.names("SYSTEM_PERIODIC_"):
            try:
                view.list(knob) if fold(knob).endswith("_names") else view.expr(knob)
            except InputError as error:
                message = f"the schedd ignores {knob}: {error.diagnostic.message}"
                yield knob, evolve(error.diagnostic, message=message, severity="warning")


def _is_past_default_limit(snapshot: Snapshot) -> bool:
    """A schedd that runs more jobs than MAX_JOBS_RUNNING allows by default has a setting of its own."""
    views = snapshot.config.views("SCHEDD")
    most = views[0].integer("MAX_JOBS_RUNNING")
    if len(snapshot.jobs) <= most or any(view.is_set("MAX_JOBS_RUNNING") for view in views):
        return False
    running = Counter([schedd_name(job) for job in snapshot.jobs if job.expr("jobstatus") in ON_A_SLOT])
    return max(running.values(), default=0) > most


class Situation:
    """`asked` are the jobs in question; default: all."""

    def __init__(
        self,
        snapshot: Snapshot,
        asked: Collection[Ad] | None = None,
        seed: int = 0,
        sources: Origins | None = None,
    ) -> None:
        self.is_configured = is_configured(snapshot.config)
        ignored = dict(_unparsed_rules(snapshot.config))
        settings = dict.fromkeys(ignored, "")
        if not snapshot.config.definitions:
            snapshot = evolve(snapshot, config=with_reported_quotas(snapshot.config, snapshot.userprio))
        if _is_past_default_limit(snapshot):
            settings["MAX_JOBS_RUNNING"] = str(len(snapshot.jobs))
        if settings:
            snapshot = evolve(snapshot, config=snapshot.config.with_values(settings))
        self.snapshot, self.config, self.env, self.seed = snapshot, snapshot.config, Env(snapshot.now), seed
        self.negotiator_config = self.config.view("NEGOTIATOR")
        self.sources = sources or Origins(snapshot.config)
        self.warnings = list(ignored.values())
        self.cycle = FirstCycle(snapshot, asked, seed)
        self._sizes: dict[Ad, tuple[float, ...]] = {}

    @property
    def plan(self) -> Plan:
        return self.cycle.plan

    @property
    def published(self) -> dict[str, Ad]:
        return self.cycle.published

    def schedd_config(self, job: Ad) -> Config:
        return self.config.view("SCHEDD", host=schedd_name(job))

    @cached_property
    def present(self) -> SlotSet:
        return SlotSet(map(as_negotiated, self.published.values()), self.env)

    @cached_property
    def empty(self) -> SlotSet:
        """The pool with no job running."""
        if self._whole == self.published:
            return self.present
        return SlotSet(map(as_negotiated, self._whole.values()), self.env)

    @cached_property
    def _whole(self) -> dict[str, Ad]:
        return emptied(self.published)

    @cached_property
    def divided(self) -> set[str]:
        """The names of the partitionable slots that are partly in use."""
        return {name for name, slot in self._whole.items() if slot is not self.published[name]}

    @cached_property
    def unclaimed(self) -> Mask:
        """Among the present slots, those that the negotiator could hand out with no preemption."""
        states = [is_partitionable(ad) or "remoteuser" not in ad for ad in self.present.ads]
        return np.array(states, np.bool_) & self.visible(self.present)

    def size(self, job: Ad) -> tuple[float, ...]:
        """Cores, then memory."""
        if job not in self._sizes:
            requests = [attribute(job, key, None, self.env) for key in ("requestcpus", "requestmemory")]
            self._sizes[job] = tuple([as_float(request, 1) for request in requests])
        return self._sizes[job]

    def visible(self, slots: SlotSet) -> Mask:
        constraint = self.negotiator_config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
        return slots.table.where(True if constraint is None else constraint)

    def as_offered(self, job: Ad, submitter: str) -> Ad:
        """The job with the negotiator's figures about its submitter, if a match reads any."""
        read = self.empty.read.target
        share = self.plan.shares.get(submitter)
        if share is None or not any(key.startswith("submitter") for key in read):
            return job
        job = job.updated({"SubmitterUserPrio": share.priority, "SubmitterUserResourcesInUse": share.usage})
        if quota := self.plan.quotas.get(share.group):
            figures = {"SubmitterGroupQuota": quota.quota, "SubmitterGroupResourcesInUse": quota.usage}
            job = job.updated(
                {"SubmitterGroup": quota.name, "SubmitterNegotiatingGroup": quota.name, **figures}
            )
        return job
