from hypothesis import given
from hypothesis import strategies as st

from classad.ad import EMPTY
from schedd.autocluster import Autocluster, AutoclusterFamily, Needs
from schedd.job import Job
from schedd.queue import Queue

FAMILY = AutoclusterFamily(EMPTY, frozenset(), frozenset())
AUTOCLUSTERS = [Autocluster(EMPTY, FAMILY, Needs(1, memory, 900 - memory)) for memory in (100, 200, 300)]


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from(AUTOCLUSTERS))))
def test_runs_hold_the_idle_jobs_in_order(steps):
    queue, idle = Queue("ada@x"), {}
    for proc, autocluster in steps:
        if proc in idle:
            queue.discard(idle.pop(proc)[0])
        else:
            idle[proc] = (Job(EMPTY, None, 1, proc, None, order=((), 1, proc)), autocluster)
            queue.add(*idle[proc])
        assert [(job, job.run.autocluster) for job in queue] == [idle[proc] for proc in sorted(idle)]
        assert all(run.count == len(run.members) > 0 for run in queue.requests)
        assert queue.idle == len(idle)
        needs = [autocluster.needs for _, autocluster in idle.values()]
        least = [each.needs for each in queue.families().values()]
        assert least == ([Needs(*map(min, zip(*needs, strict=True)))] if idle else [])
