"""Every cross-slot name is one unquoted attribute reference, whose value is the sibling's."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from classad.ad import Ad
from classad.config import load_config
from classad.diagnostics import InputError
from classad.evaluate import Env, evaluate
from classad.memo import Form, JobSignatures, SignedJob
from classad.syntax.nodes import Reference
from classad.syntax.parser import parse
from classad.values import UNDEFINED
from startd.claim import Client
from startd.settings import Settings
from startd.startd import Startd

DEFAULTS = load_config([])
TWO_TYPES = """
SLOT_TYPE_1 = cpus=1, memory=1000
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_2_PARTITIONABLE = true
NUM_SLOTS_TYPE_2 = 2
"""
KNOWN = ["State", "Activity", "cpus", "MEMORY", "RemoteOwner", "Name", "DSlotId"]
words = st.text("abXY_019-.é", min_size=1, max_size=5) | st.sampled_from(
    ["slot", "true", "my", "slot2_", "e"]
)


def startd_with(text, cpus=9):
    return Startd("n", Settings(DEFAULTS.with_text(text, "pool.config"), cpus, 9000))


def request(cpus=1, memory=100):
    return SignedJob(Ad.of({"RequestCpus": cpus, "RequestMemory": memory, "RequestDisk": 1}))


class Names(RuleBasedStateMachine):
    @initialize(
        prefixes=st.tuples(words, words),
        attributes=st.lists(st.sampled_from(KNOWN) | words, min_size=1, max_size=4),
        evaluated=st.booleans(),
    )
    def start(self, prefixes, attributes, evaluated):
        listed = f"STARTD_SLOT_ATTRS = {', '.join(attributes)}\nSTARTD_EVAL_SLOT_ATTRS = {evaluated}\n"
        named = "".join(f"SLOT_TYPE_{n}_NAME_PREFIX = {prefix}\n" for n, prefix in enumerate(prefixes, 1))
        try:
            self.startd, self.attributes = startd_with(TWO_TYPES + named + listed), attributes
        except InputError as refusal:
            assert refusal.diagnostic.code == "cross-slot-name"
            assert refusal.diagnostic.location.line
            self.startd, self.attributes = startd_with(TWO_TYPES + "STARTD_SLOT_ATTRS = State"), ["State"]
        self.claims = []

    @rule(which=st.integers(0, 2), cpus=st.integers(1, 3), memory=st.integers(1, 2000), run=st.booleans())
    def claim(self, which, cpus, memory, run):
        slot, job = self.startd.machine.roots[which], request(cpus, memory)
        if not slot.is_claimed and (claim := self.startd.request_claim(slot.name, job, Client("ada@x"), 1)):
            self.claims.append(claim)
            assert not run or self.startd.activate(claim, job, 1)

    @precondition(lambda self: self.claims)
    @rule(which=st.integers(0, 9))
    def release(self, which):
        claim = self.claims.pop(which % len(self.claims))
        self.startd.job_exited(claim, 1)
        self.startd.release(claim, 1)

    @invariant()
    def names_read_the_siblings(self):
        ads = self.startd.ads(1)
        for sibling in ads:
            for attribute in self.attributes:
                name = f"{sibling.get('name').partition('@')[0]}_{attribute}"
                assert parse(name) is Reference(name)
                expected = sibling.get(attribute.lower())
                for ad in ads:
                    assert evaluate(parse(name), ad, None, Env()) == (
                        UNDEFINED if expected is None else expected
                    )
        assert all(parse(name) is Reference(name) for name, _ in ads[-1].spelt_items())

    @invariant()
    def resources_are_conserved(self):
        ads = self.startd.ads(1)
        assert len({ad.get("name").lower() for ad in ads}) == len(ads)
        assert [sum(ad.get(key) for ad in ads) for key in ("cpus", "memory")] == [9, 9000]


TestNames = Names.TestCase
TestNames.settings = settings(max_examples=25, stateful_step_count=10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("STARTD_RESOURCE_PREFIX = big-mem\nSTARTD_SLOT_ATTRS = State", "(?s):1:26: .*write big_mem"),
        ("STARTD_RESOURCE_PREFIX = 2nd\nSTARTD_SLOT_EXPRS = State", "(?s):1:26: .*write _2nd"),
        ("STARTD_SLOT_ATTRS = State, Foo.Bar", "(?s):1:28: .*write Foo_Bar"),
        (
            f"{TWO_TYPES}SLOT_TYPE_1_NAME_PREFIX = slot2_",
            "a dynamic slot of slot2 would also be named slot2_1",
        ),
        (
            "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1_NAME_PREFIX = Slot1\nNUM_SLOTS_TYPE_2 = 10",
            "two slots would be named slot11",
        ),
    ],
)
def test_a_name_that_would_break_the_rule_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        startd_with(text, cpus=11)


def test_any_prefix_will_do_without_cross_slot_attributes():
    assert startd_with("STARTD_RESOURCE_PREFIX = big-mem").ads(0)[0].get("name") == "big-mem1@n"


@pytest.mark.parametrize("policy", ["true", 'slot1_200_State =!= "Claimed"'])
def test_a_change_does_not_copy_every_sibling(policy, monkeypatch):
    reads = []
    original = Form.get
    monkeypatch.setattr(Form, "get", lambda form, slot, key: reads.append(key) or original(form, slot, key))
    startd = startd_with(f"STARTD_SLOT_ATTRS = State, Cpus\nSTART = {policy}", cpus=128)
    job, shapes = request(memory=1), JobSignatures((), ())
    shapes.watch(job.ad.attrs)
    job.signature = shapes.of(job.ad)
    for _ in range(64):
        assert startd.activate(startd.request_claim("slot1@n", job, Client("ada@x"), 1), job, 1)
    assert startd.ads(1)[0].get("slot1_64_state") == "Claimed"
    assert 64 * 2 <= len(reads) <= 64 * 2 * 6
