"""What stays true under any mix of submissions, commands, drains and preemptions."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from classad.syntax import nodes
from classad.syntax.parser import parse
from startd import states
from tests.matchmaker.pool.rig import Rig

COMMON = """
MACHINE_RESOURCE_GPUs = a b
STARTD_SLOT_ATTRS = State, RemoteOwner
RANK = TARGET.Owner == "bob"
MachineMaxVacateTime = 6
WANT_SUSPEND = SlotID == 1
SUSPEND = Busy =?= true
CONTINUE = Busy =!= true
PREEMPT = Busy =?= true && time() - EnteredCurrentActivity > 5
WANT_HOLD = TARGET.Owner == "cy"
"""
EXTRAS = [
    "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 75%\nSLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_2 = 1\n",
    "MAXJOBRETIREMENTTIME = 20\nNEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true\n",
    "PREEMPTION_REQUIREMENTS = true\n",
    "ALLOW_PSLOT_PREEMPTION = true\n",
    "CONSUMPTION_POLICY = true\n",
    "DEFAULT_DRAINING_START_EXPR = TARGET.RequestCpus == 1\n",
    "IS_OWNER = Busy =?= true\n",
    "MAX_JOBS_RUNNING = 3\n",
]
OPTIONS = ["request_cpus = 2", "request_gpus = 1", "max_idle = 1", "max_retries = 1", "keep_claim_idle = 5"]
OPTIONS += ["periodic_release = true", "on_exit_hold = true", "allowed_job_duration = 9", "hold = true"]
ALLOWED = {(phase, rule.to) for phase, rule in states.transitions()}
machines = st.sampled_from(["n1", "n2"])


class Pools(RuleBasedStateMachine):
    @initialize(extras=st.sets(st.sampled_from(EXTRAS), max_size=3))
    def start(self, extras):
        self.pool = Rig(COMMON + "".join(sorted(extras)), machines=2)
        self.clusters = 0
        self.submit("ada", [], 5, 40, 4)

    @rule(
        owner=st.sampled_from(["ada", "bob", "cy"]),
        options=st.lists(st.sampled_from(OPTIONS), max_size=2),
        count=st.integers(1, 5),
        runtime=st.integers(0, 40),
        delay=st.sampled_from([0, 4, 99]),
    )
    def submit(self, owner, options, count, runtime, delay):
        self.clusters = self.pool.queue(
            "\n".join(options), count, owner, runtime, vacate_delay=delay, exit_code=runtime % 2
        )
        self.wait(2)

    @rule(seconds=st.integers(0, 15))
    def wait(self, seconds):
        self.pool.run_until(self.pool.elapsed + seconds)

    @precondition(lambda self: self.clusters)
    @rule(
        command=st.sampled_from(["hold", "release", "remove", "vacate"]),
        which=st.integers(0, 9),
        part=st.sampled_from(["", ".0"]),
    )
    def command(self, command, which, part):
        getattr(self.pool, command)(f"{which % self.clusters + 1}{part}")

    @rule(which=st.integers(0, 9), priority=st.integers(-1, 1))
    def edit(self, which, priority):
        self.pool.edit(
            f"{which % self.clusters + 1}.1", {"JobPrio": priority, "RequestMemory": 200 + priority}
        )

    @rule(name=machines, how=st.sampled_from(["graceful", "quick", "fast", "cancel"]), resume=st.booleans())
    def drain(self, name, how, resume):
        self.pool.cancel_drain(name) if how == "cancel" else self.pool.drain(name, how, resume)

    @rule(name=machines, busy=st.booleans())
    def visit(self, name, busy):
        self.pool.set_attributes(name, {"Busy": busy})

    @rule(name=machines)
    def reboot(self, name):
        self.pool.remove_machine(name)
        self.pool.add_machine(name, 4, 8192)

    @invariant()
    def holds(self):
        self.wait(0)
        shot = self.pool.snapshot()
        resources_are_conserved(shot.slots)
        no_job_runs_twice_or_is_lost(self.pool, shot)
        only_listed_transitions_occur(self.pool.log)
        for ad in shot.slots[:1]:
            for name, _ in ad.spelt_items():
                assert type(parse(name)) is nodes.Reference


def resources_are_conserved(slots):
    for machine in ("n1", "n2"):
        own = [ad for ad in slots if ad.get("machine") == machine]
        for key, total in (("cpus", 4), ("memory", 8192), ("gpus", 2)):
            assert sum(ad.get(key) for ad in own) == total
            assert min(ad.get(key) for ad in own) >= 0
        assert sorted(gpu.name for ad in own for gpu in ad.expr("availablegpus").items) == [
            "GPUs_a",
            "GPUs_b",
        ]


def no_job_runs_twice_or_is_lost(pool, shot):
    ids = [f"{ad.get('clusterid')}.{ad.get('procid')}" for ad in (*shot.jobs, *pool.history())]
    timelines = pool.log.by_job()
    assert sorted(ids) == sorted(timelines)
    running_in = {ad.get("name"): ad.get("jobid") for ad in shot.slots}
    for job, ad in zip(ids, (*shot.jobs, *pool.history()), strict=True):
        depth = 0
        for event in pool.log.events(job):
            ends = event.attempt and event.event in ("evicted", "terminated", "held", "aborted")
            depth += (event.event == "execute") - bool(ends)
            assert depth in (0, 1)
        assert depth == ("remotehost" in ad)
        assert not depth or running_in[ad.get("remotehost")] == job
    queues = list(pool.cycles.queues())
    assert sum(queue.running for queue in queues) == sum("remotehost" in ad for ad in shot.jobs)
    for job in pool.wiring.schedds["submit.example.org"].daemon.jobs:
        assert (job.status == 1 and not job.match) == (job.run is not None)
    for queue in queues:
        assert [job.order for job in queue] == sorted(job.order for job in queue)
        assert Counter(job.run for job in queue) == {run: run.count for run in queue.requests}
        assert Counter(job.run.autocluster for job in queue) == queue.counts


def only_listed_transitions_occur(log):
    phases = {}
    for _, slot, state, activity in log.steps():
        phase = f"{state}/{activity}" if state else ""
        assert (phases.get(slot, ""), phase) in ALLOWED
        phases[slot] = phase


TestPools = Pools.TestCase
TestPools.settings = settings(max_examples=10, stateful_step_count=25)
