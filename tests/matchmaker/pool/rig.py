"""A pool built from texts, with all that it reports kept."""

from collections import defaultdict

from classad.config import load_config
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.pool import START, Pool
from schedd.submit import submit_from_text

DEFAULTS = load_config([])
QUICK = """
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
POLLING_INTERVAL = 1
UPDATE_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 2
"""


class Log:
    """An observer."""

    def __init__(self, start=START):
        self.start = start
        self.jobs, self.slots, self.finished, self.refusals, self.samples = [], [], [], [], []

    def __call__(self, records):
        for name in ("jobs", "slots", "finished", "refusals", "samples"):
            getattr(self, name).extend(getattr(records, name))

    def by_job(self):
        jobs = defaultdict(list)
        for event in self.jobs:
            jobs[f"{event.cluster}.{event.proc}"].append((event.time - self.start, event.event))
        return jobs

    def events(self, job):
        return [event for event in self.jobs if f"{event.cluster}.{event.proc}" == job]

    def ran_on(self, job):
        return [event.attempt.slot for event in self.events(job) if event.event == "execute"]

    def steps(self):
        return [
            (change.time - self.start, change.slot, *step[:2])
            for change in self.slots
            for step in change.path
        ]


class Rig(Pool):
    """Machines are n1, n2 and so on."""

    def __init__(self, config="", machines=1, cpus=4, memory=8192, timers=QUICK, **options):
        self.log = Log()
        super().__init__(DEFAULTS.with_text(timers + config, "pool.config"), observer=self.log, **options)
        for number in range(1, machines + 1):
            self.add_machine(f"n{number}", cpus, memory)

    def queue(self, text="", count=1, owner="ada", runtime=100, schedd=None, **conduct):
        file = submit_from_text(f"executable = job\n{text}\nqueue {count}\n")
        return self.submit(file, owner, Behaviour(runtime, **conduct), schedd)

    def timeline(self, job, until):
        self.run_until(until)
        return self.log.by_job()[job]

    def job(self, job):
        ads = (*self.snapshot().jobs, *self.history())
        return next(ad for ad in ads if f"{ad.get('clusterid')}.{ad.get('procid')}" == job)

    def slot(self, name):
        return next(ad for ad in self.snapshot().slots if ad.get("name") == name)

    def codes(self):
        return [warning.code for warning in self.warnings]
