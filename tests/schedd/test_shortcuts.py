"""The schedd's rarer rules, mixed at random: its shortcuts change nothing, and its counts stay true."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from classad.diagnostics import InputError
from classad.syntax.parser import parse
from classad.vocabulary import IDLE, RUNNING, SUSPENDED
from matchmaker.pool.pool import FIRST_SCHEDD, START
from tests.matchmaker.pool.rig import Rig

TIMERS = "NEGOTIATOR_INTERVAL = 20\nSCHEDD_INTERVAL = 45\nPERIODIC_EXPR_INTERVAL = 15\nUPDATE_INTERVAL = 20\n"
SETTINGS = [
    "MAX_JOBS_RUNNING = 3",
    "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE = 2",
    "CURB_MATCHMAKING = TotalHeldJobs > 2",
    "START_VANILLA_UNIVERSE = OWNER.JobsRunning < 3 && SLOT.TotalCpus >= JOB.RequestCpus",
    "START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 2",
    "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1",
    "SYSTEM_ON_VACATE_COOL_DOWN = 25",
    "JOB_START_DELAY = 4",
    "PREEMPT = TotalJobRunTime > 50",
    "MAX_JOBS_PER_OWNER = 9",
]
COMMANDS = [
    "",
    "request_cpus = 2",
    "request_gpus = 1\npriority = 1",
    "universe = local",
    "universe = scheduler\nperiodic_hold = JobStatus == 2 && time() - JobCurrentStartDate > 20",
    "cron_minute = *\non_exit_remove = false",
    f"deferral_time = {START + 120}\ndeferral_prep_time = 10",
    "noop_job = true\nmax_idle = 1",
    "arguments = $$(Cpus) $$([RequestCpus > 1 ? Nope : 1])\nrequest_cpus = 1 + $(Process) % 2",
    "leave_in_queue = time() - CompletionDate < 40",
    "checkpoint_exit_code = 1",
    "max_retries = 1\nkeep_claim_idle = 15",
    "max_materialize = 2\naccounting_group_user = both",
]


def play(seed, shortcuts):
    draw = Random(seed)
    pool = Rig("\n".join(draw.sample(SETTINGS, 4)), timers=TIMERS, shortcuts=shortcuts)
    schedd = pool.wiring.schedds[FIRST_SCHEDD].daemon
    schedd.edit_user("bob", draw.choice([None, 1]))
    for second in range(0, 300, 10):
        pool.run_until(second + draw.randrange(10))
        check_counts(schedd)
        job, owner = f"{draw.randint(1, 1 + second // 20)}.0", draw.choice(["ada", "bob"])
        if draw.random() < 0.5:
            conduct = {"runtime": draw.randint(1, 70), "exit_code": draw.randrange(2)}
            pool.queue(draw.choice(COMMANDS), draw.randint(1, 4), owner, vacate_delay=5, **conduct)
            continue
        with suppress(InputError):  # there is no such job yet
            if command := draw.choice(
                [pool.hold, pool.release, pool.release, pool.remove, pool.vacate, None]
            ):
                command(job)
            else:
                pool.edit(job, {draw.choice(["JobPrio", "RequestCpus", "IsNoopJob"]): parse("1")})
    pool.run_until(400)
    return dict(pool.log.by_job())


def check_counts(schedd):
    jobs = list(schedd.jobs)
    statuses = Counter(
        RUNNING if job.status == SUSPENDED or (job.match and job.match.attempt) else job.status
        for job in jobs
    )
    totals = [sum(counts) for counts in zip(*schedd.jobs.totals.values(), strict=True)]
    assert {status: count for status, count in enumerate(totals) if status and count} == statuses
    assert schedd.most_running - schedd.room == sum(not job.match.is_local for job in jobs if job.match)
    for queue in schedd.queues():
        own = [job for job in jobs if job.queue is queue]
        idle = [job for job in own if job.counted_as == IDLE and job.place.readiness.hindrance is None]
        assert queue.waiting == len(idle)
        assert queue.running == sum(job.counted_as == RUNNING for job in own)


@pytest.mark.parametrize("seed", range(12))
def test_the_plain_way_gives_the_same_events(seed):
    assert play(seed, True) == play(seed, False)
