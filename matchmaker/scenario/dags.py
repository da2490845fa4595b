"""`[[dag]]`: runs of condor_submit_dag. The keys of `[[submit]]` apply to each node's jobs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from attrs import frozen

from classad.diagnostics import Diagnostic, Location
from matchmaker.pool.behaviour import Behaviour, Draws
from matchmaker.runs import schema
from matchmaker.runs.summary.dags import dag_rows
from matchmaker.scenario.draws import Duration, Quantity
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.submissions import Submit
from matchmaker.scenario.values import Count

if TYPE_CHECKING:
    from matchmaker.pool.dagman import DagmanJob


@frozen
class DagSection(Submit):
    script_runtime: Duration | None = None
    script_exit_code: Quantity | None = None
    max_jobs: Count | None = None
    max_idle: Count | None = None

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        from matchmaker.pool.dagman import DagRouter
        from matchmaker.pool.drawn_dags import USUAL_SCRIPT, DrawnDag, check_dags, manager_file
        from schedd.dagman import read_dag
        from schedd.dagman.submission import NestedDags

        pool, path = stage.pool, stage.file("file", self.file)
        dag = read_dag(path, stage.sources.files, folders=(os.path.dirname(path), stage.path("")))
        nested, limits = NestedDags(dag), {"-MaxJobs": self.max_jobs, "-MaxIdle": self.max_idle}
        stage.count_jobs((1 + nested.sizes[dag]) * self._submissions(stage.until))
        file = manager_file(
            dag, [word for name, most in limits.items() if most for word in (name, str(most))]
        )
        with pool.schedd(self.schedd) as schedd:
            check_dags(nested, schedd.config, self.owner, pool.start)
            file.cluster(1, self.owner, schedd.config, pool.start)
        for each in nested.sizes:
            if each.rescue_number:
                message = "as in DAGMan, the nodes that this rescue file marks as done are not run"
                place = Location(each.rescue_path(each.rescue_number))
                stage.warn([Diagnostic(message, place, "warning", "dag-rescue", "move it away")])
        router = stage.dag_router = stage.dag_router or DagRouter(pool)
        jobs = partial(Draws, self._behaviour())
        scripts = Behaviour(
            self.script_runtime.expr if self.script_runtime else USUAL_SCRIPT.runtime,
            self.script_exit_code.expr if self.script_exit_code else USUAL_SCRIPT.exit_code,
        )
        keys = stage.random(f"dag/{self.owner}/{self.file}")

        def submit() -> None:
            drawn = DrawnDag(router, dag, str(keys.getrandbits(64)), jobs, scripts)
            if manager := drawn.start(file, self.owner, self.schedd):
                stage.at_the_end.append(partial(_add_rows, stage, manager, self.file))

        return ((t, submit) for t in self._times(stage.random(f"submit/{self.owner}/{self.file}")))


def _add_rows(stage: Stage, manager: DagmanJob, file: str) -> None:
    dags, steps = dag_rows(manager, file, stage.pool.start)
    stage.add_rows(schema.DAGS, dags)
    stage.add_rows(schema.CRITICAL_PATHS, steps)
