"""`why -idle` and `why MACHINE`: every idle core, gigabyte and GPU has one cause."""

import json
from pathlib import Path

import pytest

from matchmaker import why_idle
from matchmaker.pool import idle
from matchmaker.pool.idle import Capacity, IdleCause, by_cause, idle_in, total
from tests.matchmaker.analysis.pools import NOW, claimed, gpu_node, job, pslot, slot, snapshot
from tests.matchmaker.analysis.random_pools import CYCLE, numbers, random_pool
from tests.matchmaker.pool.rig import Rig

EXAMPLE = ("-from", Path(__file__).parents[3] / "examples" / "why")
PILOT = f"time() + (TARGET.Hours ?: 0) * 3600 < {NOW + 3600}"
NIGHTS = f"time() % 86400 < {(NOW - 600) % 86400}"


def cores(slots, *jobs, config=""):
    return {
        cause.value: amount.cpus for cause, amount in why_idle(snapshot(slots, jobs, config)).causes.items()
    }


@pytest.mark.parametrize(
    ("node", "wants", "causes"),
    [
        (pslot("a"), None, {"no-demand": 8}),
        (pslot("a"), {"RequestCpus": 3}, {"next-cycle": 3, "no-demand": 5}),
        (slot("a", 4), {}, {"next-cycle": 4}),
        (pslot("a", Memory=0), None, {"stranded": 8}),
        (pslot("a", Memory=500), {}, {"stranded": 8}),
        (pslot("a", memory=500), {}, {"no-demand": 8}),
        (pslot("a", Start="!isUndefined(TARGET.Project)"), None, {"no-demand": 8}),
        (pslot("a", Start="false"), None, {"start": 8}),
        (pslot("a", Start='Owner == "bo"'), None, {"no-demand": 8}),
        (pslot("a", Start='Owner == "bo"'), {}, {"start": 8}),
        (pslot("a", Start="Cpus > 2"), {}, {"start": 1, "no-demand": 7}),
        (pslot("a", Start=PILOT), {"Hours": 2}, {"pilot-end": 8}),
        (pslot("a", Start=f"time() < {NOW - 5}"), None, {"pilot-end": 8}),
        (pslot("a", Start=NIGHTS), {}, {"start": 8}),
        (pslot("a", State='"Drained"', Requirements="false"), {}, {"draining": 8}),
        (slot("a", Offline="true"), {}, {"offline": 1}),
        (claimed("a", "bo", "Idle"), {}, {"claimed": 1}),
        (claimed("a", "bo"), {}, {}),
        (
            pslot("a"),
            {"ConcurrencyLimits": '"db:2"', "RequestCpus": 2},
            {"quota-or-limit": 2, "no-demand": 6},
        ),
    ],
)
def test_each_cause(node, wants, causes):
    assert cores([node], *([] if wants is None else [job(**wants)]), config="DB_LIMIT = 1") == causes


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("MAX_JOBS_RUNNING = 0", "MAX_JOBS_RUNNING"),
        ("GROUP_NAMES = g\nGROUP_QUOTA_g = 0", "the quota of g"),
        ("NEGOTIATOR_SLOT_CONSTRAINT = Cpus > 5", "NEGOTIATOR_SLOT_CONSTRAINT"),
    ],
)
def test_the_limit_is_named(config, words):
    (finding,) = why_idle(snapshot([slot("a")], [job(AccountingGroup='"g.ada"')], config)).findings
    assert finding.cause is IdleCause.LIMIT and words in finding.text


def test_gpus_are_stranded_where_no_core_is_left():
    report = why_idle(snapshot([gpu_node("g", (8.0, 40000), (8.0, 40000), Cpus=0)]))
    assert report.causes == {IdleCause.STRANDED: Capacity(0, 16384, 2)} and "shortage of Cpus" in str(report)


def test_a_clause_that_refuses_every_job_is_named_before_one_that_refuses_this_one():
    sick = pslot("a", Start='TARGET.Owner == "bo" && Healthy', Healthy="false")
    (finding,) = why_idle(snapshot([sick], [job()])).findings
    assert "Healthy" in finding.text and "Owner" not in finding.text


def unused(slots):
    free = [ad for ad in slots if ad.get("activity") == "Idle" or ad.get("state") == "Drained"]
    return Capacity(*(sum(ad.get(key) or 0 for ad in free) for key in ("cpus", "memory", "gpus")))


@pytest.mark.parametrize("number", numbers(25))
def test_the_causes_add_up_to_what_is_idle(number, monkeypatch):
    pool = random_pool(20_000 + number)
    if number % 4 == 0:
        pool.drain("n1")
    dump = pool.snapshot()
    report = why_idle(dump, seed=pool.seed)
    assert report.idle == unused(dump.slots) == total(report.findings)
    assert report.idle == Capacity(*map(sum, zip(*report.causes.values(), strict=True)))
    assert all(min(finding.capacity) >= 0 for finding in report.findings)
    monkeypatch.setattr(idle, "_FEW_PAIRS", 0)
    assert why_idle(dump, seed=pool.seed).causes == report.causes
    machines = {ad.get("machine") for ad in dump.slots}
    assert sum(why_idle(dump, name, seed=pool.seed).idle.cpus for name in machines) == report.idle.cpus
    pool.run_until(CYCLE + 1)
    assert total(idle_in(pool)) == unused(pool.snapshot().slots)


@pytest.mark.parametrize(
    ("config", "commands"),
    [
        ("GROUP_NAMES = g\nGROUP_QUOTA_g = 4\nCLAIM_PARTITIONABLE_LEFTOVERS = false", "accounting_group = g"),
        ("DB_LIMIT = 1", "concurrency_limits = db"),
        ("MAX_JOBS_RUNNING = 1", ""),
        ('START = Owner == "bo"', ""),
        ("", "request_memory = 5000"),
    ],
)
def test_a_run_samples_the_causes_that_why_finds(config, commands):
    pool = Rig(config, machines=2)
    pool.queue(commands, 6, runtime=9999)
    pool.run_until(60)
    assert by_cause(idle_in(pool)) == why_idle(pool.snapshot()).causes


def test_the_command(matchmaker):
    whole = json.loads(matchmaker("why", "-idle", *EXAMPLE, "-json").out)
    assert whole["idle"]["Cpus"] == sum(cause["Cpus"] for cause in whole["causes"]) == 2
    one = matchmaker("why", "node1", *EXAMPLE)
    assert (
        one.out.startswith("On node1, 0 of 4 cores and 6.9 of 16 GB")
        and one.out == matchmaker("why", "-idle", "node1", *EXAMPLE).out
    )
    for words, message in [(("-idle", "node9"), "no machine node9"), (("-idle", "-estimate"), "is for jobs")]:
        outcome = matchmaker("why", *words, *EXAMPLE)
        assert outcome.status == 2 and message in outcome.err


def test_a_pool_with_no_quota_or_limit_has_nothing_idle_for_one(matchmaker):
    scenario = Path(__file__).parents[3] / "examples/black-hole/retry-elsewhere.toml"
    said = matchmaker("simulate", scenario).out
    assert "idle: waiting for a cycle" in said and "quota or limit" not in said
