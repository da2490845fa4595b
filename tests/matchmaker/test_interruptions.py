"""Commands that are stopped from outside."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")

MATCHMAKER = [sys.executable, "-m", "matchmaker"]
ENDLESS = """
until = "5000w"
[[machine]]
name = "pilot"
cpus = 1
memory = 1000
lifetime = 60
away = 60
"""


def test_findings_that_nobody_reads_are_no_success(tmp_path):
    (tmp_path / "bad.config").write_bytes(b"START = &&\n")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*MATCHMAKER, "lint", tmp_path], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_stopped_comparison_leaves_nothing(tmp_path, name, status):
    (tmp_path / "scenario.toml").write_text(ENDLESS, encoding="utf-8")
    words = [*MATCHMAKER, "compare", tmp_path / "scenario.toml", "-set", "A=1", "-out", tmp_path / "out"]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not any(tmp_path.glob(".out.partial-*")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)  # its workers are starting
        os.killpg(process.pid, getattr(signal, name))
        complaints = process.communicate()[1]
    assert (process.returncode, complaints, os.listdir(tmp_path)) == (status, b"", ["scenario.toml"])


def test_closed_streams_are_no_fault(tmp_path):
    (tmp_path / "bad.config").write_bytes(b"START = &&\n")
    done = subprocess.run(
        ["sh", "-c", '"$@" <&- >&-', "sh", *MATCHMAKER, "lint", tmp_path], stderr=subprocess.PIPE
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False)
