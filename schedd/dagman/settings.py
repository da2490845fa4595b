"""DAGMan's throttles and timers (manual: "Configuration Specific to a DAG")."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from classad.config.macros import names_used
from schedd.dagman.dag import Dag
from schedd.dagman.statements import fault

if TYPE_CHECKING:
    from classad.config import Config


@frozen
class DagmanSettings:
    """A throttle of 0 is none. The options of condor_submit_dag change these with `attrs.evolve`."""

    scan_interval: int  # 0, which no setting gives, to act at once
    submits_per_interval: int
    max_jobs: int
    max_idle: int
    max_pre: int
    max_post: int
    max_held: int
    submit_attempts: int
    failure_tolerance: int
    hold_claim_time: int
    priority: int
    depth_first: bool
    retry_node_first: bool
    always_run_post: bool
    append_vars: bool

    @classmethod
    def of(cls, dag: Dag, config: Config) -> DagmanSettings:
        """The access point's configuration, with the DAG's own CONFIG file read last."""
        if dag.config_file:
            path, place = dag.config_file
            if (text := dag.files.text(path)) is None:
                raise fault(place, f"there is no file {path}", "dag-missing-file")
            for name in names_used(text):  # so that they count as read, and a worker is given them
                config.raw(name)
            config = config.with_text(text, path)
            dag.warnings += [each for each in config.warnings if each.location and each.location.file == path]
        config = config.view("DAGMAN")
        return cls(
            scan_interval=max(1, config.integer("DAGMAN_USER_LOG_SCAN_INTERVAL")),
            submits_per_interval=max(1, config.integer("DAGMAN_MAX_SUBMITS_PER_INTERVAL")),
            max_jobs=config.integer("DAGMAN_MAX_JOBS_SUBMITTED"),
            max_idle=config.integer("DAGMAN_MAX_JOBS_IDLE"),
            max_pre=config.integer("DAGMAN_MAX_PRE_SCRIPTS"),
            max_post=config.integer("DAGMAN_MAX_POST_SCRIPTS"),
            max_held=config.integer("DAGMAN_MAX_JOB_HOLDS"),
            submit_attempts=config.integer("DAGMAN_MAX_SUBMIT_ATTEMPTS"),
            failure_tolerance=config.integer("DAGMAN_NODE_JOB_FAILURE_TOLERANCE"),
            hold_claim_time=config.integer("DAGMAN_HOLD_CLAIM_TIME"),
            priority=config.integer("DAGMAN_DEFAULT_PRIORITY"),
            depth_first=config.boolean("DAGMAN_SUBMIT_DEPTH_FIRST"),
            retry_node_first=config.boolean("DAGMAN_RETRY_NODE_FIRST"),
            always_run_post=config.boolean("DAGMAN_ALWAYS_RUN_POST"),
            append_vars=config.boolean("DAGMAN_DEFAULT_APPEND_VARS"),
        )
