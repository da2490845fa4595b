"""DAGs in a scenario, and what `why` says of them."""

import json
from pathlib import Path

import pytest

from classad import InputError
from matchmaker import RunTimes, open_run, simulate, summary_of, why, why_dag
from matchmaker.cli.main import main
from matchmaker.runs.moments import history_at, snapshot_at
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.outcome import play
from matchmaker.whatif.sweep.packed_run import pack, play_packed
from tests.matchmaker.pool.scenarios import MACHINE, write

RECORDED = Path(__file__).parents[2] / "recorded" / "load" / "dagman"
NODE = "executable = run\nrequest_cpus = $(cpus:1)\nqueue\n"
CHAIN = "JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B\n"


def scenario(folder, dag, keys="", top="", **files):
    table = f'[[dag]]\nowner = "ann"\nfile = "flow.dag"\nruntime = 100\n{keys}\n'
    texts = {"scenario.toml": f'until = "1h"\n{top}\n{MACHINE}{table}', "flow.dag": dag, "node.sub": NODE}
    return write(folder, texts | {name.replace("_", "."): text for name, text in files.items()})


def nodes_of(run):
    return " ".join(job["DAGNodeName"] for job in list(history_at(run, None))[::-1] if "DAGNodeName" in job)


def test_the_recorded_dag_is_submitted_as_it_really_was(tmp_path):
    """Until a race goes the other way."""
    [dag] = simulate(RECORDED / "scenario.toml", out=tmp_path / "run").dags
    real = json.loads((RECORDED / "submissions.json").read_text("utf-8"))
    ours = {job["ClusterId"]: job for job in history_at(tmp_path / "run", None)}
    for cluster, node, time in real:
        assert ours[cluster]["DAGNodeName"] == node
        assert ours[cluster]["QDate"] - ours[2]["QDate"] + 60 == pytest.approx(time, abs=2)
    assert (dag.exit_code, dag.done, ours[2]["JobBatchName"]) == (0, 41, "flow.dag+2")
    assert dag.ended == pytest.approx(1759, rel=0.1)
    assert summary_of(tmp_path / "run").dags == (dag,)


def test_the_critical_path_counts_scripts_and_retries(tmp_path):
    text = CHAIN + "JOB C node.sub\nRETRY B 1\nSCRIPT PRE A pre.sh\nSCRIPT POST B post.sh\n"
    path = scenario(tmp_path, text, "script_runtime = 7\nexit_code = 'DAGNodeName == \"B\" && Retry == 0'")
    summary = simulate(path)
    [dag] = summary.dags
    assert [(step.node, step.running) for step in dag.critical_path] == [("A", 107), ("B", 214)]
    assert (dag.exit_code, dag.running + dag.waiting) == (0, dag.ended)
    assert summary == simulate(path, shortcuts=False)


def test_a_sub_dag_goes_on_from_its_rescue_file(tmp_path):
    text = "SUBDAG EXTERNAL Inner inner.dag\nRETRY Inner 1\nSET_JOB_ATTR Team = 7\n"
    path = scenario(tmp_path, text, "exit_code = 'ClusterId == 4'", inner_dag=CHAIN)
    [dag] = simulate(path, out=tmp_path / "run").dags
    assert (nodes_of(tmp_path / "run"), dag.exit_code, dag.running) == ("A B Inner B Inner", 0, 300)
    assert next(iter(history_at(tmp_path / "run", None)))["Team"] == 7
    assert not list(tmp_path.glob("*.rescue*"))
    with open_run(tmp_path / "run") as run:
        assert run.database.execute("SELECT parent, exit_code FROM dags").fetchall() == [
            (None, 0),
            (1, 1),
            (1, 0),
        ]


def events(*actions):
    return "".join(f'[[event]]\nat = {at}\naction = "{action}"\njob = "1.0"\n' for at, action in actions)


@pytest.mark.parametrize(
    ("actions", "ran", "fate"),
    [
        ([(50, "remove")], "A F", "was removed"),
        ([(50, "hold"), (1000, "release")], "A B F", "finished"),
        ([(50, "hold"), (60, "remove")], "A", "was removed"),
    ],
)
def test_commands_for_dagmans_own_job(tmp_path, actions, ran, fate):
    summary = simulate(scenario(tmp_path, CHAIN + "FINAL F node.sub", events(*actions)), out=tmp_path / "run")
    assert nodes_of(tmp_path / "run") == ran
    assert summary.dags[0].fate.startswith(fate)
    assert summary.statuses.keys() <= {"completed", "removed"}
    assert summary.dags[0].ended >= actions[-1][0]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (CHAIN + "PARENT B CHILD A", "", "flow.dag:.*wait for one another"),
        ("JOB A absent.sub", "", "flow.dag:1: error: there is no file"),
        ("SUBDAG EXTERNAL A flow.dag", "", "flow.dag:1: .*sub-DAG of itself"),
        (CHAIN, "exit_code = 'Absent'", "node A: the exit_code"),
    ],
)
def test_what_cannot_be_played_is_refused(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario(tmp_path, text, keys))


def test_a_worker_has_dagmans_files_and_settings_but_no_secret(tmp_path):
    text = "SUBDAG EXTERNAL I inner.dag\nJOB C node.sub\nJOB D node.sub\nCONFIG dag.config\n"
    text += 'VARS C cpus="2" \\\n password="hunter2"\nENV SET TOKEN=hunter2\nSCRIPT PRE D login hunter2\n'
    files = {"inner_dag": CHAIN, "dag_config": "DAGMAN_MAX_JOBS_SUBMITTED = $(FEW)"}
    files["pool_config"] = "FEW = 1\nDAGMAN.DAGMAN_USER_LOG_SCAN_INTERVAL = 60"
    path = scenario(tmp_path, text, top='config = ["pool.config"]', **files)
    request = RunRequest(str(path), until=300)
    packed, here = pack(request, False, set()), play(request)
    reply = play_packed(packed, 0, {})
    assert "hunter2" not in packed.inputs
    assert (reply.result.figures, reply.questions) == (here.figures, [])
    assert here.pool["jobs"] < 5  # without these settings, all 6 would have been submitted


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stuck")
    text = "SUBDAG EXTERNAL I inner.dag\nJOB After node.sub\nJOB Fine node.sub\nPARENT I CHILD After\n"
    simulate(scenario(folder, text, inner_dag=CHAIN + 'VARS A cpus="64"'), out=folder / "run")
    return folder, snapshot_at(folder / "run", None)


def test_why_names_the_node_that_blocks_a_dag(stuck):
    [answer] = why(stuck[1], "1.0").answers
    assert answer.summary == "Job 1.0 is a DAG with 1 of 3 nodes done, and is blocked by node A."
    assert "Cpus >= 64" in answer.causes[0].text
    assert [why(stuck[1])[job].verdict for job in ("1.0", "2.0", "4.0")] == [
        *["dag-blocked"] * 2,
        "job-requirements",
    ]


def test_why_needs_no_slots_for_a_held_node(capsys):
    assert main(["why", "1.0", "-jobs", str(RECORDED / "held.ads")]) == 0
    assert "Node B (job 2.0) is held, so it is not matched: input is missing" in capsys.readouterr().out


def test_why_a_dag_file_could_never_end(stuck):
    report = why_dag(stuck[1], stuck[0] / "flow.dag")
    assert ([each.nodes for each in report.blocked], report.nodes, report.behind) == ([("A",)], 5, 3)


def test_an_estimate_of_a_dags_end(stuck, tmp_path):
    write(tmp_path, {"flow.dag": CHAIN, "node.sub": NODE})
    report = why_dag(stuck[1], tmp_path / "flow.dag", times=RunTimes(runtime=600))
    assert (report.blocked, report.estimate.outcome.running) == ((), 1200)
    assert 1200 < report.estimate.outcome.ended < 1320
    assert any(
        "cannot be continued" in each.message and "flow.dag+1" in each.message for each in report.warnings
    )
