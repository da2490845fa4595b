"""Will this change break anything? What changes, lint's findings, and both sides played forward."""

from matchmaker.whatif.check.checking import CheckResult, check
from matchmaker.whatif.check.harm import Harm

__all__ = ["CheckResult", "Harm", "check"]
