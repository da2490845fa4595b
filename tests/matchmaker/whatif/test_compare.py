import json
import random
from pathlib import Path

import pytest

from classad.formats.files import write_ads
from matchmaker.output.terminal import plain
from matchmaker.runs.moments import snapshot_at
from matchmaker.scenario.simulation import simulate
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.comparison import Comparison, stored_comparison
from matchmaker.whatif.compare.noise import largest_accepted, student_tails
from matchmaker.whatif.compare.outcome import Outcome, outcome_of, play
from matchmaker.whatif.compare.text import comparison_blocks
from tests.matchmaker.pool.scenarios import BUSY, MACHINE, write

EXAMPLE = Path(__file__).parents[3] / "examples" / "quota-overrun"


def comparison_text(comparison):
    return plain(comparison_blocks(comparison))


def test_the_quota_is_overrun_and_then_held(matchmaker, tmp_path):
    change = ("-new", EXAMPLE / "no-leftovers.config", "-seeds", 2, "-until", "5h", "-workers", 1)
    done = matchmaker("compare", EXAMPLE / "scenario.toml", *change, "-out", tmp_path, "-json")
    (soil,) = [effect for effect in json.loads(done.out)["effects"] if effect["name"] == "soil"]
    assert soil["of_quota"]["before"] == pytest.approx(2, abs=0.01)
    assert soil["of_quota"]["after"] == pytest.approx(1, abs=0.02)
    assert soil["never_started"]["after"] == 8
    assert "before: soil went over its quota" in done.err and "after:" not in done.err
    assert stored_comparison(tmp_path).to_json() == json.loads(done.out)

    gains, loses, pool, *_ = matchmaker("compare", tmp_path / "before", tmp_path / "after").out.splitlines()
    assert gains.startswith("May gain: group optics")
    assert loses.startswith("May lose: group soil, user alice, 2-core jobs: never started 0 -> 8")
    assert pool.startswith("Pool:     utilisation")
    assert matchmaker("report", tmp_path, "-out", tmp_path / "page.html").status == 0
    assert "seeds 0 to 1" in (tmp_path / "page.html").read_text(encoding="utf-8")

    (tmp_path / "comparison.json").write_text('{"labels": ["a", "b"], "before": [], "after": []}', "utf-8")
    assert "damaged" in matchmaker("report", tmp_path, "-out", tmp_path / "page.html").err


def test_a_stored_run_has_the_figures_of_a_played_one(tmp_path):
    scenario = write(tmp_path, BUSY)
    simulate(scenario, out=tmp_path / "run")
    outcome = play(RunRequest(str(scenario)))
    assert outcome == outcome_of(tmp_path / "run")
    bob = outcome.figures["user"]["bob"]
    assert [bob[key] for key in ("jobs", "never_started", "restarted", "removed")] == [2, 1, 1, 1]
    assert outcome.pool["refused"] == 1


@pytest.mark.parametrize(
    ("policy", "counts"),
    [
        ("", [3, 1, 0, 0, 0]),
        ("max_retries = 3", [3, 1, 0, 1, 3]),
        ("on_exit_hold = ExitCode != 0", [3, 0, 1, 0, 0]),
    ],
)
def test_a_job_that_always_fails(tmp_path, policy, counts):
    jobs = '[[submit]]\nowner = "a"\nfile = "a.sub"\nruntime = 60\n'
    fault = 'exit_code = "ProcId == 1 ? 5 : 0"\n'
    files = {
        "scenario.toml": f'until = "1h"\n{MACHINE}{jobs}{fault}',
        "a.sub": f"executable = a\n{policy}\nqueue 4",
    }
    pool = play(RunRequest(str(write(tmp_path, files)))).pool
    assert [pool[key] for key in ("succeeded", "failed", "held", "restarted", "restarts")] == counts


@pytest.mark.parametrize(("t", "freedom"), [(12.706, 1), (4.303, 2), (3.182, 3), (2.262, 9), (2.042, 30)])
def test_students_table(t, freedom):
    assert student_tails(t, freedom) == pytest.approx(0.05, abs=1e-4)


def test_benjamini_hochberg():
    assert largest_accepted([0.5, 0.02, 0.024, 0.04]) == 0.024
    assert largest_accepted([0.03, 0.5]) == -1


def made_up(waits):
    """`waits` has, for each side and seed, the median wait of each user."""

    def outcome(seed, medians):
        users = {f"u{n}": {"jobs": 100, "wait_median": wait} for n, wait in enumerate(medians)}
        return Outcome(seed, 9, {"pool": {"all": {}}, "group": {}, "user": users, "size": {}}, ())

    return Comparison(("a", "b"), *(tuple(outcome(*run) for run in enumerate(side)) for side in waits))


def test_noise_is_rarely_called_a_difference():
    draw = random.Random(1).gauss
    trials = [
        made_up([[[draw(900, 200) for _ in range(8)] for _ in range(4)] for _ in "ab"]) for _ in range(60)
    ]
    assert sum(any(effect.verdict != "same" for effect in trial.effects["user"]) for trial in trials) <= 6


def test_pairing_finds_a_shift_that_the_seeds_would_hide():
    draw = random.Random(1).gauss
    before = [[draw(2000, 600), draw(2000, 600)] for _ in range(6)]
    comparison = made_up([before, [[a - draw(300, 20), b + draw(0, 400)] for a, b in before]])
    assert [effect.verdict for effect in comparison.effects["user"]] == ["gains", "same"]
    assert comparison_text(comparison).startswith("Gains:  user u0: median wait ")


def test_counts_that_agree_by_luck_prove_nothing():
    (effect,) = made_up([[[5], [9]], [[6], [10]]]).effects["user"]
    assert effect.changes["wait_median"].beyond_noise is False
    assert "Each gave the same figures" in comparison_text(made_up([[[5], [5]], [[60], [60]]]))


def test_one_seed_names_no_winner_and_several_give_ranges():
    one = made_up([[[3600]], [[60]]])
    assert "cannot tell noise from effect" in comparison_text(one) and "Gains" not in comparison_text(one)
    assert one.to_json()["effects"][1]["verdict"] == "cannot tell"
    several = made_up([[[3000], [3600], [3300]], [[60], [120], [90]]])
    assert "median wait 55m [50m..1h] -> 1m30s [1m..2m]*" in comparison_text(several)


def test_many_seeds_do_not_make_a_winner_of_what_is_lost_in_the_scatter():
    draw = random.Random(1).gauss
    (effect,) = made_up([[[draw(mean, 300)] for _ in range(400)] for mean in (1000, 900)]).effects["user"]
    assert effect.changes["wait_median"].p_value < 0.001 and effect.verdict == "same"


def test_a_shorter_wait_is_no_gain_if_fewer_jobs_start():
    comparison = made_up([[[3600]], [[0]]])
    comparison.after[0].figures["user"]["u0"]["never_started"] = 50
    assert comparison.effects["user"][0].verdict == "loses"


def test_unlike_workloads_and_idle_changes_are_named():
    assert [w.code for w in made_up([[[5]], [[5, 6]]]).warnings()] == ["unlike-workloads"]
    assert [w.code for w in made_up([[[5]], [[5]]]).warnings()] == ["no-change"]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """Two free static slots that refuse eve, an idle job each of alice, bob and eve, and no configuration."""
    folder = tmp_path_factory.mktemp("snapshot")
    submits = "".join(
        f'[[submit]]\nowner = "{who}"\nfile = "a.sub"\nruntime = 9\n' for who in ("alice", "bob", "eve")
    )
    machines = MACHINE.replace("cpus = 2", "cpus = 1")
    files = {
        "scenario.toml": f'until = 0\nconfig = "c"\n{machines}{submits}',
        "c": 'use FEATURE : StaticSlots\nSTART = Owner != "eve" && Open\nOpen = false\nSTARTD_ATTRS = Open',
        "a.sub": "executable = a\nqueue",
    }
    simulate(write(folder, files), out=folder / "run")
    shot = snapshot_at(folder / "run")
    for name, ads in (("slots", [slot.updated({"Open": True}) for slot in shot.slots]), ("jobs", shot.jobs)):
        (folder / f"{name}.ads").write_text("".join(write_ads(ads)), encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    ("setting", "changes"),
    [
        ('START = $(START) && Owner != "bob"', {"2.0": "loses"}),
        ('START = Owner != "bob"', {"2.0": "loses", "3.0": "gains"}),
        ('STARTD.START = Owner == "alice"', {"2.0": "loses"}),
        ("START = true", {"3.0": "fits more"}),
        ('NEGOTIATOR_JOB_CONSTRAINT = Owner != "bob"', {"2.0": "loses"}),
        ("PREEMPT = true", {}),
    ],
)
def test_jobs_gain_and_lose_slots(matchmaker, snapshot, setting, changes):
    jobs = json.loads(matchmaker("compare", "-from", snapshot, "-set", setting, "-json").out)["jobs"]
    assert {job["job"]: job["change"] for job in jobs if job["change"] != "moves"} == changes


def test_a_macro_of_the_pools_configuration_reaches_the_slots(matchmaker, snapshot):
    out = matchmaker("compare", "-sim", snapshot / "run", "-set", "Open=true").out
    assert out.startswith("2 jobs would gain a slot in this cycle, 0 lose one\nOpen changes on 2 slots")


def test_a_new_layout_is_not_passed_over(matchmaker, snapshot):
    assert "layout-changed" in matchmaker("compare", "-from", snapshot, "-set", "NUM_CPUS=4").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("s.toml", "needs a change"),
        ("s.toml -set A=1", "s.toml: error: there is no such file"),
        ("s.toml -set A=1 -seeds 0", "from 1 up"),
        ("s.toml -set A=1 -slots x", "-slots does not apply to a scenario"),
        ("-set A=1", "needs a scenario, or a snapshot"),
        (". . -set A=1", "-set does not apply to stored runs"),
        (". s.toml", "only with another"),
    ],
)
def test_bad_usage(matchmaker, words, message):
    done = matchmaker("compare", *words.split())
    assert done.status == 2 and message in done.err
