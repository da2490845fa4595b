"""A node's jobs, made from a shared form and the plain way."""

import re

import pytest

from classad import InputError, load_config
from classad.config.files import Files
from classad.syntax.printer import unparse
from schedd.dagman import DagmanSettings
from schedd.dagman.families import FREE_TEXT, families_of
from schedd.dagman.runs import submit_variables
from schedd.dagman.submission import NodeJobs
from tests.schedd.dagman.rig import dag_of

CONFIG = load_config()
SUBMIT = """executable = run
size = 100
arguments = $(JOB) $(words:none) $(Process)
request_memory = $(size)
output = $Fn(words).out
+Tag = "$(tag)"
if defined gpu
  request_gpus = $(gpu)
endif
queue $(count:1)
"""
VARS = [
    *(
        "",
        'size="200"',
        'APPEND size="300"',
        'APPEND size="$(size) + 1"',
        'APPEND size="7"',
        'gpu="1"',
        'gpu="2"',
    ),
    *('words="a.txt"', 'words=""', 'words="$(JOB)$(RETRY)"', 'count="2" tag="a"', 'count="2" tag="b"'),
    *('count="3" tag="$(Process)"', 'priority="4"', 'priority="5"', 'universe="local"', 'universe="vanilla"'),
    *('request_cpus="2"', 'request_cpus=""', 'request_cpus="$(size)"', '+Own="1"', '+Own="a + 1"'),
]
DAG = "".join(f"JOB n{n} a.sub\n" + (f"VARS n{n} {text}\n" if text else "") for n, text in enumerate(VARS))


def jobs_of(dag, shortcuts=True):
    jobs, settings, made = (
        NodeJobs(dag, CONFIG, "ann", "/home/ann", {}, shortcuts),
        DagmanSettings.of(dag, CONFIG),
        [],
    )
    for number, node in enumerate(dag.nodes, 2):
        variables = submit_variables(node, settings, 1)
        made.append(
            [
                job.flat()
                for job in jobs.cluster(jobs.form(node, variables), node, variables, number, number).jobs
            ]
        )
    return made


def test_a_shared_form_makes_the_same_jobs():
    made = jobs_of(dag_of(DAG, a_sub=SUBMIT))
    assert made == jobs_of(dag_of(DAG, a_sub=SUBMIT), shortcuts=False)
    assert [unparse(jobs[0]["requestmemory"]) for jobs in made[:5]] == ["100", "100", "300", "100 + 1", "7"]
    assert [job["tag"] for job in made[12]] == ["0", "1", "2"]
    assert [made[9][0][key] for key in ("args", "dagnodename", "dagmanjobid")] == ["n9 n90 0", "n9", 1]


def test_a_node_has_its_own_folder():
    [[job]] = jobs_of(dag_of("JOB a a.sub DIR there", **{"there/a_sub": "executable = run\nqueue"}))
    assert (job["iwd"], job["cmd"]) == ("/home/ann/there", "/home/ann/there/run")


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("\nJOB a {\n# comment\nexecutable = x\nrank = 1 +\n}", "flow.dag:5:"),
        ('JOB a a.sub\nJOB b a.sub\nVARS a APPEND size="1"\nVARS b APPEND size="1 +"', "flow.dag:4:"),
        ("JOB a absent.sub", "flow.dag:1:"),
    ],
)
def test_a_fault_has_its_true_line(text, place):
    with pytest.raises(InputError, match=f"^{place}"):
        jobs_of(dag_of(text, a_sub=SUBMIT))


def test_shapes_and_outputs():
    text = "".join(f'JOB n{n} a.sub\nVARS n{n} name="s{n}" mem="{n % 3 + 1}GB"\n' for n in range(30))
    streams = "base = $(name)\noutput = $(base).$(mem)\nerror = $Fn(base)"
    dag = dag_of(text, a_sub=f"executable = x\nrequest_memory = $(mem)\n{streams}")
    [family] = families_of(NodeJobs(dag, CONFIG, "ann", "/"), DagmanSettings.of(dag, CONFIG))
    assert [len(nodes) for nodes in family.shapes(lambda key, _: re.fullmatch(FREE_TEXT, key))] == [
        10,
        10,
        10,
    ]
    assert [paths[:2] for _, paths in family.outputs()] == [["s0.1GB", "s1.2GB"], ["s0", "s1"]]


def test_an_unset_folder_does_not_measure_the_whole_disk():
    assert Files().size("/") == 0
