"""One negotiation cycle: from slots, jobs and priorities to a plan (manual: "Negotiation")."""

from matchmaker.negotiator.negotiator import Negotiator, negotiate, negotiate_ads
from matchmaker.negotiator.plan import Match, Plan, Preemption, Quota, Reason, Share, SlotCounts, Waiting

__all__ = [
    "Match",
    "Negotiator",
    "Plan",
    "Preemption",
    "Quota",
    "Reason",
    "Share",
    "SlotCounts",
    "Waiting",
    "negotiate",
    "negotiate_ads",
]
