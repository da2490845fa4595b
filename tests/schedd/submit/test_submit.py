import getpass
import json
import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classad.config import load_config
from classad.diagnostics import InputError
from classad.formats.files import read_ads
from classad.syntax.printer import unparse_old
from schedd.submit import SubmitFile, read_submit, submit_from_text
from tests.schedd.submit.comparing import CASES, SIZES, VOLATILE, comparable, dry_run, lay_out, or_refused

RECORDED = sorted(path.parent for path in (Path(__file__).parents[2] / "recorded/submit").glob("*/job.sub"))
DEFAULTS = load_config()


def cluster(text, config=DEFAULTS):
    return submit_from_text(f"executable = job\n{text}").cluster(1, "alice", config, 0)


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case.name)
def test_recorded_case(case, matchmaker, monkeypatch, tmp_path):
    monkeypatch.chdir(case)
    outcome = matchmaker("submit", "-owner", "alice", "-iwd", "/home/alice/run", "job.sub")
    if (case / "expected.error").exists():
        assert (outcome.status, outcome.out) == (2, "")
        assert re.match(r"job\.sub:\d+:\d+: error", outcome.err)
        return
    (tmp_path / "ours").write_text(outcome.out, encoding="utf-8")
    assert comparable(read_ads(tmp_path / "ours"), VOLATILE | SIZES) == comparable(
        read_ads(case / "expected.ads")
    )


def check_against_the_real_tool(folder, condor_env):
    def ours():
        file, config = read_submit("job.sub", condor_env), load_config(["pool.config"])
        return [
            job for made in file.clusters(1, getpass.getuser(), config, 0, str(folder)) for job in made.jobs
        ]

    assert or_refused(ours) == dry_run(folder, condor_env)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_condor_submit(name, tmp_path, monkeypatch, condor_env):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, CASES[name])
    check_against_the_real_tool(tmp_path, condor_env)


def test_public_files(public, tmp_path, monkeypatch, condor_env):
    folder = tmp_path / "two" / "down"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    paths = sorted((public / "submit").iterdir())
    assert paths
    for path in paths:
        text = path.read_text(encoding="utf-8")
        lay_out(folder, text)
        for name in re.findall(r"(?im)^executable\s*=\s*([\w.][\w./-]*)", text):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("#!/bin/sh\n", encoding="utf-8")
        assert read_submit(path).cluster(1, "alice", DEFAULTS, 0).jobs
        check_against_the_real_tool(folder, condor_env)


def check_shortcuts(file, config):
    for number, now in ((1, 0), (2, 90_000), (13, 90_001)):
        quick, plain = [
            or_refused(lambda on=on: file.cluster(number, "alice", config, now, shortcuts=on).jobs, ())  # noqa: B023
            for on in (True, False)
        ]
        assert quick == plain


def test_shortcuts_change_nothing(tmp_path):
    for case in CASES.values():
        if "$" in case or case.count("queue") > 1:
            lay_out(tmp_path, case)
            check_shortcuts(read_submit(tmp_path / "job.sub"), load_config([tmp_path / "pool.config"]))


COMMANDS = """
    arguments request_memory request_gpus request_disk request_Foo +RequestBar +X requirements rank hold
    max_retries on_exit_remove retry_until output transfer_output input initialdir transfer_input_files
    environment container_image gpus_minimum_memory require_gpus accounting_group deferral_time priority
    cuda_version universe retry_request_memory retry_request_memory_increase should_transfer_files
    concurrency_limits +JobPrio x
"""
VALUES = [
    "",
    "1",
    "$(Process)",
    "$(Cluster)",
    "$(Item)",
    "$(Item:2)",
    "$(x)",
    "$(Step)",
    "$INT(Row)",
    "ProcId",
    "X",
]
VALUES += ["$RANDOM_INTEGER(0,3)", "$(Day)", "ClusterId - 1", "$(Item)$(Process)", "A=$(Step)"]
QUEUES = [
    "queue 3",
    "queue 2 in (0, 1)",
    "queue in (a.sif http://b /dev/null)",
    "queue x,Item from (\n1\n2 3\n0 $(x)\n)",
]
LINES = st.builds("{} = {}".format, st.sampled_from(COMMANDS.split()), st.sampled_from(VALUES))


@settings(max_examples=60)
@given(st.lists(LINES | st.sampled_from(QUEUES), max_size=4), st.sampled_from(QUEUES))
def test_shortcuts_change_nothing_in_any_file(lines, queue):
    check_shortcuts(submit_from_text("\n".join(["executable = job", *lines, queue])), DEFAULTS)


def test_jobs_hold_only_what_differs():
    jobs = cluster("arguments = $(Process)\nlog = $(Cluster)\nqueue 3").jobs
    assert [job.attrs for job in jobs] == [
        {"procid": 0},
        {"procid": 1, "args": "1"},
        {"procid": 2, "args": "2"},
    ]
    assert len({(id(job.base), id(job.names)) for job in jobs}) == 1


def test_a_late_cluster_makes_jobs_on_demand():
    made = cluster("max_idle = 5\narguments = $(Process)\nqueue 1000000000")
    assert (made.max_idle, made.max_materialize, len(made.jobs)) == (5, None, 10**9)
    assert made.jobs[-1].get("args") == "999999999"


@pytest.mark.parametrize("text", ["x = 1\nqueue 1000000000", "max_idle = 1\nqueue 1000000000"])
def test_too_many_jobs(text, matchmaker, tmp_path):
    (tmp_path / "a.sub").write_text(f"executable = job\n{text}", encoding="utf-8")
    outcome = matchmaker("submit", tmp_path / "a.sub")
    assert outcome.status == 2
    assert "a.sub:3:1: error: 1,000,000,000 jobs are more than the limit" in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "big = Memory > > 4\nrequirements = A && $(big)\nqueue",
            r"(?s)job.sub:2:16: error.*3:21: note: used here",
        ),
        ("a = $(b)\nb = $(a)\narguments = $(a)\nqueue", "refer to each other"),
        ("queue x from ls |", "never runs a program"),
        ("include command : ls\nqueue", "never runs a program"),
        ("queue x from absent", "no file absent"),
        ("queue x in (\na\n", r"job.sub:2:1: error: the list of items needs a '\)'"),
        ("request_cpus = 1", "no queue statement"),
        ("quue 3", "did you mean queue"),
        ("universe = vanila\nqueue", "did you mean vanilla"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        cluster(text)


def test_what_lint_needs():
    config = DEFAULTS.with_text("JOB_DEFAULT_REQUESTCPUS = 2", "site")
    made = cluster(
        "n = 4\nrequest_memory = $(n)G\nreqirements = A\nrequirements = Arch == 1\nspare = 1\nqueue", config
    )
    assert [definition.name for definition in made.unused] == ["reqirements", "spare"]
    assert made.warnings[0].message == "nothing uses reqirements; did you mean requirements?"
    origins = made.origins()
    assert [str(origins[key].location) for key in ("requestmemory", "requestcpus", "requirements")] == [
        "job.sub:2:5",
        "site:1:27",
        "job.sub:5:16",
    ]
    assert "numjobstarts" not in origins
    added = " && ".join(map(unparse_old, made.added_clauses))
    assert unparse_old(made.jobs[0].expr("requirements")) == f"(Arch == 1) && {added}"


def test_commands_that_the_dry_run_cannot_show():
    config = DEFAULTS.with_text('EXTENDED_SUBMIT_COMMANDS @=x\nLong = true\nSite = "name"\nOld = error\n@x')
    job = cluster(
        "long = 1\nsite = here\nuse_oauth_services = b, a\nb_oauth_resource_x = r\nqueue", config
    ).jobs[0]
    assert [job.get(key) for key in ("long", "site", "oauthservicesneeded")] == [True, "here", "a,b*x"]
    with pytest.raises(InputError, match="forbids"):
        cluster("old = 1\nqueue", config)


def test_files_as_windows_saves_them_can_be_embedded(tmp_path):
    files = {
        "a.sub": "\ufeffEXECUTABLE\t= job\r\ninclude : more\r\nQueue who from items",
        "more": '+Name = "$(who)"\r\n',
        "items": "\ufeffZoë\r\n\r\nAl\r\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    file = read_submit(tmp_path / "a.sub")
    assert [finding.code for finding in file.findings] == ["byte-order-mark"] * 2
    stored = json.dumps(file.embedded())
    for name in files:
        (tmp_path / name).unlink()
    for copy in (SubmitFile.from_embedded(json.loads(stored)), pickle.loads(pickle.dumps(file))):
        made = copy.cluster(1, "alice", DEFAULTS, 0)
        assert [job.get("name") for job in made.jobs] == ["Zoë", "Al"]
        assert [warning.code for warning in made.warnings] == ["blank-item"]


def test_json(matchmaker):
    jobs = json.loads(matchmaker("submit", "-json", "-now", 5, RECORDED[0] / "job.sub").out)
    assert (jobs[0]["QDate"], jobs[0]["ProcId"], jobs[0]["Owner"]) == (5, 0, "user")


def test_the_command_line_comes_before_the_file_and_appended_lines_before_each_queue():
    text = 'executable = job\na = file\n+A = "$(a) $(b) $(c)"\nqueue\nc = late\nqueue'
    file = submit_from_text(text, macros={"a": "given", "b": "given"}, append=["c = more$(c)"])
    for each in (file, pickle.loads(pickle.dumps(file)), SubmitFile.from_embedded(file.embedded())):
        jobs = each.cluster(1, "alice", DEFAULTS, 0).jobs
        assert [job["A"] for job in jobs] == ["file given more", "file given morelate"]


def test_an_appended_queue_statement_must_be_the_only_one():
    assert (
        len(submit_from_text("executable = job", append=["queue 3"]).cluster(1, "a", DEFAULTS, 0).jobs) == 3
    )
    with pytest.raises(InputError, match=r"<-append>:1:1: .*queue statement already"):
        submit_from_text("executable = job\nqueue", append=["queue 3"])
    with pytest.raises(InputError, match="not a macro's name"):
        submit_from_text("executable = job\nqueue", macros={"+A": "1"})


def test_a_macro_that_a_request_uses_and_nothing_sets_is_named():
    text = "size = $(mem)\nrequest_memory = $(size)\nrequest_cpus = $(n:2)\nrank = $(x)\narguments = $(y)\n"
    warnings = cluster(text + "queue x in (1)").warnings
    assert [(each.code, each.location.line) for each in warnings] == [("unset-macro", 2)]
    assert "$(mem)" in warnings[0].message
    with pytest.raises(InputError, match="nothing sets the macro least"):
        cluster("requirements = Memory > $(least)\nqueue")


def test_random_macros_follow_the_seed():
    file = submit_from_text("executable = job\n+Luck = $RANDOM_INTEGER(0,1000000)\nqueue 3")
    draws = [[job["Luck"] for job in file.cluster(1, "a", DEFAULTS, 0, seed=seed).jobs] for seed in (1, 2, 1)]
    assert draws[0] == draws[2]
    assert len({*draws[0], *draws[1]}) == 6


@pytest.mark.parametrize(
    ("commands", "should", "when"),
    [
        ("should_transfer_files = always", "YES", "ON_EXIT"),
        ("should_transfer_files = auto\nwhen_to_transfer_output = onsuccess", "IF_NEEDED", "ON_SUCCESS"),
        ("should_transfer_files = never\nwhen_to_transfer_output = none", "NO", None),
        ("when_to_transfer_output = always", "YES", "ON_EXIT_OR_EVICT"),
        ("when_to_transfer_output = never", "IF_NEEDED", "ON_EXIT"),
    ],
)
def test_the_other_words_for_file_transfer(commands, should, when):
    [job] = cluster(f"{commands}\nqueue").jobs
    assert (job.get("shouldtransferfiles"), job.get("whentotransferoutput")) == (should, when)


def test_a_later_cluster_reads_the_clock_again():
    file = submit_from_text("executable = job\n+EncryptExecuteDirectory = time() > 100\nqueue")
    asked = [
        file.cluster(n, "alice", DEFAULTS, now).jobs[0].expr("requirements") for n, now in ((1, 0), (2, 200))
    ]
    assert ["Encrypt" in unparse_old(each) for each in asked] == [False, True]
