"""Scenarios that were played on a real pool give the same events, ads and priorities here."""

import json
import tomllib
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from classad.diagnostics import InputError
from classad.syntax.parser import parse
from classad.values import identity
from matchmaker.scenario.player import Player
from matchmaker.scenario.sources import Sources
from matchmaker.scenario.stage import RunRequest
from tests.matchmaker.pool.rig import Log

CASES = sorted((Path(__file__).parents[2] / "recorded" / "timelines").iterdir())
UNRECORDED = ("disconnected", "reconnected", "reconnect_failed")
FINAL = ["JobStatus", "NumJobStarts", "ExitCode", "HoldReasonCode", "HoldReasonSubCode"]
FINAL += ["RemoteHost", "LastRemoteHost"]


def begin(case, shortcuts=True):
    player = Player(RunRequest(str(case / "scenario.toml")), Sources())
    log = Log(player.start)
    return player, player.begin(log, shortcuts).pool, log


def compare_jobs(log, expected):
    ours = {job: [row for row in rows if row[1] not in UNRECORDED] for job, rows in log.by_job().items()}
    assert {job: [name for _, name in rows] for job, rows in ours.items()} == {
        job: [name for _, name in rows] for job, rows in expected["jobs"].items()
    }
    for job, rows in expected["jobs"].items():
        assert [t for t, _ in ours[job]] == pytest.approx([t for t, _ in rows], abs=expected["tolerance"]), (
            job
        )


def compare_slots(log, expected):
    """Each state that lasts three seconds on one side is seen at about that time on the other."""
    slots = defaultdict(list)
    for t, slot, state, activity in log.steps():
        slots[slot].append([t, state, activity])
    assert slots.keys() == expected["slots"].keys()
    for name, ours in slots.items():
        for rows, others in ((ours, expected["slots"][name]), (expected["slots"][name], ours)):
            for row, following in zip(rows, [*rows[1:], None], strict=True):
                if following is None or following[0] - row[0] >= 3:
                    near = [other[1:] for other in others if abs(other[0] - row[0]) <= expected["tolerance"]]
                    assert row[1:] in near, (name, row)


def compare_final(pool, log, expected, names):
    ads = {f"{ad.get('clusterid')}.{ad.get('procid')}": ad for ad in (*pool.snapshot().jobs, *log.finished)}
    assert ads.keys() == expected["final"].keys()
    for job, final in expected["final"].items():
        assert log.ran_on(job) == final.get("ran_on", [])
        for name in names:
            value = final.get(name)
            value = parse(value["expr"]) if isinstance(value, dict) else value
            assert identity(ads[job].expr(name.lower())) == identity(value), (job, name)


def compare_snapshot(pool, shot, patterns):
    ours = {
        ad.get("name"): {
            key: identity(expr)
            for key, expr in ad.flat().items()
            if any(fnmatchcase(key, p.lower()) for p in patterns)
        }
        for ad in pool.snapshot().slots
    }
    assert ours == {
        slot: {name.lower(): identity(parse(text)) for name, text in ad.items()}
        for slot, ad in shot["slots"].items()
    }


def compare_priorities(pool, sample, tolerance):
    ours = {ad.get("name"): ad for ad in pool.snapshot().userprio}
    for user, theirs in sample["users"].items():
        assert ours[user].get("priority") / ours[user].get("priorityfactor") == pytest.approx(
            theirs, abs=tolerance
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_plays_as_recorded(case):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    record = tomllib.loads((case / "record.toml").read_text(encoding="utf-8"))
    if record.get("expect_refusal"):
        with pytest.raises(
            InputError, match=r"(?s)config:\d+:\d+: error: .*not an identifier.*write big_mem"
        ):
            begin(case)
        return
    player, pool, log = begin(case)
    for moment in sorted(expected["snapshots"] + expected.get("priorities", []), key=lambda each: each["at"]):
        pool.run_until(moment["at"])
        if "slots" in moment:
            compare_snapshot(pool, moment, record["slot_attrs"])
        else:
            compare_priorities(pool, moment, expected["priority_tolerance"])
    pool.run_until(player.until)
    compare_jobs(log, expected)
    if expected["slots"] is not None:  # a startd that is killed logs nothing
        compare_slots(log, expected)
    compare_final(pool, log, expected, FINAL + record.get("job_attrs", []))
    assert [refusal.file for refusal in log.refusals] == [
        entry["file"] for entry in expected.get("refused", [])
    ]


@pytest.mark.parametrize(
    ("case", "attribute"),
    [
        ("slotattrs-dead-slot-in-start", "slot1_1_State"),
        ("slotattrs-evaluated-value-lingers", "slot1_RemoteOwner"),
    ],
)
def test_a_stale_attribute_that_changes_the_outcome_is_named(case, attribute):
    player, pool, _ = begin(CASES[0].parent / case)
    pool.run_until(player.until)
    assert {warning.code for warning in pool.warnings} == {"stale-cross-slot"}
    assert all(attribute in warning.message and warning.location.line for warning in pool.warnings)


def test_a_stale_attribute_that_changes_nothing_gives_no_warning():
    player, pool, _ = begin(CASES[0].parent / "slotattrs-exclusive-job-guarded")
    pool.run_until(player.until)
    assert not pool.warnings
