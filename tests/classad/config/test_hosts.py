import json
import pickle

import pytest

from classad.config import Audience, Config, load_config
from classad.diagnostics import InputError

HOSTS = ["gpu1.example.org", "n1.example.org", "n2.example.org", "glidein_7@n3.example.org"]


def site(tmp_path, text):
    (tmp_path / "pool.config").write_text(text)
    (tmp_path / "gpu1.config").write_text("START = $(START) && Gpu\n")
    (tmp_path / "gpu1.d").mkdir()
    (tmp_path / "gpu1.d" / "10").write_text("START = $(START) && Gpu\n")
    return load_config([tmp_path / "pool.config"])


@pytest.mark.parametrize(
    "text",
    [
        "include ifexist : $(HOSTNAME).config",
        "REQUIRE_LOCAL_CONFIG_FILE = false\nLOCAL_CONFIG_FILE = $(HOSTNAME).config",
        "LOCAL_CONFIG_DIR = $(HOSTNAME).d",
        'IsGpu = regexp("^gpu", "$(FULL_HOSTNAME)")\nif $INT(IsGpu)\nSTART = $(START) && Gpu\nendif',
    ],
)
def test_each_host_reads_for_itself_and_those_that_find_the_same_share(tmp_path, text):
    config = site(tmp_path, f"CONDOR_ADMIN = root@$(FULL_HOSTNAME)\n{text}\n")
    views = [config.view("STARTD", host=host) for host in HOSTS]
    assert [view.text("START") for view in views] == ["True && Gpu", "True", "True", "True"]
    assert views[1] is views[2] is views[3]
    assert not config.warnings


def test_a_setting_that_a_startd_reads_keeps_hosts_apart(tmp_path):
    config = site(tmp_path, 'STARTD_ATTRS = Rack\nRack = $(Where)\nWhere = "$(HOSTNAME)"\n')
    racks = [config.view("STARTD", host=host).text("Rack") for host in HOSTS]
    assert racks == ['"gpu1"', '"n1"', '"n2"', '"n3"']


@pytest.mark.parametrize("text", ["include : $(HOSTNAME).config", "LOCAL_CONFIG_FILE = $(HOSTNAME).config"])
def test_only_a_host_that_lacks_its_required_file_is_refused(tmp_path, text):
    config = site(tmp_path, text)
    assert config.view("STARTD").text("START") == "True"
    assert config.view("STARTD", host=HOSTS[0]).text("START") == "True && Gpu"
    with pytest.raises(InputError, match=r"n1\.config"):
        config.view("STARTD", host=HOSTS[1])


def test_a_change_for_one_role_or_some_machines():
    config = (
        load_config()
        .with_values({"A": "schedds"}, Audience.of(["schedd"]))
        .with_values({"A": "gpus"}, Audience.of(["startd"], ["GPU*"]))
    )
    for each in (config, pickle.loads(pickle.dumps(config)), Config.from_embedded(config.embedded())):
        assert [each.view("STARTD", host=host).text("A") for host in HOSTS[:2]] == ["gpus", None]
        assert [each.view(daemon).text("A") for daemon in ("SHADOW", "NEGOTIATOR")] == ["schedds", None]
        assert {view.text("A") for view in each.readers} == {None, "schedds", "gpus"}


def test_what_was_read_gives_the_same_with_no_files_and_holds_nothing_else(tmp_path):
    (tmp_path / "groups.map").write_text("* alice physics\n")
    config = site(
        tmp_path,
        "DB_PASSWORD = CANARY\nif defined DB_PASSWORD\n  Cap = 7\nendif\nMATLAB_LIMIT = $(Cap)\n"
        "Custom = mine\ninclude ifexist : $(HOSTNAME).config\n"
        "SCHEDD_CLASSAD_USER_MAP_NAMES = G\nCLASSAD_USER_MAPFILE_G = groups.map\n",
    )
    starts = [config.view("STARTD", host=host).text("START") for host in HOSTS]
    config.view("SCHEDD").text("Custom")
    stored = json.dumps(config.as_read().embedded())
    assert "CANARY" not in stored
    again = Config.from_embedded(json.loads(stored))
    assert [again.view("STARTD", host=host).text("START") for host in HOSTS] == starts
    assert again.view("NEGOTIATOR").integer("MATLAB_LIMIT") == 7
    assert again.view("SCHEDD").text("Custom") == "mine"
    assert list(again.view("SCHEDD").user_maps) == ["G"]
    assert again.location("MATLAB_LIMIT").line == 5
    assert again.above({"START": "Own"}).view("STARTD", host=HOSTS[0]).text("START") == "Own && Gpu"


def test_a_daemons_summary_is_read_as_it_stands():
    summary = "# SCHEDD $CondorVersion: 25.7.2 $\nAUTO_USE_FEATURE_PelicanRetryPolicy = true\n"
    summary += "LOCAL_CONFIG_DIR = /absent\nJOB_TRANSFORM_NAMES = PelicanRetry\n"
    data = {"files": {"text:saved": summary}, "environ": {}, "host": {}, "steps": [["path", "saved", ""]]}
    config = Config.from_embedded(data)
    assert config.list("JOB_TRANSFORM_NAMES") == ["PelicanRetry"]
    assert "missing-folder" not in [each.code for each in config.warnings]
