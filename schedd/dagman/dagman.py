"""DAGMan, with no I/O and no clock (manual: "Running and Managing DAGMan", "DAGMan Completion").

It acts only at its scans, every DAGMAN_USER_LOG_SCAN_INTERVAL. A scan first submits the nodes that are ready,
then reads what has happened to its jobs, and then sees whether the DAG has ended. So if a parent's job ends
at second 111 and the scans fall at 116 and 121, its child is submitted at 121. Scans at which nothing can
happen are left out: `next_wake` is the next one that matters.

Its host submits and removes jobs and runs scripts. The host tells it of its jobs' events with `hear`, and of
a script's end with `script_ended`; both may bring `next_wake` forward.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Final, Protocol

from schedd.dagman.dag import Dag, DagNode, NodeType, When
from schedd.dagman.ready import ReadyNodes
from schedd.dagman.runs import (
    JOB_REMOVED,
    JOB_SKIPPED,
    SUBMIT_FAILED,
    NodeRun,
    NodeStatus,
    NodeTry,
    script_words,
    submit_variables,
)
from schedd.dagman.settings import DagmanSettings
from schedd.records import JobEvent
from schedd.submit.reading import Variable

_COUNTS: Final = {status: f"DAG_Nodes{status.title()}" for status in NodeStatus}
_COUNTS.update({NodeStatus.PRE: "DAG_NodesPrerun", NodeStatus.POST: "DAG_NodesPostrun"})


class DagStatus(IntEnum):
    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORT = 3
    REMOVED = 4
    CYCLE = 5


class DagmanHost(Protocol):
    def submit(self, node: DagNode, variables: list[Variable]) -> tuple[int, int] | None:
        """The new cluster and its number of jobs; None if it cannot be submitted."""

    def remove(self, cluster: int, reason: str) -> None: ...

    def run_script(self, node: DagNode, when: When, words: list[str]) -> None:
        """Start it, and later call `script_ended`."""

    def stop_scripts(self) -> None:
        """End those that run, and tell nothing more of them."""

    def write_rescue(self, text: str) -> None: ...

    def exit(self, code: int) -> None: ...


class Dagman:
    def __init__(self, dag: Dag, settings: DagmanSettings, host: DagmanHost, cluster: int, now: int) -> None:
        """`cluster` is that of its own job."""
        self.dag, self.settings, self.cluster, self.started = dag, settings, cluster, now
        self.status = DagStatus.OK
        self.exit_code: int | None = None
        self.runs = {node: NodeRun(node, len(node.parents)) for node in dag.nodes}
        self._host, self._now, self._scanned = host, now, now
        self._counts = Counter(
            run.status for run in self.runs.values() if run.node.type is not NodeType.SERVICE
        )
        self._ready = ReadyNodes({category: most for category, (most, _) in dag.max_jobs.items()})
        self._queued: dict[int, NodeRun] = {}  # by cluster
        self._idle: set[tuple[int, int]] = set()  # jobs; a held one counts
        self._held: set[tuple[int, int]] = set()
        self._running: set[tuple[int, int]] = set()
        self._jobs_submitted = self._jobs_completed = 0
        self._log: deque[tuple[int, Callable[[], None]]] = deque()  # to be read, and from when
        self._scripts: dict[When, set[NodeRun]] = {"PRE": set(), "POST": set()}  # that run
        self._waiting_scripts: dict[When, deque[NodeRun]] = {"PRE": deque(), "POST": deque()}
        self._deferred_scripts: list[tuple[int, When, NodeRun]] = []
        self._submit_after, self._submit_delay = 0, 1
        self._final = next((self.runs[node] for node in dag.nodes if node.type is NodeType.FINAL), None)
        self._is_ending = False  # only the FINAL node may still run
        self._has_news = True

    def begin(self) -> None:
        """Call it once. The host may be asked to run PRE scripts at once."""
        for run in self.runs.values():
            if run.node.is_done and run is not self._final:
                self._set(run, NodeStatus.DONE)
                for child in run.node.children:
                    self.runs[child].unfinished_parents -= 1
        for run in self.runs.values():
            if run.status is NodeStatus.UNREADY and not run.unfinished_parents and run is not self._final:
                self._start(run)

    # What the host calls

    @property
    def next_wake(self) -> float:
        if self.exit_code is not None:
            return math.inf
        due = min([time for time, _, _ in self._deferred_scripts], default=math.inf)
        if self._log:
            due = min(due, self._log[0][0])
        if self._has_news:
            due = 0
        elif self._ready.may_give_one and not self._is_throttled():
            due = min(due, self._submit_after)
        if due == math.inf:
            return due
        if not self.settings.scan_interval:
            return max(due, self._now)
        due = max(due, self._now, self._scanned + 1)
        return due + (self.started + 1 - due) % self.settings.scan_interval

    def wake(self, now: int) -> None:
        self._now = self._scanned = now
        self._has_news = False
        log = []
        while self._log and self._log[0][0] <= now:
            log.append(self._log.popleft()[1])
        deferred, self._deferred_scripts = self._deferred_scripts, []
        for time, when, run in deferred:
            if time <= now:
                self._queue_script(run, when)
            else:
                self._deferred_scripts.append((time, when, run))
        if now >= self._submit_after:
            self._submit_ready()
        for entry in log:
            if self.exit_code is None:
                entry()
        if self.exit_code is None:
            self._end_if_finished()

    def hear(self, event: JobEvent) -> None:
        """An event of a job that it submitted."""
        self._now = max(self._now, event.time)
        self._log.append((event.time + self._lag(event), partial(self._read_event, event)))

    def _lag(self, event: JobEvent) -> int:
        """The pool's daemons take no time, but the end of a real job reaches the log late.

        In the recorded `dagman` load it was 0.3 s late for a job that started as it was submitted, on a kept
        claim, and 1.1 s for one that had to get a claim.
        """
        if not self.settings.scan_interval or event.event != "terminated":
            return 0
        run = self._queued.get(event.cluster)
        started_at_once = (
            run and run.attempt and event.attempt and event.attempt.started == run.attempt.submitted
        )
        return 1 if started_at_once else 2

    def script_ended(self, node: DagNode, when: When, status: int, now: int) -> None:
        """A signal's number is negative."""
        run, script, self._now = self.runs[node], node.script(when), now
        if when == "HOLD" or run not in self._scripts[when]:
            return
        self._scripts[when].remove(run)
        run.note_busy(-1, now)
        self._has_news = True
        if script and script.defer and status == script.defer[0]:
            self._deferred_scripts.append((now + script.defer[1], when, run))
        elif when == "PRE":
            self._pre_ended(run, status)
        else:
            self._log.append((0, partial(self._post_ended, run, status)))
        self._run_scripts(when)

    def removed(self, now: int) -> None:
        """Its own job is being removed."""
        self._now = now
        if self.exit_code is None:
            self._shut_down(2, DagStatus.REMOVED)

    def attributes(self) -> dict[str, int]:
        """What it keeps in its own job's ad."""
        counts, held = self._counts, len(self._held)
        return {
            "DAG_Status": int(self.status),
            "DAG_NodesTotal": counts.total(),
            **{name: counts[status] for status, name in _COUNTS.items()},
            "DAG_JobsHeld": held,
            "DAG_JobsIdle": len(self._idle) - held,
            "DAG_JobsRunning": len(self._running),
            "DAG_JobsSubmitted": self._jobs_submitted,
            "DAG_JobsCompleted": self._jobs_completed,
            "DAGMan_MaxJobs": self.settings.max_jobs,
            "DAGMan_MaxIdle": self.settings.max_idle,
        }

    def critical_path(self) -> list[NodeRun]:
        """The node that ended last, after the parent that it waited for, and so on up."""
        begun = [
            run
            for run in self.runs.values()
            if run.began is not None and run.node.type is not NodeType.SERVICE
        ]
        run = max(
            begun, key=lambda run: (math.inf if run.ended is None else run.ended, run.began), default=None
        )
        path = []
        while run:
            path.append(run)
            run = run.waited_for
        return path[::-1]

    # A node's way: PRE script, jobs, POST script, and perhaps all again

    def _set(self, run: NodeRun, status: NodeStatus) -> None:
        if run.node.type is not NodeType.SERVICE:
            self._counts[run.status] -= 1
            self._counts[status] += 1
        run.status = status

    def _start(self, run: NodeRun) -> None:
        run.attempt = NodeTry()
        run.began = self._now if run.began is None else run.began
        if run.node.script("PRE"):
            self._set(run, NodeStatus.PRE)
            self._queue_script(run, "PRE")
        else:
            self._make_ready(run, first=run.retries > 0 and self.settings.retry_node_first)

    def _make_ready(self, run: NodeRun, first: bool = False) -> None:
        self._set(run, NodeStatus.READY)
        self._ready.add(run.node, first or self.settings.depth_first)

    def _queue_script(self, run: NodeRun, when: When) -> None:
        self._waiting_scripts[when].append(run)
        self._run_scripts(when)

    def _run_scripts(self, when: When) -> None:
        most = (self.settings.max_pre if when == "PRE" else self.settings.max_post) or math.inf
        while self._waiting_scripts[when] and len(self._scripts[when]) < most:
            run = self._waiting_scripts[when].popleft()
            self._scripts[when].add(run)
            run.note_busy(1, self._now)
            self._run_script(run, when)

    def _run_script(self, run: NodeRun, when: When) -> None:
        counts = self._counts
        of_dag = {
            "DAG_STATUS": int(self.status),
            "DAGID": self.cluster,
            "NODE_COUNT": counts.total(),
            **{f"{name}_COUNT": counts[NodeStatus[name]] for name in ("FAILED", "FUTILE", "DONE", "QUEUED")},
        }
        if script := run.node.script(when):
            self._host.run_script(run.node, when, script_words(script, when, run, of_dag))

    def _pre_ended(self, run: NodeRun, status: int) -> None:
        assert run.attempt
        run.attempt.pre_return = status
        if status == 0:
            self._make_ready(run)
        elif status == run.node.pre_skip:
            self._log.append((0, partial(self._post_ended, run, 0)))
        elif self.settings.always_run_post and run.node.script("POST"):
            run.attempt.result, run.attempt.has_failed = JOB_SKIPPED, True
            self._jobs_ended(run)
        else:
            self._try_ended(run, status, has_failed=True)

    def _is_throttled(self) -> bool:
        settings = self.settings
        return 0 < settings.max_jobs <= self._counts[NodeStatus.QUEUED] or 0 < settings.max_idle <= len(
            self._idle
        )

    def _submit_ready(self) -> None:
        scan = (
            (self._now - self.started - 1) // self.settings.scan_interval
            if self.settings.scan_interval
            else 0
        )
        for _ in range(self.settings.submits_per_interval):
            node = None if self._is_throttled() else self._ready.take(scan)
            if node is None or not self._submit(self.runs[node]):
                return

    def _submit(self, run: NodeRun) -> bool:
        node, attempt = run.node, run.attempt
        assert attempt
        if node.is_noop:
            self._log.append((0, partial(self._left_the_queue, run)))
        else:
            variables = submit_variables(
                node,
                self.settings,
                self.cluster,
                run.retries,
                int(self.status),
                self._counts[NodeStatus.FAILED],
            )
            if (made := self._host.submit(node, variables)) is None:
                self._submit_failed(run, attempt)
                return False
            (attempt.cluster, attempt.jobs), attempt.submitted = made, self._now
            self._queued[attempt.cluster] = run
            self._jobs_submitted += attempt.jobs
        self._submit_after, self._submit_delay = 0, 1
        self._set(run, NodeStatus.QUEUED)
        self._ready.submitted(node)
        return True

    def _submit_failed(self, run: NodeRun, attempt: NodeTry) -> None:
        """All submitting pauses, twice as long each time. After the last attempt, RETRY does not apply."""
        attempt.submit_attempts += 1
        if attempt.submit_attempts < self.settings.submit_attempts:
            self._submit_after, self._submit_delay = self._now + self._submit_delay, self._submit_delay * 2
            self._ready.add(run.node, first=True)
        else:
            self._submit_after, self._submit_delay = 0, 1
            run.retries, attempt.result, attempt.has_failed = run.node.retries, SUBMIT_FAILED, True
            self._jobs_ended(run)

    def _read_event(self, event: JobEvent) -> None:
        run, job = self._queued.get(event.cluster), (event.cluster, event.proc)
        if run is None or run.attempt is None:
            return
        attempt = run.attempt
        if event.event == "execute" and job not in self._running:
            self._running.add(job)
            run.note_busy(1, event.time)
        elif event.event in ("terminated", "evicted", "held", "aborted") and job in self._running:
            self._running.remove(job)
            run.note_busy(-1, event.time)
        if event.event in ("submit", "evicted", "held"):
            self._idle.add(job)
        elif event.event in ("execute", "terminated", "aborted"):
            self._idle.discard(job)
        if event.event == "held":
            attempt.held.add(event.proc)
            self._held.add(job)
            if len(attempt.held) == self.settings.max_held:
                self._host.remove(attempt.cluster, "DAG Limit: Max number of held jobs was reached.")
            self._run_script(run, "HOLD")
        elif event.event in ("released", "aborted"):
            attempt.held.discard(event.proc)
            self._held.discard(job)
        if event.event in ("terminated", "aborted") and event.proc not in attempt.exit_codes:
            self._job_left(run, attempt, event)

    def _job_left(self, run: NodeRun, attempt: NodeTry, event: JobEvent) -> None:
        code = JOB_REMOVED if event.event == "aborted" else event.exit_code or 0
        attempt.exit_codes[event.proc] = code
        self._jobs_completed += 1
        is_last = len(attempt.exit_codes) == attempt.jobs
        if code:
            attempt.failures += 1
            attempt.result = attempt.result or code
        if attempt.failures > self.settings.failure_tolerance and not attempt.has_failed:
            attempt.has_failed = True
            if not is_last:
                self._host.remove(attempt.cluster, f"Node Error: DAG node {run.node.name} has failed.")
        if is_last:
            del self._queued[attempt.cluster]
            self._left_the_queue(run)

    def _left_the_queue(self, run: NodeRun) -> None:
        if run.status is NodeStatus.QUEUED:
            self._ready.left_the_queue(run.node)
            self._jobs_ended(run)

    def _jobs_ended(self, run: NodeRun) -> None:
        assert run.attempt
        if run.node.script("POST"):
            self._set(run, NodeStatus.POST)
            self._queue_script(run, "POST")
        else:
            self._try_ended(run, run.attempt.result if run.attempt.has_failed else 0, run.attempt.has_failed)

    def _post_ended(self, run: NodeRun, status: int) -> None:
        if run.status in (NodeStatus.PRE, NodeStatus.POST):
            self._try_ended(run, status, has_failed=status != 0)

    def _try_ended(self, run: NodeRun, result: int, has_failed: bool) -> None:
        node = run.node
        aborts = node.abort_on is not None and result == node.abort_on[0]
        if (
            has_failed
            and run.retries < node.retries
            and not (aborts or self._is_ending or result == node.unless_exit)
        ):
            run.retries += 1
            self._start(run)
            return
        run.ended = self._now
        if has_failed:
            self._fail(run)
        else:
            self._succeed(run)
        if aborts and node.abort_on:
            returned = node.abort_on[1]
            self._shut_down(
                (result if returned is None else returned) % 256,
                DagStatus.OK if returned == 0 else DagStatus.ABORT,
            )

    def _succeed(self, run: NodeRun) -> None:
        self._set(run, NodeStatus.DONE)
        for child in map(self.runs.__getitem__, run.node.children):
            child.unfinished_parents -= 1
            if not child.unfinished_parents and child.status is NodeStatus.UNREADY:
                child.waited_for = run
                self._start(child)

    def _fail(self, run: NodeRun) -> None:
        self._set(run, NodeStatus.FAILED)
        if run.node.type is not NodeType.SERVICE:
            self.status = self.status or DagStatus.NODE_FAILED
        below = list(run.node.children)
        while below:
            child = self.runs[below.pop()]
            if child.status is NodeStatus.UNREADY:
                self._set(child, NodeStatus.FUTILE)
                below += child.node.children

    # The end

    def _end_if_finished(self) -> None:
        counts, final = self._counts, self._final
        if any(
            counts[each] for each in (NodeStatus.PRE, NodeStatus.READY, NodeStatus.QUEUED, NodeStatus.POST)
        ):
            return
        if final and self._is_ending:
            succeeded = final.status is NodeStatus.DONE
            self._shut_down(0 if succeeded else 1, DagStatus.OK if succeeded else self.status)
        elif counts[NodeStatus.DONE] == counts.total() - bool(final):
            self._shut_down(0, DagStatus.OK)
        else:
            self._shut_down(1, DagStatus.NODE_FAILED if counts[NodeStatus.FAILED] else DagStatus.CYCLE)

    def _shut_down(self, exit_code: int, status: DagStatus) -> None:
        """Stop all that is under way. The FINAL node then runs, and has the last word."""
        self.status = status
        self._stop_all()
        final = self._final
        if final and not self._is_ending:
            self._is_ending, final.waited_for = True, next(reversed(self.critical_path()), None)
            self._start(final)
            return
        self.exit_code = exit_code
        if exit_code:
            self._host.write_rescue(self._rescue_text())
        self._host.exit(exit_code)

    def _stop_all(self) -> None:
        queued, self._queued = self._queued, {}
        for cluster in queued:
            self._host.remove(cluster, "DAG Abort: DAG is exiting and writing rescue file.")
        self._host.stop_scripts()
        for run in self.runs.values():
            if run.status in (NodeStatus.PRE, NodeStatus.READY, NodeStatus.QUEUED, NodeStatus.POST):
                self._set(run, NodeStatus.UNREADY)
                run.note_stop(self._now)
        for when in self._scripts:
            self._scripts[when], self._waiting_scripts[when] = set(), deque()
        self._deferred_scripts, self._idle, self._held, self._running = [], set(), set(), set()
        self._ready = ReadyNodes({})

    def _rescue_text(self) -> str:
        runs = [run for run in self.runs.values() if run.node.type not in (NodeType.FINAL, NodeType.SERVICE)]
        failed = ", ".join(run.node.name for run in runs if run.status is NodeStatus.FAILED)
        done = "".join(f"DONE {run.node.name}\n" for run in runs if run.status is NodeStatus.DONE)
        return f"# Rescue DAG file for {self.dag.path!r}\n# Nodes that failed: {failed}\n\n{done}"
