import json
import re
import shutil

import pytest

from classad import load_config
from classad.ad import Ad
from classad.syntax.parser import parse
from matchmaker.capture.folder import open_folder
from matchmaker.capture.kinds import kinds_of_machine


def test_the_folder_is_private_and_has_no_secrets(site):
    paths = [site, *site.rglob("*")]
    assert not [path for path in paths if path.is_file() and b"fake-" in path.read_bytes()]
    assert not site.stat().st_mode & 0o077
    assert 'Software_Env = "el9"' in (site / "jobs.ads").read_text()


def test_each_daemon_has_its_own_configuration(site):
    config = open_folder(str(site)).config(load_config())
    assert config.view("NEGOTIATOR").text("MATLAB_LIMIT") == "2"
    assert config.view("SCHEDD").text("GROUP_NAMES") is None
    assert (
        config.view("SCHEDD", host="ap2.example.org").list("JOB_TRANSFORM_NAMES").count("PelicanRetry") == 1
    )
    preempt = {
        host: config.view("STARTD", host=f"{host}.example.org").text("PREEMPT") for host in ("cpu1", "cpu2")
    }
    assert preempt == {"cpu1": "False", "cpu2": "TotalJobRunTime > 7200"}
    assert not config.view("STARTD", host="new.example.org").definitions


def test_commands_use_the_roles(matchmaker, site, recorded):
    assert len(matchmaker("q", "-from", site, "-global", "-af", "ClusterId").out.split()) == 17
    assert set(matchmaker("q", "-from", site, "-name", "ap2", "-af", "Owner").out.split()) == {"bob", "carol"}
    job = matchmaker("submit", "-owner", "carol", "-from", site, recorded / "hungry.sub").out
    assert '"group_bio.carol"' in job and "MaxRuntime = 7200" in job
    words = ("-from", site, "-subsystem", "STARTD", "-name", "big1.example.org", "START")
    assert "40000" in matchmaker("config-val", *words).out
    assert "GROUP_QUOTA_group_chem = 2" in matchmaker("why", "-from", site, "dave").out


@pytest.mark.parametrize(
    ("fault", "lacks", "absent"),
    [
        ("slots:fails", "the slots", "slots.ads"),
        ("daemons:cut", "the daemons' own ads", "daemons.ads"),
        ("userprio:cut", "the priorities", "userprio.ads"),
        ("jobs-ap2:hangs", "the queue of ap2", ""),
        ("config-ap2:cut", "the configuration of the schedd ap2", "config/schedd-ap2.example.org.config"),
        ("config-negotiator:fails", "the configuration of the negotiator", "config/negotiator.config"),
    ],
)
def test_a_query_that_goes_wrong_costs_only_its_part(
    matchmaker, tools, site, tmp_path, monkeypatch, fault, lacks, absent
):
    monkeypatch.setenv("FAULT", fault)
    result = matchmaker("capture", tmp_path / "pool", "-timeout", 1 if "hangs" in fault else 60)
    assert result.status == 1
    assert f"the capture lacks {lacks}" in result.err
    whole, saved = (
        {path.relative_to(root).as_posix() for path in root.rglob("*")} for root in (site, tmp_path / "pool")
    )
    assert {name for name in whole - saved if "startd" not in name} == {absent} - {""}


def test_without_the_negotiators_settings_the_priorities_give_the_quotas(
    matchmaker, tools, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAULT", "config-negotiator:fails")
    matchmaker("capture", tmp_path / "pool")
    result = matchmaker("negotiate", "-from", tmp_path / "pool")
    assert "lacks the configuration of the negotiator" in result.err
    assert ["group_chem", "2", "4", "2", "2", "2", "no"] in map(str.split, result.out.splitlines())


def test_why_asks_each_daemons_own_configuration(matchmaker, site):
    def said(*words):
        return matchmaker("why", *words, "-from", site).out

    assert "MATLAB_LIMIT = 2" in said("ap1#2.2") and "Memory" in said("ap2.example.org#2.3")
    assert "startd-sick1" in said("sick1")
    assert json.loads(said("-idle", "-json"))["idle"]["Cpus"] == 27
    assert all(word in said("-idle") for word in ("NODE_IS_HEALTHY", "Memory", "quota of group_chem"))


def test_a_folder_of_release_0_1_0_has_one_hosts_configuration(site, tmp_path):
    for name in ("slots.ads", "jobs.ads", "userprio.ads"):
        shutil.copy(site / name, tmp_path)
    (tmp_path / "pool.config").write_text("START = FALSE\nMAX_JOBS_RUNNING = 7\n")
    assert open_folder(str(tmp_path)).config(load_config()).view("STARTD").text("START") == "FALSE"
    (tmp_path / ".matchmaker").write_text('{"kind": "captured pool", "files": {}}')
    folder = open_folder(str(tmp_path))
    config = folder.config(load_config())
    assert not config.view("STARTD", host="cpu1.example.org").is_set("START")
    assert config.view("SCHEDD").integer("MAX_JOBS_RUNNING") == 7
    assert config.view("NEGOTIATOR").real("GROUP_QUOTA_group_chem") == 2
    assert folder.lacks("config", "negotiator")


def test_through_ssh_no_text_is_code(matchmaker, tools, site, tmp_path):
    pool = f"cm;$(touch {tmp_path}/ran)`touch {tmp_path}/ran`"
    assert matchmaker("capture", tmp_path / "pool", "-ssh", "ap1", "-pool", pool).status == 0
    assert not (tmp_path / "ran").exists()
    assert f"status -pool {pool} -long" in (tools / "calls").read_text()
    for name in ("jobs.ads", "config/schedd-ap1.example.org.config"):
        assert (tmp_path / "pool" / name).read_text() == (site / name).read_text()
    assert matchmaker("capture", tmp_path / "other", "-ssh=-oProxyCommand=x").status == 2


def test_a_listing_asks_only_for_what_it_needs(matchmaker, tools):
    assert len(matchmaker("status", "-pool", "cm", "-af", "Name").out.split()) == 14
    assert len(matchmaker("q", "-name", "ap2", "-af", "ClusterId").out.split()) == 8
    assert [line.split()[0] for line in (tools / "calls").read_text().splitlines()] == [
        "status",
        "status",
        "q",
    ]


def test_name_narrows_a_capture_and_the_folder_says_so(matchmaker, tools, tmp_path):
    result = matchmaker("capture", tmp_path / "pool", "-name", "ap2", "-json")
    report = json.loads(result.out)
    assert (result.status, report["files"]["jobs.ads"]) == (0, 8)
    assert [(each["part"], each["name"]) for each in report["missing"]] == [("jobs", "ap1.example.org")]
    assert "did you mean" in matchmaker("capture", tmp_path / "other", "-name", "ap3.example.org").err


def test_machines_of_a_kind_differ_in_name_and_a_little_in_memory():
    def slot(host, memory, start):
        named = {"Name": f"slot1@{host}", "Machine": host, "TotalMemory": memory}
        return Ad.of({**named, "Start": parse(start.replace("HOST", host))})

    own = 'TARGET.Wants == "HOST"'
    slots = [slot("n1", 64000, own), slot("n2", 63990, own), slot("n3", 64000, "true"), slot("n4", 8000, own)]
    assert kinds_of_machine(slots) == [["n1", "n2"], ["n3"], ["n4"]]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 9}'])
def test_a_spoilt_index_is_bad_input(matchmaker, site, tmp_path, text):
    shutil.copytree(site, tmp_path / "pool")
    (tmp_path / "pool" / "capture.json").write_text(text)
    result = matchmaker("why", "-from", tmp_path / "pool")
    assert (result.status, "capture.json" in result.err) == (2, True)


def test_without_the_tools_nothing_is_written(matchmaker, tools, tmp_path):
    (tools / "condor_status").unlink()
    assert "not on PATH" in matchmaker("capture", tmp_path / "pool").err
    assert not (tmp_path / "pool").exists()


def test_a_shared_capture_has_no_names_and_gives_the_same_verdicts(matchmaker, tools, site, tmp_path):
    result = matchmaker("capture", tmp_path / "shared", "-share")
    assert (result.status, result.err) == (0, "")
    text = "".join(
        path.read_text() + path.name for path in (tmp_path / "shared").rglob("*") if path.is_file()
    )
    assert not re.findall(r"alice|bob|carol|dave|example\.org|\b(?:cpu|ap|gpu|big)1\b|127\.0|sleep|Iwd", text)
    verdicts = [
        re.findall(r'"verdict": "[\w-]+"', matchmaker("why", "-from", folder, "-json").out)
        for folder in (site, tmp_path / "shared")
    ]
    assert verdicts[0] == verdicts[1] != []


def test_sharing_says_when_a_policy_reads_a_part_of_a_name(matchmaker, site, tmp_path):
    shutil.copytree(site, tmp_path / "pool")
    jobs = tmp_path / "pool" / "jobs.ads"
    jobs.write_text(
        jobs.read_text().replace("\nRequirements = ", '\nRequirements = regexp("^cp", Machine) && ')
    )
    assert (
        "next cycle differs"
        in matchmaker("capture", "-share", "-from", tmp_path / "pool", tmp_path / "out").err
    )


@pytest.mark.parametrize("fault", ["config-negotiator:fails", "userprio:fails", "jobs-ap2:cut"])
def test_why_does_not_state_what_it_cannot_know(matchmaker, tools, tmp_path, monkeypatch, fault):
    monkeypatch.setenv("FAULT", fault)
    matchmaker("capture", tmp_path / "pool")
    assert (
        '"cannot-tell"' in matchmaker("why", "ap1.example.org#2.2", "-from", tmp_path / "pool", "-json").out
    )


def test_ten_thousand_slots_of_six_kinds_take_few_queries(matchmaker, tools, recorded, tmp_path, monkeypatch):
    shutil.copytree(recorded, tmp_path / "site")
    slot = 'MyType = "Machine"\nName = "slot1@cpu1.n{0}"\nStart = TARGET.RequestCpus > {1}\n'
    slot += "TotalMemory = {2}\n\n"
    slots = [slot.format(n, n % 6, 64000 - n % 7) for n in range(10_000)]
    (tmp_path / "site" / "answers" / "slots.ads").write_text("".join(slots))
    monkeypatch.setenv("SITE", str(tmp_path / "site"))
    report = json.loads(matchmaker("capture", tmp_path / "pool", "-json").out)
    assert (report["queries"], report["missing"]) == (3 + 2 * 4 + 1 + 6 + 2, [])  # the last two read maps
