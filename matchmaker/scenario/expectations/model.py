"""What a scenario expects of its run."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, Final

from attrs import asdict, frozen

from classad.diagnostics import did_you_mean
from classad.syntax.nodes import Expr
from classad.syntax.printer import unparse
from matchmaker.output.units import Seconds
from matchmaker.scenario.values import KeyProblem, Name, expression

# Each subject, and the other keys that it takes.
SUBJECTS: Final = {
    "job": ("that", "count", "at"),
    "jobs": ("that", "count", "at"),
    "slots": ("that", "count", "at"),
    "summary": (),
    "warning": ("count",),
}
# What a run can warn of. A misspelt code would never be given, so expecting its absence would always hold.
WARNING_CODES: Final = (
    *("dag-empty", "dag-failed", "dag-rescue"),
    *("fits-no-machine", "self-shutdown", "stray-text", "secret-kept"),
    *("claim-refused", "draining", "memory-limit", "no-such-job", "quota-overrun", "stale-cross-slot"),
    *("after-the-end", "layout-does-not-fit", "universe-not-modelled", "unmodelled", "no-effect"),
    *("bad-rule", "not-set", "submit-requirement", "blank-item", "missing-unit", "nice-user-ignored"),
    *("no-match", "one-cluster", "queue-zero", "requirements-overridden", "short-lease", "unused-command"),
    *("comment-in-continuation", "inherited-arguments", "missing-equals", "missing-folder"),
    *("warning-statement", "misspelt", "black-hole", "hold-loop", "restart-loop"),
    *("defrag-idle", "assumed-policy", "assumed-run-time", "assumed-state", "left-out"),
)


@frozen
class ExpectedCondition:
    expr: Expr
    text: str  # as written


@frozen
class HowMany:
    least: int | None  # None for all
    most: float = math.inf

    def __str__(self) -> str:
        if self.least is None:
            return "all"
        if self.least == self.most:
            return f"{self.least:,}" if self.least else "none"
        if self.most == math.inf:
            return f"at least {self.least:,}"
        return f"{self.least:,} to {self.most:,}" if self.least else f"at most {self.most:,}"


@frozen
class Expect:
    name: str = ""
    at: Seconds | None = None  # None is the end
    job: str | None = None
    jobs: ExpectedCondition | None = None
    slots: ExpectedCondition | None = None
    summary: ExpectedCondition | None = None
    warning: Name | None = None
    that: ExpectedCondition | None = None
    count: HowMany | None = None

    def __attrs_post_init__(self) -> None:
        given = [key for key, value in asdict(self, recurse=False).items() if value is not None]
        subject = next((key for key in given if key in SUBJECTS), None)
        if subject is None:
            raise KeyProblem("", f"it needs one of the keys {', '.join(SUBJECTS)}")
        for key in given:
            if key not in ("name", subject, *SUBJECTS[subject]):
                raise KeyProblem(key, f"an expectation of {subject} takes no {key}")
        if "that" in SUBJECTS[subject] and self.that is None:
            raise KeyProblem(subject, f"{subject} only selects; the key that says what must be true")
        if self.job is not None and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", self.job):
            raise KeyProblem("job", 'job must be such as "12.0", or "12" for a whole cluster')
        if self.warning is not None and self.count is not None:
            self._check_warning(self.warning, self.count)

    @staticmethod
    def _check_warning(code: str, count: HowMany) -> None:
        if count.least is None:
            raise KeyProblem("count", "a warning's count cannot be all")
        if count.least == 0 and code not in WARNING_CODES:
            raise KeyProblem("warning", f"no run warns of {code}{did_you_mean(code, WARNING_CODES)}")


def _condition(given: object) -> ExpectedCondition:
    if not isinstance(given, str | bool):
        raise ValueError("a ClassAd expression as text, or true")
    return ExpectedCondition(
        expression(given), " ".join(given.split()) if isinstance(given, str) else unparse(given)
    )


def _how_many(given: Any) -> HowMany:
    if given == "all":
        return HowMany(None)
    number = 0 if given == "none" else given
    bounds = given if isinstance(given, dict) else {"min": number, "max": number}
    if bounds.keys() <= {"min", "max"} and all(type(n) is int and n >= 0 for n in bounds.values()):
        least, most = bounds.get("min", 0), bounds.get("max", math.inf)
        if least <= most and (least or "max" in bounds):
            return HowMany(least, most)
    raise ValueError('"all", "none", a number, or a range that leaves some out, such as { min = 1, max = 4 }')


EXPECT_READERS: Final[dict[Any, Callable[[object], object]]] = {
    ExpectedCondition: _condition,
    HowMany: _how_many,
}
