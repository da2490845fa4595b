import subprocess
from pathlib import Path

import pytest

from classad.ad import Ad
from classad.config import load_config
from classad.evaluate import Env
from classad.formats.files import read_ads
from classad.values import UNDEFINED
from schedd.submit import submit_from_text
from schedd.transforms import Admission, Refused, on_evict
from schedd.transforms.rules import TransformRun
from tests.schedd.submit.comparing import REFUSED, comparable, or_refused, sections

CASES = sections(Path(__file__).with_name("transforms.txt"))
JOB = 'Owner = "alice"\nRequestMemory = 100\nColour = "red"\nJobUniverse = 5\nRequirements = A || B\n\n'
VARIED = '+Colour = "$(Item)"\nrequest_memory = $(Step)000\nqueue 3 in red blue red\n+Absent = 2\nqueue 2'


def transform(body):
    return f"SITE = alice\nJOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T @=end\n{body}\n@end\n"


def admitted(settings, commands="queue", owner="alice", now=0):
    config = load_config().with_text(settings, "site")
    cluster = submit_from_text(f"executable = job\n{commands}").cluster(1, owner, config, now)
    return Admission(config, Ad.of({"Name": "ap1"})).admit(cluster, now)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_condor_transform_ads(name, tmp_path, condor_env):
    (tmp_path / "pool.config").write_text(transform(CASES[name]), encoding="utf-8")
    (tmp_path / "job.ads").write_text(JOB, encoding="utf-8")
    words = ["condor_transform_ads", "-jobtransforms", "T", "job.ads"]
    done = subprocess.run(
        words, cwd=tmp_path, env=condor_env | {"CONDOR_CONFIG": "pool.config"}, capture_output=True
    )
    (tmp_path / "real.ads").write_bytes(done.stdout)

    def ours():
        config = load_config([tmp_path / "pool.config"])
        run = TransformRun(read_ads(tmp_path / "job.ads")[0], Env(), config.raw)
        for each in Admission(config).transforms:
            run.apply(each)
        return [run.job] if run.trail.events else []

    real = comparable(read_ads(tmp_path / "real.ads"), ())
    assert or_refused(ours, ()) in ([real] if real else [[], REFUSED])


@pytest.mark.parametrize(
    "body",
    [
        *CASES.values(),
        "EVALSET T time()",
        "EVALSET R random(99)",
        "EVALSET U User",
        "REQUIREMENTS ProcId < 2\nSET N 1",
    ],
)
def test_remembered_outcomes_change_nothing(body):
    config, file = load_config().with_text(transform(body)), submit_from_text(f"executable = job\n{VARIED}")
    quick, plain = Admission(config), Admission(config, shortcuts=False)
    for now, owner in enumerate(["alice", "bob"]):
        cluster = file.cluster(now, owner, config, now)

        def one_by_one(cluster=cluster, now=now):
            return [plain.admit_jobs([job], now)[0][0] for job in cluster.jobs]

        assert or_refused(lambda: quick.admit(cluster, now).jobs, ()) == or_refused(one_by_one, ())  # noqa: B023


def test_the_queue_keeps_renamed_and_deleted_names():
    jobs = admitted(
        transform("RENAME Colour Color\nDELETE Secret"), '+Colour = "red"\n+Secret = 1\nqueue 2'
    ).jobs
    assert [jobs[1].expr(key) for key in ("colour", "color", "secret")] == ["red", "red", UNDEFINED]
    assert (jobs[1].attrs, jobs[1].spelling("color")) == ({"procid": 1}, "Color")
    assert jobs[0].base is jobs[1].base


REQUIREMENTS = """SUBMIT_REQUIREMENT_NAMES = Cores Memory Project
SUBMIT_REQUIREMENT_Cores = JOB.RequestCpus == 1
SUBMIT_REQUIREMENT_Cores_IS_WARNING = true
SUBMIT_REQUIREMENT_Memory = TARGET.RequestMemory <= 4096
SUBMIT_REQUIREMENT_Memory_REASON = strcat(SCHEDD.Name, " allows 4096, not ", RequestMemory)
SUBMIT_REQUIREMENT_Project = Project != "banned"
"""


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ('+Project = "a"\nqueue request_memory in (1G, 8G)', "ap1 allows 4096, not 8192"),
        ('+Project = "banned"\nqueue', "Submit requirement Project not met."),
        ("queue", "Submit requirement Project evaluated to non-boolean."),
    ],
)
def test_submit_requirements_refuse(commands, reason):
    with pytest.raises(Refused) as refusal:
        admitted(REQUIREMENTS, commands)
    assert refusal.value.reason == reason


def test_a_requirement_may_only_warn_and_sees_the_transformed_job():
    cluster = admitted(REQUIREMENTS + transform('DEFAULT Project "none"'), "request_cpus = 2\nqueue 2")
    assert [warning.message for warning in cluster.warnings] == ["Submit requirement Cores not met."]


def test_a_late_job_is_transformed_when_it_is_made():
    jobs = admitted(transform("EVALSET Twice ProcId * 2"), "max_materialize = 2\nqueue 1000000000").jobs
    assert (jobs[0].get("twice"), jobs[70].get("twice")) == (0, 140)


def test_what_the_schedd_would_ignore_is_named():
    config = load_config().with_text(
        transform("REQUIREMENTS A &&") + "SUBMIT_REQUIREMENT_NAMES = Gone", "site"
    )
    assert [(warning.code, warning.location.line) for warning in Admission(config).warnings] == [
        ("bad-rule", 4),
        ("not-set", 6),
    ]
    cluster = admitted(transform("SET A two words\nSET B 1"))
    assert ([warning.code for warning in cluster.warnings], cluster.jobs[0].get("b")) == (["bad-rule"], 1)


def test_groups_from_a_map_file(tmp_path, matchmaker):
    files = {
        "pool.config": "use FEATURE : AssignAccountingGroup(/etc/condor/groups.map)",
        "groups.map": "* alice physics,bio\n",
        "job.sub": "executable = job\nqueue",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    alice, bob = [
        matchmaker("submit", "-config", tmp_path, "-steps", "-owner", owner, tmp_path / "job.sub")
        for owner in ("alice", "bob")
    ]
    assert 'AccountingGroup = "physics.alice"\n' in alice.out
    assert 'JOB_TRANSFORM_AssignAccountingGroup: EVALSET AcctGroup = "physics"' in alice.err
    assert (bob.status, bob.out) == (2, "")
    assert "Submit requirement AssignAccountingGroup not met" in bob.err


def test_a_job_climbs_its_memory_ladder():
    job, asked = admitted("", "request_memory = 1G, 2G, 4G\nqueue").jobs[0], []
    assert on_evict(job.updated({"VacateReasonCode": 1, "VacateReasonSubCode": 0}), Env()) == {}
    for _ in range(3):
        job = job.updated({"VacateReasonCode": 34, "VacateReasonSubCode": 102})
        job = job.updated(on_evict(job, Env()))
        asked.append(job.get("requestmemory"))
    assert asked == [2048, 4096, 4096]


@pytest.mark.parametrize(
    ("value", "result"),
    [
        (r'size("a\\.b")', 4),
        ("1 + 2) * 5", 3),
        ("1 + 2 3", 3),
        ("1 + 2; 3 # four", 3),
        ("RequestMemory = 7", 128),
        ("1 + 2 &&", None),
        ("1 + (2 # three", None),
        ("true ? 1", None),
        ("size(1 2)", None),
        (") 1", None),
    ],
)
def test_evalset_reads_escapes_and_stops_after_a_whole_expression(value, result):
    cluster = admitted(transform(f"EVALSET X {value}"))
    assert cluster.jobs[0].get("x") == result
    assert len(cluster.schedd_warnings) == (result != 4)
