"""The policy library, for programs that embed ClassAd policy. docs/library.md describes it."""

from classad.policy.configuration import Policies, load_policies
from classad.policy.expression import Dependencies, Policy, constraint

__all__ = ["Dependencies", "Policies", "Policy", "constraint", "load_policies"]
