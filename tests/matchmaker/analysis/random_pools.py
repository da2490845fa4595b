"""Small random pools, each stopped one second before a negotiation cycle with jobs that it has not seen."""

import os
from random import Random

from tests.matchmaker.pool.rig import Rig

CYCLE = 120  # the second of that cycle
TIMERS = "NEGOTIATOR_INTERVAL = 60\nNEGOTIATOR_CYCLE_DELAY = 60\nUPDATE_INTERVAL = 10\n"
SETTINGS = [
    "CLAIM_PARTITIONABLE_LEFTOVERS = false",
    "SLOT_TYPE_1 = cpus=2\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1_PARTITIONABLE = false",
    "GROUP_NAMES = g\nGROUP_QUOTA_g = 2",
    "NEGOTIATOR.DB_LIMIT = 1",
    "MAX_JOBS_RUNNING = 5",
    "MUST_MODIFY_REQUEST_EXPRS = true\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {2500})",
    'RANK = TARGET.Owner == "cy"',
    "PREEMPTION_REQUIREMENTS = true",
    'RANK = TARGET.Owner == "bo"\nALLOW_PSLOT_PREEMPTION = true',
    "CONSUMPTION_POLICY = true",
    "NEGOTIATOR_DEPTH_FIRST = true",
    "NEGOTIATOR_PRE_JOB_RANK = -TARGET.Memory",
]
POLICIES = [
    *["true"] * 5,
    'TARGET.Owner != "bo"',
    "RequestCpus < 3",
    "Cpus > 1",
    "time() < DaemonStartTime + 999",
    "TotalSlots < 4",
    "PartitionableSlot =?= true || TARGET.RequestMemory < 5000",
]
EXTRAS = [
    *[""] * 4,
    "accounting_group = g",
    "concurrency_limits = db",
    "priority = 3",
    'requirements = Machine == "n1"',
    "rank = Memory",
    "arguments = $$(NoSuchAttribute)",
    "universe = local",
    "hold = true",
    "deferral_time = time() + 5000",
    "keep_claim_idle = 500",
]


def numbers(quick):
    """WHY_POOLS=1200 in the environment runs that many in place of the quick share."""
    return range(int(os.environ.get("WHY_POOLS", quick)))


def random_pool(number):
    random = Random(number)
    settings = [*random.sample(SETTINGS, random.randint(0, 3)), f"START = {random.choice(POLICIES)}"]
    pool = Rig("\n".join(settings), random.randint(1, 4), timers=TIMERS, seed=number % 3)
    pool.add_schedd("other.example.org")
    for clusters, until in ((random.randint(0, 2), CYCLE - 30), (random.randint(1, 4), CYCLE - 1)):
        for _ in range(clusters):
            sizes = random.choice([1, 1, 2, 3, 5]), random.choice([1000, 3000, 7000])
            pool.queue(
                "request_cpus = {}\nrequest_memory = {}\n".format(*sizes) + random.choice(EXTRAS),
                random.randint(1, 5),
                random.choice(["ada", "bo", "cy"]),
                99_999,
                random.choice([None, None, "other.example.org"]),
            )
        pool.run_until(until)
    return pool
