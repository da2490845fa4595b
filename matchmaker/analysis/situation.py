"""A pool at one moment with the plan of its next cycle, and what every analysis derives from the two."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

import numpy as np
from attrs import evolve

from classad.ad import Ad
from classad.columns import Mask
from classad.columns.table import REQUIREMENTS
from classad.config import Config
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, attribute
from classad.values import as_float, as_str, fold
from classad.vocabulary import ON_A_SLOT
from matchmaker.accounting.reported import is_configured, with_reported_quotas
from matchmaker.analysis.slots import SlotSet, as_negotiated, emptied, is_partitionable
from matchmaker.analysis.sources import Origins
from matchmaker.negotiator import Plan, Waiting, negotiate
from matchmaker.negotiator.slots import name_of
from matchmaker.snapshot import Snapshot
from schedd.autocluster import Submitter, schedd_name


class Situation:
    def __init__(self, snapshot: Snapshot, sources: Origins | None = None) -> None:
        self.is_configured = is_configured(snapshot.config)
        if not snapshot.config.definitions:
            snapshot = evolve(snapshot, config=with_reported_quotas(snapshot.config, snapshot.userprio))
        self.snapshot, self.config, self.env = snapshot, snapshot.config, Env(snapshot.now)
        self.sources = sources or Origins(snapshot.config)
        self.warnings: list[Diagnostic] = []
        self._sizes: dict[Ad, tuple[float, ...]] = {}

    @cached_property
    def schedd_config(self) -> Config:
        """Less the periodic rules that do not parse, which a schedd passes over."""
        config = self.config.view("SCHEDD")
        for knob in config.names("SYSTEM_PERIODIC_"):
            try:
                config.list(knob) if fold(knob).endswith("_names") else config.expr(knob)
            except InputError as error:
                message = f"the schedd ignores {knob}: {error.diagnostic.message}"
                self.warnings.append(evolve(error.diagnostic, message=message, severity="warning"))
                config = config.with_values({knob: ""})
        return config

    @cached_property
    def plan(self) -> Plan:
        return negotiate(self.snapshot)

    @cached_property
    def waiting(self) -> dict[Submitter, list[Waiting]]:
        """For everyone who has idle jobs."""
        found: dict[Submitter, list[Waiting]] = {match.submitter: [] for match in self.plan.matches}
        for entry in self.plan.waiting:
            found.setdefault(entry.submitter, []).append(entry)
        return found

    @cached_property
    def running(self) -> Counter[str]:
        """How many jobs each schedd runs."""
        return Counter([schedd_name(job) for job in self.snapshot.jobs if job.get("jobstatus") in ON_A_SLOT])

    @cached_property
    def published(self) -> dict[str, Ad]:
        return {name_of(slot, self.env): slot for slot in self.snapshot.slots}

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

    @cached_property
    def claims(self) -> dict[str, list[Ad]]:
        """The claimed slots of each submitter."""
        found: dict[str, list[Ad]] = {}
        for slot in self.published.values():
            if slot.get("state") == "Claimed" and not is_partitionable(slot):
                found.setdefault(as_str(slot.get("accountinggroup") or slot.get("remoteuser")), []).append(
                    slot
                )
        return found

    def size(self, job: Ad) -> tuple[float, ...]:
        """Cores, then memory."""
        if job not in self._sizes:
            requests = [attribute(job, key, None, self.env) for key in ("requestcpus", "requestmemory")]
            self._sizes[job] = tuple([as_float(request, 1) for request in requests])
        return self._sizes[job]

    def visible(self, slots: SlotSet) -> Mask:
        constraint = self.config.expr("NEGOTIATOR_SLOT_CONSTRAINT")
        return slots.table.where(True if constraint is None else constraint)

    def as_offered(self, job: Ad, submitter: Submitter) -> Ad:
        """The job with the negotiator's figures about its submitter, if a match reads any."""
        read = self.empty.table.reads([REQUIREMENTS]).target
        if not any(key.startswith("submitter") for key in read):
            return job
        share = self.plan.shares[submitter.name]
        job = job.updated({"SubmitterUserPrio": share.priority, "SubmitterUserResourcesInUse": share.usage})
        if quota := self.plan.quotas.get(share.group):
            figures = {"SubmitterGroupQuota": quota.quota, "SubmitterGroupResourcesInUse": quota.usage}
            job = job.updated(
                {"SubmitterGroup": quota.name, "SubmitterNegotiatingGroup": quota.name, **figures}
            )
        return job
