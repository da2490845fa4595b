"""A startd with no pool around it, driven through the package's door."""

import pytest

from classad import ClassAd, ExprTree, load_config
from startd import Client, Settings, Startd
from startd.claim_checks import FailedCheck
from startd.names import parent_of

ADA = Client("ada@example.org")
JOB = {"RequestCpus": 1, "RequestMemory": 100, "RequestDisk": 1}
STATIC = "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 50%\n"


def startd_with(text="", **options):
    return Startd("n", Settings(load_config([]).with_text(text), cpus=4, memory=1000), **options)


def run(startd, now=0, job=JOB, slot="slot1@n"):
    claim = startd.request_claim(slot, job, ADA, now)
    assert startd.activate(claim, job, now)
    return claim


def wake_until(startd, end):
    while startd.next_wake <= end:
        startd.wake(startd.next_wake)


@pytest.mark.parametrize(
    "job", [JOB, ClassAd(JOB), ClassAd("[requestcpus=1; REQUESTMEMORY=100; RequestDisk=1]")]
)
def test_a_job_is_any_ad(job):
    startd = startd_with()
    run(startd, job=job)
    assert [(ad["Name"], ad["Memory"]) for ad in startd.ads(0)] == [("slot1@n", 872), ("slot1_1@n", 128)]


def test_attributes_are_given_as_to_a_classad():
    startd = startd_with()
    startd.set_attributes({"Rack": "r1", "Free": ExprTree("Cpus > 2"), "Tags": ["a"]}, 0)
    (slot,) = startd.ads(0)
    assert (slot["Rack"], slot.eval("Free"), slot["Tags"]) == ("r1", True, ["a"])


@pytest.mark.parametrize(("exits", "is_over"), [(100, False), (101, True)])
def test_a_claim_may_start_a_job_in_the_last_second_of_its_worklife(exits, is_over):
    startd = startd_with("CLAIM_WORKLIFE = 100")
    claim = run(startd)
    startd.job_exited(claim, exits)
    assert claim.ended == is_over


def test_an_idle_claim_ends_at_the_first_poll_after_its_worklife():
    startd = startd_with("CLAIM_WORKLIFE = 100")
    claim = run(startd)
    startd.job_exited(claim, 10)
    assert startd.next_wake == 105
    startd.wake(105)
    assert claim.ended


@pytest.mark.parametrize(
    ("text", "asks", "why"),
    [
        ("START = false", {}, FailedCheck.REQUIREMENTS),
        ("START = Cpus >= 4", {}, FailedCheck.DYNAMIC_SLOT),
        ("MUST_MODIFY_REQUEST_EXPRS = true", {"RequestMemory": 999}, FailedCheck.ROUNDING),
        ("WithinResourceLimits = true", {"RequestCpus": 5}, FailedCheck.RESOURCES),
        (STATIC + "IS_OWNER = TARGET.RequestCpus =?= 1", {}, FailedCheck.OWNER),
    ],
)
def test_a_refusal_says_which_check_failed(text, asks, why):
    startd = startd_with(text)
    startd.outbox.refusals = []
    assert startd.request_claim("slot1@n", JOB | asks, ADA, 0) is None
    assert [refusal.why for refusal in startd.outbox.refusals] == [why]


@pytest.mark.parametrize(
    ("name", "parent"),
    [("slot1_12@a_1", ("slot1@a_1", 12)), ("slot1.2", ("slot1", 2)), ("slot1@a_1", None), ("slot1_0", None)],
)
def test_the_parent_of_a_dynamic_slot(name, parent):
    assert parent_of(name) == parent
