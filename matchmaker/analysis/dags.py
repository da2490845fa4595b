"""A DAGMan job in the queue. It always runs, so its answer is made of those for its nodes' jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, TypeAlias

from classad.ad import Ad
from classad.values import as_int, as_str
from classad.vocabulary import IDLE, ON_NO_SLOT, SCHEDULER, job_id, schedd_name
from matchmaker.analysis.records import FOR_GOOD, Answer, Verdict, WaitCause
from matchmaker.output.text import many
from matchmaker.output.words import listed
from schedd.runnable import is_dagman

_Key: TypeAlias = tuple[str, object]  # a schedd and a cluster
_MOST_CAUSES: Final = 8
_NO_SLOTS: Final = Answer(Verdict.CANNOT_TELL, "is idle; give the slots to learn why")


def _key(manager: Ad) -> _Key:
    return schedd_name(manager), manager.expr("clusterid")


def _name(job: Ad) -> str:
    return as_str(job.expr("dagnodename")) or job_id(job)


class QueuedDags:
    """Those among the jobs asked about. `jobs` has all that must be explained for them."""

    def __init__(self, queue: Sequence[Ad], asked: Sequence[Ad]) -> None:
        self._asked = asked
        self._managers = [job for job in asked if job.expr("jobuniverse") == SCHEDULER and is_dagman(job)]
        self._nodes: defaultdict[_Key, list[Ad]] = defaultdict(list)
        for job in queue if self._managers else ():
            if "dagmanjobid" in job:
                self._nodes[schedd_name(job), job.expr("dagmanjobid")].append(job)
        below = [job for manager in self._managers for job in self._below(manager)]
        self.jobs = list(dict.fromkeys([*asked, *below])) if below else asked

    def _below(self, top: Ad) -> list[Ad]:
        """Its nodes' jobs, and those of its sub-DAGs."""
        found, managers, seen = [], [top], {_key(top)}
        for manager in managers:
            for job in self._nodes.get(_key(manager), ()):
                found.append(job)
                if is_dagman(job) and _key(job) not in seen:
                    seen.add(_key(job))
                    managers.append(job)
        return found

    def explained(self, answers: Sequence[Answer], has_slots: bool) -> Sequence[Answer]:
        """From the answers for `jobs`, those for the jobs asked about."""
        if not self._managers:
            return answers
        by_job = {job: answer for answer in answers for job in answer.jobs}
        if not has_slots:
            by_job |= {
                job: _NO_SLOTS
                for job in by_job
                if job.expr("jobstatus") == IDLE and job.expr("jobuniverse") not in ON_NO_SLOT
            }
        running = [job for job in self._managers if by_job[job].verdict is Verdict.RUNNING]
        kept, explained = set(self._asked).difference(running), []
        for answer in answers:
            if indices := [index for index, job in enumerate(answer.jobs) if job in kept]:
                explained.append(answer if len(indices) == len(answer.jobs) else answer.of_jobs(indices))
        return (*explained, *(self._answer(manager, by_job) for manager in running))

    def _answer(self, manager: Ad, by_job: dict[Ad, Answer]) -> Answer:
        waiting, running, below = defaultdict(list), 0, self._below(manager)
        for job in below:
            answer = by_job[job]
            if answer.verdict.waits:
                waiting[answer].append(job)
            elif answer.verdict is Verdict.RUNNING and not is_dagman(job):
                running += 1
        groups = sorted(waiting.items(), key=lambda group: (group[0].verdict not in FOR_GOOD, -len(group[1])))
        blocking = [job for answer, jobs in groups if answer.verdict in FOR_GOOD for job in jobs]
        names = list(dict.fromkeys(map(_name, blocking or [job for _, jobs in groups for job in jobs])))
        nodes = f"{'nodes' if len(names) > 1 else 'node'} {listed(names)}"
        total, done = manager.expr("dag_nodestotal"), as_int(manager.expr("dag_nodesdone"))
        text = f"is a DAG with {done:,} of {many(total, 'node')} done" if type(total) is int else "is a DAG"
        text += f" and {many(running, 'job')} running" if running else ""
        if blocking:
            verdict, text = Verdict.DAG_BLOCKED, f"{text}, and is blocked by {nodes}"
        elif names:
            verdict, text = Verdict.DAG_WAITS, f"{text}, and waits for {nodes}"
        else:
            verdict, text = Verdict.RUNNING, f"{text}, and none of its jobs waits"
        causes = [_cause(*group) for group in groups[:_MOST_CAUSES]]
        if rest := [job for _, jobs in groups[_MOST_CAUSES:] for job in jobs]:
            causes.append(WaitCause("node", f"And {many(len(rest), 'more job')}, such as {job_id(rest[0])}."))
        for each in (manager, *filter(is_dagman, below)):
            start = "" if each is manager else f"In the sub-DAG {_name(each)}: "
            causes += [WaitCause("node", start + note) for note in _counts(each)]
        return Answer(verdict, text, tuple(causes), f"DAG {_key(manager)}", [manager])


def _cause(answer: Answer, jobs: list[Ad]) -> WaitCause:
    others = f", like {many(len(jobs) - 1, 'more job')}" if len(jobs) > 1 else ""
    text = f"Node {_name(jobs[0])} (job {job_id(jobs[0])}{others}) {answer.predicate}."
    return WaitCause("node", text, tuple([cause.text for cause in answer.causes]))


def _counts(manager: Ad) -> Iterator[str]:
    """What DAGMan says of the nodes that have no job in the queue."""

    def count(name: str) -> int:
        return as_int(manager.expr(name))

    if failed := count("dag_nodesfailed"):
        futile = f", so {count('dag_nodesfutile'):,} below will not run" if count("dag_nodesfutile") else ""
        yield f"{many(failed, 'node')} failed{futile}. DAGMan runs the rest, and then writes a rescue file."
    if ready := count("dag_nodesready"):
        if 0 < count("dagman_maxjobs") <= count("dag_nodesqueued"):
            limit = f"its limit of {many(count('dagman_maxjobs'), 'node')} in the queue (-maxjobs)"
        elif 0 < count("dagman_maxidle") <= count("dag_jobsidle") + count("dag_jobsheld"):
            limit = f"its limit of {many(count('dagman_maxidle'), 'idle or held job')} (-maxidle)"
        else:
            limit = "a category's MAXJOBS, a submission that failed, or the next scan"
        yield f"DAGMan keeps back {many(ready, 'ready node')}, for {limit}."
    for when in ("PRE", "POST"):
        if scripts := count(f"dag_nodes{when.lower()}run"):
            yield f"It waits for {many(scripts, f'{when} script')}."
    if unready := count("dag_nodesunready"):
        yield f"Still to come, once their parents are done: {many(unready, 'node')}."
