"""A captured pool whose machines are built only when a claim needs their startd.

To build 10,000 startds takes ten times as long as a cycle. So the negotiator gets the dumped ads as they
are, the schedds get an abridged queue, and a machine is built once it is matched. Among many matches, most
need no startd even then: where START reads nothing that a startd sees otherwise than the negotiator did,
the claim is granted. That is tried out for the first slot of each kind.

With `START = Owner != "bo"` on 9,000 matched static slots, one startd is built. With `START = Cpus > 1`
on partitionable ones, all are, since a dynamic slot has Cpus of its own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Final, TypeVar

from attrs import evolve

from classad.ad import Ad
from classad.columns import Table
from classad.columns.table import REQUIREMENTS
from classad.config import Config
from classad.evaluate import Env, evaluate
from classad.match import accepts
from classad.memo import Form, LiveAd, Question, Subject
from classad.references import reads_through
from classad.syntax.nodes import Expr, Node, Reference, Select, clauses
from classad.values import as_int, as_str, fold, is_true
from classad.vocabulary import schedd_name
from matchmaker.negotiator import Match
from matchmaker.negotiator.slots import name_of
from matchmaker.negotiator.submitter_attributes import SUPPLIED
from matchmaker.pool.behaviour import DrawnBehaviour
from matchmaker.pool.captured.abridged import Abridged, stretches, varying
from matchmaker.pool.captured.loading import Loader
from matchmaker.pool.captured.runtimes import RunTimes
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.pool.wiring import DaemonTimer
from matchmaker.snapshot import Snapshot
from schedd import resume as queues
from schedd.claims import MatchRecord
from schedd.job import Job
from schedd.queue import Queue
from schedd.schedd import Schedd
from startd import resume as machines
from startd.captured import CapturedMachineReader
from startd.claim_checks import may_judge_otherwise
from startd.dumped import CLOCKS, as_of
from startd.names import split_name
from startd.resources import STANDARD, custom_resources
from startd.startd import Startd

_T = TypeVar("_T")
FEW_MATCHES = 16  # each of so many gets its startd
FEW_JOBS = 500  # each of so many is queued
_BATCH: Final = 256  # machines are quicker to build together
_LONG: Final = 10**8  # seconds: no job ends while one cycle is watched
_ENDLESS: Final = DrawnBehaviour(_LONG, 0, 0, 0)
_KIND: Final = (
    *("requirements", "start", "negotiatorrequirements", "state", "offline", "draining"),
    *("partitionableslot", "dynamicslot", "consumptioncpus", "machineresources"),
)
_OF_THE_SCHEDD: Final = ("CURB_MATCHMAKING", "START_LOCAL_UNIVERSE", "START_SCHEDULER_UNIVERSE")
_FITS: Final = Reference("WithinResourceLimits")


class _DumpedForm(Form):
    """One ad that is asked too little to repay a plan for remembering its answers."""

    def ask(self, question: Question[_T], source: Any, job: Subject, env: Env) -> _T:
        return question.answer(self.base, job.ad, env)

    def holds(self, expr: Expr, source: Any, job: Subject, env: Env) -> bool:
        return is_true(evaluate(expr, self.base, job.ad, env))

    def refused_for(self, expr: Expr, source: Any, job: Subject, env: Env) -> None:
        """One job's refusal tells nothing of others."""


class OnDemand(Loader):
    """Without `shortcuts`, every job is queued and every matched machine is built."""

    def __init__(self, pool: Pool, snapshot: Snapshot, asked: Container[Ad] | None, shortcuts: bool) -> None:
        is_abridged = shortcuts and len(snapshot.jobs) > FEW_JOBS and not _reads_idle_counts(snapshot.config)
        self._stretches = stretches(snapshot.jobs, asked) if is_abridged else {}
        heads = list(self._stretches) if is_abridged else snapshot.jobs
        super().__init__(pool, evolve(snapshot, slots=(), jobs=heads), RunTimes((), _LONG, _LONG))
        self._shortcuts = shortcuts
        self.env = Env(self.now)
        self.published = {name_of(slot, self.env): slot for slot in snapshot.slots}
        self.dumped: dict[Job, Ad] = {}
        self.abridged = Abridged(self.dumped, self._adopt)
        self._stands_for: dict[Ad, Ad] = {}
        self.names: dict[str, str] = {}  # a built slot's name by the dump's, where the two differ
        self.dumped_names: dict[str, str] = {}  # the other way round
        self._running: dict[str, tuple[Schedd, Job]] = {}  # by slot
        self._may_have_leftovers: dict[str, None] = {}  # unbuilt machines, in the order of their matches

    def begin(self) -> None:
        pool, negotiator = self.pool, self.pool.cycles.negotiator
        pool.wiring.unbuilt = self
        self._begin_cycles()
        for slot in self.published.values():
            negotiator.update(slot)
        self._number_the_rest()
        self._add_schedds()
        for name, ads in self.jobs.items():
            schedd = self._schedd(name)
            schedd.submitters(negotiator.significant)  # so that the jobs are sorted once, by what slots read
            jobs = self._adopt(name, ads)
            list(queues.resume_factories(schedd, jobs, lambda _: _ENDLESS))
            self.abridged.followers.update(
                {job: rest for job in jobs if (rest := self._stretches.get(self.dumped[job]))}
            )
        pool.cycles.offers()  # which settles what is significant
        idle = {name: queue for name, slot in self.published.items() if (queue := self._reusing(slot))}
        claims = Counter(idle.values())
        self.abridged.unfold(lambda job: claims[job.queue] if self._stands_for_followers(job) else math.inf)
        pool.cycles.collector.want(None)  # whole ads of those machines, claimed slots included
        self.build(split_name(name)[1] for name in idle)
        for name in self.names:
            negotiator.remove(name)
        self.settle()

    def settle(self) -> None:
        """Carry all messages, and wake the daemons that are due in this second."""
        self.pool.wiring.deliver()
        self.pool.run_until(0)

    def _schedd(self, name: str) -> Schedd:
        return self.pool.wiring.schedds[name].daemon

    def _stands_for_followers(self, job: Job) -> bool:
        if not (job.run and job.signature) or job.place.is_local:
            return False
        differing = varying(self.dumped[job], self.abridged.followers[job][0])
        return job.run.autocluster.keys.isdisjoint(differing) and job.signature.schema.keys.isdisjoint(
            differing
        )

    def offers(self) -> list[Queue]:
        """A schedd that may leave out some of a submitter's jobs must have them all."""
        offers, followers = self.pool.cycles.offers(), self.abridged.counts()
        whole = {
            queue for queue in offers if queue.idle + followers[queue] <= self._schedd(queue.schedd).room
        }
        if self.abridged.unfold(lambda job: 0 if job.run and job.queue in whole else math.inf):
            self.settle()
            offers = self.pool.cycles.offers()
        return self.abridged.in_full(offers)

    def _number_the_rest(self) -> None:
        """A job that someone typed may have no id, or that of another."""
        for ad in self.unnumbered:
            queue = self.jobs.setdefault(schedd_name(ad) or FIRST_SCHEDD, [])
            if not (queue and queue[-1] in self._stands_for):
                cluster = 1 + max([as_int(other.expr("clusterid")) for other in queue], default=0)
            else:
                cluster = 1 + as_int(queue[-1].expr("clusterid"))
            queue.append(ad.updated({"ClusterId": cluster, "ProcId": 0}))
            self._stands_for[queue[-1]] = ad

    def _adopt(self, name: str, ads: list[Ad]) -> list[Job]:
        schedd = self._schedd(name)
        jobs = list(queues.adopt(schedd, ads))
        originals = [self._stands_for.get(ad, ad) for ad in ads] if self._stands_for else ads
        self.dumped.update(zip(jobs, originals, strict=True))
        for job in jobs:
            job.hidden = _ENDLESS
            if not job.run and queues.was_running(job.ad):
                self._resume_job(schedd, job, as_str(job.ad.expr("remotehost")))
        return jobs

    def _resume_job(self, schedd: Schedd, job: Job, slot: str) -> None:
        if slot in self.published and slot not in self._running and machines.is_claimed(self.published[slot]):
            queues.resume(schedd, job, self.offer_of(slot), self.now - self._age(job.ad))
            self._running[slot] = schedd, job
        else:
            queues.run_elsewhere(schedd, job)

    def _reusing(self, slot: Ad) -> Queue | None:
        """Who holds an idle claim on it, and has jobs to start."""
        holder = slot.expr("state") == "Claimed" and slot.expr("activity") == "Idle" and self._holder(slot)
        return holder[1] if holder and holder[1].idle else None

    @cached_property
    def _by_machine(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.published:
            found.setdefault(split_name(name)[1], []).append(name)
        return found

    @cached_property
    def _reader(self) -> CapturedMachineReader:
        return CapturedMachineReader(self.pool.config, self.pool.config, as_dumped=True)

    def build(self, names: Iterable[str]) -> None:
        wiring = self.pool.wiring
        new = [name for name in dict.fromkeys(names) if name not in wiring.machines]
        if not new:
            return
        ads = {self._named(slot): slot for name in new for slot in self._by_machine[name]}
        for timer, slot, ad in list(self._add_machines(list(ads), self._reader)):
            if slot.name != ads[ad]:
                self.names[ads[ad]], self.dumped_names[slot.name] = slot.name, ads[ad]
            if machines.is_claimed(ad):
                self._resume_claim(timer, slot, ad, self._running.get(ads[ad]))
        for name in new:
            self._may_have_leftovers.pop(name, None)

    def _named(self, name: str) -> Ad:
        """A typed ad's Name may be an expression."""
        ad = self.published[name]
        return ad if ad.expr("name") == name else ad.updated({"Name": name})

    def offer_of(self, slot: str) -> LiveAd:
        return LiveAd(_DumpedForm(self.published[self.dumped_names.get(slot, slot)]))

    def startd_for(self, slot: str, schedd: Schedd, match: MatchRecord) -> DaemonTimer[Startd] | None:
        machine = split_name(slot)[1]
        if machine in self._may_have_leftovers:
            if match.queue.idle and schedd.room > 0:
                self.build([machine, *islice(self._may_have_leftovers, min(_BATCH, schedd.room))])
            self._may_have_leftovers.pop(machine, None)
        return self.pool.wiring.machines.get(machine)

    def _too_late(self, matches: Sequence[Match], slots: Table) -> list[str]:
        """The slots that were matched by an old ad's clocks, and refuse by the present ones."""
        if CLOCKS.isdisjoint(slots.reads([REQUIREMENTS]).my):
            return []
        pairs = zip(matches, slots.ads, strict=True)
        return [
            each.slot
            for each, slot in pairs
            if not accepts(as_of(slot, self.now), each.request.autocluster.ad, self.env)
        ]

    def prepare(self, matches: Sequence[Match]) -> tuple[set[str], set[str]]:
        """Build the machines that these need. Returns the slots that may refuse, and the others' samples."""
        if len(matches) <= FEW_MATCHES or not self._shortcuts:
            self.build(split_name(match.slot)[1] for match in matches)
            return {match.slot for match in matches}, set()
        kinds: dict[Hashable, list[Match]] = {}
        for match in matches:
            kinds.setdefault(tuple(map(self.published[match.slot].expr, _KIND)), []).append(match)
        needed, samples = list[str](), set[str]()
        for alike in kinds.values():
            slots = Table([self.published[match.slot] for match in alike], self.env)
            if may_refuse(self.pool.config, slots, {match.request.autocluster.ad for match in alike}):
                needed += [match.slot for match in alike]
            else:
                needed += [match.slot for match in alike if "@" not in match.slot]
                needed += self._too_late(alike, slots)
                samples.add(alike[0].slot)
        divided = [match for match in matches if self.published[match.slot].expr("partitionableslot") is True]
        samples.update({match.request.autocluster: match.slot for match in reversed(divided)}.values())
        self._may_have_leftovers = {split_name(match.slot)[1]: None for match in divided}
        self.build(split_name(slot)[1] for slot in (*needed, *sorted(samples)))
        return set(needed), samples.difference(needed)


def _reads_idle_counts(config: Config) -> bool:
    """Of a schedd's own ad, which counts only the jobs that are queued."""
    texts = [view.text(knob) or "" for view in config.views("SCHEDD") for knob in _OF_THE_SCHEDD]
    return any(word in fold(text) for text in texts for word in ("idle", "jobads"))


def may_refuse(config: Config, slots: Table, jobs: Iterable[Ad]) -> bool:
    """Whether the startd of any of these alike slots may turn down a job that it was matched with."""
    first = slots.ads[0]
    is_divided = first.expr("partitionableslot") is True
    if first.expr("state") != "Unclaimed" or first.expr("offline") is True or first.expr("draining") is True:
        return True
    if any(key in first for key in ("negotiatorrequirements", "consumptioncpus", "dynamicslot")):
        return True
    if is_divided and any(view.boolean("MUST_MODIFY_REQUEST_EXPRS") for view in config.views("STARTD")):
        return True
    policy: list[Expr] = [REQUIREMENTS]
    if is_divided:  # a dynamic slot is cut to fit
        policy = [each for each in clauses(first.expr("requirements") or False) if each != _FITS]
    read = slots.reads(policy)
    asked = read.target.union([f"request{fold(name)}" for name in (*STANDARD, *custom_resources(first))])
    of_jobs = [(job, [expr for key in asked if isinstance(expr := job.expr(key), Node)]) for job in jobs]
    back = [
        reads_through(exprs, job) for job, exprs in of_jobs if exprs
    ]  # a job's attributes may read the slot
    again = slots.reads(
        [Select(Reference("MY"), key) for key in {key for each in back for key in each.target}]
    )
    if any(each.unknown or each.random for each in (read, again, *back)) or not SUPPLIED.isdisjoint(asked):
        return True
    return may_judge_otherwise(read.my | again.my, map(fold, custom_resources(first)), is_divided)
