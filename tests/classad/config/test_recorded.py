import json
import re
import subprocess
from pathlib import Path

import pytest

from classad.config import Config, knobs, load_config, templates
from classad.diagnostics import InputError
from tests.schedd.submit.comparing import sections

RECORDED = sorted(
    path.parent for path in (Path(__file__).parents[2] / "recorded/config").glob("*/expected.json")
)
READABLE = [case for case in RECORDED if not case.name.startswith("error-")]
CASES = sections(Path(__file__).with_name("cases.txt"))
HOST_FACTS = (
    "DETECTED_CPUS",
    "DETECTED_CORES",
    "DETECTED_MEMORY",
    "HOSTNAME",
    "UID_DOMAIN",
    "USERNAME",
    "LOCAL_DIR",
)


def load(path):
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case.name)
def test_recorded_case(case, matchmaker, monkeypatch):
    expected, options = load(case / "expected.json"), load(case / "options.json")
    for name, value in options.pop("env", {}).items():
        monkeypatch.setenv(name, value)
    who = [word for key, value in options.items() for word in ("-" + key.replace("_", "-"), value)]
    outcome = matchmaker("config-val", "-config", case / "pool.config", "-json", *who, *expected)
    if "!error" in expected:
        assert outcome.status == 2
        assert re.search(r"pool\.config:\d+:\d+: error", outcome.err)
    else:
        assert (json.loads(outcome.out), outcome.err) == (expected, "")


@pytest.mark.parametrize("case", READABLE, ids=lambda case: case.name)
def test_an_embedded_configuration_needs_no_files(case, monkeypatch):
    config, names = load_config([case / "pool.config"]), load(case / "expected.json")
    stored = json.loads(json.dumps(config.embedded()))
    monkeypatch.setattr("classad.config.files._read", None)
    again = Config.from_embedded(stored)
    for daemon in ("TOOL", "STARTD"):
        assert [*map(again.view(daemon).text, names)] == [*map(config.view(daemon).text, names)]


def real_values(path, names, condor_env):
    """What condor_config_val prints for each name, or None if it refuses the file."""
    words = [word for name in names for word in (name, "ZZ_MARK")]
    environ = condor_env | {"CONDOR_CONFIG": str(path), "_CONDOR_ZZ_MARK": "\x01"}
    done = subprocess.run(
        ["condor_config_val", "-subsystem", "STARTD", "ZZ_MARK", *words],
        env=environ,
        capture_output=True,
        text=True,
    )
    parts = [part.removesuffix("\n") for part in done.stdout.split("\x01\n")[1:-1]]
    if len(parts) < len(names) or "\x01" not in done.stdout:
        return None
    return {
        name: None if not part or part.startswith("Not defined") else part
        for name, part in zip(names, parts, strict=True)
    }


def check_against_the_real_tool(path, condor_env):
    try:
        config = load_config([path], subsystem="STARTD")
        names = [
            name for name in config.names() if not any("RANDOM" in use for use in _origins(config, name))
        ]
    except InputError:
        assert real_values(path, ["A"], condor_env) is None
        return
    real = real_values(path, [*names, *HOST_FACTS], condor_env)
    facts = {name: real.pop(name) or "$(NOTHING)" for name in HOST_FACTS if name not in names}
    config = config.on_host(facts)
    assert {name: config.text(name) for name in names} == {name: real[name] for name in names}


def _origins(config, name):
    return [
        piece.location.source
        for piece in config.pieces(name)
        if "$RANDOM_INTEGER(4" not in piece.location.source
    ]


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_condor_config_val(name, tmp_path, condor_env):
    (tmp_path / "pool.config").write_text(CASES[name], encoding="utf-8")
    check_against_the_real_tool(tmp_path / "pool.config", condor_env)


def test_templates_set_what_the_real_ones_do(tmp_path, condor_env):
    path = tmp_path / "pool.config"
    for template in templates.templates().values():
        if template.meaning:
            arguments = ", ".join(["X", "Two", "Three"][: template.needs])
            fixed = "UWCS_PERIODIC_CHECKPOINT = not random\n"
            path.write_text(f"use {template.name}({arguments})\nX = x\n{fixed}", encoding="utf-8")
            check_against_the_real_tool(path, condor_env)


def test_public_configurations(public, condor_env):
    paths = sorted((public / "config").glob("*/*"))
    assert paths
    for path in paths:
        if path.name == "01-ce-router-defaults.conf":
            with pytest.raises(InputError, match="never runs a program"):
                load_config([path])
        else:
            check_against_the_real_tool(path, condor_env)


def test_defaults_are_the_real_ones(tmp_path, condor_env):
    dump = subprocess.run(
        ["condor_config_val", "-dump"], env=condor_env, capture_output=True, text=True
    ).stdout
    real = {name.lower(): value for name, value in re.findall(r"(?m)^(\w+) = (.*)", dump)}
    of_the_host = (
        r"detected_|opsys|arch$|.*hostname|uid_domain|filesystem_domain|username|tilde|condorisadmin"
    )
    ours = {key: knobs.defaults().get(key, "") for key in {*knobs.knobs(), *knobs.defaults()} & real.keys()}
    assert len(ours) > 150
    assert {
        key: text for key, text in ours.items() if text != real[key] and not re.match(of_the_host, key)
    } == {}

    (tmp_path / "dump").write_text(dump, encoding="utf-8")
    config = load_config([tmp_path / "dump"])
    assert config.warnings == ()
    assert config.view("STARTD").text("SUBSYSTEM") == "STARTD"


@pytest.mark.parametrize("option", ["-dump", "-summary"])
def test_the_real_tools_listing_reads_as_configuration(option, tmp_path, condor_env):
    (tmp_path / "local").write_text("START = ($(START)) && B\nRANK @=end\nA +\n B\n@end\n", encoding="utf-8")
    (tmp_path / "main").write_text(f"START = A\nLOCAL_CONFIG_FILE = {tmp_path}/local\n", encoding="utf-8")
    environ = condor_env | {"CONDOR_CONFIG": str(tmp_path / "main")}
    (tmp_path / "listing").write_bytes(subprocess.check_output(["condor_config_val", option], env=environ))
    config = load_config([tmp_path / "listing"])
    assert (config.text("START"), config.text("RANK")) == ("(A) && B", "A +\nB")
