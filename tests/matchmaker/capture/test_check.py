import json

import pytest

from matchmaker import check, read_capture

TIME_RUNNING = "JobStatus == 2 && time() - EnteredCurrentStatus"


@pytest.fixture(scope="module")
def pool(site):
    return read_capture(site)


@pytest.mark.parametrize(
    ("push", "worst", "line"),
    [
        ("harmful/removes-the-queue", "removed", 1),
        ("harmful/refuses-every-submission", "refused", 2),
        ("harmful/misspelt-knob", "lint", 1),
        ("harmless/raises-a-limit", None, None),
        ("harmless/logs-more", None, None),
    ],
)
def test_the_sites_pushes(matchmaker, site, recorded, push, worst, line):
    result = matchmaker("check", "-from", site, recorded / "pushes" / f"{push}.conf", "-json")
    harms = json.loads(result.out)["harms"]
    assert result.status == (1 if worst else 0)
    assert [(harm["kind"], harm["at"]["line"]) for harm in harms[:1]] == ([(worst, line)] if worst else [])


@pytest.mark.parametrize(
    ("text", "worst"),
    [
        (f"SYSTEM_PERIODIC_HOLD_Wall = {TIME_RUNNING} > MaxRuntime / 2", "held"),
        ("JOB_TRANSFORM_Walltime = DEFAULT MaxRuntime 600", "held"),
        ("MAX_JOBS_RUNNING = 2", "less-work"),
        ("SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 4\nSLOT_TYPE_1_PARTITIONABLE = false", "never-runs"),
        ("START = ($(START) && true", "unreadable"),
        ("MAXJOBRETIREMENTTIME = 86400", None),
    ],
)
def test_other_changes(pool, tmp_path, text, worst):
    (tmp_path / "new.conf").write_text(text)
    assert [harm.kind for harm in check(pool, [tmp_path / "new.conf"]).harms[:1]] == (
        [worst] if worst else []
    )


def test_a_change_for_some_machines_harms_only_what_needs_them(pool, tmp_path):
    (tmp_path / "new.conf").write_text("START = $(START) && TARGET.RequestCpus > 64")
    result = check(pool, [tmp_path / "new.conf"], machines=["gpu*"])
    assert [(harm.kind, harm.jobs) for harm in result.harms] == [("never-runs", 1), ("fits-nowhere", 3)]
    assert [(each.role, each.hosts) for each in result.settings] == [("startd", ("gpu1.example.org",))]
