"""A DAG before it is submitted: which nodes could never run in a pool, and when it would end there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from attrs import asdict, evolve, frozen

from classad.ad import Ad
from classad.config import Config
from classad.diagnostics import Diagnostic
from classad.values import as_int
from matchmaker.analysis.estimate import DAY
from matchmaker.analysis.inquiry import why_each_cluster
from matchmaker.analysis.mismatch import NOT_YET
from matchmaker.analysis.records import FOR_GOOD, Answer, Verdict
from matchmaker.analysis.report import answer_json, answer_lines
from matchmaker.analysis.submission import TrialSubmission
from matchmaker.output.terminal import Block, Styled, plain
from matchmaker.output.text import many
from matchmaker.output.words import listed, span
from matchmaker.pool.behaviour import DrawnBehaviour
from matchmaker.pool.captured import RunTimes
from matchmaker.pool.captured.loading import Loader
from matchmaker.pool.dagman import DagRouter
from matchmaker.pool.drawn_dags import DrawnDag, check_dags, manager_file
from matchmaker.pool.pool import FIRST_SCHEDD, Pool
from matchmaker.runs.summary.dags import DagSummary, dag_rows, dag_summaries
from matchmaker.runs.summary.text import path_blocks
from matchmaker.snapshot import Snapshot
from schedd.dagman import Dag, DagmanSettings, DagNode, NodeType, read_dag
from schedd.dagman.families import FREE_TEXT, families_of
from schedd.dagman.submission import NestedDags, NodeJobs
from schedd.submit import Cluster

_EXACT_SHAPES: Final = 200  # of one file; in the rest, a variable's value does not know its line
_SHOWN: Final = 4  # causes
_STEPS: Final = 96  # after each, the play ends if the DAG has


@frozen
class BlockedNodes:
    """Nodes that waiting would not start, or of which we cannot tell."""

    nodes: tuple[str, ...]
    answer: Answer


@frozen
class DagEstimate:
    """`outcome` is None if the schedd would refuse DAGMan's own job. Its times count from the snapshot."""

    outcome: DagSummary | None
    within: int
    assumptions: tuple[str, ...]


@frozen(eq=False, repr=False)
class DagReport:
    """`str(report)` is what the command prints."""

    file: str
    nodes: int
    blocked: tuple[BlockedNodes, ...]
    behind: int  # the nodes that wait for those that could never run
    unread: int  # those whose files cannot be read yet
    warnings: tuple[Diagnostic, ...]
    estimate: DagEstimate | None = None

    def __str__(self) -> str:
        return plain(self.blocks())

    __repr__ = __str__

    def blocks(self, everything: bool = False) -> Iterator[Block]:
        unknown = sum(len(each.nodes) for each in self.blocked if each.answer.verdict is Verdict.CANNOT_TELL)
        never = sum(len(each.nodes) for each in self.blocked) - unknown
        if never:
            behind = f", nor the {self.behind:,} below" if self.behind else ""
            some = f"{never:,} of its {self.nodes:,} nodes" if self.nodes > 1 else "its only node"
            yield Styled(f"Of {self.file}, {some} could never run in this pool{behind}.", "bad")
        elif unknown := unknown + self.unread:
            yield Styled(
                f"Of {many(unknown, 'node')} of {self.file} we cannot tell whether they could run.", "caution"
            )
        else:
            yield Styled(
                f"Every node of {self.file} ({self.nodes:,}) has a place to run in this pool.", "good"
            )
        shown = self.blocked if everything else self.blocked[:_SHOWN]
        for each in shown:
            first, *others = each.nodes
            yield ""
            yield from answer_lines(
                each.answer, f"Node {first}" + (f" (like {listed(others)})" if others else "")
            )
        if len(shown) < len(self.blocked):
            yield Styled(
                f"And {many(len(self.blocked) - len(shown), 'other reason')}; -all gives them.", "aside"
            )
        if self.estimate:
            yield from ("", *_estimate_blocks(self.estimate))

    def to_json(self) -> dict[str, Any]:
        blocked = [
            {"nodes": list(each.nodes), "summary": each.answer.sentence(f"Node {each.nodes[0]}")}
            | answer_json(each.answer)
            for each in self.blocked
        ]
        estimate = asdict(self.estimate) if self.estimate else None
        return {
            "dag": self.file,
            "nodes": self.nodes,
            "blocked": blocked,
            "behind": self.behind,
            "unread": self.unread,
            "estimate": estimate,
        }


def _estimate_blocks(estimate: DagEstimate) -> Iterator[Block]:
    dag = estimate.outcome
    if dag is None:
        yield Styled("The schedd would refuse DAGMan's own job.", "bad")
        return
    done = f"with {dag.done:,} of {many(dag.nodes, 'node')} done"
    if dag.ended is None:
        text = f"By estimate it does not end within {span(estimate.within)}, {done} by then"
    else:
        text = (
            f"By estimate it {'ends' if dag.exit_code == 0 else 'fails'} in about {span(dag.ended)}, {done}"
        )
    yield Styled(
        f"{text}: its critical path runs {span(dag.running)} and waits {span(dag.waiting)}.", "heading"
    )
    yield from path_blocks(dag.critical_path) if dag.critical_path else ()
    yield "The estimate plays the pool forward with no other new jobs, and:"
    yield from (Styled(f"    {text}", "aside") for text in estimate.assumptions)


class _Shapes:
    """It stands in for a submit file: one cluster for each shape of node."""

    def __init__(self, nested: NestedDags, environ: Mapping[str, str]) -> None:
        self._nested, self._environ = nested, environ
        self.nodes: dict[int, list[DagNode]] = {}  # by cluster
        self.unread = 0  # nodes
        self.warnings: list[Diagnostic] = []

    def clusters(self, first_id: int, owner: str, config: Config, now: int) -> list[Cluster]:
        made: list[Cluster] = []
        for dag in self._nested.sizes:
            dag.refuse_cycle()
            settings, jobs = (
                DagmanSettings.of(dag, config),
                NodeJobs(dag, config, owner, f"/home/{owner}", self._environ),
            )
            self.warnings += dag.warnings
            for node in dag.nodes:
                if node.type is NodeType.SUBDAG and node.submits and node not in self._nested.below:
                    self._pass_over([node])
            for family in families_of(jobs, settings):
                if family.form is None and all(node.parents or node.script("PRE") for node in family.nodes):
                    self._pass_over(family.nodes)
                    continue
                for index, nodes in enumerate(family.shapes(lambda key, _: re.fullmatch(FREE_TEXT, key))):
                    node, number, variables = nodes[0], first_id + len(made), family.variables(nodes[0])
                    self.nodes[number] = nodes
                    if index < _EXACT_SHAPES:
                        made.append(jobs.exact_cluster(node, variables, number, now))
                    else:
                        made.append(jobs.cluster(jobs.form(node, variables), node, variables, number, now))
        return made

    def _pass_over(self, nodes: list[DagNode]) -> None:
        """An earlier node or a PRE script may write what is lacking."""
        node, self.unread = nodes[0], self.unread + len(nodes)
        message = f"node {node.name} is not looked at, since its file cannot be read yet; `lint` says why"
        self.warnings.append(Diagnostic(message, node.location, "warning", "not-checked"))


def why_dag(
    snapshot: Snapshot,
    path: str | os.PathLike[str],
    owner: str = "user",
    *,
    schedd: str = "",
    seed: int = 0,
    environ: Mapping[str, str] | None = None,
    times: RunTimes | None = None,
    within: int = DAY,
) -> DagReport:
    """With `times`, the pool is also played forward with the DAG in it, for at most `within` seconds."""
    dag = read_dag(path)
    nested = NestedDags(dag)
    shapes = _Shapes(nested, environ or {})
    submission = TrialSubmission(snapshot, shapes, owner, schedd, seed)
    report = why_each_cluster(snapshot, submission, seed)
    groups: dict[object, tuple[Answer, dict[DagNode, None]]] = {}
    for answer in filter(_is_for_good, report.answers):
        nodes = groups.setdefault((answer.verdict, answer.predicate), (answer, {}))[1]
        for cluster in dict.fromkeys(as_int(job.expr("clusterid")) for job in answer.jobs):
            nodes |= dict.fromkeys(shapes.nodes[cluster])
    blocked = [BlockedNodes(tuple(node.name for node in nodes), answer) for answer, nodes in groups.values()]
    never = {node for answer, nodes in groups.values() if answer.verdict in FOR_GOOD for node in nodes}
    warnings = shapes.warnings + [
        evolve(each, fix="set it with VARS") if each.code == "unset-macro" else each
        for each in report.warnings
        if each.code != "unused-command"
    ]
    found = DagReport(
        dag.path,
        sum(node.type is not NodeType.JOIN for each in nested.sizes for node in each.nodes),
        tuple(sorted(blocked, key=lambda each: -len(each.nodes))),
        _behind(nested, never),
        shapes.unread,
        tuple(dict.fromkeys(warnings)),
    )
    if times is None:
        return found
    loader = Loader(Pool(snapshot.config, snapshot.now, seed, keep_history=False), snapshot, times)
    return _estimated(found, dag, nested, loader, (owner, submission.schedd or FIRST_SCHEDD), within)


def _is_for_good(answer: Answer) -> bool:
    is_never = answer.verdict in FOR_GOOD and not answer.predicate.startswith(NOT_YET)
    return is_never or answer.verdict is Verdict.CANNOT_TELL


def _behind(nested: NestedDags, never: set[DagNode]) -> int:
    stopped, stopped_dags = set(never), set[Dag]()
    for dag in nested.sizes if never else ():
        for node in dag.in_order():
            if not node.is_done and (
                nested.below.get(node) in stopped_dags or not stopped.isdisjoint(node.parents)
            ):
                stopped.add(node)
            if node in stopped and node.type is not NodeType.SERVICE:
                stopped_dags.add(dag)
    return sum(node.type is not NodeType.JOIN for node in stopped - never)


def _estimated(
    report: DagReport, dag: Dag, nested: NestedDags, loader: Loader, who: Sequence[str], within: int
) -> DagReport:
    (owner, schedd), pool, noted, hows = who, loader.pool, loader.load(), dict[str, None]()
    if schedd not in pool.wiring.schedds:
        pool.add_schedd(schedd)
    with pool.schedd(schedd) as daemon:
        check_dags(nested, daemon.config, owner, pool.start)

    def drawn(job: Ad) -> DrawnBehaviour:
        seconds, how = loader.estimator.whole(job)
        hows[f"the nodes' jobs are assumed to {how}"] = None
        return DrawnBehaviour(seconds, 0, 0, 0)

    world = DrawnDag(DagRouter(pool), dag, str(pool.seed), lambda env: drawn)
    outcome = None
    if manager := world.start(manager_file(dag), owner, schedd):
        for step in range(1, _STEPS + 1):
            if not manager.has_left:
                pool.run_until(within * step // _STEPS)
        outcome = dag_summaries(*dag_rows(manager, dag.path, pool.start), within)[0]
    assumed = [*hows, "no node fails, and a script takes a second"]
    assumed += [each.message for each in noted if each.code == "assumed-run-time"]
    warnings = [
        *report.warnings,
        *(each for each in noted if each.code != "assumed-run-time"),
        *pool.warnings,
    ]
    return evolve(
        report, estimate=DagEstimate(outcome, within, tuple(assumed)), warnings=tuple(dict.fromkeys(warnings))
    )
