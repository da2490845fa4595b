"""A DAG in a simulation: its jobs and scripts are drawn, and its rescue files stay in memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias

from attrs import Factory, define, evolve

from classad.ad import Ad
from classad.config import Config
from classad.config.files import Files
from classad.diagnostics import InputError
from classad.evaluate import Env
from classad.syntax.parser import parse
from matchmaker.pool.behaviour import Behaviour, DrawnBehaviour, Draws
from matchmaker.pool.dagman import DagmanJob, DagRouter, MakeCluster, NodeCall, OwnPlayer
from matchmaker.pool.loop import EXIT
from matchmaker.pool.pool import FIRST_SCHEDD
from schedd.dagman import Dag, DagmanSettings, NodeType, Script
from schedd.dagman.dag import When
from schedd.dagman.manager import manager_text
from schedd.dagman.runs import submit_variables
from schedd.dagman.submission import NestedDags, NodeJobs, node_source
from schedd.submit import CommandLine, SubmitFile

Draw: TypeAlias = Callable[[Env], Callable[[Ad], DrawnBehaviour]]
# A PRE script succeeds, and a POST script says what the jobs did.
USUAL_SCRIPT: Final = Behaviour(1, parse("Return == 0 ? 0 : 1"))


@define(eq=False)
class _WithRescues(Files):
    written: dict[str, str] = Factory(dict)

    def text(self, path: str) -> str | None:
        return self.written.get(os.path.normpath(path)) or Files.text(self, path)


def check_dags(nested: NestedDags, config: Config, owner: str, now: int) -> None:
    """Refuse what could not be played. It also reads every file and setting that the run will need."""
    for dag in nested.sizes:
        dag.refuse_cycle()
        settings, jobs = DagmanSettings.of(dag, config), NodeJobs(dag, config, owner, f"/home/{owner}")
        for node in {(node.file, node.directory): node for node in dag.nodes[::-1] if node.submits}.values():
            if node.type is NodeType.SUBDAG:
                node_source(dag, node, ())
            else:
                jobs.exact_cluster(node, submit_variables(node, settings, 1), 1, now)


def manager_file(dag: Dag, options: Sequence[str] = ()) -> SubmitFile:
    name = os.path.basename(dag.path)
    text = manager_text(name, dag, options)
    return SubmitFile(f"{name}.condor.sub", Files(sealed=True), {}, CommandLine(description=text))


class DrawnDag:
    """One submission. A draw depends on `key`, the node and its try, and not on the order of events."""

    is_real = False

    def __init__(
        self, router: DagRouter, dag: Dag, key: str, jobs: Draw, scripts: Behaviour = USUAL_SCRIPT
    ) -> None:
        self._router, self._pool, self._dag = router, router.pool, dag
        self._key, self._jobs, self._scripts = key, jobs, scripts
        self._files = _WithRescues(dag.files.answers, dag.files.sealed)

    def start(self, file: SubmitFile, owner: str, schedd: str | None = None) -> DagmanJob | None:
        """As condor_submit_dag. None if the schedd refuses the job."""
        made, name = list[DagmanJob](), schedd or FIRST_SCHEDD

        def player(job: Ad) -> DagmanJob:
            made.append(DagmanJob(self._router, self, name, job, self._dag.folders))
            return made[0]

        self._pool.submit_played(file, owner, player, name)
        return made[0] if made else None

    def files(self) -> Files:
        return self._files

    def environ(self, job: Ad) -> Mapping[str, str]:
        return {}

    def settings(self, dag: Dag, configured: DagmanSettings) -> DagmanSettings:
        return configured

    def _env(self, call: NodeCall, what: str) -> Env:
        names, above = [what], call
        while True:
            names.append(f"{above.node.name}/{above.retry}")
            if above.manager.parent is None:
                return Env(self._pool.loop.now, f"{self._key}/{'/'.join(names)}")
            above = above.manager.parent

    def submit(self, call: NodeCall, make: MakeCluster, own: OwnPlayer) -> None:
        draw, manager, loop = self._jobs(self._env(call, "job")), call.manager, self._pool.loop

        def hidden(job: Ad) -> object:
            try:
                return own(job) or draw(job if "retry" in job else job.updated({"Retry": call.retry}))
            except InputError as error:  # the scenario's fault, which DAGMan must not take for the node's
                fault = evolve(error.diagnostic, message=f"node {call.node.name}: {error.diagnostic.message}")
                loop.call(loop.now, EXIT, _raise, InputError(fault))
                raise

        with self._pool.schedd(manager.schedd) as schedd:
            schedd.submit_cluster(make, manager.owner, loop.now, hidden)

    def run_script(
        self, call: NodeCall, when: When, script: Script, ended: Callable[[int], None]
    ) -> Callable[[], object]:
        facts = {"DAGNodeName": call.node.name, "Script": script.words[0], "ScriptType": when}
        ad = Ad.of({**facts, "Retry": call.retry, "Return": call.result})
        drawn, loop, pending = Draws(self._scripts, self._env(call, when))(ad), self._pool.loop, [ended]

        def end(manager: DagmanJob) -> None:
            if pending:
                ended(drawn.exit_code)

        loop.call(loop.now + drawn.runtime, EXIT, end, call.manager)
        return pending.clear

    def write_rescue(self, path: str, text: str) -> None:
        self._files.written[os.path.normpath(path)] = text

    def log(self, manager: DagmanJob, text: str) -> None:
        """A simulation writes no .dagman.out."""


def _raise(error: InputError) -> None:
    raise error
