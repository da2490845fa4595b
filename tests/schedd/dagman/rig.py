"""A DAGMan beside a schedd that starts every job at once."""

import heapq
import itertools
import math

from attrs import evolve

from classad import load_config
from classad.config.files import Files
from schedd.dagman import Dagman, DagmanSettings, read_dag
from schedd.records import Attempt, JobEvent


def dag_of(text, faults=None, **others):
    files = {"flow.dag": text, **{name.replace("_", "."): other for name, other in others.items()}}
    return read_dag(
        "flow.dag", Files({f"text:{name}": each for name, each in files.items()}, sealed=True), faults=faults
    )


class Rig:
    """`codes` has, by node, the exit code of each try. A script is named for its exit codes: 1,0."""

    def __init__(self, dag, codes=None, runtime=10, jobs=1, every_scan=False, **settings):
        self.codes, self.runtime, self.jobs = codes or {}, runtime, jobs
        self.submitted, self.scripts, self.removed, self.variables = [], [], [], {}
        self.rescue = self.code = None
        self.now, self._todo, self._order, self._every_scan = 0, [], itertools.count(), every_scan
        self.dagman = Dagman(dag, evolve(DagmanSettings.of(dag, load_config()), **settings), self, 1, 0)
        self.dagman.begin()

    def run(self, until=10**6):
        while self.code is None:
            wake = self.dagman.next_wake
            if self._every_scan:
                wake = self.now + 1 + (-self.now) % 5
            time = min(wake, self._todo[0][0] if self._todo else math.inf)
            if time > until:
                break
            self.now = time
            while self._todo and self._todo[0][0] == time:
                heapq.heappop(self._todo)[-1]()
            if time == (wake if self._every_scan else self.dagman.next_wake):
                self.dagman.wake(time)
        return self

    @property
    def order(self):
        return " ".join(name for _, name in self.submitted)

    def _later(self, delay, action):
        heapq.heappush(self._todo, (self.now + delay, next(self._order), action))

    def _event(self, delay, name, cluster, proc, **more):
        event = JobEvent(self.now + delay, name, cluster, proc, None, **more)
        self._later(delay, lambda: self.dagman.hear(event))

    def submit(self, node, variables):
        if node.file == "absent.sub":
            return None
        tries = self.order.split().count(node.name)
        self.submitted.append((self.now, node.name))
        self.variables[node.name] = variables
        cluster, code = len(self.submitted) + 1, [*self.codes.get(node.name, ()), *[0] * (tries + 1)][tries]
        runtime = self.runtime(node) if callable(self.runtime) else self.runtime
        for proc in range(self.jobs):
            self._event(1, "submit", cluster, proc)
            self._event(2, "execute", cluster, proc)
            attempt = Attempt("", "", self.now + 2, 1, 1, 1, 0)
            self._event(
                2 + runtime * (proc + 1), "terminated", cluster, proc, exit_code=code, attempt=attempt
            )
        return cluster, self.jobs

    def remove(self, cluster, reason):
        self.removed.append(self.submitted[cluster - 2][1])

    def run_script(self, node, when, words):
        tries = sum(earlier[:2] == [node.name, when] for earlier in self.scripts)
        self.scripts.append([node.name, when, *words[1:]])
        codes = words[0].split(",")
        code = int(codes[min(tries, len(codes) - 1)])
        self._later(3, lambda: self.dagman.script_ended(node, when, code, self.now))

    def stop_scripts(self):
        pass

    def write_rescue(self, text):
        self.rescue = text

    def exit(self, code):
        self.code = code
