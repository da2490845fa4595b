"""`matchmaker run` itself: its status, what it shows its command, and that it leaves nothing behind."""

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from matchmaker.live.bindings import following

# Its children hide in each way that a program can, short of both at once.
HIDING = f"""#!/bin/sh
({sys.executable} -S -c 'import os, time; os.setsid(); time.sleep(60)' & echo $! >> "$1")
(env -i /bin/sleep 60 & echo $! >> "$1")
cd "$_CONDOR_SCRATCH_DIR"; mkdir locked; touch locked/x; chmod 500 locked
trap '' TERM; echo $$ >> "$1"; sleep 60
"""
SUBMIT = "condor_submit -terse executable=hide.sh arguments=$PWD/pids job_max_vacate_time=1 -queue 1"
THREE_PIDS = 'until [ "$(cat pids 2> /dev/null | wc -l)" -eq 3 ]; do sleep 0.02; done'


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def states(folder):
    found = []
    for pid in (folder / "pids").read_text("utf-8").split():
        try:
            found.append(psutil.Process(int(pid)).status())
        except psutil.NoSuchProcess:
            continue
    return [state for state in found if state != psutil.STATUS_ZOMBIE]


@pytest.fixture
def hiding(tmp_path):
    (tmp_path / "hide.sh").write_text(HIDING, "utf-8")
    (tmp_path / "hide.sh").chmod(0o755)


@pytest.mark.parametrize(
    ("command", "status"), [("exit 7", 7), ("kill -9 $$", 137), ("condor_tail 1.0", 1), ("condor_q -io", 1)]
)
def test_the_status_is_the_commands_and_nothing_is_printed(run, command, status):
    assert run("--", "sh", "-c", command)[:2] == (status, "")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "no-such-command"], 127, "cannot run no-such-command"),
        ([], 2, "name a command"),
        (["ls", "-cpus", "2"], 2, "put -- before the command"),
        (["-cpus", "0", "--", "true"], 2, "-cpus must be from 1"),
        (["-config", "absent", "--", "touch", "ran"], 2, "absent"),
    ],
)
def test_bad_input(run, words, status, message):
    found, _, err = run(*words)
    assert (found, message in err, os.listdir()) == (status, True, [])


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left(number, tmp_path, hiding):
    script = f'{SUBMIT}; {THREE_PIDS}; sleep 60 & echo $! >> pids; echo "$MATCHMAKER_POOL"; read _'
    with subprocess.Popen(
        [sys.executable, "-m", "matchmaker", "run", "--", "sh", "-c", script],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as pool:
        _, folder = pool.stdout.readline(), Path(pool.stdout.readline().strip())
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert len(states(tmp_path)) == 4
        if number is None:
            pool.stdin.close()
        else:
            pool.send_signal(number)
        pool.wait(30)
        if number == signal.SIGKILL:
            until(lambda: not folder.exists())
        assert (folder.exists(), states(tmp_path)) == (False, [])


def test_suspension_and_removal_reach_every_process(live_pool, tmp_path, hiding):
    pool = live_pool({"WANT_SUSPEND": True, "SUSPEND": "Busy =?= true", "CONTINUE": "Busy =!= true"})
    subprocess.run(["sh", "-c", f"{SUBMIT}; {THREE_PIDS}"], cwd=tmp_path, check=True)
    pool.event("set", machine="node1.example.org", attrs={"Busy": True})
    until(lambda: states(tmp_path) == [psutil.STATUS_STOPPED] * 3)
    pool.event("set", machine="node1.example.org", attrs={"Busy": False})
    until(lambda: psutil.STATUS_STOPPED not in states(tmp_path))
    assert len(states(tmp_path)) == 3
    pool.event("remove", job="1.0")
    assert [job["TotalSuspensions"] for job in pool.wait()] == [1]
    until(lambda: not states(tmp_path))


def test_it_opens_no_network_port(run):
    program = "import os, psutil; print(psutil.Process(os.getppid()).net_connections('inet'))"
    before = psutil.Process().net_connections("inet")
    assert run("--", sys.executable, "-c", program)[1] == f"{before}\n"


def test_our_commands_see_the_pool(run):
    script = """condor_submit -terse executable=/bin/sh request_memory=9000 -queue 1
    matchmaker why; condor_q -better-analyze 1.0
    matchmaker status -af Name; condor_config_val -startd KILL"""
    _, out, err = run("-set", "STARTD.KILL=Hurry", "--", "sh", "-c", script)
    assert out.count("Job 1.0 cannot start") == 2, err
    assert out.endswith("slot1@node1.example.org\nHurry\n")


def test_the_owner_is_whom_the_policy_sees(run):
    script = "condor_submit -terse executable=/bin/sh hold=true -queue 1; condor_q -af User"
    assert run("-owner", "ada", "--", "sh", "-c", script)[1] == "1.0 - 1.0\nada@example.org\n"


def test_with_the_sites_timers_a_job_waits_for_the_cycle(run):
    script = "condor_submit -terse executable=/bin/sh -queue 1; sleep 0.5; condor_q -af JobStatus"
    assert run("-site-timers", "--", "sh", "-c", script)[1] == "1.0 - 1.0\n1\n"
    assert run("--", "sh", "-c", script)[1] != "1.0 - 1.0\n1\n"


def test_a_scenario_gives_other_users_and_faults(run, tmp_path):
    (tmp_path / "other.sub").write_text("executable = no-such-program\nqueue", "utf-8")
    (tmp_path / "site.toml").write_text(
        """until = "1h"
        [[submit]]
        owner = "somebody"
        file = "other.sub"
        runtime = "1h"
        [[fault]]
        kind = "output"
        errno = 28
        """,
        "utf-8",
    )
    script = """condor_submit -terse executable=/bin/date log=log -queue 1
    until grep -q ^012 log; do sleep 0.05; done
    condor_q -af ClusterId; condor_q -all -af JobStatus HoldReasonSubCode"""
    _, out, err = run("-scenario", "site.toml", "--", "sh", "-c", script)
    assert out == "2.0 - 2.0\n2\n2 undefined\n5 28\n", err


def test_condor_wait_does_not_take_a_log_that_it_cannot_read_for_done(tmp_path):
    (tmp_path / "log").write_bytes(
        b"000 (001.000.000) 2025-01-01 00:00:00 Job submitted from host: <a>\r...\r"
    )
    with pytest.raises(SystemExit, match="carriage returns"):
        following.main([str(tmp_path / "log")])


def test_a_container_job_runs_with_a_warning(run):
    script = """condor_submit -terse executable=/bin/echo arguments=hi output=out log=log \
    container_image=docker://debian transfer_executable=false -queue 1; condor_wait -wait 30 log; cat out"""
    _, out, err = run("--", "sh", "-c", script)
    assert (out.splitlines()[-1], "without their containers" in err) == ("hi", True)


def test_a_sites_memory_limit_holds_a_real_job(live_pool, tmp_path):
    pool = live_pool({"CGROUP_MEMORY_LIMIT_POLICY": "hard", "MODIFY_REQUEST_EXPR_REQUESTMEMORY": 1})
    words = [f"executable={sys.executable}", "arguments=-c __import__('time').sleep(60)", "request_memory=1"]
    subprocess.run(["condor_submit", *words, "-queue", "1"], cwd=tmp_path, check=True)
    assert pool.wait("JobStatus == 5")[0]["HoldReasonCode"] == 34
