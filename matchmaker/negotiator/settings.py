"""The knobs that steer a cycle, read once. The accountant, quotas and limits read their own."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from attrs import frozen

from classad.diagnostics import InputError
from classad.syntax.nodes import Expr, Reference
from classad.values import UNDEFINED, fold
from matchmaker.negotiator.submitter_attributes import with_usage_functions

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
    stable_requirements: bool
    stable_rank: bool
    caches_lists: bool
    shutdown_threshold: int
    removed: frozenset[str]  # job attributes that are never significant
    removed_pattern: re.Pattern[str] | None

    def slot_expressions(self) -> list[Expr]:
        """Those that are evaluated in slots."""
        ranks = [self.pre_job_rank, self.post_job_rank, self.preemption_rank]
        constraints = [self.slot_constraint, self.poolsize_constraint, self.preemption_requirements]
        return [*ranks, *constraints, self.slot_weight]

    def is_removed(self, key: str) -> bool:
        return key in self.removed or bool(self.removed_pattern and self.removed_pattern.search(key))

    @classmethod
    def of(cls, config: Config) -> NegotiatorSettings:
        config = config.view("NEGOTIATOR")

        def expr(knob: str, default: Expr) -> Expr:
            found = config.expr(knob)
            return default if found is None else with_usage_functions(found)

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
            stable_requirements=config.boolean("PREEMPTION_REQUIREMENTS_STABLE"),
            stable_rank=config.boolean("PREEMPTION_RANK_STABLE"),
            caches_lists=config.boolean("NEGOTIATOR_MATCHLIST_CACHING"),
            shutdown_threshold=config.integer("NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD"),
            removed=frozenset(map(fold, config.list("REMOVE_SIGNIFICANT_ATTRIBUTES"))),
            removed_pattern=_pattern(config, "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX"),
        )


def _pattern(config: Config, knob: str) -> re.Pattern[str] | None:
    text = config.text(knob)
    try:
        return re.compile(text, re.IGNORECASE) if text else None
    except re.error as fault:
        raise InputError(f"{knob} is not a regular expression: {fault}", config.location(knob)) from None
