"""`[[fault]]`: something that is wrong with machines or jobs, from one time until its repair."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import Final, Literal

from attrs import asdict, frozen

from classad.diagnostics import did_you_mean
from matchmaker.output.units import Seconds
from matchmaker.pool.faults.failures import EIO, Failure
from matchmaker.pool.faults.outages import Outage
from matchmaker.scenario.expectations.model import ExpectedCondition
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import Count, KeyProblem, Name

_LUCK: Final = ("jobs", "chance", "lasting")
# The keys that each kind takes, besides those that all do.
KINDS: Final = {
    "exit": (*_LUCK, "after", "exit_code"),
    "input": (*_LUCK, "after", "errno"),
    "output": (*_LUCK, "errno"),
    "crash": (),
    "unreachable": (),
}
_Actions = list[Callable[[], object]]


@frozen
class Fault:
    kind: Literal["exit", "input", "output", "crash", "unreachable"]
    machine: tuple[Name, ...] | None = None  # names, with shell wildcards
    at: Seconds = Seconds(0)
    until: Seconds | None = None
    jobs: ExpectedCondition | None = None
    chance: float | None = None
    lasting: bool | None = None
    after: Seconds | None = None
    exit_code: Count | None = None
    errno: Count | None = None

    def __attrs_post_init__(self) -> None:
        for key, value in asdict(self, recurse=False).items():
            if value is not None and key not in ("kind", "machine", "at", "until", *KINDS[self.kind]):
                raise KeyProblem(key, f"a fault of kind {self.kind} takes no {key}")
        if not KINDS[self.kind] and self.machine is None:
            raise KeyProblem("kind", f'{self.kind} needs the key machine; "*" is every one')
        if self.machine == ():
            raise KeyProblem("machine", "machine needs at least one name")
        if self.until is not None and self.until <= self.at:
            raise KeyProblem("until", "until, the time of the repair, must come after at")
        if self.chance is not None and not 0 <= self.chance <= 1:
            raise KeyProblem("chance", "chance must be from 0 to 1, such as 0.05 for 5%")
        if (self.exit_code or 0) > 255:
            raise KeyProblem("exit_code", "exit_code must be from 1 to 255")

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        begin, end = self._actions(stage)
        cues = [(self.at, action) for action in begin]
        return cues if self.until is None else [*cues, *((self.until, action) for action in end)]

    def _actions(self, stage: Stage) -> tuple[_Actions, _Actions]:
        names = self._machines(stage)
        if self.kind == "crash" or self.kind == "unreachable":
            outages = [Outage(stage.pool, name, self.kind == "crash") for name in names]
            return [outage.begin for outage in outages], [outage.end for outage in outages]
        failure = Failure(
            self.kind,
            (self.exit_code or 1) if self.kind == "exit" else (self.errno or EIO),
            1 if self.after is None else self.after,
            frozenset(names) if self.machine else None,
            self.jobs.expr if self.jobs else True,
            1.0 if self.chance is None else self.chance,
            bool(self.lasting),
            str(stage.random(f"fault/{self.kind}").getrandbits(64)),
        )
        failures = stage.pool.wiring.failures
        return [partial(failures.append, failure)], [partial(failures.remove, failure)]

    def _machines(self, stage: Stage) -> list[str]:
        known, names = stage.pool.wiring.machines, list[str]()
        for pattern in self.machine or ():
            found = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
            if not found:
                raise KeyProblem("machine", f"no machine is named {pattern}{did_you_mean(pattern, known)}")
            names += found
        return list(dict.fromkeys(names))
