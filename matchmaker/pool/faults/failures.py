"""Runs that fail through no policy: a broken node, a read error, a file transfer that breaks off."""

from __future__ import annotations

from hashlib import blake2b
from typing import Final, Literal

from attrs import frozen

from classad.evaluate import Env, evaluate
from classad.syntax.nodes import Expr
from classad.values import is_true
from classad.vocabulary import TRANSFER_INPUT_ERROR, TRANSFER_OUTPUT_ERROR, VacateReason
from matchmaker.pool.behaviour import DrawnBehaviour
from schedd.job import Job
from schedd.records import Attempt

EIO: Final = 5  # as on Linux, whatever this host says


@frozen(eq=False)
class Failure:
    """While it is in `Wiring.failures`, it may spoil each run that starts."""

    kind: Literal["exit", "input", "output"]
    code: int  # the exit code, or the errno of a transfer
    after: int = 1  # seconds into the run; output fails at its end
    machines: frozenset[str] | None = None  # None is all
    jobs: Expr = True
    chance: float = 1.0
    lasting: bool = False  # whether a job draws once, and not at each attempt
    seed: str = ""

    def __call__(self, job: Job, run: Attempt, behaviour: DrawnBehaviour) -> DrawnBehaviour | None:
        """What the job does in place of its own behaviour, or None if it is spared."""
        if self.machines is not None and run.machine not in self.machines:
            return None
        attempt = 0 if self.lasting else job.number("numshadowstarts")
        luck = f"{self.seed}/{job.facts.schedd}/{job.id}/{attempt}"
        if _draw(luck) >= self.chance or not is_true(
            evaluate(self.jobs, job.ad, None, Env(run.started, luck))
        ):
            return None
        if self.kind == "exit":
            return behaviour._replace(runtime=min(self.after, behaviour.runtime), exit_code=self.code)
        if self.kind == "output":
            return behaviour._replace(hold=self._reason(job, run, "sending files to", TRANSFER_OUTPUT_ERROR))
        return DrawnBehaviour(
            self.after, 0, 0, 0, self._reason(job, run, "receiving files from", TRANSFER_INPUT_ERROR)
        )

    def _reason(self, job: Job, run: Attempt, doing: str, hold_code: int) -> VacateReason:
        place = f"execution point {run.slot} while {doing} access point {job.facts.schedd}"
        text = f"Transfer {self.kind} files failure at {place}. Details: (errno {self.code})"
        return VacateReason(text, hold_code, self.code)


def _draw(luck: str) -> float:
    """From 0 up to 1. It depends on nothing that happened before, so two policies have the same luck."""
    return int.from_bytes(blake2b(luck.encode(), digest_size=6).digest()) / 2**48
