"""An execute machine: commands go in with the time, and messages come out through `outbox`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Literal, cast

from attrs import evolve

from classad.ad import Ad, Attributes
from classad.api.classad2 import AdLike, ExprTree, inner_ad, to_expr
from classad.diagnostics import InputError, did_you_mean
from classad.evaluate import Env
from classad.memo import LiveAd, SignedJob, Subject, overlaid
from classad.syntax.nodes import Expr, Node
from classad.values import LITERAL_TYPES
from classad.vocabulary import VacateReason
from startd import claim as causes
from startd import guards, publish, refusals, states, updates
from startd.claim import NO_CLAIM, NO_JOB, Claim, Client
from startd.claim_checks import RANK, REQUIREMENTS, TERMS, FailedCheck
from startd.machine import Drain, Machine
from startd.messages import StartdMessage, StartdOutbox
from startd.resources import Size
from startd.settings import Settings
from startd.shutdown import Shutdown
from startd.slot import NEVER, Devices, Slot
from startd.statistics import since


class Startd:
    """Call `wake` at `next_wake`, before anything else in that second. Without shortcuts: every tick."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        now: int = 0,
        *,
        seed: int = 0,
        zone: tzinfo = UTC,
        outbox: StartdOutbox | None = None,
        shortcuts: bool = True,
    ) -> None:
        self.name, self.settings = name, settings
        self.outbox = outbox or StartdOutbox()
        self.env = Env(now, f"{seed}/{name}", zone, user_maps=settings.config.user_maps)
        self.machine = Machine(name, settings, self.env, self.outbox, shortcuts)
        ends_itself = settings.noclaim_shutdown > 0 or settings.daemon_shutdown
        self._shutdown = Shutdown(self.machine) if ends_itself else None

    def ads(self, now: int) -> list[Ad]:
        """The slots as they are now, which `condor_status -direct` would show."""
        machine = self.machine
        latest, self.env.now = self.env.now, now
        ads = list(publish.all_published(slot for root in machine.roots for slot in (root, *root.children())))
        self.env.now = latest
        return ads

    def jobless_ads(self, now: int, keys: frozenset[str] | None = None) -> list[Ad]:
        """Those of `ads` whose slots run no job. With `keys`, only those and the resources need be there."""
        latest, self.env.now = self.env.now, now
        ads = []
        for slot in self.machine.slots.values():
            if slot.claim.job_start is None:
                wanted = keys and slot.slot_config.changing(keys | slot.slot_config.resource_keys)
                ads.append(publish.published(slot, [*wanted, *slot.device_ads()] if wanted else None))
        self.env.now = latest
        return ads

    def sent_ads(
        self, now: int, keys: frozenset[str] | None = None, only_partitionable: bool = False
    ) -> list[Ad]:
        """The slots as the collector has them. With `keys`, only those are sure to be there."""
        roots = self.machine.roots
        if only_partitionable:
            slots = [root for root in roots if root.family]
        else:
            slots = [slot for root in roots for slot in (root, *root.children())]
        return updates.sent_ads(self.machine, slots, now, keys)

    def whole_slots(self) -> Sequence[Slot]:
        """All but the dynamic ones."""
        return self.machine.roots

    def list_slots(self) -> None:
        """Put every slot among the outbox's `touched`, for a reader who wants more of what was sent."""
        self.outbox.touched.update(dict.fromkeys(self.machine.slots.values()))

    def offer_of(self, slot_name: str) -> LiveAd | None:
        """A slot's ad as it goes to a schedd with a match; None if the slot has gone."""
        slot = self.machine.slots.get(slot_name)
        return LiveAd(slot.slot_config.published_ad, slot) if slot else None

    def claims(self) -> list[Claim]:
        """Those that wait for a slot too."""
        both = [claim for slot in self.machine.slots.values() for claim in (slot.waiting, slot.claim)]
        return [claim for claim in both if claim is not NO_CLAIM]

    def advertise(self, now: int) -> None:
        """Send every slot's ad to the collector."""
        self.machine.advance(now)
        self.machine.advertise()

    def last_update(self, now: int) -> int:
        """When it last sent all its ads by the UPDATE_INTERVAL."""
        return self.machine.timers.last_update(now)

    def next_update(self, now: int) -> int:
        """When it next sends all its ads, whatever happens before."""
        return self.machine.timers.next_update(now)

    @property
    def started(self) -> int:
        return self.machine.started

    @property
    def is_up(self) -> bool:
        return bool(self.machine.roots)

    @property
    def is_draining(self) -> bool:
        return self.machine.drain is not None

    @property
    def attributes(self) -> Mapping[str, Expr]:
        """What `set_attributes` has been given."""
        return self.machine.given

    @property
    def job_keys(self) -> set[str]:
        """The attributes of a job that its policy reads."""
        return set().union(*(slot.slot_config.job_keys for slot in self.machine.roots))

    @property
    def next_wake(self) -> float:
        """The first tick of its timers at which anything can happen; infinity if there is none."""
        if self._shutdown and self.is_up:
            return min(self.machine.next_wake, self._shutdown.due(self.machine))
        return self.machine.next_wake

    def wake(self, now: int) -> None:
        self.machine.advance(now)
        if self._shutdown is None or self.machine.next_wake <= now:
            self._tick(now)
        if self._shutdown and self._shutdown.due(self.machine) <= now:
            self._end_itself(self._shutdown, now)

    def _end_itself(self, shutdown: Shutdown, now: int) -> None:
        """A graceful shutdown lets the jobs retire, as draining does."""
        machine = self.machine
        if (reason := shutdown.check(machine)) and not reason.is_fast:
            machine.drain = None
            self._drain(Drain(True, False, reason.knob, None), "graceful", causes.SHUT_DOWN)
        if (reason := shutdown.reason) and (reason.is_fast or not machine.claims):
            machine.warn(f"machines leave the pool by {reason.knob}", "self-shutdown", reason.knob)
            self.shut_down(now)
            self.outbox.departed.append(self.name)

    def _tick(self, now: int) -> None:
        machine = self.machine
        if machine.timers.extra <= now:
            machine.timers.extra = NEVER
            machine.advertise()
        drain, slots = machine.drain, machine.slots.values()
        if drain and drain.start is not None and not any(map(_is_awaited, slots)):
            machine.drain = evolve(drain, start=None)
            machine.reconfigure()
            machine.advertise()
        # Only a slot that has nothing else to do at this tick looks whether the machine may resume.
        may_resume = drain and drain.resume and machine.roots[-1].phase == states.DRAINED
        machine.poll()
        if may_resume and all(slot.phase == states.DRAINED for slot in slots):
            self.cancel_drain(now)

    def request_claim(self, slot_name: str, job: Subject | AdLike, client: Client, now: int) -> Claim | None:
        """None if refused. If the claim `is_preempting`, a `granted` or `closed` message follows in time."""
        self.machine.advance(now)
        job = _as_subject(job)
        slot = self.machine.slots.get(slot_name)
        if slot is None:
            raise InputError(f"{self.name} has no {slot_name}{did_you_mean(slot_name, self.machine.slots)}")
        if slot.family:
            return self._claim_part(slot, job, client)
        if slot.state == "Preempting":
            refusals.note(FailedCheck.PREEMPTING, slot, job)
            return None
        willing, rank, _ = slot.slot_config.internal_ad.ask(TERMS, slot, job, self.env)
        if not willing and not slot.parent:
            refusals.note(FailedCheck.REQUIREMENTS, slot, job)
            return None
        claim = Claim(slot, client, job, rank)
        return self._wait(slot, claim) if slot.is_claimed else self._grant(slot, claim)

    def _claim_part(self, parent: Slot, job: Subject, client: Client) -> Claim | None:
        """START must hold in the partitionable slot, and again in the new dynamic slot."""
        form, seen = parent.slot_config.internal_ad, job
        for requests, size in form.ask(self.settings.sizing.question, parent, job, self.env):
            seen = overlaid(job, requests)
            if form.holds(REQUIREMENTS, parent, seen, self.env):
                return self._carve(parent, size, seen, client)
        refusals.note_of_parent(parent, job, seen)
        return None

    def _carve(self, parent: Slot, size: Size, job: Subject, client: Client) -> Claim | None:
        machine = self.machine
        devices = self._choose_devices(parent, size, job.ad) if size.custom else ()
        if (
            devices is None
            or size.cpus > parent.cpus
            or size.memory > parent.memory
            or size.disk > parent.disk
        ):
            refusals.note(FailedCheck.RESOURCES, parent, job)
            return None
        slot = parent.carve(size, devices)
        machine.slots[slot.name] = slot
        machine.resize(parent)
        if machine.watches_siblings:
            slot.ad_age = machine.cross.refreshes
            machine.touch(slot)
            machine.cross.refresh()
        # Until a job starts, the claim has the rank of what is left (rank-unset-claim-reuse-dynamic).
        rank = parent.slot_config.internal_ad.ask(RANK, parent, job, self.env)
        if not slot.slot_config.internal_ad.ask(TERMS, slot, job, self.env).willing:
            refusals.note(FailedCheck.DYNAMIC_SLOT, slot, job)
        elif claim := self._grant(slot, Claim(slot, client, job, rank)):
            return claim
        machine.delete(slot)
        machine.touch(slot)
        return None

    def _choose_devices(self, parent: Slot, size: Size, job: Ad) -> Devices | None:
        chosen = []
        for resource, free, left, wanted in zip(
            self.settings.resources, parent.free_devices, parent.custom, size.custom, strict=True
        ):
            constraint = job.expr(f"require{resource.key}")
            chosen.append(
                tuple([each for each in free if wanted and each.suits(constraint, job, self.env)][:wanted])
            )
            if wanted > (len(chosen[-1]) if resource.devices else left):
                return None
        return tuple(chosen)

    def _grant(self, slot: Slot, claim: Claim) -> Claim | None:
        machine = self.machine
        slot.claim = claim
        if slot.slot_config.constants.get("IS_OWNER") is not False and machine.holds(slot, "IS_OWNER"):
            refusals.note(FailedCheck.OWNER, slot, claim.job)
            slot.claim = NO_CLAIM
            return None
        machine.begin_claim(slot, claim)
        machine.apply(slot, states.CLAIM if slot.phase else states.CARVED)
        if not claim.ended:
            machine.note_first_ad(slot)
        return claim

    def _wait(self, slot: Slot, claim: Claim) -> Claim | None:
        machine, earlier = self.machine, slot.waiting
        if claim.rank < slot.claim.rank or (earlier is not NO_CLAIM and claim.rank < earlier.rank):
            refusals.note(FailedCheck.RANK, slot, claim.job)
            return None
        if earlier is not NO_CLAIM:
            machine.close(earlier)
        slot.waiting, claim.is_preempting = claim, True
        machine.statistics.preempted(claim.rank > slot.claim.rank, self.env.now)
        machine.touch(slot)
        if rule := machine.next_rule(slot):
            machine.apply(slot, rule)
        return claim

    def leftovers(self, claim: Claim) -> LiveAd | None:
        """What remains of the partitionable slot that a new claim came from, if its schedd may have it."""
        parent = claim.slot.parent
        if parent is None or not self.settings.leftovers or parent.slot_config.consumes:
            return None
        return LiveAd(parent.slot_config.published_ad, parent)

    def offer(self, claim: Claim) -> LiveAd:
        """The claimed slot's ad, as the schedd knows it."""
        return LiveAd(claim.first_form, claim.slot)

    def preempt_dynamic_slots(self, names: Iterable[str], now: int) -> bool:
        """Kill several claims to make room for one larger job, unless one of them is still in retirement."""
        self.machine.advance(now)
        slots = [self.machine.slots[name] for name in names if name in self.machine.slots]
        if not all(guards.retirement_is_over(slot)[0] for slot in slots):
            return False
        for slot in slots:
            slot.lingers = slot.claim.job_start is not None
            self._end(slot, states.KILL, causes.OUTPRIORITISED)
        return True

    def activate(self, claim: Claim, job: Subject | AdLike, now: int) -> bool:
        """Start a job under an idle claim, if Requirements holds for this job too."""
        machine, slot = self.machine, claim.slot
        machine.advance(now)
        job = _as_subject(job)
        if slot.claim is not claim or slot.phase != states.IDLE:
            return False
        claim.job = _with_usage(job, {})
        claim.activations += 1
        if machine.watches_siblings:
            machine.touch(slot)
            machine.cross.refresh()
        willing, rank, claim.pledged_vacate_time = slot.slot_config.internal_ad.ask(
            TERMS, slot, job, self.env
        )
        if not willing:
            refusals.note(FailedCheck.REQUIREMENTS, slot, job)
            claim.job = NO_JOB
            machine.touch(slot)
            return False
        claim.rank, claim.job_start, claim.since, claim.running = rank, now, now, True
        claim.accepted_while_draining = machine.drain is not None
        machine.statistics.job_started(now)
        machine.apply(slot, states.ACTIVATE)
        return True

    def update_job(self, claim: Claim, usage: Attributes, now: int) -> None:
        """The starter reports what the job uses."""
        self.machine.advance(now)
        if claim.job_start is not None:
            claim.job = _with_usage(claim.job, usage)
            self.machine.touch(claim.slot)
            self.machine.leave_for_poll(claim.slot)

    def deactivate(self, claim: Claim, now: int, graceful: bool = True) -> None:
        """The schedd wants the job stopped. The slot stays Busy meanwhile, unless the claim is ending."""
        self.machine.advance(now)
        slot = claim.slot
        if claim.job_start is not None:
            grace = slot.vacate_time() if graceful else 0
            self.outbox.messages.append(StartdMessage("vacate", claim, causes.DEACTIVATED, grace))
            if slot.in_retirement() or guards.worklife_is_over(slot)[0]:
                self._end(slot, states.CLOSE, causes.DEACTIVATED)

    def job_exited(self, claim: Claim, now: int) -> None:
        machine, slot = self.machine, claim.slot
        machine.advance(now)
        if claim.job_start is None:
            return
        if self.settings.probes:
            machine.statistics.job_left(now - claim.job_start, now)
        claim.account(now, running=False)
        claim.job, claim.job_start, claim.cause = NO_JOB, None, None
        claim.may_unretire, claim.preempt_was_true = True, False
        claim.job_run_time = claim.job_suspend_time = claim.retirement = 0
        if slot.state == "Preempting":
            machine.apply(slot, machine.end_claim(slot))
        else:
            machine.apply(slot, states.RETIRED_EXIT if slot.phase == states.RETIRING else states.JOB_EXIT)

    def release(self, claim: Claim, now: int) -> None:
        """The schedd gives up a claim, or no longer waits for one."""
        machine, slot = self.machine, claim.slot
        machine.advance(now)
        if slot.claim is claim:
            self._end(slot, states.RELEASE, causes.RELEASED)
        elif slot.waiting is claim:
            slot.waiting = NO_CLAIM
            machine.close(claim)
            machine.touch(slot)
            machine.leave_for_poll(slot)

    def _end(self, slot: Slot, rule: states.Rule, cause: VacateReason) -> None:
        if slot.phase in states.EVENTS[rule]:
            slot.claim.cause = slot.claim.cause or cause
            self.machine.apply(slot, rule)

    def set_attributes(self, attributes: Mapping[str, object], now: int) -> None:
        """Every slot has these from now on, in place of any that the startd works out."""
        self.machine.advance(now)
        self.machine.set_attributes({name: _as_expr(value) for name, value in attributes.items()})

    def reconfigure(self, settings: Settings, now: int) -> None:
        """As `condor_reconfig`. Its claims go on, under the new policy."""
        if not settings.has_the_slots_of(self.settings):
            raise InputError(f"the new configuration gives {self.name} other slots, which needs a restart")
        self.machine.advance(now)
        self.settings = settings
        self.machine.take_settings(settings)

    def set_keyboard(self, idle_since: int | None, now: int) -> None:
        """When the owner last touched it; None while the owner types."""
        self.machine.advance(now)
        if self.settings.keyboard_slots == NEVER and not self.machine.roots[0].facts:
            knob = "SLOTS_CONNECTED_TO_KEYBOARD"
            message = f"the slots notice the keyboard here, but a real startd's do so only if {knob} is set"
            self.machine.warn(
                message, "not-set", knob, "set it to the number of slots, or use POLICY:Desktop"
            )
        self.machine.keyboard_idle = 0 if idle_since is None else since(idle_since)
        self.set_attributes({}, now)

    def drain(
        self,
        now: int,
        how: Literal["graceful", "quick", "fast"] = "graceful",
        resume: bool = False,
        start: Expr | ExprTree | None = None,
        reason: str = "by command",
    ) -> bool:
        """As `condor_drain`. False if the machine is draining already."""
        machine = self.machine
        machine.advance(now)
        if machine.drain:
            return False
        start = self.settings.draining_start if start is None else _as_expr(start)
        drain = Drain(how == "graceful", resume, reason, start if how == "graceful" else None)
        self._drain(drain, how, causes.DRAINED)
        return True

    def _drain(self, drain: Drain, how: str, cause: VacateReason) -> None:
        machine, now = self.machine, self.env.now
        machine.drain = drain
        machine.drain_started, machine.drains = now, machine.drains + 1
        machine.reconfigure()
        machine.advertise()
        for slot in list(machine.slots.values()):
            if not slot.is_claimed:
                if rule := machine.next_rule(slot):
                    machine.apply(slot, rule)
            elif how == "fast":
                self._end(slot, states.KILL, cause)
            else:
                retires = how == "graceful" and slot.phase != states.IDLE
                self._end(slot, states.RETIRE if retires else states.VACATE, cause)

    def cancel_drain(self, now: int) -> None:
        machine = self.machine
        machine.advance(now)
        if machine.drain is None or (self._shutdown and self._shutdown.reason):
            return
        machine.drain, machine.drain_stopped = None, now
        machine.reconfigure()
        machine.advertise()
        for slot in list(machine.slots.values()):
            slot.claim.accepted_while_draining = False
            if rule := machine.next_rule(slot):
                machine.apply(slot, rule)

    def shut_down(self, now: int) -> None:
        """Every job is killed and every slot goes. No `job_exited` need follow."""
        machine = self.machine
        machine.advance(now)
        for slot in reversed(list(machine.slots.values())):
            if slot.claim.job_start is not None:
                self.outbox.messages.append(StartdMessage("kill", slot.claim, causes.SHUT_DOWN))
                slot.claim.job_start = None
            for claim in (slot.claim, slot.waiting):
                if claim is not NO_CLAIM:
                    machine.close(claim)
            slot.claim = slot.waiting = NO_CLAIM
            machine.apply(slot, states.SHUT_DOWN)
        machine.due, machine.next_wake, machine.roots = NEVER, NEVER, []


def _as_subject(job: Subject | AdLike) -> Subject:
    """A schedd's job has a signature, by which answers are remembered. Any other ad is judged afresh."""
    return job if hasattr(job, "signature") else SignedJob(inner_ad(job))  # type: ignore[return-value]


def _as_expr(value: object) -> Expr:
    """A value as a ClassAd takes it, or one of our own expressions."""
    return cast(Expr, value) if isinstance(value, Node) or type(value) in LITERAL_TYPES else to_expr(value)


def _with_usage(job: Subject, usage: Attributes) -> SignedJob:
    """The startd's own copy."""
    ad = job.ad
    return SignedJob(Ad(ad.attrs | usage, ad.base, ad.names), job.signature)


def _is_awaited(slot: Slot) -> bool:
    return slot.is_claimed and not slot.claim.accepted_while_draining
