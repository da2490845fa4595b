"""No request, however wrong, ends the pool or gets a traceback. Each goes to this test's own pool."""

import json
import os
import random
import socket

import pytest

from matchmaker.cli.standins import TOOLS
from matchmaker.live.bindings.connection import MAX_REQUEST, POOL_VARIABLE, SOCKET, ask
from matchmaker.live.calls import Calls
from matchmaker.live.server import MAX_CONNECTIONS
from matchmaker.pytest_plugin.live import RunningPool

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
WORDS = """1 1.0 1.1 1. 0 -1 99999999999999999999999 1.2.3 ² alice "" ( 1+ true x=1 =1 +x=1 \udcff é %s %n -
    -- -all -af -af:jh -format -long -json -xml -constraint -limit -name -pool -queue -append -reason
    -subcode -totals -forcex -owner -jobids -p -wide:9 -batch-name -maxjobs -dump -verbose -schedd -since
    -setfactor a@b nan Owner -dag -nobatch -help -version -terse -sort -compact -attributes -now
    executable=/nonexistent hold=true -disable"""
VALUES = [None, True, 0, -1, 2**70, 1.5, "", "\0", "\ud800", "1.0", "1 +", "queue", "x = $(x)"]
VALUES += ["jobs", "Startd", "ClassAd", "ExprTree.eval", "fault"]
VALUES += [[], ["1"], ["1.0"], [[]], [1], {}, {"ad": 1}, {"expr": "("}, {"time": ""}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Nothing can start in it, so a request that happens to be right runs no program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("requests"))
        pool = RunningPool(os.path.abspath("test"), {"START": False})
        pool.enter(patch)
        yield os.environ[POOL_VARIABLE]
        assert "Traceback" not in pool.warnings
        pool.close()


def connected(folder):
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(30)
    peer.connect(os.path.join(folder, SOCKET))
    return peer


def exchange(folder, data):
    with connected(folder) as peer:
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: peer.recv(2**20), b"")).split(b"\0", 2)


def assert_is_civil(reply, request):
    verb, errors, _ = reply
    assert verb in (b"0", b"1", b"read", b"exec"), request
    assert b"Traceback" not in errors and b"has ended" not in errors, f"{request}\n{errors.decode()}"


def test_damaged_requests(folder):
    draw, good = random.Random(1), b"/\0\0" + b"3\0condor_q\0-af\0Owner\0" + b"1\0A=b\0+text"
    assert exchange(folder, good)[0] == b"0"
    for _ in range(200 * ROUNDS):
        data = bytearray(good)
        for _ in range(draw.randint(1, 3)):
            start = draw.randrange(len(data) + 1)
            data[start : start + draw.randint(0, 6)] = draw.choice(
                [b"", b"\0", b"-1", b"9" * 30, b"\xff", b"0"]
            )
        assert_is_civil(exchange(folder, data), data)


def test_any_words_to_any_tool(folder):
    draw, words = random.Random(2), WORDS.split()
    for _ in range(400 * ROUNDS):
        request = [draw.choice(TOOLS[:16]), *draw.choices(words, k=draw.randint(0, 4))]
        assert_is_civil(ask(folder, request, b"+executable = /bin/sh\nhold = true\nqueue 2", False), request)


def test_any_arguments_to_any_call(folder):
    draw, names = random.Random(3), [name[3:] for name in dir(Calls) if name.startswith("do_")]
    for _ in range(600 * ROUNDS):
        request = draw.choice([*names, "add", "absent"]), draw.choices(VALUES, k=draw.randint(0, 5))
        assert_is_civil(
            ask(folder, ["python", request[0]], b"+" + json.dumps(request[1]).encode(), False), request
        )
    for text in (b"[" * 100_000, b"{", b"1", b"\xff"):
        assert_is_civil(ask(folder, ["python", "ads"], b"+" + text), text[:9])


def test_a_request_past_the_limit_is_refused_at_both_ends(folder):
    assert b"at most 32 MiB" in ask(folder, ["condor_submit"], b"+" * MAX_REQUEST)[1]
    with pytest.raises(ConnectionError):
        exchange(folder, b"x" * 2 * MAX_REQUEST)
    assert ask(folder, ["condor_version"])[0] == b"0"


def test_silent_clients_hold_up_nobody_and_more_wait_their_turn(folder):
    silent = [connected(folder) for _ in range(MAX_CONNECTIONS - 1)]
    assert ask(folder, ["condor_version"])[0] == b"0"
    silent += [connected(folder) for _ in range(5)]
    for peer in silent:
        peer.close()
    assert ask(folder, ["condor_version"])[0] == b"0"


@pytest.fixture
def pool(tmp_path, monkeypatch):
    """A job with an odd Iwd writes in the pool's own folder, so that must not be this one."""
    monkeypatch.chdir(tmp_path)
    pool = RunningPool(os.path.abspath("test"), {})
    pool.enter(monkeypatch)
    yield pool
    pool.close()


def test_any_value_in_what_a_job_starts_from(pool, tmp_path):
    draw = random.Random(4)
    names = """Cmd Iwd In Out Err Arguments Environment Env EnvDelim TransferInput TransferOutput UserLog
        TransferOutputRemaps OutputDirectory OutputDestination KillSig TransferExecutable SubmitEventNotes"""
    values = [
        '""',
        '"a"',
        '"a/b/"',
        '"="',
        '"a=b;=;"',
        '"\'"',
        '"x://y"',
        f'"{"n" * 300}"',
        "1",
        "{}",
        "error",
    ]
    for _ in range(40 * ROUNDS):
        odd = [f"MY.{name}={draw.choice(values)}" for name in draw.sample(names.split(), 2)]
        usual = ["executable=/bin/date", "initialdir=" + str(tmp_path), "on_exit_hold=true", "-disable"]
        words = [*usual, *odd, f"should_transfer_files={draw.choice(['YES', 'NO'])}", "-queue", "1"]
        assert_is_civil(ask(os.environ[POOL_VARIABLE], ["condor_submit", *words]), odd)
    last = ask(os.environ[POOL_VARIABLE], ["condor_submit", "executable=/bin/date", "+Last=1", "-queue", "1"])
    assert last[0] == b"0"
    pool.wait("Last == 1 && JobStatus == 4")
    assert "Traceback" not in pool.warnings
