"""Files that are checked on top of others, and of a pool whose hosts differ."""

from pathlib import Path

import pytest

from classad.config import load_config
from classad.config.layers import Audience
from matchmaker.lint import lint


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(beneath, text, name="new.conf"):
        if isinstance(beneath, str):
            Path("old.conf").write_text(beneath, "utf-8")
            beneath = ["old.conf"]
        Path(name).write_text(text, "utf-8")
        return lint([name], config=beneath)

    return run


def codes(findings):
    return [each.code for each in findings]


TRANSFORM = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SET A 1\n"


@pytest.mark.parametrize(
    ("beneath", "text", "wanted"),
    [
        (TRANSFORM, "JOB_TRANSFORM_NAMES = B\nJOB_TRANSFORM_B = SET B 1", ["drops-entries"]),
        (TRANSFORM, "SCHEDD.JOB_TRANSFORM_NAMES = B\nJOB_TRANSFORM_B = SET B 1", ["drops-entries"]),
        (TRANSFORM, "JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) B\nJOB_TRANSFORM_B = SET B 1", []),
        (TRANSFORM, "JOB_TRANSFORM_NAMES =", ["overwrites"]),
        ("START = KeyboardIdle > 60", "START = true", ["overwrites"]),
        ("START = KeyboardIdle > 60", "START = KeyboardIdle  >  60", []),
        ("NEGOTIATOR.MATLAB_LIMIT = 2", "MATLAB_LIMIT = 4", ["overridden"]),
        ("NEGOTIATOR.MATLAB_LIMIT = 2", "NEGOTIATOR.MATLAB_LIMIT = 4", ["overwrites"]),
        ("STARTD.UPDATE_INTERVAL = 20", "UPDATE_INTERVAL = 40", []),
    ],
)
def test_what_a_file_does_to_those_beneath(check, beneath, text, wanted):
    assert codes(check(beneath, text)) == wanted


def test_the_dropped_entry_and_its_line_are_named(check):
    (found,) = check(TRANSFORM, "JOB_TRANSFORM_NAMES = B\nJOB_TRANSFORM_B = SET B 1")
    assert "drops A from JOB_TRANSFORM_NAMES" in found.message
    assert found.fix == "write JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) B"
    assert str(found.notes[0].location) == "old.conf:1:1"


POLICY = "SYSTEM_PERIODIC_REMOVE = time() - EnteredCurrentStatus > (MaxRuntime ?: 1200)"
REQUIRED = "SUBMIT_REQUIREMENT_NAMES = R\nSUBMIT_REQUIREMENT_R = "


@pytest.mark.parametrize(
    ("beneath", "line", "wanted"),
    [
        (POLICY, "+MaxRuntme = 7200", ["misspelt"]),
        (POLICY, "MaxRuntime = 7200", ["misspelt"]),
        (POLICY, "+MaxRuntime = 7200\n+MaxRuntme = 1", []),
        (REQUIRED + "RequestCpus < 4", "request_cpus = 8", ["refused"]),
        (REQUIRED + "RequestCpus < 4", "request_cpus = 2", []),
        (
            REQUIRED + "RequestCpus < 4\nSUBMIT_REQUIREMENT_R_IS_WARNING = true",
            "request_cpus = 8",
            ["submit-requirement"],
        ),
        (REQUIRED + '$(Trusted)\nTrusted = Owner == "alice"', "", ["not-checked"]),
    ],
)
def test_a_job_against_the_policy(check, beneath, line, wanted):
    assert codes(check(beneath, f"executable = a\n{line}\nqueue\n", "job.sub")) == wanted


def test_machine_count_is_to_be_removed(check):
    (found,) = check("", "executable = a\nmachine_count = 4\nqueue\n", "job.sub")
    assert found.fix.startswith("remove it")


def test_a_submit_host_s_configuration_is_no_submit_file(check):
    assert check("", "MAX_JOBS_RUNNING = 100", "condor_config.local.submit") == []
    assert codes(check("", "arguments = 100\nexecutable = a", "job.submit")) == ["refused"]


def test_a_folder_is_read_whole(tmp_path):
    (tmp_path / "condor_config").write_text("LOCAL_CONFIG_DIR = /etc/elsewhere\nRANK = )\n", "utf-8")
    (tmp_path / "10-bad.conf").write_text("START = (((\nRANK = 1\n", "utf-8")
    errors = [
        (Path(each.location.file).name, each.code) for each in lint([tmp_path]) if each.severity == "error"
    ]
    assert errors == [("condor_config", "syntax"), ("10-bad.conf", "syntax")]


@pytest.fixture
def site():
    config = load_config()
    for role, host, text in (
        ("schedd", "ap1", "DAEMON_LIST = MASTER SCHEDD\nSTART = ("),
        ("schedd", "ap2", TRANSFORM),
        ("startd", "cpu1", "Healthy = true\nSTARTD_ATTRS = Healthy"),
        ("startd", "gpu1", "Healthy = true\nSTARTD_ATTRS = Healthy\nPREEMPT = )"),
    ):
        config = config.with_text(text, host, Audience.of([role], [host]))
    return config


def test_each_daemon_is_checked_by_its_own_settings(site):
    found = {(each.location.file, each.code) for each in lint(config=site)}
    assert found == {("ap1", "wrong-role"), ("gpu1", "syntax")}


def test_a_change_is_checked_on_every_host(check, site):
    assert check(site, "START = Healthy\nNEGOTIATOR_INTERVAL = 30") == []
    (found,) = check(site, "JOB_TRANSFORM_NAMES = B\nJOB_TRANSFORM_B = SET B 1")
    assert (found.code, found.notes[0].location.file) == ("drops-entries", "ap2")


def test_the_caller_s_files_are_not_mended(check, site):
    assert codes(check(site, "this is no setting")) == ["refused"]
    assert site.files.text("new.conf") == "this is no setting"


def test_the_command_line_of_a_submit_file(tmp_path):
    (path := tmp_path / "a.sub").write_text("executable = a\nrequest_memory = $(mem)\nqueue\n", "utf-8")
    assert lint([path], macros={"mem": "2GB"}) == []
    assert codes(lint([path], macros={"mem": "2GB"}, append=["request_disk = 10"])) == ["size-unit"]
