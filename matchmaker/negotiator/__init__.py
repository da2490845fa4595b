"""One negotiation cycle: from slots, jobs and priorities to a plan (manual: "Negotiation")."""

from matchmaker.negotiator.negotiator import Negotiator
from matchmaker.negotiator.plan import Match, Plan, Preemption, Quota, Reason, Share, SlotCounts, Waiting

__all__ = ["Match", "Negotiator", "Plan", "Preemption", "Quota", "Reason", "Share", "SlotCounts", "Waiting"]
