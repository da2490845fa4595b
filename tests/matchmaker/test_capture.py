"""`capture`, against small programs that stand in for HTCondor's tools."""

import json
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the mock tools are shell scripts")

TOKEN = "eyJhbGciOi.eyJzdWIi.SECRET"
OUTPUTS = {
    "status": 'Name = "slot1@a"\nClaimId = "SECRET"\nOld = {"<a:1>#1#2#SECRET"}\nHasSciTokens = true\n',
    "q": f'ClusterId = 1\nProcId = 0\nEnvironment = "A=SECRET"\nEnv = "SECRET"\nArgs = "-t {TOKEN}"\n',
    "userprio": 'Name1 = "al@a"\n',
    "config_val": f"SEC_PASSWORD_FILE = /SECRET\nIDLE = 9\n"
    f'START = KeyboardIdle > $(IDLE)\nRANK = T == "{TOKEN}"\n',
}


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """The only folder on PATH, so that no real tool can run."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, text in OUTPUTS.items():
        (folder / f"condor_{name}").write_text(f"#!/bin/sh\nprintf '%s\\n' '{text}'\n", encoding="utf-8")
        (folder / f"condor_{name}").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder


def test_the_folder_is_readable_and_has_no_secrets(matchmaker, tools, tmp_path):
    out = tmp_path / "pool"
    report = json.loads(matchmaker("capture", out, "-json").out)
    assert report["left_out"] == ["Args", "ClaimId", "Env", "Environment", "Old"]
    assert not [path for path in out.iterdir() if b"SECRET" in path.read_bytes()]
    assert matchmaker("status", "-from", out, "-af", "Name", "HasSciTokens").out == "slot1@a true\n"
    assert matchmaker("config-val", "-config", out / "pool.config", "START").out == "KeyboardIdle > 9\n"


def test_a_tool_that_fails_costs_only_its_file(matchmaker, tools, tmp_path):
    (tools / "condor_q").write_text("#!/bin/sh\necho 'A = 1'; echo no schedd >&2; exit 1\n", encoding="utf-8")
    result = matchmaker("capture", tmp_path / "pool")
    assert result.status == 1
    assert "condor_q -allusers -long ended with status 1: no schedd" in result.err
    assert sorted(path.name for path in (tmp_path / "pool").glob("*.ads")) == ["slots.ads", "userprio.ads"]


def test_without_the_tools_nothing_is_written(matchmaker, tools, tmp_path):
    (tools / "condor_status").unlink()
    assert "not on PATH" in matchmaker("capture", tmp_path / "pool").err
    assert not (tmp_path / "pool").exists()
