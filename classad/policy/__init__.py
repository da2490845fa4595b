"""The policy library, for programs that embed ClassAd policy. docs/library.md describes it."""

from classad.policy.collection import AdCollection
from classad.policy.configuration import Policies, load_policies
from classad.policy.expression import Dependencies, Policy, constraint

__all__ = ["AdCollection", "Dependencies", "Policies", "Policy", "constraint", "load_policies"]
