"""Expected values are those of the real DAGMan: the recorded `dag-*` scripts and the `dagman` load."""

import random

import pytest

from schedd.dagman import DagStatus
from tests.schedd.dagman.rig import Rig, dag_of


def jobs(names):
    return "".join(f"JOB {name} node.sub\n" for name in names.split())


def counts(rig, names):
    return [rig.dagman.attributes()[f"DAG_Nodes{name}"] for name in names.split()]


def test_a_diamond_with_a_retry():
    dag = dag_of(jobs("A B C D") + "RETRY C 1\nPARENT A CHILD B C\nParent B C Child D")
    rig = Rig(dag, {"C": [1]}).run()
    assert rig.submitted == [(1, "A"), (21, "B"), (21, "C"), (41, "C"), (61, "D")]
    assert (rig.code, rig.rescue, counts(rig, "Total Done Failed")) == (0, None, [4, 4, 0])
    assert [(run.node.name, run.running(rig.now)) for run in rig.dagman.critical_path()] == [
        ("A", 10),
        ("C", 20),
        ("D", 10),
    ]


def test_a_failure_leaves_a_rescue_file_from_which_the_rest_runs():
    text = jobs("A B C Other") + "PARENT A CHILD B\nPARENT B CHILD C"
    rig = Rig(dag_of(text), {"B": [1]}).run()
    assert (rig.code, rig.dagman.status, counts(rig, "Done Failed Futile")) == (
        1,
        DagStatus.NODE_FAILED,
        [2, 1, 1],
    )
    assert Rig(dag_of(text, flow_dag_rescue001=rig.rescue)).run().order == "B C"


def test_priorities_are_not_inherited():
    dag = dag_of(jobs("A B C D E") + "PRIORITY C 5\nPRIORITY A -1\nPARENT C CHILD E")
    assert Rig(dag, max_jobs=1).run().order == "C B D E A"


def test_abort_beats_retry():
    rig = Rig(
        dag_of(jobs("A Long") + "RETRY A 3\nABORT-DAG-ON A 10 RETURN 1"),
        {"A": [10]},
        lambda node: len(node.name) * 20,
    ).run()
    assert (rig.order, rig.code, rig.dagman.status, rig.removed) == ("A Long", 1, DagStatus.ABORT, ["Long"])


def test_a_post_script_has_the_last_word():
    text = "SCRIPT PRE A 0 $JOB $RETRY\nSCRIPT POST A 0 $RETURN $PRE_SCRIPT_RETURN\n"
    text += "SCRIPT POST B 1 $return $RETRY $MAX_RETRIES\n"
    rig = Rig(
        dag_of(jobs("A B C") + text + "RETRY B 1\nPARENT A CHILD B\nPARENT B CHILD C"), {"A": [5]}
    ).run()
    assert [" ".join(words) for words in rig.scripts] == [
        "A PRE A 0",
        "A POST 5 0",
        "B POST 0 0 1",
        "B POST 0 1 1",
    ]
    assert (rig.order, rig.code) == ("A B B", 1)


@pytest.mark.parametrize(
    ("more", "codes", "order", "code"),
    [
        ("SCRIPT PRE A 7\nPRE_SKIP A 7", [], "B", 0),
        ("SCRIPT PRE A 7", [], "", 1),
        ("SCRIPT PRE A 7,0\nRETRY A 1", [], "A B", 0),
        ("SCRIPT DEFER 7 100 PRE A 7,7,0", [], "A B", 0),
        ("RETRY A 5 UNLESS-EXIT 2", [1, 2], "A A", 1),
        ("DONE A", [], "B", 0),
        ("FINAL F node.sub", [1], "A F", 0),
        ("FINAL F absent.sub", [], "A B", 1),
        ("SERVICE S node.sub", [], "A S B", 0),
        ("PARENT B CHILD A", [], "", 1),
        ("JOB N absent.sub NOOP\nPARENT B CHILD N", [], "A B", 0),
        ("JOB X absent.sub\nRETRY X 9", [], "A B", 1),
    ],
)
def test_the_ways_of_a_node(more, codes, order, code):
    rig = Rig(dag_of(jobs("A B") + f"PARENT A CHILD B\n{more}"), {"A": codes}).run()
    assert (rig.order, rig.code) == (order, code)


def test_one_failed_job_takes_its_node_s_others_with_it():
    assert Rig(dag_of(jobs("A")), {"A": [1]}, jobs=3).run().removed == ["A"]


def test_removal_stops_the_nodes_and_leaves_a_rescue_file():
    rig = Rig(dag_of(jobs("A B") + "PARENT A CHILD B")).run(until=25)
    rig.dagman.removed(25)
    assert (rig.removed, rig.code, rig.rescue.split("\n\n")[1]) == (["B"], 2, "DONE A\n")


def test_throttled_nodes_leave_from_alternate_ends():
    dag = dag_of(jobs("A B C D E") + "CATEGORY ALL_NODES few\nMAXJOBS few 1")
    assert Rig(dag, runtime=15).run().submitted == [(1, "A"), (26, "E"), (51, "B"), (76, "D"), (101, "C")]


def test_the_throttles_on_submitting():
    dag = dag_of(jobs("A B C D E"))
    assert [time for time, _ in Rig(dag, submits_per_interval=2).run().submitted] == [1, 1, 6, 6, 11]


def test_many_parents_meet_many_children_in_a_join_node():
    rig = Rig(dag_of(jobs("A B C D") + "PARENT A B CHILD C D")).run()
    assert (rig.submitted[-1], counts(rig, "Total")) == ((31, "D"), [5])


@pytest.mark.parametrize("seed", range(40))
def test_leaving_out_scans_changes_nothing(seed):
    draw, names = random.Random(seed), [f"n{number}" for number in range(12)]
    lines = [
        f"PARENT {draw.choice(names[:at])} CHILD {name}"
        for at, name in enumerate(names)
        if at and draw.random() < 0.5
    ]
    for name in names:
        choices = [
            f"RETRY {name} 2",
            f"CATEGORY {name} few",
            f"SCRIPT POST {name} 1,0",
            f"SCRIPT DEFER 1 17 PRE {name} 1,0",
            f"PRIORITY {name} 1",
        ]
        lines += draw.sample(choices, 2)
    dag = dag_of(jobs(" ".join(names)) + "\n".join([*lines, "MAXJOBS few 2"]))
    codes = {name: [draw.random() < 0.2] for name in names}
    settings = {"max_jobs": draw.choice([0, 3]), "max_idle": draw.choice([0, 1]), "max_pre": 2}
    quick, plain = (
        Rig(dag, codes, lambda node: int(node.name[1:]) * 7, every_scan=each, **settings).run()
        for each in (False, True)
    )
    assert (quick.submitted, quick.code, quick.now) == (plain.submitted, plain.code, plain.now)
    assert quick.code is not None
