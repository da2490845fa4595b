"""The shortlist changes no match, and what it keeps does not outlive the jobs."""

import random

import pytest

from classad.evaluate import Env
from classad.syntax.nodes import List
from classad.syntax.parser import parse
from classad.vocabulary import job_id
from matchmaker.accounting.accountant import Accountant
from matchmaker.negotiator import Negotiator
from matchmaker.negotiator.candidates import Candidates
from matchmaker.negotiator.shortlist import Shortlist
from schedd.autocluster import AutoclusterTable, Needs
from schedd.dumps import submitters_of
from schedd.job import Job
from schedd.queue import Queue
from tests.matchmaker.negotiator import pools
from tests.matchmaker.negotiator.pools import NOW

FITS = "TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus"
EVALUATED = 'TARGET.Memory > eval("RequestMemory")'
STARTS = [
    "true",
    "true",
    "false",
    "TARGET.RequestMemory % 3 != 0",
    "Kind != 1",
    "SubmitterUserResourcesInUse < 9",
]


def varied_slot(draw, name, starts):
    more = {
        "Site": draw.randrange(3),
        "Memory": draw.choice([0, 900, 2000, 2000.5, 4000, parse("Site * 1500")]),
    }
    if draw.random() < 0.1:
        more["Rank"] = draw.choice([1.0, parse("TARGET.RequestMemory > 2000")])
    holder = draw.choice(pools.USERS) if draw.random() < 0.4 else None
    return pools.slot(name, draw.choice([0, 1, 2, 4, 8]), draw.choice(starts), holder, **more)


def machine(draw, name):
    """A partitionable slot and its children."""
    children = [
        pools.slot(
            f"{name}_{n}",
            draw.choice([1, 2]),
            user=draw.choice(pools.USERS),
            CurrentRank=draw.choice([0.0, 0.0, 1.0]),
        )
        for n in range(3)
    ]
    children = [child.updated({"DynamicSlot": True, "PslotRollupInformation": True}) for child in children]
    lists = {
        f"Child{key}": List(tuple(child.get(key.lower()) for child in children))
        for key in ("Name", "Cpus", "Memory", "CurrentRank")
    }
    more = {"PartitionableSlot": True, "NumDynamicSlots": 3, "Rank": draw.choice([0.0, 0.0, 0.0, 1.0])}
    return [pools.slot(name, draw.choice([0, 1]), draw.choice(STARTS), **more, **lists), *children]


def varied_jobs(draw):
    made = []
    for cluster in range(1, draw.randint(4, 12)):
        more = {
            "Kind": draw.randrange(2),
            "Rank": draw.choice([0.0, parse("RequestMemory % 2 * TARGET.Site")]),
        }
        if draw.random() < 0.3:
            more["ConcurrencyLimits"] = draw.choice(["db:2", parse('TARGET.Site == 1 ? "db" : "other"')])
        wants = draw.choice(
            [FITS, FITS, f"{FITS} && TARGET.Site != 0", f"{FITS} && RequestMemory", "true", EVALUATED]
        )
        cluster = pools.jobs(draw.choice(pools.USERS), 9, cluster, draw.choice([1, 1, 2, 4]), wants, **more)
        sizes = [draw.choice([0, 900, parse("2 * 1000"), draw.randrange(5000)]) for _ in range(3)]
        made += [job.updated({"RequestMemory": draw.choice(sizes)}) for job in cluster]
    return made


@pytest.mark.parametrize("seed", range(60))
def test_the_shortlist_changes_no_match(seed):
    draw = random.Random(seed)
    more = "\nPREEMPTION_REQUIREMENTS_STABLE = false" if seed % 4 == 0 else ""
    more += "\nALLOW_PSLOT_PREEMPTION = true" if seed % 3 == 0 else ""
    config, users = pools.config_of(pools.random_config(draw) + more), pools.random_users(draw)
    pair = [Negotiator(config, Accountant(config, NOW, users), shortcuts=each) for each in (True, False)]
    submitters = submitters_of(varied_jobs(draw), ["kind"], config, Env(NOW))
    for now in range(NOW, NOW + 4):
        starts = (
            ["TARGET.RequestMemory != 900"] if seed % 5 == 1 and now < NOW + 3 else STARTS
        )  # to park some
        changed, results = [varied_slot(draw, f"s{draw.randrange(16)}", starts) for _ in range(8)], []
        changed += machine(draw, f"p{draw.randrange(3)}") if seed % 3 == 0 else []
        for negotiator in pair:
            for slot in changed:
                negotiator.update(slot)
            matches = negotiator.cycle(now, submitters).matches
            results.append(
                [(job_id(match.job), match.slot, match.weight, match.preempting) for match in matches]
            )
        assert results[0] == results[1]


@pytest.mark.parametrize(
    ("request_memory", "slots"),
    [
        ("max({1000, RequestCpus * 1500.0})", ["large", "large"]),
        ("TARGET.Site ?: 5000", ["large", "large"]),
        (f"time() > {NOW} ? 5000 : 1500", ["large"]),
    ],
)
def test_a_size_is_worked_out_once_only_if_the_job_settles_it(request_memory, slots):
    negotiator = Negotiator(config := pools.config_of(""), Accountant(config, NOW))
    negotiator.update(pools.slot("small", Memory=1000, Site=1500))
    negotiator.update(pools.slot("large", Memory=2000, Site=1500))
    job = pools.jobs("ann", 1, wants=FITS)[0].updated({"RequestMemory": parse(request_memory)})
    queue = queue_of([job], AutoclusterTable())
    assert [match.slot for now in (NOW, NOW + 1) for match in negotiator.cycle(now, [queue]).matches] == slots


def queue_of(ads, table):
    queue = Queue("ann@example.org")
    for proc, ad in enumerate(ads):
        queue.add(Job(ad, None, 1, proc, None, order=((), 1, proc)), table.of(ad))
    return queue


@pytest.mark.parametrize("wants", [FITS, "TARGET.Site == 7"])
def test_a_cycle_does_not_walk_jobs_that_fit_nowhere(wants, monkeypatch):
    config, looks = pools.config_of(""), []
    for owner, name in ((Candidates, "match_list"), (Shortlist, "rows")):
        monkeypatch.setattr(owner, name, lambda *given: looks.append(given))
    negotiator = Negotiator(config, Accountant(config, NOW))
    for slot in pools.slots(4):
        negotiator.update(slot)
    job = pools.jobs("ann", 1, wants=wants)[0]
    queue = queue_of([job.updated({"RequestMemory": 3000 + n}) for n in range(50)], AutoclusterTable())
    assert (negotiator.cycle(NOW, [queue]).matches, looks) == ([], [])


def test_autoclusters_that_differ_only_in_size_are_one_family():
    table, job = AutoclusterTable(), pools.jobs("ann", 1, cpus=2, wants=FITS)[0]
    changes = [{}, {"RequestMemory": 7}, {"RequestCpus": 3}, {"RequestMemory": 7.0}, {"Target": "x"}]
    first, smaller, *others = (table.of(job.updated(change)) for change in changes)
    assert (first.needs, smaller.needs, smaller.family) == (Needs(2, 1000), Needs(2, 7), first.family)
    assert len({each.family for each in (first, *others)}) == 4


def test_autoclusters_and_families_go_once_their_jobs_have():
    table, job = AutoclusterTable(["kind"]), pools.jobs("ann", 1)[0]
    waiting = table.of(job)
    for n in range(2000):
        table.of(job.updated({"Kind": n} if n % 2 else {"RequestMemory": n}))
    assert table.of(job) is waiting
    assert len(waiting.family.members) + len(table._families) < 520


@pytest.mark.parametrize(
    ("slots", "more", "config"),
    [
        (pools.slots(4, user="bob"), {}, "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 2 * SubmitterUserPrio"),
        (pools.slots(4), {"ConcurrencyLimits": "db"}, "DB_LIMIT = 0"),
    ],
    ids=["preemption", "concurrency limit"],
)
def test_one_refusal_serves_a_whole_family(slots, more, config):
    negotiator = Negotiator(config := pools.config_of(config), Accountant(config, NOW))
    for slot in slots:
        negotiator.update(slot)
    job = pools.jobs("ann", 1, wants=FITS, **more)[0]
    queue = queue_of([job.updated({"RequestMemory": 100 + n}) for n in range(50)], AutoclusterTable())
    assert negotiator.cycle(NOW, [queue]).matches == []
    assert [len(stops) for stops in negotiator.latest_stops().values()] == [1]


def test_jobs_that_start_refuses_are_parked_until_a_policy_changes(monkeypatch):
    config, looks, rows = pools.config_of(""), [], Shortlist.rows
    monkeypatch.setattr(Shortlist, "rows", lambda *given: looks.append(given) or rows(*given))
    negotiator, job = Negotiator(config, Accountant(config, NOW)), pools.jobs("ann", 1, wants=FITS)[0]
    queue = queue_of([job.updated({"RequestMemory": 100 + n}) for n in range(50)], AutoclusterTable())
    for memory in (1000, 2000, 3000):
        looks.clear()
        negotiator.update(pools.slot("s", start="TARGET.RequestMemory < 100", Memory=memory))
        assert negotiator.cycle(NOW, [queue]).matches == []
    assert looks == []
    negotiator.update(pools.slot("s"))
    assert len(negotiator.cycle(NOW, [queue]).matches) == 1
