"""What a schedd counts each job as, in the demand that it tells the negotiator (manual: "Slot Weights")."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.evaluate import Env, attribute, evaluate
from classad.references import reads
from classad.syntax.nodes import Expr, Reference
from classad.values import as_float, as_int

if TYPE_CHECKING:
    from classad.config import Config

_PER_CORE: Final = 1024  # memory and disk, for a job that requests no plain amount


class JobWeights:
    def __init__(self, config: Config) -> None:
        self._uses_weights = config.boolean("SCHEDD_USE_SLOT_WEIGHT")
        self._of_slot, self._of_job = config.expr("SLOT_WEIGHT"), config.expr("SCHEDD_SLOT_WEIGHT")

    def expressions(self) -> list[Expr]:
        """What a job's weight follows from."""
        if self._of_job is not None:
            return [Reference("RequestCpus"), self._of_job]
        found = reads(self._of_slot or 0)
        sizes = [key for key in ("memory", "disk") if found.unknown or key in found.every]
        return [Reference(f"Request{key}") for key in ("cpus", *sizes)]

    def guess(self, job: Ad, env: Env) -> float:
        """By default, SLOT_WEIGHT of a slot with just the cores, memory and disk that the job requests."""
        cpus = as_int(attribute(job, "requestcpus", None, env), 1)
        if self._uses_weights and self._of_job is not None:
            return as_float(evaluate(self._of_job, job, None, env), cpus)
        if not self._uses_weights or self._of_slot is None:
            return cpus
        memory = as_int(attribute(job, "requestmemory", None, env), cpus * _PER_CORE)
        disk = as_int(attribute(job, "requestdisk", None, env), cpus * _PER_CORE)
        return as_float(
            evaluate(self._of_slot, Ad({"cpus": cpus, "memory": memory, "disk": disk}), None, env), cpus
        )

    def of_idle_job(self, job: Ad, env: Env) -> int:
        """Rounded down, so small jobs may ask for nothing (group_demand_truncated)."""
        return as_int(self.guess(job, env))

    def of_slot(self, slot: Ad, env: Env) -> float:
        """For the job that runs there."""
        return as_float(attribute(slot, "slotweight" if self._uses_weights else "cpus", None, env), 1.0)
