"""Slips in a run's inputs that must not pass for results."""

from pathlib import Path

from matchmaker.scenario.simulation import simulate

EXAMPLES = Path(__file__).parents[3] / "examples"
SCENARIO = """\
until = "1h"
machine = [{name = "n1.example.org", cpus = 2, memory = 4096}]
submit = [{owner = "ann", file = "a.sub", runtime = 60}, {owner = "bob", file = "b.sub", runtime = 60}]
"""


def test_a_group_is_one_row_however_its_jobs_spell_it(tmp_path):
    (tmp_path / "s.toml").write_text(SCENARIO, encoding="utf-8")
    for name, group in (("a", "bio"), ("b", "BIO")):
        (tmp_path / f"{name}.sub").write_text(f"executable = x\naccounting_group = {group}\nqueue", "utf-8")
    summary = simulate(tmp_path / "s.toml", settings={"GROUP_NAMES": "bio", "GROUP_QUOTA_bio": "2"})
    assert [(group.name, group.jobs) for group in summary.groups] == [("bio", 2)]


def test_a_misspelt_setting_is_named():
    settings = {"CLAIM_WORKLIF": "0", "STARTD.CLAIM_WORKLIFE": "0", "IsEmpty": "true"}
    (warning,) = simulate(EXAMPLES / "dynamic-slots/scenario.toml", settings=settings).warnings
    assert warning.message.endswith("did you mean CLAIM_WORKLIFE?")


def test_a_hold_is_not_blamed_on_the_end_of_the_claim(matchmaker, tmp_path):
    folder = EXAMPLES / "policy-tests"
    simulate(folder / "scenario.toml", config=[folder / "shorter.config"], out=tmp_path / "run")
    said = matchmaker("why", "1.0", "-sim", tmp_path / "run").out
    assert "it was held on slot1_1" in said
    assert "CLAIM_WORKLIFE" not in said


def test_jobs_that_loop_instead_of_being_held_are_no_gain(matchmaker):
    folder = EXAMPLES / "io-retry"
    said = matchmaker("compare", folder / "bounded.toml", folder / "unbounded.toml").out
    assert "Gains:  user" not in said
    assert "held 2 -> 0" in said
