"""What has become of each node, and what its submit file and scripts are told of that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Final

from attrs import Factory, define

from schedd.dagman.dag import DagNode, Script, When
from schedd.dagman.settings import DagmanSettings
from schedd.submit.reading import Variable

# What a POST script gets as $RETURN where the job gave no exit code.
SUBMIT_FAILED, JOB_REMOVED, JOB_SKIPPED = -1001, -1002, -1004
_MOST_PARENT_NAMES: Final = 2000  # characters


class NodeStatus(StrEnum):
    UNREADY = "unready"
    PRE = "pre"
    READY = "ready"
    QUEUED = "queued"
    POST = "post"
    DONE = "done"
    FAILED = "failed"
    FUTILE = "futile"  # a node above it has failed


@define(eq=False)
class NodeTry:
    """One try of a node: its PRE script, one cluster of jobs, and its POST script."""

    submit_attempts: int = 0
    submitted: int = 0  # when
    cluster: int = -1
    jobs: int = 0
    exit_codes: dict[int, int] = Factory(dict)  # by proc, of the jobs that have left
    held: set[int] = Factory(set)
    failures: int = 0
    pre_return: int = -1
    result: int = 0
    has_failed: bool = False


@define(eq=False)
class NodeRun:
    node: DagNode
    unfinished_parents: int
    status: NodeStatus = NodeStatus.UNREADY
    retries: int = 0
    attempt: NodeTry | None = None  # the latest
    began: int | None = None  # when its last parent was seen to be done
    ended: int | None = None
    waited_for: NodeRun | None = None  # the parent that was last
    _running: int = 0
    _busy: int = 0  # how many of its jobs and scripts run
    _since: int = 0

    def running(self, now: int) -> int:
        """The seconds so far in which a job or a script of it ran. For the rest, it waited."""
        return self._running + (now - self._since if self._busy else 0)

    def note_busy(self, change: int, now: int) -> None:
        self._running, self._since, self._busy = self.running(now), now, self._busy + change

    def note_stop(self, now: int) -> None:
        self.note_busy(-self._busy, now)
        self.ended = now


def submit_variables(
    node: DagNode,
    settings: DagmanSettings,
    cluster: int,
    retries: int = 0,
    dag_status: int = 0,
    failed: int = 0,
) -> list[Variable]:
    """All that is set for a node's submit file by the DAGMan that is job `cluster`."""
    names = ",".join(dict.fromkeys([parent.name for parent in node.parents[:_MOST_PARENT_NAMES]]))
    parents = names if len(names) < _MOST_PARENT_NAMES else ""
    before = {
        "JOB": node.name,
        "RETRY": retries,
        "DAG_STATUS": dag_status,
        "FAILED_COUNT": failed,
        "DAG_PARENT_NAMES": parents,
        "MY.DAGParentNodeNames": '"$(DAG_PARENT_NAMES)"',
    }
    if priority := node.priority + settings.priority:
        before["priority"] = priority
    if node.children and settings.hold_claim_time > 0:
        before["keep_claim_idle"] = settings.hold_claim_time
    after = {
        "dag_node_name": node.name,
        "submit_event_notes": f"DAG Node: {node.name}",
        "MY.DAGManJobId": cluster,
        "DAGManJobId": cluster,
    }
    return [
        *(Variable(name, str(value), False) for name, value in before.items()),
        *(Variable(name, str(value), True) for name, value in after.items()),
        *node.variables(settings.append_vars),
    ]


def script_words(script: Script, when: When, run: NodeRun, of_dag: Mapping[str, int]) -> list[str]:
    """A script's command line. Only a whole word is a macro."""
    node, attempt = run.node, run.attempt
    assert attempt
    macros: dict[str, object] = {
        "JOB": node.name,
        "NODE": node.name,
        "RETRY": run.retries,
        "MAX_RETRIES": node.retries,
        **of_dag,
    }
    if when != "PRE":
        codes = [code for _, code in sorted(attempt.exit_codes.items()) if code != JOB_REMOVED]
        counts = sorted(Counter(codes).items())
        macros |= {
            "JOBID": f"{attempt.cluster}.{attempt.jobs - 1}",
            "CLUSTERID": attempt.cluster,
            "JOB_COUNT": attempt.jobs,
            "SUCCESS": not attempt.has_failed,
            "RETURN": attempt.result,
            "PRE_SCRIPT_RETURN": attempt.pre_return,
            "EXIT_CODES": ",".join(str(code) for code, _ in counts),
            "EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in counts),
            "EXIT_CODE_LIST": ",".join(map(str, codes)),
            "JOB_ABORT_COUNT": len(attempt.exit_codes) - len(codes),
        }
    return [str(macros.get(word[1:].upper(), word)) if word[0] == "$" else word for word in script.words]
