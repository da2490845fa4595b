"""The reason that the plan gives, and rules that no recording shows."""

import json

import pytest

import classad
from classad.columns import Table
from classad.diagnostics import InputError
from classad.evaluate import Env
from classad.formats.files import read_ads
from classad.formats.old import write_old
from classad.syntax.parser import parse
from matchmaker.accounting.accountant import Accountant
from matchmaker.negotiator import Reason, negotiate_ads
from tests.matchmaker.negotiator.pools import NOW, POLICY, config_of, cycle, jobs, slot, slots, user

GROUPS = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 0\n"


def reasons(plan):
    return {entry.submitter.name.partition("@")[0]: (entry.reason, entry.count) for entry in plan.waiting}


def got(plan):
    return {name.partition("@")[0]: share.matches for name, share in plan.shares.items()}


def test_the_share_stops_the_first_and_the_last_finds_all_taken():
    plan = cycle(slots(6), jobs("ann", 9) + jobs("bob", 9, 2))
    assert reasons(plan) == {"ann": (Reason.SHARE, 6), "bob": (Reason.TAKEN, 6)}
    assert plan.waiting[0].slots.taken == {"ann@example.org": 3, "bob@example.org": 3}
    assert (plan.shares["ann@example.org"].share, plan.shares["ann@example.org"].limit) == (0.5, 3)


def test_a_job_that_fits_nowhere_is_not_blamed_on_the_share():
    pool = [*slots(2), slot("picky", start="false", Site=1)]
    plan = cycle(pool, jobs("ann", 2) + jobs("ann", 1, 2, wants="TARGET.Site == 1"))
    (entry,) = plan.waiting
    assert (entry.reason, entry.slots.rejected_by_job, entry.slots.rejecting_job) == (Reason.NO_MATCH, 2, 1)


def test_each_busy_slot_is_counted_by_what_protects_it():
    pool = [
        slot("own", user="ann"),
        slot("young", user="bob"),
        slot("fond", user="bob", Old=True, CurrentRank=5.0),
    ]
    pool.append(slot("retiring", user="bob", Old=True, RetirementTimeRemaining=9))
    (entry,) = cycle(pool, jobs("ann", 1), "PREEMPTION_REQUIREMENTS = Old").waiting
    counts = entry.slots
    assert entry.reason is Reason.BUSY
    assert (counts.busy_own, counts.busy_policy, counts.busy_rank, counts.busy_retiring) == (1, 1, 1, 1)


def test_quota_ceiling_and_concurrency_limit():
    queue = (
        jobs("a.ann", 5)
        + jobs("b.bob", 5, 2)
        + jobs("cat", 5, 3)
        + jobs("dan", 5, 4, ConcurrencyLimits="db:2")
    )
    plan = cycle(slots(20), queue, GROUPS + "DB_LIMIT = 5", [user("cat", Ceiling=1)])
    assert reasons(plan) == {
        "a.ann": (Reason.QUOTA, 3),
        "b.bob": (Reason.QUOTA, 5),
        "cat": (Reason.CEILING, 4),
        "dan": (Reason.CONCURRENCY_LIMIT, 3),
    }
    limit = plan.waiting[-1].limit
    assert (limit.name, limit.in_use, limit.wanted, limit.maximum, limit.knob) == ("db", 4, 2, 5, "DB_LIMIT")


def test_a_slot_that_its_consumption_policy_used_up_counts_as_taken():
    plan = cycle([slot("p", 2, PartitionableSlot=True, **POLICY)], jobs("ann", 3))
    assert reasons(plan) == {"ann": (Reason.TAKEN, 1)}


@pytest.mark.parametrize(
    "knob", ['JOB_CONSTRAINT = User != "bob@example.org"', 'SUBMITTER_CONSTRAINT = Name != "bob@example.org"']
)
def test_constraints_leave_jobs_out(knob):
    assert reasons(cycle(slots(4), jobs("ann", 2) + jobs("bob", 2, 2), f"NEGOTIATOR_{knob}")) == {
        "bob": (Reason.EXCLUDED, 2)
    }


def test_one_submitter_at_two_schedds_has_one_share():
    queue = [job for schedd in ("ap1", "ap2") for job in jobs("ann", 2, GlobalJobId=f"{schedd}#1.0#1")]
    plan = cycle(slots(6), queue + jobs("bob", 9, 2))
    assert [match.submitter.schedd for match in plan.matches[:3]] == ["ap1", "ap1", "ap2"]
    assert got(plan) == {"ann": 3, "bob": 3}


def test_without_weights_the_fractions_of_quotas_are_dealt_out():
    config = "GROUP_NAMES = a, b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.5\n"
    config += "GROUP_ACCEPT_SURPLUS = true\n"
    queue = jobs("a.ann", 9) + jobs("b.bob", 9, 2)
    assert got(cycle(slots(5), queue, config)) == {"a.ann": 2, "b.bob": 2}
    assert got(cycle(slots(5), queue, config + "NEGOTIATOR_USE_SLOT_WEIGHTS = false")) == {
        "a.ann": 3,
        "b.bob": 2,
    }


def test_a_running_job_demands_the_weight_of_its_slot():
    queue = jobs("a.ann", 1, JobStatus=2, RemoteHost="big") + jobs("a.ann", 3, 2, cpus=2)
    assert cycle([slot("big", 8, user="a.ann")], queue, GROUPS).quotas["a"].demand == 8 + 3 * 2


def test_jobs_differ_by_what_they_read_of_themselves_through_a_slot():
    pool = slots(3, Welcome=parse('TARGET.Colour == "red" && TARGET.SubmitterUserPrio > 1'))
    queue = [
        job.updated({"Colour": colour})
        for job, colour in zip(jobs("ann", 2, wants="TARGET.Welcome"), ("blue", "red"), strict=True)
    ]
    assert [match.job for match in cycle(pool, queue).matches] == queue[1:]


def test_a_round_robin_rate_lets_groups_alternate():
    config = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 2\nGROUP_QUOTA_ROUND_ROBIN_RATE = 1"
    plan = cycle(slots(4), jobs("a.ann", 9) + jobs("b.bob", 9, 2), config)
    assert [match.submitter.name[0] for match in plan.matches] == list("abab")


def test_ignoring_priorities_and_a_smaller_pool():
    queue = jobs("ann", 9) + jobs("bob", 9, 2)
    assert got(cycle(slots(6), queue, "NEGOTIATOR_IGNORE_USER_PRIORITIES = true")) == {"ann": 6, "bob": 0}
    assert got(cycle(slots(6), queue, 'NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT = Name < "s04"')) == {
        "ann": 2,
        "bob": 2,
    }


def test_a_random_rank_is_drawn_for_each_slot():
    plan = cycle(slots(12), jobs("ann", 12, Rank=parse("random(1000)")))
    names = [match.slot for match in plan.matches]
    assert names != sorted(names) == [ad.get("name") for ad in slots(12)]


def test_a_bad_quota_is_refused_at_its_line():
    with pytest.raises(InputError, match=r"pool.config:2.*fraction"):
        cycle([], [], "GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 40")


def test_priority_halves_the_gap_to_usage_in_each_halflife_and_survives_a_dump():
    config = config_of("PRIORITY_HALFLIFE = 100\n" + GROUPS)
    accountant = Accountant(config, NOW)
    accountant.hold("s1", "a.ann@example.org", 8.5)
    accountant.now += 100
    assert accountant.priority("a.ann@example.org") == 4500
    accountant.release("s1")
    accountant.now += 200
    ads = accountant.ads()
    assert (ads[-1].get("priority"), ads[-1].get("weightedaccumulatedusage")) == (1125, 850)
    numbered = {f"{name}{n}": value for n, ad in enumerate(ads, 1) for name, value in ad.spelt_items()}
    for dump in (ads, [type(ads[0]).of(numbered)]):
        assert [*map(write_old, Accountant(config, accountant.now, dump).ads())] == [*map(write_old, ads)]


def test_public_ads_of_a_machine_that_does_not_exist_yet():
    machine = classad.ClassAd('[Name = "new"; Cpus = 8; Requirements = TARGET.RequestCpus <= Cpus]')
    queue = [classad.ClassAd(f'[Owner = "ann"; RequestCpus = {n}; Requirements = true]') for n in (16, 4)]
    (match,) = negotiate_ads([machine], queue).matches
    assert (match.slot, match.job.get("requestcpus"), match.submitter.name) == ("new", 4, "ann@example.org")


def test_ospool(public, matchmaker):
    dump, folder = public / "ads" / "ospool-slots.ads", public.parent / "ospool"
    plan = json.loads(matchmaker("negotiate", "-slots", dump, "-jobs", folder / "jobs.ads", "-json").out)
    assert [(match["job"], match["slot"].partition("@")[2][:15]) for match in plan["matches"]] == [
        ("1.1", "glidein_2160706")
    ]
    table = Table(read_ads(dump), Env(plan["now"]))
    found = [
        {ad.get("name") for ad, matches in zip(table.ads, table.matches(job), strict=True) if matches}
        for job in read_ads(folder / "jobs.ads")
    ]
    assert found == [set(), set((folder / "matching-slots.txt").read_text(encoding="utf-8").split())]


def test_the_command_explains_for_people_and_refuses_the_wrong_file(matchmaker, tmp_path):
    for name, ads in (("slots", [*slots(3), slot("busy", user="bob")]), ("jobs", jobs("a.ann", 5))):
        (tmp_path / f"{name}.ads").write_text("\n".join(map(write_old, ads)), encoding="utf-8")
    (tmp_path / "pool.config").write_text(GROUPS, encoding="utf-8")
    out = matchmaker("negotiate", "-from", tmp_path).out
    assert out.startswith("2 matches, 3 jobs left waiting, pool weight 4\n")
    assert "quota used up: group a holds 2 of 2" in out
    mistaken = matchmaker("negotiate", "-from", tmp_path, "-userprio", tmp_path / "slots.ads")
    assert "warning: no priorities in this file" in mistaken.err
    wrong = matchmaker("negotiate", "-slots", tmp_path / "jobs.ads", "-jobs", tmp_path / "jobs.ads")
    assert (wrong.status, "jobs.ads: error: ad 1 has no Name" in wrong.err) == (2, True)
    assert matchmaker("negotiate", "-slots", tmp_path / "slots.ads").status == 2
