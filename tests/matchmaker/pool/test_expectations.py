import ast
import json
import re
from pathlib import Path

import attrs
import pytest

from matchmaker.runs.moments import snapshot_at
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import summary_of
from matchmaker.scenario.expectations.figures import FIGURE_NAMES, Peaks, named_figures
from matchmaker.scenario.expectations.model import WARNING_CODES, Expect
from matchmaker.scenario.simulation import simulate
from tests.matchmaker.pool.scenarios import BUSY, MACHINE, write

ROOT = Path(__file__).parents[3]
# Ada's three jobs run from 0 to 10m. Bob's asks for too much, and he holds a job that does not exist.
FILES = {
    "a.sub": "executable = a\naccounting_group = bio.cells\nqueue 3\n",
    "b.sub": "executable = b\nrequest_cpus = 9\nqueue\n",
}
SCENARIO = f"""until = "1h"
{MACHINE}[[submit]]
owner = "ada"
file = "a.sub"
runtime = "10m"
[[submit]]
owner = "bob"
file = "b.sub"
runtime = 1
[[event]]
at = 5
action = "hold"
job = "1.9"
"""


def scenario(folder, *expectations):
    tables = "".join("[[expect]]\n" + keys.replace("; ", "\n") + "\n" for keys in expectations)
    return write(folder, {**FILES, "scenario.toml": SCENARIO + tables})


CASES = [
    ("job = '1.2'; that = 'JobStatus == 4'", True, "true for 1 of 1 job"),
    ("job = '1'; that = 'JobStatus == 2'; at = 599", True, "true for 3 of 3 jobs"),
    ("job = '1'; that = 'JobStatus == 4'; at = 600", True, "true for 3 of 3 jobs"),
    ("job = '01.00'; that = 'time() - QDate == 900'; at = '15m'", True, "true for 1 of 1 job"),
    ("jobs = true; that = 'JobStatus == 4'", False, "true for 3 of 4 jobs, not for all"),
    ("jobs = true; that = 'JobStatus == 4'; count = 3", True, "3 of 4"),
    ("jobs = true; that = 'JobStatus == 4'; count = 2", False, "not for 2"),
    ("jobs = true; that = 'JobStatus == 4'; count = { min = 4 }", False, "not for at least 4"),
    ("jobs = true; that = 'JobStatus == 4'; count = { max = 2 }", False, "not for at most 2"),
    ("jobs = true; that = 'JobStatus == 4'; count = { min = 3, max = 3 }", True, "3 of 4"),
    ("jobs = true; that = 'JobStatus == 4'; count = 'none'", False, "not for none"),
    ("jobs = 'ExitCode == 0'; that = 'ProcId'; count = 2", True, "2 of 3"),
    ("jobs = 'Ownr == 1'; that = true; count = 'none'", False, "selects nothing among 4 jobs"),
    ("job = '7'; that = true", False, "selects nothing"),
    ("jobs = true; that = 'JobStatos == 5'; count = 'none'", False, "did you mean JobStatus?"),
    ("jobs = true; that = 'Owner'; count = 'none'", False, "neither true nor false for 4"),
    ("jobs = 'ProcId == 1 || Owner > 1'; that = true", False, "neither true nor false for 3"),
    ("slots = 'DynamicSlot'; that = 'Activity == \"Busy\"'; count = 3; at = 0", True, "3 of 3 slots"),
    ("slots = true; that = 'Cpus == 1'", False, "slot slot1@node1.example.org: Cpus = 2"),
    ("summary = 'Completed == 3 && Idle == 1 && Held == 0 && Work == 1800'", True, "Completed = 3"),
    ("summary = 'Groups[\"bio.cells\"].PeakCores == 3 && Users.bob.PeakCores == 0'", True, "= 3"),
    ("summary = 'Users.ada.WaitLongest > 0'", False, "Users.ada.WaitLongest = 0"),
    ("summary = 'Users.bob.WaitLongest < 60'", False, "WaitLongest = 3600"),  # though no job of his started
    ("summary = 'Users.nobody.WaitLongest < 60'", False, "neither true nor false"),
    ("summary = 'Users.ada.Idle == 1'", False, "neither true nor false"),
    ("summary = 'Users.cy.Jobs != 1'", False, "Users has ada, bob"),
    ("summary = 'Eviction == 0'", False, "did you mean Evictions?"),
    ("warning = 'no-such-job'", True, "the run gave 1"),
    ("warning = 'no-such-job'; count = 'none'", False, "1.9"),
    ("warning = 'quota-overrun'", False, "no-such-job"),
    ("warning = 'quota-overrun'; count = 'none'", True, "the run gave 0"),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    keys = [case[0] for case in CASES]
    return dict(
        zip(keys, simulate(scenario(tmp_path_factory.mktemp("all"), *keys)).expectations, strict=True)
    )


@pytest.mark.parametrize(("keys", "holds", "words"), CASES)
def test_verdicts(results, keys, holds, words):
    assert results[keys].holds is holds
    assert words in results[keys].found + results[keys].details


def test_a_failure_gives_its_line_and_the_why(matchmaker, tmp_path):
    path = scenario(
        tmp_path, "summary = 'Jobs == 4'", "name = 'all start'; jobs = true; that = 'NumJobStarts'"
    )
    outcome = matchmaker("simulate", path)
    assert outcome.status == 1
    assert f"{path}:{SCENARIO.count(chr(10)) + 3}: FAILED at 1h: all start" in outcome.out
    assert re.search(r"job 2.0: NumJobStarts = 0\n  Job 2.0 .*Cpus", outcome.out)
    assert matchmaker("simulate", scenario(tmp_path, "summary = 'Jobs == 4'")).status == 0


def test_results_are_in_the_json_and_the_stored_run(matchmaker, tmp_path):
    path, run = scenario(tmp_path, *(case[0] for case in CASES[:5])), tmp_path / "run"
    outcome = matchmaker("simulate", path, "-json", "-out", run)
    assert outcome.status == 1
    assert json.loads(outcome.out)["expectations"] == list(map(attrs.asdict, summary_of(run).expectations))
    assert [each.holds for each in summary_of(run).expectations] == [True] * 4 + [False]
    assert len(snapshot_at(run, 700).jobs) == 1  # a replay, which checks nothing, agrees


def test_compare_leaves_expectations_alone(matchmaker, tmp_path):
    path = scenario(tmp_path, "jobs = true; that = false")
    assert matchmaker("compare", path, "-set", "START=false", "-workers", "1").status == 0


def test_a_run_that_ends_first_fails(tmp_path):
    (result,) = simulate(scenario(tmp_path, "jobs = true; that = true; at = 90"), until=60).expectations
    assert (result.holds, result.found) == (False, "the run ended first, at 1m")


def test_watching_changes_nothing_and_the_peak_is_that_of_the_attempts(tmp_path):
    plain = simulate(write(tmp_path, BUSY), out=tmp_path / "run")
    with open_run(tmp_path / "run") as run:
        runs = run.database.execute(
            "SELECT started, ended, cpus FROM attempts WHERE owner = 'alice'"
        ).fetchall()
    peak = max(sum(cpus for began, ended, cpus in runs if began <= t < ended) for t, _, _ in runs)
    watching = "".join(f"[[expect]]\nslots = true\nthat = true\nat = {t}\n" for t in range(0, 1800, 97))
    watching += f"[[expect]]\nsummary = 'Users.alice.PeakCores == {peak}'"
    watched = simulate(write(tmp_path, {"scenario.toml": BUSY["scenario.toml"] + watching}))
    assert all(each.holds for each in watched.expectations)
    assert attrs.evolve(watched, expectations=()) == plain


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("that = true", "needs one of the keys job, jobs"),
        ("jobs = true", "jobs only selects"),
        ("jobs = true; slots = true; that = true", "jobs takes no slots"),
        ("summary = 'true'; at = 5", "summary takes no at"),
        ("job = 1.0; that = true", "must be text"),
        ("job = 'ada'; that = true", "job must be such as"),
        ("jobs = true; that = 'A &&'", "that: expected a value"),
        ("jobs = true; that = true; at = '2h'", "after the end"),
        *((f"jobs = true; that = true; count = {count}", "count must be") for count in ("-1", "true", "{}")),
        *(
            (f"jobs = true; that = true; count = {{ {keys} }}", "count must be")
            for keys in ("min = 0", "mx = 1")
        ),
        ("warning = 'quota-overun'; count = 'none'", "did you mean quota-overrun?"),
        ("warning = 'draining'; count = 'all'", "cannot be all"),
    ],
)
def test_bad_expectations_are_refused_at_their_line(matchmaker, tmp_path, keys, message):
    outcome = matchmaker("simulate", scenario(tmp_path, keys))
    assert outcome.status == 2
    assert message in outcome.err
    assert int(re.search(r"toml:(\d+)", outcome.err)[1]) > SCENARIO.count("\n")


def test_every_code_that_a_run_warns_with_is_known():
    found = set()
    for folder in ("startd", "schedd", "matchmaker/pool"):
        for path in (ROOT / folder).rglob("*.py"):
            text = path.read_text("utf-8")
            if "warn" in text and not {"compare", "sweep"} & {path.parent.name}:
                for call in ast.walk(ast.parse(text)):
                    if isinstance(call, ast.Call) and re.search("warn$|Diagnostic$", ast.unparse(call.func)):
                        found.update(each.value for each in call.args if isinstance(each, ast.Constant))
    codes = {word for word in found if re.fullmatch(r"[a-z]+(-[a-z]+)+", str(word))}
    assert "quota-overrun" in codes
    assert codes - set(WARNING_CODES) == set()


def test_the_page_names_every_key_and_figure(tmp_path):
    page = (ROOT / "docs/scenario.md").read_text("utf-8").partition("## `[[expect]]`")[2]
    figures = named_figures(simulate(scenario(tmp_path)), Peaks())
    assert set(figures) == set(FIGURE_NAMES)
    assert [word for word in (*attrs.fields_dict(Expect), *figures) if f"`{word}" not in page] == []
