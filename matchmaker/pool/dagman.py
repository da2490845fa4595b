"""DAGMan as a job of the pool. A simulation and `matchmaker run` differ only in their DagWorld.

The schedd starts a job whose program is condor_dagman, and its Process is a DagmanJob. That reads the DAG
which the job's arguments name, hears its nodes' events from the DagRouter, and wakes the Dagman at each scan.
A sub-DAG is just a node whose job is such a job. Orders and events arrive while the daemons are at work, so
all that acts on the schedd waits for its own turn in the loop.
"""

from __future__ import annotations

import math
import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Final, NamedTuple, Protocol, TypeAlias

from attrs import evolve, frozen

from classad.ad import Ad
from classad.config.files import Files
from classad.diagnostics import Diagnostic, InputError
from classad.syntax.nodes import Expr
from classad.values import as_int, as_str
from classad.vocabulary import REMOVED
from matchmaker.pool.loop import COMMAND
from matchmaker.pool.pool import Pool
from matchmaker.pool.starter import Player, Process, Starter
from schedd.dagman import Dag, Dagman, DagmanSettings, DagNode, NodeType, Script, read_dag
from schedd.dagman.dag import MAX_RESCUE, When
from schedd.dagman.manager import DagmanArguments, batch_of, inherited_variables
from schedd.dagman.reading import MAX_NESTING
from schedd.dagman.submission import NodeJobs
from schedd.records import JobEvent
from schedd.runnable import is_dagman
from schedd.submit import Cluster
from schedd.submit.reading import Variable

MakeCluster: TypeAlias = Callable[[int], Cluster]
OwnPlayer: TypeAlias = Callable[[Ad], Player | None]  # gives one to a job that is a DAGMan itself
_FAILED: Final = 1
_SHORTEST_LIFE: Final = 2  # seconds; scripts count on finding a new DAG in the queue


class NodeCall(NamedTuple):
    """One try of a node."""

    manager: DagmanJob
    node: DagNode
    retry: int
    result: int  # of its jobs, once they have ended


class DagWorld(Protocol):
    """Who plays the jobs and scripts of a DAG, and where its files are."""

    @property
    def is_real(self) -> bool:
        """Whether scripts and jobs may change the files."""

    def files(self) -> Files: ...

    def environ(self, job: Ad) -> Mapping[str, str]: ...

    def settings(self, dag: Dag, configured: DagmanSettings) -> DagmanSettings: ...

    def submit(self, call: NodeCall, make: MakeCluster, own: OwnPlayer) -> None:
        """Raises InputError."""

    def run_script(
        self, call: NodeCall, when: When, script: Script, ended: Callable[[int], None]
    ) -> Callable[[], object]:
        """Returns what stops it. `ended` is called later, and not once it has been stopped."""

    def write_rescue(self, path: str, text: str) -> None: ...

    def log(self, manager: DagmanJob, text: str) -> None: ...


@frozen
class PathStep:
    """A node of the critical path. Times count from the epoch."""

    node: str
    began: int  # when its last parent was seen to be done
    ended: int | None
    running: int  # seconds in which a job or a script of it ran


@frozen
class DagOutcome:
    exit_code: int | None = None  # of DAGMan
    ended: int | None = None
    nodes: int = 0
    done: int = 0
    failed: int = 0
    path: tuple[PathStep, ...] = ()


class DagRouter:
    """Brings each job's events to the DAGMan that submitted it. A pool needs one."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.submitters: dict[tuple[str, int], DagmanJob] = {}  # by schedd and cluster
        self.managers: dict[tuple[str, int], DagmanJob] = {}
        pool.listen(self._hear)

    def _hear(self, events: Sequence[JobEvent]) -> None:
        for event in events:
            key = (event.facts.schedd, event.cluster)
            if submitter := self.submitters.get(key):
                submitter.hear(event)
            if event.event in ("terminated", "aborted") and (manager := self.managers.pop(key, None)):
                manager.left_the_queue(event)


class DagmanJob:
    """The Player, the Process and the DagmanHost of one job. While that is held, the DAG stands still."""

    def __init__(
        self,
        router: DagRouter,
        world: DagWorld,
        schedd: str,
        job: Ad,
        folders: Sequence[str],
        parent: NodeCall | None = None,
    ) -> None:
        self._router, self._pool, self._loop, self._world = router, router.pool, router.pool.loop, world
        self.schedd, self.job, self.folders, self.parent = schedd, job, folders, parent
        self.cluster, self.submitted = as_int(job.expr("clusterid")), self._loop.now
        self.owner = as_str(job.expr("owner"))
        self.depth: int = parent.manager.depth + 1 if parent else 0
        self.below: dict[str, list[DagmanJob]] = {}  # by node
        self.dagman: Dagman | None = None  # from its start until it exits
        self._starter: Starter | None = None  # while the job runs
        self._exit_code: int | None = None  # that the schedd has yet to hear of
        self._outcome = DagOutcome()
        self._wake = math.inf
        self._shown: Mapping[str, Expr] = {}
        self._scripts: dict[object, Callable[[], object]] = {}
        self._clusters: list[int] = []
        self._jobs: NodeJobs
        router.managers[schedd, self.cluster] = self

    def __str__(self) -> str:
        return f"the DAG of job {self.cluster}.0"

    def _soon(self, action: Callable[[DagmanJob], object], time: int = 0) -> None:
        self._loop.call(max(time, self._loop.now), COMMAND, action, self)

    # As a Player and a Process

    def __call__(self, starter: Starter) -> Process:
        self._starter = starter
        return self

    def start(self) -> None:
        assert self._starter
        self._starter.started()
        self._soon(DagmanJob._begin)

    def suspend(self, is_suspended: bool) -> None:
        """Nothing suspends a job on the access point."""

    def vacate(self, grace: float) -> None:
        self._soon(DagmanJob._give_way)

    def kill(self) -> None:
        self._starter = None

    def _give_way(self) -> None:
        starter = self._starter
        if starter and self.dagman and starter.match.job and starter.match.job.status == REMOVED:
            self.dagman.removed(self._loop.now)
            self._arm()
        elif starter:
            self._starter = None
            starter.ended(0)

    def left_the_queue(self, event: JobEvent) -> None:
        self._outcome = evolve(self._outcome, ended=event.time, exit_code=event.exit_code)
        if self.dagman:
            self._soon(DagmanJob._abandon)

    def _abandon(self) -> None:
        """It was removed while it did not run. The schedd then removes the nodes' jobs."""
        for cluster in self._clusters:
            self.remove(cluster, f"OtherJobRemoveRequirements = DAGManJobId =?= {self.cluster}")
        self.stop_scripts()
        self._forget_dagman()

    def _begin(self) -> None:
        if self._exit_code is not None:
            self._finish()
        elif self._starter and not self.dagman:
            try:
                self._read()
            except InputError as error:
                self._complain(error.diagnostic)
                self.exit(_FAILED)
        self._arm()

    def _read(self) -> None:
        world, arguments, files = self._world, DagmanArguments.of(self.job), self._world.files()
        if self.depth >= MAX_NESTING:
            raise InputError(f"sub-DAGs are nested more than {MAX_NESTING} deep")
        paths = [os.path.join(folder, arguments.dag) for folder in self.folders]
        path = next((path for path in paths if files.text(path) is not None), paths[0])
        folders = [os.path.dirname(path)] if "UseDagDir" in arguments else self.folders
        dag = read_dag(path, files, folders=folders, rescue="0" not in arguments.all("AutoRescue"))
        for name in arguments.all("Config"):
            dag.config_file = name, (path, 0, "")
        with self._pool.schedd(self.schedd) as schedd:
            config = schedd.config
        settings = world.settings(dag, arguments.applied(DagmanSettings.of(dag, config)))
        for warning in dag.warnings:
            self._pool.wiring.warn(warning)
        self._show(batch_of(self.job, arguments.dag))
        iwd = as_str(self.job.expr("iwd"))
        if "UseDagDir" in arguments:
            iwd = posixpath.join(iwd, posixpath.dirname(arguments.dag))
        shortcuts = self._pool.shortcuts and not world.is_real
        self._jobs = NodeJobs(dag, config, self.owner, iwd, world.environ(self.job), shortcuts)
        self._inherited = inherited_variables(self.job, arguments.dag)
        self.dagman = Dagman(dag, settings, self, self.cluster, self._loop.now)
        self.dagman.begin()

    def _complain(self, fault: Diagnostic) -> None:
        self._world.log(self, f"ERROR: {fault}")
        self._pool.wiring.warn(evolve(fault, severity="warning", code=fault.code or "dag-failed"))

    def _arm(self) -> None:
        if self.dagman and self._starter and (wake := self.dagman.next_wake) < self._wake:
            self._wake = max(wake, self._loop.now)
            self._soon(DagmanJob._scan, int(self._wake))

    def _scan(self) -> None:
        if self._wake != self._loop.now:
            return
        self._wake = math.inf
        if self._starter and (dagman := self.dagman):
            if dagman.next_wake <= self._loop.now:
                dagman.wake(self._loop.now)
                self._show_counts(dagman)
            self._arm()

    def _show_counts(self, dagman: Dagman) -> None:
        shown, self._shown = self._shown, dagman.attributes()
        self._show({name: count for name, count in self._shown.items() if shown.get(name) != count})

    def _show(self, attributes: Mapping[str, Expr]) -> None:
        if attributes and self._starter:
            with self._pool.schedd(self.schedd) as schedd:
                schedd.edit(f"{self.cluster}.0", attributes, self._loop.now)

    def hear(self, event: JobEvent) -> None:
        if self.dagman:
            self.dagman.hear(event)
            self._arm()

    # As DAGMan's host

    def folder_of(self, node: DagNode) -> str:
        return self._jobs.dag.folders_at(node.directory)[0]

    def _call(self, node: DagNode) -> NodeCall:
        assert self.dagman
        run = self.dagman.runs[node]
        return NodeCall(self, node, run.retries, run.attempt.result if run.attempt else 0)

    def submit(self, node: DagNode, variables: list[Variable]) -> tuple[int, int] | None:
        jobs, call, made = self._jobs, self._call(node), list[Cluster]()
        variables = [*self._inherited, *variables]
        if self._world.is_real:
            jobs.dag.files = self._world.files()

        def make(number: int) -> Cluster:
            self._router.submitters[self.schedd, number] = self
            self._clusters.append(number)
            made.append(jobs.cluster(form, node, variables, number, self._loop.now, self._pool.seed))
            return made[0]

        try:
            form = jobs.form(node, variables)
            self._world.submit(call, make, partial(self._own_player, call))
        except InputError as error:
            self._complain(error.diagnostic)
            return None
        self._world.log(self, f"Submitted node {node.name} as cluster {made[0].id}")
        return made[0].id, len(made[0].jobs)

    def _own_player(self, call: NodeCall, job: Ad) -> Player | None:
        if not is_dagman(job):
            return None
        folders = self._jobs.dag.folders_at(call.node.directory)
        inner = DagmanJob(self._router, self._world, self.schedd, job, folders, call)
        self.below.setdefault(call.node.name, []).append(inner)
        return inner

    def remove(self, cluster: int, reason: str) -> None:
        with self._pool.schedd(self.schedd) as schedd:
            schedd.remove_cluster(cluster, self._loop.now, reason)

    def run_script(self, node: DagNode, when: When, words: list[str]) -> None:
        script, token = node.script(when), object()
        assert script

        def ended(status: int) -> None:
            del self._scripts[token]
            self._world.log(self, f"{when} script of node {node.name} ended with status {status}")
            if self.dagman:
                self.dagman.script_ended(node, when, status, self._loop.now)
                self._arm()

        script = evolve(script, words=tuple(words))
        self._scripts[token] = self._world.run_script(self._call(node), when, script, ended)

    def stop_scripts(self) -> None:
        while self._scripts:
            self._scripts.popitem()[1]()

    def write_rescue(self, text: str) -> None:
        dag = self._jobs.dag
        dag.files = self._world.files()
        self._world.write_rescue(dag.rescue_path(min(dag.last_rescue() + 1, MAX_RESCUE)), text)

    def exit(self, code: int) -> None:
        self._exit_code = code
        self._soon(DagmanJob._finish, 0 if self.parent else self.submitted + _SHORTEST_LIFE)

    def _finish(self) -> None:
        if not self._starter or self._exit_code is None:
            return
        if self.dagman:
            self._show_counts(self.dagman)
            self._forget_dagman()
        starter, code, self._starter, self._exit_code = self._starter, self._exit_code, None, None
        self._world.log(self, f"**** condor_dagman (condor_DAGMAN) EXITING WITH STATUS {code}")
        starter.ended(code)

    def _forget_dagman(self) -> None:
        self._outcome, self.dagman = self.outcome(), None
        for cluster in self._clusters:
            self._router.submitters.pop((self.schedd, cluster), None)
        self._clusters = []
        del self._jobs

    # What came of it

    @property
    def has_left(self) -> bool:
        return self._outcome.ended is not None

    def outcome(self) -> DagOutcome:
        """So far. If the schedd started it again, the path goes on from that of the run before."""
        if self.dagman is None:
            return self._outcome
        now, counts = self._loop.now, self.dagman.attributes()
        steps = [
            PathStep(run.node.name, run.began, run.ended, max(0, run.running(now) - self._waited(run.node)))
            for run in self.dagman.critical_path()
            if run.began is not None and run.node.type is not NodeType.JOIN
        ]
        nodes, done, failed = (counts[f"DAG_Nodes{name}"] for name in ("Total", "Done", "Failed"))
        return evolve(
            self._outcome, nodes=nodes, done=done, failed=failed, path=(*self._outcome.path, *steps)
        )

    def _waited(self, node: DagNode) -> int:
        """A sub-DAG's job runs all the time, but the node runs only while its critical path does."""
        assert self.dagman
        waited = 0
        for inner in self.below.get(node.name, ()):
            outcome = inner.outcome()
            if outcome.path and inner.submitted >= self.dagman.started:
                end = self._loop.now if outcome.ended is None else outcome.ended
                waited += end - outcome.path[0].began - sum(step.running for step in outcome.path)
        return waited
