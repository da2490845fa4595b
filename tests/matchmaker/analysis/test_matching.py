"""Jobs that match nothing: which clause is named, and which change is offered."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from classad.evaluate import Env
from classad.match import symmetric_match
from classad.syntax.parser import parse
from matchmaker.analysis import Verdict, why
from matchmaker.analysis.conditions import smallest_conflict
from tests.classad.strategies import ads, expressions
from tests.matchmaker.analysis.pools import (
    NOW,
    asked,
    claimed,
    gpu_node,
    job,
    pslot,
    slot,
    snapshot,
    submitted,
)

MIXED = [
    slot("a", 1, 4096, OpSysAndVer='"Alma9"', HasAvx="true"),
    slot("b", 1, 65536, OpSysAndVer='"Debian12"'),
    slot("c", 1, 8192, OpSysAndVer='"Alma9"', HasAvx="false"),
]
CARDS = [pslot("plain"), gpu_node("g", (7.0, 32000), (8.6, 12000)), gpu_node("h", (6.1, 8000))]


def tries(answer):
    return [suggestion.text for suggestion in answer.suggestions]


@pytest.mark.parametrize(
    ("commands", "reason", "best"),
    [
        ("request_memory = 100GB", "102400 MB, and the most on offer is 65536 MB", "request_memory = 65536"),
        (
            "request_cpus = 4\nrequest_memory = 1TB",
            "1 more clause",
            "request_memory = 65536 and request_cpus = 1",
        ),
        (
            'requirements = OpSysAndVer == "Alma9"\nrequest_memory = 16GB',
            "meets both",
            "request_memory = 8192",
        ),
        (
            'requirements = OpSysAndVer == "Alma8"',
            'have "Alma9" or "Debian12"',
            'to `OpSysAndVer == "Alma9"`',
        ),
        ("requirements = OpSysAndVer == Alma9", "without quotes", 'to `OpSysAndVer == "Alma9"`'),
        ("requirements = TARGET.Memroy > 100", "(but there is Memory)", "to `TARGET.Memory > 100`"),
        ("requirements = 100 * 1024 < Memory", "Memory > 102400 MB", "to `65535 < Memory`"),
        ("requirements = OpSysAndVer > 9", "cannot be applied to a string", "drop `OpSysAndVer > 9`"),
        ("requirements = Mine\n+Mine = HasAvx && Disk < 5", "Disk < 5 KB", "to `Disk < 100000001`"),
        ("should_transfer_files = NO", "no slot has FileSystemDomain", "should_transfer_files = YES"),
        ("request_gpus = 1", "no slot has GPUs", None),
        ("container_image = docker://alpine", "no slot has HasContainer", None),
    ],
)
def test_the_jobs_side(commands, reason, best):
    answer = submitted(MIXED, commands)["1.0"]
    assert answer.verdict is Verdict.JOB_REQUIREMENTS and reason in answer.summary
    assert best in tries(answer)[0] if best else not tries(answer)


@pytest.mark.parametrize(
    ("start", "commands", "reason", "offered"),
    [
        ('TARGET.Project == "ice-core"', "+Project = ice-core", "without quotes", ['+Project = "ice-core"']),
        ('stringListMember(Project, "a1,b2")', "+Project = b2", "without quotes", ['+Project = "b2"']),
        ("Project =!= undefined", "+Project = Ice", "without quotes", ['+Project = "Ice"']),
        ('member(Project, {"ice", "soil"})', '+Project = "soils"', '"soils"', ['+Project = "soil"']),
        ('member("n", Sites)', '+Sites = {"s"}', "Sites", ['+Sites = { "s","n" }']),
        ('TARGET.ProjectName =?= "x"', '+ProjectNmae = "x"', "Nmae", ["rename ProjectNmae to ProjectName"]),
        ("TARGET.Hours <= 4 * 6", "", "the job has no Hours", ["+Hours = 24"]),
        ("TARGET.Hours <= 24", "+Hours = Limit", "Limit", ["+Hours = 24"]),
        ("TARGET.Hours <= 24", '+Hours = "12"', "gives an error", ["+Hours = 12"]),
        ("TARGET.Load < 0.75", "+Load = 2.5", "Load = 2.5", ["+Load = 0.74"]),
        ("TARGET.Long =!= true", "+Long = true", "Long = true", ["+Long = false"]),
        ('!(Hours > 4 || Owner == "eve")', "+Hours = 12", "Hours = 12", ["+Hours = 4"]),
        ("Hours > 4 ? Long =?= true : true", "+Hours = 12", "no ad has Long", ["+Hours = 4", "+Long = true"]),
        (
            'Owner == "bo" || (Fill =?= true && Hours < 4)',
            "+Hours = 9",
            "ada",
            ["+Fill = true and +Hours = 3"],
        ),
        ('TARGET.Owner == "bo"', "", 'the job has Owner = "ada"', []),
        ("RequestMemory <= 2048", "request_memory = 4GB", "4096", ["request_memory = 2048"]),
        ("Cpus > 100", "", "cannot start now", []),
        ("false", "", "START is simply false", []),
    ],
)
def test_the_slots_side(start, commands, reason, offered):
    answer = submitted([pslot("a", Start=start)], commands, f"\nSTART = {start}")["1.0"]
    assert answer.verdict is Verdict.SLOT_REQUIREMENTS and reason in answer.summary
    assert tries(answer) == offered
    assert answer.causes[0].location.line == 2


@pytest.mark.parametrize(
    ("commands", "reason", "offered"),
    [
        ("gpus_minimum_capability = 9.0", "no GPU meets", ["gpus_minimum_capability = 8.6"]),
        (
            "gpus_minimum_capability = 9.0\ngpus_minimum_memory = 64GB",
            "no single GPU meets both",
            ["gpus_minimum_capability = 8.6 and gpus_minimum_memory = 12000"],
        ),
        (
            "request_gpus = 2\ngpus_minimum_capability = 8.0",
            "which is at most 1",
            ["gpus_minimum_capability = 7.0", "request_gpus = 1"],
        ),
        (
            "require_gpus = Capability >= 8.0 && GlobalMemoryMb >= 16000",
            "both `Capability >= 8.0` and `GlobalMemoryMb >= 16000`",
            [
                "change `Capability >= 8.0` to `Capability >= 7.0`",
                "change `GlobalMemoryMb >= 16000` to `GlobalMemoryMb >= 12000`",
            ],
        ),
    ],
)
def test_gpus_card_by_card(commands, reason, offered):
    answer = submitted(CARDS, f"request_gpus = 1\n{commands}")["1.0"]
    assert reason in answer.summary and tries(answer) == offered
    assert "GPU-0 of slot1@h: fails on Capability = 6.1" in answer.causes[0].details[-1]


def test_cards_on_two_machines_conflict_too():
    nodes = [gpu_node("g", (7.0, 32000)), gpu_node("h", (8.6, 12000))]
    commands = "request_gpus = 1\ngpus_minimum_capability = 8.0\ngpus_minimum_memory = 16GB"
    assert "no single GPU meets both" in submitted(nodes, commands)["1.0"].summary


def test_a_card_that_is_in_use_is_waited_for():
    node = gpu_node("g", (7.0, 32000), (8.6, 12000), free=1)
    assert (
        submitted([node], "request_gpus = 1\ngpus_minimum_capability = 8")["1.0"].verdict == "needs-draining"
    )


def test_only_the_clauses_that_conflict_are_named_and_those_of_submit_are_marked():
    answer = submitted(MIXED, "requirements = Cpus == 1 && HasAvx =!= undefined\nrequest_memory = 9GB")["1.0"]
    assert [(cause.clause, cause.added_by) for cause in answer.causes] == [
        ("HasAvx =!= undefined", ""),
        ("TARGET.Memory >= RequestMemory", "submit"),
    ]


def test_a_queued_job_shows_who_wrote_a_clause_too():
    requirements = '(TARGET.Arch == "PPC") && (TARGET.OpSys == "OSX") && (TARGET.Memory >= RequestMemory)'
    assert [cause.added_by for cause in asked(MIXED, job(Requirements=requirements)).causes] == ["", "submit"]


def test_undefined_is_counted_apart_from_false():
    slots = [slot(f"n{n}", Start="Healthy", Healthy="false" if n < 3 else None) for n in range(5)]
    (cause,) = asked(slots, job()).causes
    assert (cause.slots["false"], cause.slots["undefined"], cause.undefined) == (3, 2, ("Healthy",))


def test_refusals_are_summed_by_clause_across_policies():
    slots = [slot(f"a{n}", Start="Open && TARGET.Hours < 4", Open="true") for n in range(3)]
    slots += [slot("b", Start='TARGET.Hours < 4 && Owner == "bo"'), slot("c", Start="false")]
    answer = asked(slots, job(Hours=9))
    assert "all 5 slots refuse it, 4 of them because START needs `TARGET.Hours < 4`" in answer.summary
    assert [cause.slots["false"] for cause in answer.causes] == [4, 1, 1]
    assert [(each.text, each.slots) for each in answer.suggestions] == [("+Hours = 3", 3)]


def test_a_policy_that_differs_in_every_slot():
    slots = [slot(f"n{n}", Start=f"TARGET.Hours < {n}") for n in range(300)]
    answer = asked(slots, job(Hours=999))
    assert "all 300 slots refuse it" in answer.summary and tries(answer) == ["+Hours = 298"]


def test_a_very_long_clause_is_searched_only_so_far():
    wanted = " || ".join(f'Machine == "x{n}"' for n in range(500))
    assert tries(asked(MIXED, job(Requirements=wanted)))[0] == 'change `Machine == "x0"` to `Machine == "a"`'


def test_time_alone_may_bring_a_match():
    answer = asked([slot("a", Start=f"time() >= {NOW + 5400}")], job())
    assert "cannot start yet" in answer.summary and "in 1h30m" in answer.causes[-1].text


NAMED_HOST = [
    slot("big", Partition='"long"', Start='TARGET.Queue =?= "long" || Owner == "bo"'),
    slot("small", Partition='"short"'),
]


def test_naming_a_host_shows_the_rule_of_that_host():
    config = 'NUM_CPUS = 1\nALLOWED = TARGET.Queue =?= "long" || Owner == "bo"\nSTART = $(ALLOWED)'
    config += '\nJOB_TRANSFORM_NAMES = Q\nJOB_TRANSFORM_Q = SET Queue "short"'
    answer = submitted(NAMED_HOST, 'requirements = Machine == "big"', config)["1.0"]
    assert "the only slot that it accepts refuses it, because START needs `TARGET.Queue" in answer.summary
    assert answer.causes[0].location.line == 2
    assert not any("Queue" in text for text in tries(answer))  # the transform would undo that


def test_naming_a_host_shows_the_transform_that_forbids_it():
    rule = 'SET Requirements ($(MY.Requirements)) && TARGET.Partition == "short"'
    config = f"JOB_TRANSFORM_NAMES = Fence\nJOB_TRANSFORM_Fence @=end\n{rule}\n@end"
    answer = submitted(NAMED_HOST, 'requirements = Machine == "big"', config)["1.0"]
    assert [(cause.added_by, str(cause.location)) for cause in answer.causes] == [
        ("", "job.sub:3:16"),
        ("JOB_TRANSFORM_Fence", "pool.config:3:42"),
    ]
    assert not any("Partition" in text for text in tries(answer))


def test_a_hidden_slot_is_not_blamed_on_the_job():
    answer = asked(MIXED, job(RequestMemory=9000), config='NEGOTIATOR_SLOT_CONSTRAINT = Machine != "b"')
    assert answer.verdict is Verdict.EXCLUDED and "hides the 1 slot" in answer.summary


def test_a_smaller_request_would_start_at_once():
    node = pslot("a", 8, Cpus=3)
    answer = asked([node, claimed("slot1_1@a", "bo", cpus=5, DynamicSlot="true")], job(RequestCpus=6))
    assert (
        answer.verdict is Verdict.NEEDS_DRAINING and "needs 6 Cpus at once and finds 3 free" in answer.summary
    )
    assert tries(answer) == ["request_cpus = 3"]


@pytest.mark.parametrize(
    ("policy", "warned"),
    [
        ("max_retries = 2", False),
        ("max_retries = 3", True),
        ("on_exit_hold = true\nperiodic_release = NumJobStarts < 3", False),
    ],
)
def test_a_ladder_ends_with_the_last_retry(policy, warned):
    answer = submitted([pslot("a")], f"request_memory = 3000 * pow(2, NumJobStarts ?: 0)\n{policy}")["1.0"]
    assert any("3000, 6000, 12000 and 24000" in cause.text for cause in answer.causes) == warned


def test_a_ladder_that_follows_the_memory_used():
    commands = "request_memory = 3 * (MemoryUsage ?: 2000)\nperiodic_release = HoldReasonCode == 34"
    assert "6000 and 18000. Try 2 would be" in submitted([pslot("a")], commands)["1.0"].causes[0].text
    answer = asked([pslot("a")], job(RequestMemory="3 * MemoryUsage", MemoryUsage=6000, LastRemoteHost='"a"'))
    assert "with MemoryUsage = 6000" in answer.causes[0].details[0] and "No rule" in answer.causes[-1].text


def test_hostile_ads_are_only_text():
    answer = submitted([slot("a", Start="A", A="B", B="A", Note='"\x1b[2J"')], 'requirements = Note == "x"')
    assert "\x1b" not in str(answer)
    assert "cycle of references" in asked([slot("a", Start="A", A="B", B="A")], job()).summary
    assert "no slots" in asked([], job()).summary
    assert asked(MIXED, job(Requirements=None)).verdict is Verdict.JOB_REQUIREMENTS
    assert asked([slot("a", Requirements=None)], job()).verdict is Verdict.SLOT_REQUIREMENTS


@given(st.lists(st.lists(st.booleans(), min_size=5, max_size=5), min_size=1, max_size=7))
def test_no_smaller_set_conflicts(rows):
    masks = [np.array(row) for row in rows]
    assume(not np.all(masks, axis=0).any())
    found = smallest_conflict(masks)
    assert not np.all([masks[at] for at in found], axis=0).any()
    assert len(found) == 1 or all(
        np.all(fewer, axis=0).any() for fewer in combinations(masks, len(found) - 1)
    )


@settings(max_examples=40)
@given(expressions(), expressions(), st.lists(ads(), min_size=1, max_size=3), ads())
def test_any_policy_gets_an_answer_and_each_suggestion_gives_a_match(wants, start, machines, own):
    slots = [
        slot(f"n{n}").updated({**dict(more.spelt_items()), "Start": start}) for n, more in enumerate(machines)
    ]
    queued = job().updated({**dict(own.spelt_items()), "Requirements": wants})
    report = why(snapshot(slots, [queued]))
    assert report.to_json()["jobs"][0]["summary"] == report["1.0"].summary and str(report)
    for suggestion in report["1.0"].suggestions:
        changed = queued.updated({name: parse(text, True) for name, text in suggestion.changes.items()})
        assert any(symmetric_match(changed, each, Env(NOW)) for each in slots)


def test_a_missing_number_is_mended_with_a_number():
    pool = snapshot([slot("a", 1, 4096, Start="TARGET.Licenses > 0")], [job("1.0")])
    assert tries(why(pool)["1.0"]) == ["+Licenses = 1"]


def test_a_slot_with_endless_disk_gets_an_answer():
    pool = snapshot([pslot("a", Disk='real("INF")')], [job("1.0"), job("1.1")])
    assert why(pool)["1.0"].verdict is Verdict.STARTS
