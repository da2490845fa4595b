"""A job as the negotiator matches it: what the schedd sends, flattened, with figures about its submitter."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from classad.ad import Ad, Attributes
from classad.evaluate import attribute
from classad.references import reads_through
from classad.syntax.nodes import Node
from classad.values import as_str
from matchmaker.accounting.quotas import Group
from matchmaker.negotiator.flattening import flattened, is_affected
from matchmaker.negotiator.significant import SignificantAttributes
from matchmaker.negotiator.slots import Slots
from matchmaker.negotiator.submitter_attributes import SUPPLIED
from schedd.autocluster import SIZE_KEYS, Autocluster, AutoclusterFamily


class RequestAds:
    def __init__(self, slots: Slots, significant: SignificantAttributes) -> None:
        self._slots, self._significant = slots, significant
        self._ads: dict[Autocluster, Ad] = {}  # of this cycle
        self._flattened = WeakKeyDictionary[AutoclusterFamily, bool]()
        self._sizes = WeakKeyDictionary[Autocluster, Attributes]()

    def begin_cycle(self) -> None:
        self._ads.clear()

    def plain(self, autocluster: Autocluster) -> Ad:
        """The same for every submitter."""
        ad = self._ads.get(autocluster)
        if ad is None:
            ad = autocluster.family.as_sent(autocluster.ad)
            # A consumption policy changes what a job requests, so HTCondor leaves the job as it is then.
            if self.is_flattened(autocluster.family) and not self._slots.by_assets():
                ad = flattened(ad, self._slots.env)
            self._ads[autocluster] = ad
        return ad

    def is_flattened(self, family: AutoclusterFamily) -> bool:
        """If so, its members' Requirements may differ, from each other and from cycle to cycle."""
        if (known := self._flattened.get(family)) is None:
            exprs = map(family.ad.expr, family.keys)
            known = self._flattened[family] = any(
                is_affected(each) for each in exprs if isinstance(each, Node)
            )
        return known

    def is_steady(self, family: AutoclusterFamily) -> bool:
        """Whether `to_match` gives each of its members an equal ad, for any submitter and in any cycle."""
        return not (self.is_flattened(family) or self._significant.figures(family))

    def to_match(self, autocluster: Autocluster, submitter: str, group: Group | None) -> Ad:
        """`group` is the one whose turn it is."""
        keys = self._significant.figures(autocluster.family)
        return self._slots.submitters.request(self.plain(autocluster), keys, submitter, group)

    def with_sizes_worked_out(self, autocluster: Autocluster, job: Ad) -> Ad:
        """For judging slots one by one: the default RequestDisk is a formula, and both sides read it."""
        if (sizes := self._sizes.get(autocluster)) is None:
            sizes = self._sizes[autocluster] = {}
            for key in SIZE_KEYS:
                if isinstance(expr := job.expr(key), Node) and _follows_from(expr, self.plain(autocluster)):
                    value = attribute(job, key, None, self._slots.env)
                    if type(value) is int or type(value) is float:
                        sizes[key] = value
        return Ad(job.attrs | sizes, job.base, job.names) if sizes else job

    def to_preempt(self, job: Ad, submitter: str, group: Group | None) -> Ad:
        """With the figures that preemption reads too."""
        return self._slots.submitters.request(job, self._significant.figures_to_preempt, submitter, group)

    def fixed_limits(self, job: Ad) -> str:
        """The job's ConcurrencyLimits, unless they depend on the slot."""
        return as_str(attribute(job, "concurrencylimits", None, self._slots.env))


def _follows_from(expr: Node, job: Ad) -> bool:
    """Whether it is the same for every slot and submitter, and at any time."""
    found = reads_through([expr], job)
    return not (found.target or found.clock or found.random or found.unknown or found.my & SUPPLIED)
