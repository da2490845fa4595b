"""No job starts on a slot whose START refuses it. The oracle is Python over what the test itself chose."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from matchmaker.lint import lint
from matchmaker.scenario.simulation import simulate
from startd import claim_checks
from tests.matchmaker.pool.rig import DEFAULTS, QUICK, Rig

EXAMPLE = Path(__file__).parents[3] / "examples" / "partition-bypass"

# Each START, and the same rule on the job's owner, its cores, the slot's cores and whether the node is open.
POLICIES = {
    'Partition != "physics" || Owner == "ada"': lambda owner, asked, cpus, is_open: owner == "ada",
    'TARGET.User == "ada@example.org"': lambda owner, asked, cpus, is_open: owner == "ada",
    "Open": lambda owner, asked, cpus, is_open: is_open,
    'Open || Owner == "ada"': lambda owner, asked, cpus, is_open: is_open or owner == "ada",
    "TARGET.RequestCpus == 1": lambda owner, asked, cpus, is_open: asked == 1,
    "Cpus > 1": lambda owner, asked, cpus, is_open: cpus > 1,
    # Only the published ad has this, so the negotiator matches and the startd alone refuses.
    'MY.UpdateSequenceNumber =!= undefined || Owner == "ada"': lambda owner, *_: owner == "ada",
}
LAYOUTS = ["", "", "NUM_SLOTS = 2\n", "CONSUMPTION_POLICY = true\n", 'RANK = Owner == "bob"\n']
LAYOUTS += ['NUM_SLOTS = 2\nRANK = Owner == "bob"\n']
TRICKS = [
    'requirements = Machine == "guarded"',
    '+Requirements = TARGET.Machine == "guarded"',
    "+Requirements = true",
    'rank = Machine == "guarded"',
    *(f"+{name} = true" for name in ("Start", "Open", "WithinResourceLimits", "PartitionableSlot")),
    *('+Partition = "general"', '+Machine = "n1"', "+Cpus = 64", "+UpdateSequenceNumber = 1"),
    *('+RemoteHost = "slot1@guarded"', "+CurrentRank = -1"),
    "accounting_group_user = ada",
    "keep_claim_idle = 20",
]
clusters = st.tuples(
    st.sampled_from(["ada", "bob"]),
    st.integers(1, 2),
    st.lists(st.sampled_from(TRICKS), max_size=4),
    st.integers(3, 9),
)
cases = st.tuples(
    st.sampled_from(list(POLICIES)), st.sampled_from(LAYOUTS), st.lists(clusters, min_size=2, max_size=4)
)
CLOSES_AT = 8


def routes_of_starts(start, layout, submissions):
    """Plays one case, and checks every start on the guarded node."""
    pool = Rig(cpus=2)
    policy = f'Partition = "physics"\nOpen = true\nSTARTD_ATTRS = Partition, Open\nSTART = {start}\n'
    pool.add_machine("guarded", 4, 8192, config=DEFAULTS.with_text(QUICK + layout + policy, "node.config"))
    pool.at(CLOSES_AT, lambda: pool.set_attributes("guarded", {"Open": False}))
    chosen = {}
    for owner, cpus, tricks, runtime in submissions:
        chosen[pool.queue("\n".join([f"request_cpus = {cpus}", *tricks]), 6, owner, runtime)] = owner, cpus
    pool.run_until(40)
    routes, freed, matched = Counter(), set(), set()
    for event in pool.log.jobs:
        run = event.attempt
        if run and run.machine == "guarded" and event.event == "terminated":
            freed.add((run.slot, event.time))
        elif run and run.machine == "guarded" and event.event == "execute":
            is_open = event.time - pool.start < CLOSES_AT
            assert POLICIES[start](*chosen[event.cluster], run.cpus, is_open), f"{event} defies START"
            if (run.slot, event.time) in freed:
                routes["claim reuse"] += 1
            else:  # a cycle matches a partitionable slot once
                routes["leftovers" if event.time in matched and not layout else "negotiation"] += 1
                matched.add(event.time)
    return routes


def test_no_job_starts_where_start_refuses_it():
    routes = Counter()

    @settings(max_examples=50, phases=[Phase.generate])
    @given(cases)
    def holds(case):
        routes.update(routes_of_starts(*case))

    holds()
    assert min(routes[name] for name in ("negotiation", "leftovers", "claim reuse")) >= 10


def test_the_oracle_catches_a_startd_that_trusts_a_reused_claim(monkeypatch):
    monkeypatch.setattr(claim_checks, "accepts", lambda slot, job, env: True)
    with pytest.raises(AssertionError, match="defies START"):
        routes_of_starts("Open", "", [("bob", 2, [], 5), ("bob", 2, [], 5)])


@pytest.mark.parametrize(
    ("start", "trick"),
    [
        ('Partition != "physics" || Owner == "ada"', '+Owner = "ada"'),
        ('TARGET.User == "ada@example.org"', '+User = "ada@example.org"'),
    ],
)
def test_a_job_cannot_pose_as_another_user(start, trick):
    assert not routes_of_starts(start, "", [("bob", 1, [trick], 5)])


@pytest.mark.parametrize(("cure", "rule"), [("start", "start.config:2"), ("transform", "transform.config:4")])
def test_why_names_the_rule_that_closes_the_hole(matchmaker, tmp_path, cure, rule):
    simulate(EXAMPLE / f"closed-by-{cure}.toml", out=tmp_path / "run")
    said = matchmaker("why", "1.0", "-sim", tmp_path / "run").out
    assert rule in said
    assert 'Partition != "physics"' in said


@pytest.mark.parametrize(
    ("cures", "codes"), [([], ["overridable-default"]), (["start.config"], []), (["transform.config"], [])]
)
def test_lint_warns_of_the_hole_until_it_is_closed(tmp_path, cures, codes):
    text = (EXAMPLE / "pool.config").read_text("utf-8").replace("lint: ignore-file", "")
    (tmp_path / "pool.config").write_text(text, "utf-8")
    assert [each.code for each in lint([tmp_path / "pool.config", *(EXAMPLE / c for c in cures)])] == codes
