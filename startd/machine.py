"""The slots of one machine, and the carrying out of the transitions in `states.py`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Final

from attrs import frozen

from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.syntax.printer import unparse_old
from classad.values import NUMBER_TYPES, Value, as_int, as_str, fold, is_true
from classad.vocabulary import STARTD_HELD_JOB, VacateReason
from startd import claim as causes
from startd import publish, states
from startd.claim import NO_CLAIM, Claim
from startd.claim_checks import START
from startd.crossslot import CrossSlot
from startd.history import History
from startd.messages import StartdMessage, StartdOutbox
from startd.resources import published_devices
from startd.settings import POLICY, Settings
from startd.slot import NEVER, Family, Slot
from startd.states import Rule
from startd.statistics import Statistics, since
from startd.timers import Timers

_MAX_STEPS: Final = 100  # of one slot at one instant
_DECISIVE: Final = frozenset(map(fold, (*POLICY, "Requirements", "SlotWeight", "WithinResourceLimits")))


@frozen
class Drain:
    graceful: bool
    resume: bool
    reason: str
    start: Expr | None  # the START of jobs that may fill in meanwhile


class Machine:
    # With more than 30 attributes in a dictionary, Python looks up each attribute and method the slow way.
    __slots__ = (
        "_set_since", "claims", "clock_day", "clock_min", "coupled", "cross", "drain", "drain_started",
        "drain_stopped", "drains", "due", "env", "facts", "given", "history", "keyboard_idle", "name",
        "names", "next_wake", "no_keyboard_idle", "outbox", "poll_all", "reconfigurations", "roots",
        "settings", "shortcuts", "slots", "slots_due", "started", "statistics", "timers",
        "watches_siblings",
    )  # fmt: skip

    def __init__(
        self, name: str, settings: Settings, env: Env, outbox: StartdOutbox, shortcuts: bool
    ) -> None:
        self.name, self.settings, self.env, self.outbox = name, settings, env, outbox
        self.shortcuts = shortcuts
        self.started = now = env.now
        offset = datetime.fromtimestamp(now, env.zone).utcoffset()
        local = f"(time() + {int(offset.total_seconds()) if offset else 0})"
        self.clock_min, self.clock_day = parse(f"{local} % 86400 / 60"), parse(f"({local} / 86400 + 4) % 7")
        self.keyboard_idle = self.no_keyboard_idle = since(now - settings.idle_at_start)
        self.timers = Timers(
            settings.update_interval,
            settings.polling_interval,
            now + settings.update_offset - settings.update_interval,
        )
        self.history = History(now, settings.update_interval)
        self.statistics = Statistics(now)
        self.names = published_devices(settings.resources)  # the spellings that no other machine need have
        self.cross = CrossSlot(self)
        self.given: dict[str, Expr] = {}
        self.facts = SimpleNamespace()  # the numbers and strings among those, by key
        self._set_since = frozenset[str]()  # the keys of those that were set after it started
        self.drain: Drain | None = None
        self.drain_started: int | None = None
        self.drain_stopped: int | None = None
        self.claims = self.drains = self.reconfigurations = 0
        self.due = NEVER if shortcuts else 0  # no poll before this can change anything
        self.slots_due = NEVER  # no slot is due sooner
        self.next_wake = NEVER  # the first tick from then on
        self.poll_all = False  # whether the next poll must look at every slot
        self.coupled = self.watches_siblings = False
        self.slots: dict[str, Slot] = {}
        self.roots: list[Slot] = []  # all but the dynamic ones
        for plan, slot_config in zip(settings.layout.slots, settings.slot_configs, strict=True):
            cpus, memory, disk, custom = plan.size._replace(cpus=0, memory=0) if plan.broken else plan.size
            slot = Slot(
                self, slot_config, plan.label, f"{plan.label}@{name}", plan.number, plan.size,
                cpus, memory, disk, custom, plan.devices, plan.devices, now, now,
                family=Family(now) if plan.partitionable else None, facts=plan.facts,
            )  # fmt: skip
            self.slots[slot.name] = slot
            self.roots.append(slot)
        self._choose_slot_configs()
        self.advance(now)
        for slot in self.roots:
            self.apply(slot, states.BORN)
        self.refresh_siblings()
        self._set_alarm()

    def advance(self, now: int) -> None:
        """Before anything changes."""
        if now != self.outbox.second:
            self.outbox.move_to(now)
        self.env.now = now

    def warn(self, message: str, code: str, knob: str, fix: str = "") -> None:
        self.outbox.warnings.append(
            Diagnostic(message, self.settings.config.location(knob), "warning", code, fix)
        )

    def _choose_slot_configs(self) -> None:
        """Give every slot the attributes set from outside, and those of draining."""
        facts = {name: expr for name, expr in self.given.items() if self._is_fact(name, expr)}
        given = {name: expr for name, expr in self.given.items() if name not in facts}
        if facts:
            self.facts = SimpleNamespace(**{fold(name): expr for name, expr in facts.items()})
        if self.drain:
            given = given | (
                {"Requirements": False} if self.drain.start is None else {"Start": self.drain.start}
            )
        for slot, slot_config in zip(self.roots, self.settings.slot_configs, strict=True):
            slot.slot_config = slot_config.with_attributes(given, facts)
            for child in slot.children():
                child.slot_config = slot.slot_config.child
        self.watches_siblings = any(slot.slot_config.reads_cross_slot for slot in self.roots)
        self.coupled = self.drain is not None or any(slot.slot_config.coupled for slot in self.roots)

    def _is_fact(self, name: str, expr: Expr) -> bool:
        """Whether machines may share a SlotConfig though they differ in this, as pilots do in their end."""
        key = fold(name)
        is_decisive = key in _DECISIVE or key in self.settings.latches or key.startswith("consumption")
        return type(expr) in (int, float, str) and key.isidentifier() and not is_decisive

    def reconfigure(self) -> None:
        self.reconfigurations += 1
        self._choose_slot_configs()
        for slot in self.slots.values():
            self._note(slot)
        self.stir()

    def advertise(self) -> None:
        """Send every slot's ad."""
        for slot in self.slots.values():
            slot.sent = self.env.now
            self.touch(slot)

    def set_attributes(self, attributes: Mapping[str, Expr]) -> None:
        """As a reconfiguration does, this also wipes what was left of other slots' attributes.

        The new ads reach the negotiator only with the update of the next second (users-share-partitionable).
        """
        replaced = {name.lower() for name in attributes}
        self.given = {name: expr for name, expr in self.given.items() if name.lower() not in replaced}
        self.given |= attributes
        if self.env.now > self.started:
            self._set_since |= replaced
        self.reconfigure()
        for slot in self.slots.values():
            slot.ad_age, slot.sent = self.cross.refreshes, self.env.now
        self.refresh_siblings()
        if self.started == self.env.now:
            self.advertise()
        self.timers.reconfigure(self.env.now)
        self._set_alarm()

    def take_settings(self, settings: Settings) -> None:
        """With the same slots as before."""
        self.settings, self.env.user_maps = settings, settings.config.user_maps
        self.timers.update_interval, self.timers.polling_interval = (
            settings.update_interval,
            settings.polling_interval,
        )
        self.history.span = max(self.history.span, settings.update_interval)
        self.cross = CrossSlot(self)
        for slot, plan in zip(self.roots, settings.layout.slots, strict=True):
            slot.facts = plan.facts
        self.set_attributes({})

    def passing_keys(self) -> frozenset[str]:
        """The attributes that were set from outside and may well be set again."""
        return self._set_since | {"requirements", "start"} if self.drain else self._set_since

    def stir(self) -> None:
        self.poll_all = True
        self._fall_due(self.env.now + 1)

    def _note(self, slot: Slot) -> None:
        history = self.history
        if not history.changed:
            history.latest = self.env.now
            self.outbox.changing.append(self)
        history.changed[slot], slot.changed = slot.image, history.latest
        if self.settings.slot_attrs:
            self.cross.note(slot)

    def touch(self, slot: Slot) -> None:
        """The slot's ad has changed, whether or not it is sent."""
        self._note(slot)
        self.outbox.touched[slot] = None
        if self.coupled:
            self.stir()
        elif self.watches_siblings:
            self._fall_due(self.env.now + 1)

    def resize(self, parent: Slot) -> None:
        """A partitionable slot has gained or lost a dynamic slot."""
        parent.sent = self.env.now
        self.touch(parent)
        if parent.slot_config.polls_unclaimed:
            self._due_next(parent)

    def _due_next(self, slot: Slot) -> None:
        slot.due = self.slots_due = self.env.now
        self._fall_due(slot.due)

    def _fall_due(self, due: float) -> None:
        if due < self.due:
            self.due = due
            self._set_alarm()

    def _set_alarm(self) -> None:
        """A tick of this very second that has not yet been taken stays."""
        now, timers = self.env.now, self.timers
        if self.next_wake > now:
            tick = NEVER if self.due == NEVER else timers.first_tick(max(int(self.due), now + 1))
            self.next_wake = min(tick, timers.extra)

    def refresh_siblings(self) -> bool:
        """Cross-slot attributes are kept up inside only if some policy reads them."""
        return self.watches_siblings and self.cross.refresh()

    def drain_time_left(self) -> int:
        """Until the last job that draining waits for has had its retirement."""
        if not (self.drain and self.drain.graceful):
            return 0
        claims = [slot.claim for slot in self.slots.values() if not slot.claim.accepted_while_draining]
        return max((claim.retirement_left(self.env.now) for claim in claims), default=0)

    def poll(self) -> None:
        """One tick of either timer."""
        now, cross = self.env.now, self.cross
        everything, self.poll_all = self.poll_all or self.drain is not None or not self.shortcuts, False
        if (everything or cross.unseen or cross.due <= now) and self.refresh_siblings() and self.coupled:
            self.stir()
        if everything or self.poll_all or self.slots_due <= now:
            for slot in list(self.slots.values()):
                if (everything or self.poll_all or slot.due <= now) and (rule := self.next_rule(slot)):
                    self.apply(slot, rule)
            self.slots_due = min([slot.due for slot in self.slots.values()])
        if not self.claims:
            self.timers.polls_until = min(self.timers.polls_until, now)
        if self.poll_all or (self.watches_siblings and cross.unseen):
            self.due = now + 1
        elif self.shortcuts:
            self.due = min(cross.due, self.slots_due)
        self.due, self.next_wake = self.due if self.shortcuts else 0, NEVER
        self._set_alarm()

    def next_rule(self, slot: Slot) -> Rule | None:
        """The first rule that applies now. If none does, the slot is due when one first might."""
        slot_config = slot.slot_config
        due = self._latch(slot) if self.settings.latches else NEVER
        if slot.claim.job_start is not None and (slot_config.retires or slot.claim.retirement):
            due = min(due, self._promise_retirement(slot))
        for rule in slot_config.rules[slot.phase]:
            if rule.when:
                holds, until = rule.when(slot)
                if until < due:
                    due = until
                if not holds:
                    continue
            for policy, wanted in slot_config.undecided[rule]:
                value, until = self.ask(slot, policy)
                if until < due:
                    due = until
                if is_true(value) != wanted:
                    break
            else:
                slot.due = NEVER
                return rule
        slot.due = due
        if due < self.slots_due:
            self.slots_due = due
        if due < self.due:
            self._fall_due(due)
        return None

    def ask(self, slot: Slot, policy: str) -> tuple[Value, float]:
        """As `Slot.ask`, for a value that is acted on: it warns if a stale attribute decides it."""
        answer = slot.ask(policy)
        if self.cross.stale:
            self.cross.check(slot, policy, answer[0])
        return answer

    def holds(self, slot: Slot, policy: str) -> bool:
        return is_true(self.ask(slot, policy)[0])

    def _promise_retirement(self, slot: Slot) -> float:
        """Returns when the promise can next change."""
        retirement, until = slot.promised_retirement()
        if retirement != slot.claim.retirement:
            slot.claim.retirement = retirement
            self.touch(slot)
        return until

    def _latch(self, slot: Slot) -> float:
        """STARTD_LATCH_EXPRS: note when each of these values last changed. Returns when one next can."""
        due = NEVER
        for name in self.settings.latches.values():
            (value, until), latches = self.ask(slot, name), slot.latches or {}
            due = min(due, until)
            number = as_int(value) if type(value) in NUMBER_TYPES else None
            if number != latches.get(name, (None,))[0]:
                slot.latches = {**latches, name: (number, self.env.now)}
                self.touch(slot)
        return due

    def leave_for_poll(self, slot: Slot) -> None:
        """Outside Idle and Retiring, a rule that applies waits for the next poll."""
        if self.next_rule(slot):
            self._due_next(slot)

    def apply(self, slot: Slot, first: Rule) -> None:
        """Take a slot through a transition and all that follows from it at once."""
        rule: Rule | None = first
        steps = _MAX_STEPS
        while rule is not None and (steps := steps - 1):
            if slot.claim.job_start is not None and rule is not states.ACTIVATE:
                rule = self._interrupt(slot, rule)
            if rule.to != slot.phase:
                self.move(slot, rule)
            if rule is states.HAND_OVER:
                self.note_first_ad(slot)
            rule = _ON_ENTRY[slot.phase](self, slot)
        if rule is None:
            self.touch(slot)
            return
        place = self.settings.config.location("IS_OWNER")
        raise InputError(f"{slot.name} changes state for ever at one instant: IS_OWNER undoes itself", place)

    def move(self, slot: Slot, rule: Rule) -> None:
        path, phase, state, slot.activity = slot.slot_config.routes[rule]
        now = self.env.now
        if now != slot.entered_activity:
            slot.times = {
                **slot.times,
                slot.phase: slot.times.get(slot.phase, 0) + now - slot.entered_activity,
            }
            slot.entered_activity = now
        if state != slot.state or len(path) > 1:
            slot.entered_state = now
        slot.phase, slot.state, slot.sent = phase, state, now
        self.outbox.note_steps(slot, path, now)

    def _interrupt(self, slot: Slot, rule: Rule) -> Rule:
        """What a transition means for the job that runs in the slot."""
        claim = slot.claim
        if rule is states.PREEMPT or rule is states.PREEMPT_SUSPENDED:
            claim.preempt_was_true, claim.may_unretire = True, False
            claim.cause = causes.PREEMPTED
        elif rule is states.RETIREMENT_OVER:
            if claim.preempt_was_true and not self.holds(slot, "WANT_VACATE"):
                rule = states.NO_VACATE
            claim.preempt_was_true = claim.preempt_was_true or self.holds(slot, "PREEMPT")
        elif rule.to == states.BUSY:
            claim.cause = None
        elif rule.to == states.RETIRING and claim.cause is None and slot.has_preempting_claim():
            claim.cause = causes.OUTRANKED if slot.waiting.rank > claim.rank else causes.OUTPRIORITISED
        if claim.suspended:
            claim.account(self.env.now, running=True)
            self.outbox.messages.append(StartdMessage("continue", claim))
        return rule

    def _suspend(self, slot: Slot) -> None:
        slot.claim.account(self.env.now, running=False, suspended=True)
        self.outbox.messages.append(StartdMessage("suspend", slot.claim))
        self.leave_for_poll(slot)

    def _preempt(self, slot: Slot) -> Rule | None:
        claim = slot.claim
        if claim.job_start is None:
            return self.end_claim(slot)
        claim.account(self.env.now, running=False)
        cause, grace = self._cause(slot), slot.vacate_time()
        is_gentle = slot.phase == states.VACATING
        self.outbox.messages.append(StartdMessage("vacate" if is_gentle else "kill", claim, cause, grace))
        self.leave_for_poll(slot)
        return None

    def _cause(self, slot: Slot) -> VacateReason:
        claim = slot.claim
        if claim.preempt_was_true and self.holds(slot, "WANT_HOLD"):
            policy = unparse_old(slot.slot_config.internal_ad.base.expr("want_hold") or False)
            reason = as_str(slot.ask("WANT_HOLD_REASON")[0]) or (
                "The startd put this job on hold. "
                f"(At preemption time, WANT_HOLD evaluated to true: WANT_HOLD = {policy})"
            )
            return VacateReason(reason, STARTD_HELD_JOB, as_int(slot.ask("WANT_HOLD_SUBCODE")[0]))
        # A better claim that finds retirement over gives no reason (state-preemption-vacate-code).
        return claim.cause or (causes.DRAINED if self.drain else causes.UNEXPLAINED)

    def begin_claim(self, slot: Slot, claim: Claim) -> None:
        slot.claim, claim.began = claim, self.env.now
        self.claims += 1
        if self.claims == 1:
            self.timers.start_polling(self.env.now)
            self._set_alarm()

    def note_first_ad(self, slot: Slot) -> None:
        claim, slot_config = slot.claim, slot.slot_config
        claim.first_form, claim.first_rank, claim.first_facts = slot_config.recalled, claim.rank, self.facts
        if keys := slot_config.recalled_keys:
            attrs = publish.with_numbers(slot, slot_config.internal_ad.ad(slot, keys)).attrs
            claim.first_attrs = attrs

    def close(self, claim: Claim) -> None:
        claim.ended = True
        self.outbox.messages.append(StartdMessage("closed", claim))

    def end_claim(self, slot: Slot) -> Rule:
        """A preempting claim takes over, unless START has turned false for it."""
        waiting = slot.waiting
        self.close(slot.claim)
        self.claims -= 1
        if not self.claims:
            self.timers.stop_polling(self.env.now)
            self._set_alarm()
        slot.claim = slot.waiting = NO_CLAIM
        slot.ad_age = self.cross.refreshes
        if waiting is NO_CLAIM:
            return states.CLAIM_END
        if slot.slot_config.internal_ad.ask(START, slot, waiting.job, self.env) is False:
            self.close(waiting)
            return states.CLAIM_END
        self.begin_claim(slot, waiting)
        self.outbox.messages.append(StartdMessage("granted", waiting))
        return states.HAND_OVER

    def delete(self, slot: Slot) -> None:
        del self.slots[slot.name]
        if slot.parent:
            slot.parent.absorb(slot)
            self.resize(slot.parent)


_ON_ENTRY: Final[dict[str, Callable[[Machine, Slot], Rule | None]]] = {
    **dict.fromkeys(states.POLICY, Machine.next_rule),
    states.BUSY: Machine.leave_for_poll,
    states.SUSPENDED: Machine._suspend,
    states.VACATING: Machine._preempt,
    states.KILLING: Machine._preempt,
    states.ABSENT: Machine.delete,
}
