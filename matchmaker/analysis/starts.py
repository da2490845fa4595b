"""What follows a cycle: startds judge the claims, and schedds fill leftovers and idle claims unasked."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Final, Literal

from attrs import define

from classad.ad import Ad
from classad.columns.table import REQUIREMENTS
from classad.match import accepts
from classad.values import as_str
from matchmaker.analysis.situation import Situation
from matchmaker.analysis.slots import custom_resources, is_partitionable, remainder
from matchmaker.negotiator import Match
from matchmaker.negotiator.submitter_attributes import SUPPLIED
from schedd.autocluster import Autocluster, Submitter
from startd.claim_checks import ClaimRefusal, own_ad, refusal
from startd.sizing import Sizing, with_requests

FEW_CLAIMS: Final = 100  # to judge this many is quicker than to find out whether there is any need


@define(eq=False)
class Start:
    """A job is given a slot. It starts there unless one of the last two fields says otherwise."""

    job: Ad
    submitter: Submitter
    slot: str
    how: Literal["match", "leftovers", "claim"]
    match: Match | None = None  # which led to this
    cores: int = 0  # of its new dynamic slot
    refusal: ClaimRefusal | None = None
    too_many: bool = False  # the schedd is at MAX_JOBS_RUNNING


class Starts:
    """Complete for the submitters of `interest`. The others count only towards their schedd's limit."""

    def __init__(self, situation: Situation, interest: Collection[Submitter]) -> None:
        self._situation, self._interest = situation, interest
        self._config = situation.config.view("STARTD")
        self._sizings: dict[str, Sizing] = {}
        self._lines: dict[Submitter, list[tuple[Autocluster, deque[Ad]]]] = {}
        self._matched = Counter([match.request for match in situation.plan.matches])
        self._room = self._rooms()
        self.by_job: dict[Ad, Start] = {}
        self._play()

    def _rooms(self) -> dict[str, float]:
        """For each schedd whose limit is within reach. One that is past the default has another limit."""
        config, running, idle = self._situation.config.view("SCHEDD"), self._situation.running, Counter[str]()
        self.most_running = config.integer("MAX_JOBS_RUNNING")
        for submitter in self._situation.waiting:
            idle[submitter.schedd] += sum([request.count for request in submitter.requests])
        return {
            schedd: self.most_running - running[schedd]
            for schedd in idle
            if running[schedd] + idle[schedd] > self.most_running
            and (running[schedd] <= self.most_running or config.is_set("MAX_JOBS_RUNNING"))
        }

    def _takes_one_more(self, schedd: str) -> bool:
        room = self._room.get(schedd, math.inf)
        if schedd in self._room:
            self._room[schedd] -= 1
        return room > 0

    def _play(self) -> None:
        published, pending = self._situation.published, deque[tuple[Start, Ad]]()
        self._fill_idle_claims()
        for match in self._situation.plan.matches:
            submitter = match.submitter
            if submitter in self._interest or submitter.schedd in self._room:
                start = self.by_job[match.job] = Start(match.job, submitter, match.slot, "match", match)
                start.too_many = not self._takes_one_more(submitter.schedd)
                if not start.too_many and not match.dynamic_slots:
                    pending.append((start, published[match.slot]))
        while pending:
            start, slot = pending.popleft()
            if start.submitter in self._interest and self._may_refuse(slot):
                start.refusal = refusal(slot, start.job, self._config, self._situation.env)
            if start.refusal and start.how == "leftovers":
                del self.by_job[start.job]  # it goes back to the queue, and waits as the plan says
            elif not start.refusal and is_partitionable(slot) and "consumptioncpus" not in slot:
                pending += self._fill_leftovers(start, slot)

    def _may_refuse(self, slot: Ad) -> bool:
        """A slot that is not divided judges as the negotiator did, if it sees the same."""
        return is_partitionable(slot) or "negotiatorrequirements" in slot or self._may_see_otherwise

    @cached_property
    def _may_see_otherwise(self) -> bool:
        if len(self.by_job) <= FEW_CLAIMS:
            return True
        table = self._situation.present.table
        read, shapes = table.reads([REQUIREMENTS]), {request.shape for request in self._matched}
        keys = read.my.union(*[shape.slot_keys for shape in shapes if self._leads_back(shape, read.target)])
        kept = own_ad(Ad(dict.fromkeys(keys, True)))
        differs = len(kept.attrs) < len(keys) or not SUPPLIED.isdisjoint(read.target)
        return differs or read.unknown or read.random

    @staticmethod
    def _leads_back(shape: Autocluster, keys: Collection[str]) -> bool:
        """Whether a job attribute that the slots read is an expression, which may read the slot in turn."""
        return any(type(shape.ad.get(key)) not in (int, float, str, bool, type(None)) for key in keys)

    @cached_property
    def uses_leftovers(self) -> bool:
        return self._config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS")

    @cached_property
    def any_partitionable(self) -> bool:
        return any(map(is_partitionable, self._situation.published.values()))

    @property
    def has_leftovers(self) -> bool:
        return self.uses_leftovers and self.any_partitionable

    @cached_property
    def beyond_plan(self) -> dict[str, float]:
        """By group: the cores that its jobs really take, less what the cycle charged for whole slots."""
        shares, found = self._situation.plan.shares, dict[str, float]()
        for start in self.by_job.values():
            if start.cores and not start.refusal:
                group = shares[start.submitter.name].group
                charged = start.match.weight if start.match and start.how == "match" else 0.0
                found[group] = found.get(group, 0.0) + start.cores - charged
        return found

    def _fill_leftovers(self, start: Start, slot: Ad) -> Iterator[tuple[Start, Ad]]:
        submitter, env = start.submitter, self._situation.env
        is_full = self._room.get(submitter.schedd, 1) <= 0 or not self.uses_leftovers
        if is_full and submitter not in self._interest:
            return
        amounts = self._amounts(slot, start.job)
        start.cores = amounts.get("cpus", 0)
        if amounts and not is_full and self._line(submitter):
            rest = remainder(slot, start.job, amounts, env)
            if job := self._take_first(submitter, rest):
                self._takes_one_more(submitter.schedd)
                self.by_job[job] = Start(job, submitter, start.slot, "leftovers", start.match)
                yield self.by_job[job], rest

    def _amounts(self, slot: Ad, job: Ad) -> dict[str, int]:
        """The size of the job's dynamic slot."""
        env, resources = self._situation.env, as_str(slot.get("machineresources"))
        if resources not in self._sizings:
            self._sizings[resources] = Sizing(self._config, custom_resources(slot))
        sizing = self._sizings[resources]
        for requests, size in sizing.carvings(slot, job, env):
            if accepts(slot, with_requests(job, requests), env):
                return dict(zip(sizing.resources, size.amounts(), strict=True))
        return {}

    def _fill_idle_claims(self) -> None:
        lost = {match.slot for match in self._situation.plan.matches}
        for submitter in self._interest:
            for slot in self.claims_of(submitter):
                name = as_str(slot.get("name"))
                is_idle = slot.get("activity") == "Idle" and name not in lost
                if is_idle and (job := self._take_first(submitter, slot)):
                    self.by_job[job] = Start(job, submitter, name, "claim")

    def claims_of(self, submitter: Submitter) -> Sequence[Ad]:
        held = self._situation.claims.get(submitter.name, ())
        schedd = submitter.schedd
        return [slot for slot in held if not schedd or as_str(slot.get("remotescheddname")) in ("", schedd)]

    def _line(self, submitter: Submitter) -> list[tuple[Autocluster, deque[Ad]]]:
        """Its jobs that have no slot yet, in order."""
        if submitter not in self._lines:
            self._lines[submitter] = [
                (request.shape, deque(request.jobs[self._matched[request] :]))
                for request in submitter.requests
                if request.count > self._matched[request]
            ]
        return self._lines[submitter]

    def _take_first(self, submitter: Submitter, slot: Ad) -> Ad | None:
        from schedd.claims import would_start

        line, refused = self._line(submitter), set()
        for place, (shape, jobs) in enumerate(line):
            if shape not in refused and would_start(jobs[0], slot, self._situation.env):
                if len(jobs) == 1:
                    del line[place]
                return jobs.popleft()
            refused.add(shape)
        return None
