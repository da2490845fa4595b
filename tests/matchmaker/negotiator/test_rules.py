"""Rules of the cycle that no recording isolates. Each is as HTCondor's source has it."""

import pytest

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.evaluate import Env
from classad.syntax.parser import parse
from classad.vocabulary import job_id
from matchmaker.accounting.accountant import Accountant
from matchmaker.negotiator import Negotiator, Reason
from schedd.autocluster import SubmitterAd
from schedd.dumps import submitters_of
from tests.matchmaker.negotiator.pools import NOW, config_of, cycle, jobs, slot, slots, user


def takers(plan):
    return [match.submitter.name.partition("@")[0] for match in plan.matches]


def prepared(offered, queued, text=""):
    config = config_of(text)
    negotiator = Negotiator(config, Accountant(config, NOW))
    for ad in offered:
        negotiator.update(ad)
    return negotiator, submitters_of(queued, negotiator.significant, config, Env(NOW))


@pytest.mark.parametrize(("busier", "hungrier"), [("ann", "bob"), ("bob", "ann")])
def test_among_equal_priorities_the_more_starved_goes_first(busier, hungrier):
    claimed = [slot(f"c{n}", user=who) for n, who in enumerate([busier, busier, hungrier])]
    plan = cycle(claimed + slots(5), jobs("ann", 5) + jobs("bob", 5, 2), userprio=[user("ann"), user("bob")])
    assert takers(plan) == [hungrier] * 3 + [busier] * 2


@pytest.mark.parametrize(("heard", "first"), [((1008, 1010), "ap2"), ((1009, 1010), "ap1")])
def test_equal_submitters_go_by_the_time_of_their_ads(heard, first):
    queued = [job for n in (1, 2) for job in jobs("ann", 1, GlobalJobId=f"ap{n}#1.0#0")]
    negotiator, submitters = prepared(slots(1), queued)
    for submitter, time in zip(submitters, heard, strict=True):
        submitter.last_heard_from = time
    assert [match.submitter.schedd for match in negotiator.cycle(NOW, submitters).matches] == [first]


@pytest.mark.parametrize("running", [0, 1])
def test_a_submitter_whose_last_ad_showed_no_idle_job_is_passed_over(running):
    negotiator, (submitter,) = prepared(slots(1), jobs("ann", 1))
    submitter.advertised = SubmitterAd(idle=0, running=running)
    plan = negotiator.cycle(NOW, [submitter], explain=True)
    assert (plan.matches, [entry.reason for entry in plan.waiting]) == ([], [Reason.NOT_ADVERTISED])


def test_a_groups_demand_is_as_last_advertised():
    text = "GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_ACCEPT_SURPLUS = true"
    negotiator, (submitter,) = prepared(slots(9), jobs("a.ann", 9), text)
    submitter.advertised = SubmitterAd(idle=3, idle_weight=3)
    assert len(negotiator.cycle(NOW, [submitter]).matches) == 3


def test_an_offline_slot_uses_up_a_match_and_leaves_a_job_waiting():
    offered = [slot("asleep", Offline=True), slot("awake", 2)]
    plan = cycle(offered, jobs("ann", 2))
    assert [(match.slot, match.offline, match.index) for match in plan.matches] == [
        ("asleep", True, 0),
        ("awake", False, 0),
    ]
    ((reason, left, text),) = [
        (entry.reason, [*map(job_id, entry.jobs)], entry.text) for entry in plan.waiting
    ]
    assert (reason, left) == (Reason.OFFLINE, ["1.1"])
    assert "asleep, which is offline" in text


@pytest.mark.parametrize(
    ("name", "config", "more", "is_sent"),
    [
        ("DiskUsage", "", {}, False),
        ("DiskUsage", "REMOVE_SIGNIFICANT_ATTRIBUTES =", {}, True),
        ("DiskUsage", "NEGOTIATOR.REMOVE_SIGNIFICANT_ATTRIBUTES =", {}, False),  # the schedd removes it too
        ("DiskUsage", "", {"RequestDisk": parse("DiskUsage")}, True),
        ("Slot_Class", "", {}, False),
        ("JobCurrentStartDate", "", {}, False),
        ("JobCurrentStartDate", "ADD_SIGNIFICANT_ATTRIBUTES = JobCurrentStartDate", {}, True),
        ("Hours", "SIGNIFICANT_ATTRIBUTES = Requirements, RequestCpus, RequestMemory", {}, False),
        ("Owner", "REMOVE_SIGNIFICANT_ATTRIBUTES = Owner", {}, True),
    ],
)
def test_the_negotiator_sees_only_what_it_is_sent(name, config, more, is_sent):
    plan = cycle([slot("s", start=f"TARGET.{name} == 5")], jobs("ann", 1, **{name: 5}, **more), config)
    assert len(plan.matches) == is_sent
    for entry in plan.waiting:
        assert (entry.reason, name in entry.text, name in entry.ad) == (Reason.WITHHELD, True, False)


def test_a_bad_pattern_of_attributes_names_its_line():
    with pytest.raises(InputError, match="REGEX is not a regular expression"):
        cycle(slots(1), [], "REMOVE_SIGNIFICANT_ATTRIBUTES_REGEX = (")


@pytest.mark.parametrize(
    ("start", "is_significant"),
    [('split(TARGET.GlobalJobId, "#")[0] == "ap1"', False), ('split(GlobalJobId, "#")[1] == "1.0"', True)],
)
def test_the_name_of_a_jobs_schedd_does_not_set_it_apart(start, is_significant):
    negotiator, submitters = prepared([slot("s", start=start)], jobs("ann", 1, GlobalJobId="ap1#1.0#0"))
    assert ("globaljobid" in negotiator.significant) == is_significant
    assert len(negotiator.cycle(NOW, submitters).matches) == 1


@pytest.mark.parametrize(
    ("start", "wants", "matches"),
    [
        ("true", 'eval("TARGET.Cpus") == 1', 0),
        ("true", 'eval(strcat("Request", "Cpus")) == 1', 1),
        ("true", "eval(TARGET.Text) == 1", 1),
        ('isUndefined(eval("RequestCpus"))', "true", 1),
        ('eval("Cpus") == TARGET.RequestCpus', "true", 1),
    ],
)
def test_eval_is_called_before_there_is_another_ad(start, wants, matches):
    assert len(cycle([slot("s", start=start, Text="1")], jobs("ann", 1, wants=wants)).matches) == matches


@pytest.mark.parametrize(
    ("config", "matches"),
    [("", 3), ("PREEMPTION_REQUIREMENTS_STABLE = false", 2), ("NEGOTIATOR_MATCHLIST_CACHING = false", 2)],
)
def test_an_unstable_policy_is_asked_again_for_each_job(config, matches):
    config += "\nPREEMPTION_REQUIREMENTS = RemoteUserResourcesInUse > 4"
    assert (
        len(cycle(slots(6, user="bob"), jobs("ann", 6) + jobs("bob", 6, 2, JobStatus=2), config).matches)
        == matches
    )


@pytest.mark.parametrize(("is_stable", "victims"), [("true", "bob bob bob"), ("false", "bob bob cat")])
def test_an_unstable_preemption_rank_orders_the_slots_again(is_stable, victims):
    offered = [slot(f"s{n}", user="bob" if n < 4 else "cat") for n in range(7)]
    config = f"PREEMPTION_REQUIREMENTS = true\nPREEMPTION_RANK_STABLE = {is_stable}\n"
    plan = cycle(offered, jobs("ann", 3), config + "PREEMPTION_RANK = RemoteUserResourcesInUse")
    assert [match.preempting.partition("@")[0] for match in plan.matches] == victims.split()


@pytest.mark.parametrize(("text", "matches"), [("GROUP_NAMES = a\nGROUP_QUOTA_a = 9\n", 1), ("", 0)])
def test_the_usage_of_a_users_group_is_known_only_with_groups(text, matches):
    text += "PREEMPTION_REQUIREMENTS = ResourcesInUseByUsersGroup(RemoteUser) == 2"
    assert len(cycle(slots(2, user="a.bob"), jobs("a.ann", 1), text).matches) == matches


@pytest.mark.parametrize(("threshold", "reasons"), [(0, []), (100, []), (101, [Reason.SHUTTING_DOWN])])
def test_slots_that_will_soon_shut_down_are_left_out(threshold, reasons):
    offered = [slot("s", DaemonShutdown=parse(f"CurrentTime > {NOW + 100}"), MyCurrentTime=NOW)]
    plan = cycle(offered, jobs("ann", 1), f"NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD = {threshold}")
    assert ([entry.reason for entry in plan.waiting], plan.pool_weight) == (reasons, 1)


def test_the_negotiator_and_the_accountant_take_their_own_view_of_the_configuration():
    text = "NEGOTIATOR.DEFAULT_PRIO_FACTOR = 7\nNEGOTIATOR.NEGOTIATOR_SLOT_CONSTRAINT = Cpus > 1\n"
    text += "NEGOTIATOR.DB_LIMIT = 1\nNEGOTIATOR.GROUP_NAMES = a"
    plan = cycle([slot("small"), *slots(2, cpus=2)], jobs("ann", 3, ConcurrencyLimits="db"), text)
    assert [match.slot for match in plan.matches] == ["s00"]
    assert (plan.shares["ann@example.org"].factor, list(plan.quotas)) == (7, ["<none>", "a"])


def test_it_names_every_attribute_that_decides_a_match():
    """A slot that is cut down to `slot_keys`, and what they read, gets the same job."""
    more = {"NegotiatorRequirements": parse("TARGET.RequestCpus == 2"), "Offline": True}
    negotiator, submitters = prepared([], jobs("ann", 1) + jobs("ann", 1, 2, cpus=2))
    whole = slot("s", 2, **more).flat()
    negotiator.update(Ad({key: whole[key] for key in whole if key in {"start", *negotiator.slot_keys}}))
    plan = negotiator.cycle(NOW, submitters)
    assert [(job_id(match.job), match.offline) for match in plan.matches] == [("2.0", True)]


def test_a_submitter_with_no_ad_asks_for_the_cores_of_its_jobs():
    text = "GROUP_NAMES = a\nGROUP_QUOTA_a = 1\nGROUP_ACCEPT_SURPLUS = true"
    negotiator, (submitter,) = prepared(
        slots(4, cpus=2), jobs("a.ann", 3, cpus=2, wants="TARGET.Cpus >= RequestCpus"), text
    )
    submitter.advertised = None
    assert len(negotiator.cycle(NOW, [submitter]).matches) == 3


def test_a_group_that_reaches_its_quota_within_a_spin_gets_no_more():
    queued = jobs("a.ann", 2) + jobs("a.bob", 2, 2) + jobs("a.cat", 1, 3)
    plan = cycle(slots(6), queued, "GROUP_NAMES = a\nGROUP_QUOTA_a = 4")
    assert (len(plan.matches), [entry.reason for entry in plan.waiting]) == (4, [Reason.QUOTA])


def test_jobs_past_the_schedds_budget_are_not_offered():
    queued = jobs("ann", 2, wants="false") + jobs("ann", 3, 2) + jobs("bob", 1, 3, JobStatus=2)
    plan = cycle(slots(5), queued, "MAX_JOBS_RUNNING = 4")
    assert [job_id(match.job) for match in plan.matches] == ["2.0"]
    assert [(entry.reason, [*map(job_id, entry.jobs)]) for entry in plan.waiting] == [
        (Reason.NO_MATCH, ["1.0", "1.1"]),
        (Reason.NOT_OFFERED, ["2.1", "2.2"]),
    ]
