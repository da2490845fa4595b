"""When each DAG ended, and what its critical path spent on running and on waiting."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from attrs import frozen

from matchmaker.output.sqlite import Row
from matchmaker.output.units import time_text

if TYPE_CHECKING:
    from matchmaker.pool.dagman import DagmanJob


@frozen
class PathNode:
    node: str
    began: int  # when DAGMan saw its last parent done
    running: int  # seconds in which a job or a script of it ran
    waiting: int  # the rest, until DAGMan saw it end: for a slot, a throttle or a scan


@frozen
class DagSummary:
    """Times are seconds from the start. `running` and `waiting` add up to the time since `submitted`."""

    file: str
    owner: str
    submitted: int
    ended: int | None
    exit_code: int | None  # of DAGMan; None if it is unfinished or was removed
    nodes: int
    done: int
    failed: int
    running: int
    waiting: int
    critical_path: tuple[PathNode, ...]

    @property
    def fate(self) -> str:
        if self.ended is None:
            return "is unfinished"
        verb = {None: "was removed", 0: "finished"}.get(self.exit_code, "failed")
        return f"{verb} at {time_text(self.ended)}"


def dag_rows(top: DagmanJob, file: str, start: int) -> tuple[list[Row], list[Row]]:
    """Those of `dags` and `critical_paths` for a DAG and its sub-DAGs, as they are now."""

    def since_start(time: int | None) -> int | None:
        return None if time is None else time - start

    managers, dags, steps = [top], list[Row](), list[Row]()
    for each in managers:
        outcome, key = each.outcome(), (each.schedd, each.cluster)
        parent, name = (each.parent.manager.cluster, each.parent.node.file) if each.parent else (None, file)
        times = since_start(each.submitted), since_start(outcome.ended)
        dags.append(
            (
                *key,
                parent,
                each.owner,
                name,
                *times,
                outcome.exit_code,
                outcome.nodes,
                outcome.done,
                outcome.failed,
            )
        )
        steps += [(*key, s.node, since_start(s.began), since_start(s.ended), s.running) for s in outcome.path]
        managers += [inner for tries in each.below.values() for inner in tries]
    return dags, steps


def dag_summaries(dags: Iterable[Row], steps: Iterable[Row], until: int) -> tuple[DagSummary, ...]:
    """From the rows of `dags` and `critical_paths`. A sub-DAG counts as one node of its parent."""
    paths: dict[tuple[str, int], list[PathNode]] = {}
    for schedd, cluster, node, began, ended, running in steps:
        waiting = (until if ended is None else ended) - began - running
        paths.setdefault((schedd, cluster), []).append(PathNode(node, began, running, waiting))
    found = []
    for schedd, cluster, parent, owner, file, submitted, ended, exit_code, nodes, done, failed in dags:
        path = tuple(paths.get((schedd, cluster), ()))
        running = sum(step.running for step in path)
        waiting = (until if ended is None else ended) - submitted - running
        if parent is None:
            found.append(
                DagSummary(
                    file, owner, submitted, ended, exit_code, nodes, done, failed, running, waiting, path
                )
            )
    return tuple(found)
