"""The negotiator as a long-lived object, whose cost in each cycle follows what has changed."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from classad.ad import Ad
from classad.config import Config, load_config
from classad.evaluate import Env
from classad.syntax.nodes import Node, unwrap
from matchmaker.accounting.accountant import Accountant
from matchmaker.accounting.limits import ConcurrencyLimits
from matchmaker.negotiator import offered
from matchmaker.negotiator.candidates import Candidates
from matchmaker.negotiator.cycle import Cycle
from matchmaker.negotiator.plan import Plan
from matchmaker.negotiator.queues import RequestQueue, Stop
from matchmaker.negotiator.reasons import explained
from matchmaker.negotiator.settings import NegotiatorSettings
from matchmaker.negotiator.slots import Slots, name_of
from matchmaker.snapshot import Snapshot, dump_time, inner_ads
from schedd.autocluster import Submitter
from schedd.dumps import submitters_of

if TYPE_CHECKING:
    from classad.api.classad2 import AdLike


class Negotiator:
    """Tell it which slots changed, and then run a cycle on the idle jobs.

        negotiator = Negotiator(config, Accountant(config, now))
        negotiator.update(slot_ad)
        table = AutoclusterTable(negotiator.significant)  # again whenever `significant` differs
        waiting = Submitter("ada@example.org", "ap1", [ResourceRequest(table.of(job_ad), 100)])
        plan = negotiator.cycle(now, [waiting])

    Changes are noted at once and take effect at the next cycle, where the accountant learns of them.
    A match changes no slot here: the slot is offered again unless its ad has been updated by then.
    A cycle may be left out if nothing changed, no job is idle, the one before made no match, and the
    negotiator is not `reads_clock`. Without `shortcuts`, every request gets its match list.
    """

    def __init__(
        self, config: Config, accountant: Accountant, seed: int | str = 0, shortcuts: bool = True
    ) -> None:
        config, self._shortcuts = config.view("NEGOTIATOR"), shortcuts
        self._settings = NegotiatorSettings.of(config)
        self._slots = Slots(
            self._settings,
            accountant,
            ConcurrencyLimits(config),
            Env(accountant.now, seed, user_maps=config.user_maps),
        )
        self._candidates = Candidates(self._slots)
        self._latest: Collection[RequestQueue] = ()
        constraints = (self._settings.slot_constraint, self._settings.poolsize_constraint)
        self.is_constrained = any(expr is not True for expr in constraints)  # in which slots count

    def update(self, slot: Ad) -> None:
        """A new slot, or a new ad for the one of that Name. The ad must not change afterwards."""
        self._slots.pending[name_of(slot, self._slots.env)] = slot

    def remove(self, name: str) -> None:
        """The slot has gone. An unknown name is ignored."""
        self._slots.pending[name] = None

    @property
    def slot_keys(self) -> frozenset[str] | None:
        """The attributes that it reads of slots, whatever the jobs. None if it could be any.

        Besides these, it needs to know whether RetirementTimeRemaining is above 0.
        """
        return offered.slot_keys(self._settings)

    def further_keys(self, slot: Ad, resources: Iterable[str]) -> list[str]:
        """What it also reads of a slot with these fixed attributes and these resources, such as `gpus`."""
        return offered.further_keys(self._settings, slot, resources)

    def needs_claimed_ads(self, slot: Ad) -> bool:
        """Whether it needs the ads of claimed slots that have this one's Rank, or `occupy` will do."""
        settings = self._settings
        if self.is_constrained or settings.discount_suspended or settings.force_slot_weight:
            return True
        by_priority = unwrap(settings.preemption_requirements) is not False
        return settings.preemption and (by_priority or isinstance(unwrap(slot.expr("rank") or 0), Node))

    @property
    def reads_clock(self) -> bool:
        """Whether time alone may change which slots count."""
        return self.is_constrained and bool(self._slots.reads_clock)

    def occupy(self, name: str, submitter: str, weight: float, limits: str = "") -> None:
        """In place of `update` for a claimed slot: who is charged, its SlotWeight, its ConcurrencyLimits."""
        self._slots.pending[name] = self._slots.without_ad(submitter, weight, limits)

    def expect(self, slot_keys: Iterable[str]) -> None:
        """Jobs read these attributes of slots, so what those read of a job is significant too.

        A cycle notes this of its own requests, but by then their jobs have been grouped.
        """
        self._candidates.significant.expect(frozenset(slot_keys))

    @property
    def significant(self) -> frozenset[str]:
        """The keys of the job attributes that the slots and the configuration read. It only grows."""
        self._candidates.significant.update()
        return self._candidates.significant.keys

    def latest_stops(self) -> dict[tuple[str, str], Sequence[Stop]]:
        """Where the last cycle gave up on jobs, by schedd and submitter. It may skip those with no hope."""
        return {(each.submitter.schedd, each.submitter.name): each.stops for each in self._latest}

    def cycle(self, now: int, submitters: Sequence[Submitter], explain: bool = False) -> Plan:
        """Nothing passed in is changed. With `explain` the plan has its reasons, shares and quotas."""
        slots = self._slots
        slots.begin_cycle(now)
        if explain or any(map(attrgetter("requests"), submitters)):
            self._candidates.begin_cycle(self._shortcuts and not explain)
        usage = (
            {name: account.usage for name, account in slots.accountant.accounts.items()} if explain else {}
        )
        cycle = Cycle(self._candidates, submitters, explain)
        cycle.run()
        self._latest = cycle.asking
        plan = explained(cycle, usage) if explain else Plan(now, cycle.matches, cycle.pool_weight)
        slots.end_cycle()
        return plan


def negotiate(snapshot: Snapshot) -> Plan:
    """One cycle, explained. The priorities are used as they are, and usage is what the slots say."""
    config, now = snapshot.config, snapshot.now
    accountant = Accountant(config, now, snapshot.userprio)
    negotiator = Negotiator(config, accountant)
    for slot in snapshot.slots:
        negotiator.update(slot)
    significant = None
    while significant != negotiator.significant:  # nearly always once
        significant = negotiator.significant
        submitters = submitters_of(snapshot.jobs, significant, config, Env(now), snapshot.slots)
        for read in {
            request.autocluster.slot_keys for submitter in submitters for request in submitter.requests
        }:
            negotiator.expect(read)
    return negotiator.cycle(now, submitters, explain=True)


def negotiate_ads(
    slots: Iterable[AdLike],
    jobs: Iterable[AdLike],
    userprio: Iterable[AdLike] = (),
    config: Config | None = None,
    now: int | None = None,
) -> Plan:
    """`negotiate` for ads in memory. By default with HTCondor's own settings, at the ads' own time."""
    dumps = [inner_ads(ads) for ads in (slots, jobs, userprio)]
    if now is None:
        now = dump_time(*dumps) or int(time.time())
    return negotiate(Snapshot(config or load_config([]), now, dumps[0], dumps[1], dumps[2]))
