import random
import re
import subprocess

import pytest

from classad import InputError
from classad.config.files import Files
from schedd.dagman import NodeType, read_dag, reading
from tests.matchmaker.pool.damage import damaged
from tests.schedd.dagman.rig import dag_of

EVERYTHING = r"""# a comment
Vars job PREPEND a = "x \"y\"" +Tag="\"b\"" n=1
job job node.sub Dir "my folder" noop
JOB B {
   executable = /bin/true
} DONE
SUBMIT-DESCRIPTION shared @=end
   executable = /bin/false
@end
JOB C shared
SUBDAG EXTERNAL Inner inner.dag
SPLICE one part.dag DIR .
FINAL F node.sub
SERVICE S node.sub
PARENT job \
  // another comment
  B CHILD one
SCRIPT DEFER 4 60 DEBUG out ALL POST ALL_NODES check $JOB don't
RETRY all_nodes 2 unless-exit 3
ABORT_DAG_ON C 9 RETURN 1
PRE-SKIP C 4
PRIORITY C -2
CATEGORY C big
MAXJOBS one+big 3
VARS job a="z"
CONFIG dag.config
SET_JOB_ATTR Team = "x"
ENV GET PATH HOME
DOT dag.dot UPDATE
NODE_STATUS_FILE status 30 ALWAYS-UPDATE
JOBSTATE_LOG states
SAVE_POINT_FILE C
"""
PART = "JOB X node.sub\nJOB Y node.sub\nPARENT X CHILD Y\nCATEGORY X big\nCATEGORY Y +all\n"


def everything(text=EVERYTHING):
    return dag_of(text, **{"./part_dag": PART})


def test_every_command():
    dag = everything()
    job, b, c, inner, x, y, final, _ = dag.nodes
    assert (job.directory, job.is_noop, b.is_done, inner.type) == ("my folder", True, True, NodeType.SUBDAG)
    assert [each[:3] for each in job.variables()] == [
        ("a", "z", False),
        ("My.Tag", '"b"', False),
        ("n", "1", False),
    ]
    assert (b.file, c.file) == ("executable = /bin/true", "executable = /bin/false")
    assert (x.name, x.parents, x.children, x.category, y.category) == (
        "one+X",
        [job, b],
        [y],
        "one+big",
        "+all",
    )
    assert (c.script("POST").words, c.script("POST").defer) == (("check", "$JOB", "don't"), (4, 60))
    assert (c.retries, c.unless_exit, c.abort_on, c.pre_skip, c.priority) == (2, 3, (9, 1), 4, -2)
    assert (final.retries, x.retries, dag.max_jobs["one+big"][0], dag.warnings) == (0, 0, 3, [])


def test_a_file_as_windows_saves_it():
    saved = everything("\ufeff" + EVERYTHING.replace("\n", " \r\n"))
    assert [(node.name, node.file, node.retries) for node in saved.nodes] == [
        (node.name, node.file, node.retries) for node in everything().nodes
    ]


FAULTS = {
    "RETYR A 1": "RETYR is not a DAG command; did you mean RETRY",
    "JOB B": "JOB expects a name or value at the end",
    "JOB B b.sub QUICK": "JOB expects DIR or DONE or NOOP or nothing more, not QUICK",
    "JOB A a.sub": "already a node A, from line 1",
    "JOB a+b a.sub": "cannot name a node",
    'JOB B "b.sub': "never closed",
    "JOB B {": "never closed",
    "PARENT A": "PARENT expects CHILD at the end",
    "PARENT CHILD A": "PARENT expects a node's name",
    "PARENT A CHILD Z": "there is no node Z",
    "RETRY A -1": "a whole number from 0",
    "VARS A x": 'expected name="value"',
    'VARS A queue_size="1"': "cannot begin with queue",
    "SCRIPT A x": "SCRIPT expects DEBUG or DEFER or HOLD or POST or PRE",
    "INCLUDE absent.dag": "there is no file absent.dag",
    "SPLICE s flow.dag": "takes itself in",
    "REJECT": "must not run",
}


@pytest.mark.parametrize("line", FAULTS)
def test_a_fault_has_its_line(line):
    with pytest.raises(InputError, match=f"^flow.dag:2: error: .*{FAULTS[line]}"):
        dag_of(f"JOB A a.sub\n{line}\n")


@pytest.mark.parametrize("line", sorted(FAULTS.keys() - {"REJECT"}))
def test_the_real_checker_refuses_it_too(line, condor_env, tmp_path):
    (tmp_path / "flow.dag").write_text(f"JOB A a.sub\n{line}\n", encoding="utf-8")
    assert subprocess.run(
        ["condor_dag_checker", "flow.dag"], cwd=tmp_path, env=condor_env, capture_output=True
    ).returncode


def test_reading_can_go_on_after_a_fault():
    faults = []
    assert len(dag_of("JOB A a.sub\nRETRY Z 1\nJOB B\nJOB C c.sub", faults).nodes) == 2
    assert sorted(fault.location.line for fault in faults) == [2, 3]


def test_a_cycle_is_named_in_its_order():
    dag = dag_of("JOB Z x\nJOB A x\nJOB B x\nJOB C x\nPARENT A CHILD B\nPARENT B CHILD C\nPARENT C CHILD A Z")
    assert [node.name for node in dag.cycle()] == ["A", "B", "C"]
    assert everything().cycle() == []


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_NODES", "more than 30 nodes"),
        ("MAX_FILES", "more than 30 files"),
        ("MAX_NESTING", "more than 30 deep"),
    ],
)
def test_splices_that_double_are_refused(monkeypatch, limit, message):
    monkeypatch.setattr(reading, limit, 30)
    parts = {f"p{n}_dag": f"JOB A x\nSPLICE a p{n + 1}.dag\nSPLICE b p{n + 1}.dag" for n in range(45)}
    with pytest.raises(InputError, match=message):
        dag_of("SPLICE a p0.dag", [], **parts)


def test_damage_gives_a_dag_or_our_own_error():
    draw, refused = random.Random(1), 0
    for _ in range(500):
        try:
            dag = everything(damaged(EVERYTHING, draw).decode(errors="surrogateescape"))
            assert all(variable.name for node in dag.nodes for variable in node.variables())
        except InputError:
            refused += 1
    assert 0 < refused < 500


def test_a_node_of_a_splice_can_be_named():
    x, y = dag_of('SPLICE one part.dag\nVARS one+Y a="1"\nRETRY one+X 2', part_dag=PART).nodes
    assert (x.retries, y.variables()[0][:2]) == (2, ("a", "1"))


PLAIN = """JOB a a.sub
Job b b.sub
job c c.sub
FINAL f f.sub
VARS a x="1" y=""
vars b x="it's" append_to="2"
VARS ALL_NODES x="3"
VARS c x="4"
RETRY a 2
retry ALL_NODES 1
RETRY c 3
PARENT a CHILD b
PARENT a b CHILD c
Parent b Child c
CATEGORY a big
PRIORITY b 4
SCRIPT PRE a x
Script Post a y $JOB
"""


def test_the_shortcuts_read_as_the_grammar_does():
    def read(text, shortcuts):
        faults = []
        try:
            nodes = read_dag(
                "f", Files({"text:f": text}, sealed=True), faults=faults, shortcuts=shortcuts
            ).nodes
        except InputError as error:
            return error.diagnostic
        return faults, [
            (
                n.name,
                n.file,
                n.place,
                n.vars,
                n.retries,
                n.scripts,
                n.category,
                n.priority,
                repr(n.children),
                repr(n.parents),
            )
            for n in nodes
        ]

    draw = random.Random(2)
    words = [
        *PLAIN.split(),
        '"',
        "'",
        "\\",
        "=",
        "+",
        "PREPEND",
        'queue="1"',
        "\t",
        "\xa0",
        "\u0663",
        "\u017f",
        "{",
    ]
    assert read(PLAIN, True)[0] == []
    for _ in range(1000):
        parts = re.split(r'([ "\n])', PLAIN)
        for _ in range(2):
            parts[draw.randrange(len(parts))] = draw.choice(words) + draw.choice(("", " "))
        assert read("".join(parts), True) == read("".join(parts), False), "".join(parts)
