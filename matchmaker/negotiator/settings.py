"""The knobs that steer a cycle, read once. The accountant, quotas and limits read their own."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from classad.syntax.nodes import Expr, Reference
from classad.values import UNDEFINED

if TYPE_CHECKING:
    from classad.config import Config


@frozen
class NegotiatorSettings:
    pre_job_rank: Expr
    post_job_rank: Expr
    ignore_job_ranks: bool
    slot_constraint: Expr
    poolsize_constraint: Expr
    job_constraint: Expr
    submitter_constraint: Expr
    slot_weight: Expr
    force_slot_weight: bool
    use_slot_weights: bool
    weighted_demand: bool
    discount_suspended: bool
    ignore_priorities: bool
    depth_first: bool
    preemption: bool
    early_preemption: bool
    pslot_preemption: bool
    preemption_requirements: Expr
    preemption_rank: Expr

    @classmethod
    def of(cls, config: Config) -> NegotiatorSettings:
        def expr(knob: str, default: Expr) -> Expr:
            found = config.expr(knob)
            return default if found is None else found

        return cls(
            pre_job_rank=expr("NEGOTIATOR_PRE_JOB_RANK", UNDEFINED),
            post_job_rank=expr("NEGOTIATOR_POST_JOB_RANK", UNDEFINED),
            ignore_job_ranks=config.boolean("NEGOTIATOR_IGNORE_JOB_RANKS"),
            slot_constraint=expr("NEGOTIATOR_SLOT_CONSTRAINT", True),
            poolsize_constraint=expr(
                "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT", expr("GROUP_DYNAMIC_MACH_CONSTRAINT", True)
            ),
            job_constraint=expr("NEGOTIATOR_JOB_CONSTRAINT", True),
            submitter_constraint=expr("NEGOTIATOR_SUBMITTER_CONSTRAINT", True),
            slot_weight=expr("SLOT_WEIGHT", Reference("Cpus")),
            force_slot_weight=config.boolean("FORCE_NEGOTIATOR_SLOT_WEIGHT"),
            use_slot_weights=config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS"),
            weighted_demand=config.boolean("NEGOTIATOR_USE_WEIGHTED_DEMAND"),
            discount_suspended=config.boolean("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES"),
            ignore_priorities=config.boolean("NEGOTIATOR_IGNORE_USER_PRIORITIES"),
            depth_first=config.boolean("NEGOTIATOR_DEPTH_FIRST"),
            preemption=config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION"),
            early_preemption=config.boolean("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"),
            pslot_preemption=config.boolean("ALLOW_PSLOT_PREEMPTION"),
            preemption_requirements=expr("PREEMPTION_REQUIREMENTS", True),
            preemption_rank=expr("PREEMPTION_RANK", UNDEFINED),
        )
