import csv
import errno
import json
import os
import subprocess
import sys
from concurrent.futures import Executor, Future

import numpy
import pytest
from attrs import evolve

from classad.diagnostics import InputError
from matchmaker.output.terminal import plain
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.compare.outcome import play
from matchmaker.whatif.compare.processes import Processes
from matchmaker.whatif.sweep.points import stored_sweep, sweep
from matchmaker.whatif.sweep.ranking import NO_AIM, Aim
from matchmaker.whatif.sweep.results import sweep_blocks, sweep_json, write_csv
from tests.matchmaker.pool.scenarios import BUSY, MACHINE, write

JOBS = '[[submit]]\nowner = "{}"\nfile = "{}.sub"\nruntime = "20 + random(20)"\n'
SCENARIO = f"""until = 90\nseed = 3\nconfig = "pool.config"\n{MACHINE}{JOBS.format("alice", "a")}every = 30
{JOBS.format("=1+1", "b")}[[trace]]\nfile = "t.swf"\nat = 5\n"""
# The trace has a job that cannot be played, and only later clusters read the files a3 to a7.
FILES = BUSY | {
    "scenario.toml": SCENARIO,
    "a.sub": "executable = a$(Cluster)\nrequest_cpus = ExecutableSize > 1 ? 2 : 1\nqueue 2\n",
    "t.swf": "1 0 0 60 1 -1 -1 1 99 -1 1 7 1 -1 1 -1 -1 -1\n2 5 0 -1 1 -1 -1 1 99 -1 1 7 1 -1 1 -1 -1 -1\n",
}
FILES |= {f"a{cluster}": "x" * 5000 for cluster in range(3, 8)}
VARY = {"LIMIT": ["1", "64"]}


class AtOnce(Executor):
    def __init__(self):
        self.calls = []

    def submit(self, fn, *args):
        self.calls.append(args)
        future = Future()
        future.set_result(fn(*args))
        return future


def sweep_text(points, aim=NO_AIM):
    return plain(sweep_blocks(points, aim))


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """A request by a relative path, which means nothing to a process elsewhere."""
    monkeypatch.chdir(write(tmp_path / "home", FILES).parent)
    return RunRequest("scenario.toml")


def test_a_point_is_what_simulate_plays(asked):
    executor = AtOnce()
    points = sweep(asked, VARY, seeds=2, executor=executor)
    assert [(point.settings["LIMIT"], point.seed) for point in points] == [
        ("1", 3),
        ("1", 4),
        ("64", 3),
        ("64", 4),
    ]
    for point in points:
        assert point.outcome == play(evolve(asked, settings=point.settings, seed=point.seed))
    assert any(late.get("size:a4") == 5000 for *_, late in executor.calls)
    assert "not-played" in [warning.code for warning in points[0].outcome.warnings]
    assert "hunter2" not in repr(executor.calls)


def test_a_real_dask_cluster_gives_the_results_of_local_processes(matchmaker, asked, tmp_path):
    distributed = pytest.importorskip("distributed")
    words = (
        "sweep",
        asked.scenario,
        "-vary",
        "LIMIT",
        1,
        64,
        "-vary",
        "START",
        "true",
        "((",
        "-json",
        "-seeds",
        1,
    )
    local = matchmaker(*words, "-workers", 1)
    assert local.status == 1
    assert [point["error"] is None for point in json.loads(local.out)] == [True, False] * 2
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with cluster.get_client() as client:
            assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
            client.run(os.chdir, str(tmp_path))
        assert matchmaker(*words, "-dask", cluster.scheduler_address).out == local.out


def test_a_killed_process_fails_only_its_own_task():
    with Processes(1) as executor:
        killed, later = executor.submit(os._exit, 9), executor.submit(abs, -3)
        assert later.result() == 3
        with pytest.raises(InputError, match="killed"):
            killed.result()


def test_processes_end_with_their_parent():
    script = (
        "import os, time; from matchmaker.whatif.compare.processes import Processes\n"
        "pool = Processes(1); pool.submit(abs, 1).result(); pool.submit(time.sleep, 60); os._exit(0)"
    )
    # The output ends only once every process that inherited it has gone.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=40).returncode == 0


def test_a_failed_point_loses_no_others_and_is_tried_again(asked, tmp_path):
    class Flaky(AtOnce):
        def submit(self, fn, packed, seed, late):
            if seed == 4:
                future = Future()
                future.set_exception(MemoryError())
                return future
            return super().submit(fn, packed, seed, late)

    points = sweep(asked, {}, seeds=3, out=tmp_path, executor=Flaky())
    assert [point.error and point.error.message for point in points] == [None, "MemoryError()", None]
    assert "3 points: 2 played, 1 failed" in sweep_text(points)
    assert [point.resumed for point in sweep(asked, {}, seeds=3, out=tmp_path, executor=AtOnce())] == [
        True,
        False,
        True,
    ]


def test_an_interrupted_sweep_resumes(asked, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(asked, VARY, seeds=1, out=tmp_path, executor=AtOnce(), progress=interrupt)
    points = sweep(asked, VARY, seeds=1, out=tmp_path, executor=AtOnce())
    assert sorted(point.resumed for point in points) == [False, True]
    assert json.dumps(sweep_json(points)) == json.dumps(
        sweep_json(sweep(asked, VARY, seeds=1, executor=AtOnce()))
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("scenario.toml", "20 +", "30 +"),
        ("pool.config", "64", "1"),
        ("b.sub", "9", "0"),
        ("t.swf", "60", "61"),
        ("a4", "xx", ""),
    ],
)
def test_results_of_changed_inputs_are_not_reused(asked, tmp_path, name, old, new):
    sweep(asked, {}, seeds=1, out=tmp_path, executor=AtOnce())
    write(tmp_path / "home", {name: FILES[name].replace(old, new)})
    (point,) = sweep(asked, {}, seeds=1, out=tmp_path, executor=AtOnce())
    assert not point.resumed and point.outcome == play(asked)


def test_a_full_disk_leaves_no_part_of_a_point(asked, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    sweep(asked, {}, seeds=1, out=tmp_path, executor=AtOnce())
    earlier = {path: path.read_bytes() for path in (tmp_path / "points").iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        sweep(asked, {}, seeds=2, out=tmp_path, executor=AtOnce())
    assert {path: path.read_bytes() for path in (tmp_path / "points").iterdir()} == earlier


def test_formulas_stay_text_in_csv(asked, tmp_path):
    points = sweep(asked, {"X": ["-1", "-1+cmd", "@SUM(1)", " =2"]}, seeds=1, executor=AtOnce())
    with open(tmp_path / "t.csv", "w+", encoding="utf-8", newline="") as file:
        write_csv(points, file)
        file.seek(0)
        rows = list(csv.DictReader(file))
    assert {row["X"] for row in rows} == {"-1", "'-1+cmd", "'@SUM(1)", "' =2"}
    assert {row["jobs"] for row in rows if row["name"] == "'=1+1"} == {"2"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-vary A=1,2 -seeds 2", "a knob and then its values"),
        ("-vary A 1 -vary a 2", "twice"),
        ("-seeds 99999999999", "10,000 runs"),
        ("-csv pool.config", "not an earlier result"),
        ("-out pool.config", "pool.config"),
        ("-config absent", "absent"),
        ("-minimize wait_p95", "did you mean WaitP95"),
        ("-minimize Jobs -maximize Jobs", "one goal"),
        ("-require ((", "error"),
    ],
)
def test_bad_usage(matchmaker, asked, words, message):
    done = matchmaker("sweep", asked.scenario, *words.split())
    assert done.status == 2 and message in done.err


def test_points_are_ranked_by_a_goal_under_constraints(asked, tmp_path):
    vary = {"NUM_CPUS": ["1", "2", "8"], "UNUSED": ["a", "b"]}
    aim = Aim("NUM_CPUS", False, ("Users.alice.NeverStarted == 0", 'Sizes["1"].Jobs > 0'))
    points = sweep(asked, vary, seeds=2, aim=aim, out=tmp_path, executor=AtOnce())
    assert sweep_text(points, aim).splitlines()[:2] == [
        f"2 of 6 combinations met {' and '.join(aim.constraints)} with every seed.",
        "No clear best: NUM_CPUS=8 UNUSED=a had the lowest NUM_CPUS, 8, "
        "which is within the noise of NUM_CPUS=8 UNUSED=b.",
    ]
    assert [point["rank"] for point in sweep_json(points, aim)[::2]] == [None] * 4 + [1, 2]
    stored = stored_sweep(tmp_path)
    assert sweep_text(stored.points, stored.aim) == sweep_text(points, aim)
    fewer = [point for point in points if point.settings["UNUSED"] == "a"]
    assert sweep_text(fewer, Aim("Cores", True)).startswith("Best: NUM_CPUS=8 UNUSED=a has the highest Cores")
    assert "one seed cannot tell" in sweep_text(fewer[::2], Aim("Cores", True)).splitlines()[0]
    assert "has no value" in sweep_text(fewer, Aim("Users.nobody.Jobs"))


@pytest.mark.parametrize(
    "config",
    [
        "OPSYSMAJORVER = 8\nSTART = OpSysMajorVer == 8",
        "include ifexist : $(HOSTNAME).config",
        "Big = $(DETECTED_CPUS) > 2\nif $INT(Big)\nSTART = false\nendif",
        'STARTD_ATTRS = ApiToken\nApiToken = "CANARY"',
        "Who = alice\nIs_alice = 1\nSTART = $(Is_$(Who):0) == 1",
    ],
)
def test_a_worker_elsewhere_plays_the_same_and_gets_no_secret(tmp_path, config):
    late = '[[machine]]\nname = "late"\ncpus = 4\nmemory = 4096\nat = 9\n'
    files = {
        "scenario.toml": f'until = 99\nconfig = "c"\n{MACHINE}{late}{JOBS.format("alice", "a")}',
        "c": f"DB_PASSWORD = CANARY\n{config}",
        "late.config": "START = false",
        "a.sub": '# CANARY\nexecutable = a\nenvironment = "A=CANARY \\\n B=1"\n'
        "arguments = --token=CANARY\nqueue 30",
    }
    request, executor = RunRequest(str(write(tmp_path, files)), settings={"A_SECRET": "CANARY"}), AtOnce()
    (point,) = sweep(request, {}, seeds=1, executor=executor)
    assert point.outcome == play(request) and point.outcome.pool["succeeded"] > 0
    assert "CANARY" not in repr(executor.calls)


EVENT = '[[event]]\nat = 5\naction = "set"\nmachine = "*"\n'
TOKEN = "environment = T=$(token)\nrequest_cpus = $(cpus:1)\n"


@pytest.mark.parametrize(
    ("scenario", "submit", "more"),
    [
        (f"# CANARY\n{EVENT}attrs = {{ ApiToken = '\"CANARY\"', Hash = '\"#\"' }} # CANARY\n", "queue 9", {}),
        (f"{EVENT}[event.attrs]\n\"ApiToken\" = '''\n\"CANARY\"\n'''\n", "queue 9", {}),
        ('[[event]]\nat = 5\naction = "reconfig"\nsettings.DB_PASSWORD = "CANARY"\n', "queue 9", {}),
        (f"{EVENT}attrs.SiteKey = '\"k\"'\n", 'requirements = SiteKey == "k"\nqueue 9', {}),
        ("", f"{TOKEN}queue token in (CANARY1, CANARY2)", {}),
        ("", f"{TOKEN}queue token, cpus from (\n  CANARY1 2\nCANARY2 1\n)", {}),
        ("", f"{TOKEN}queue cpus, token from rows", {"rows": "\ufeff2,CANARY 1\r\n1, CANARY2\r\n"}),
        ("", f"{TOKEN}queue from table rows", {"rows": "token,cpus\nCANARY,2\nCANARY,1\n"}),
        ("", "arguments = $(url)\nqueue url from rows", {"rows": "https://me:CANARY@example.org/a\n"}),
        (
            "",
            "input = $(key)\nrequest_cpus = DiskUsage > 9 ? 2 : 1\nqueue key in a1 big",
            {"a1": "", "big": "x" * 50_000},
        ),
    ],
)
def test_no_input_takes_a_secret_elsewhere(tmp_path, scenario, submit, more):
    files = {
        "scenario.toml": f"until = 99\n{MACHINE}{JOBS.format('alice', 'a')}at = 9\n{scenario}",
        "a.sub": f"executable = a\n{submit}\n",
    }
    request, executor = RunRequest(write(tmp_path, files | more)), AtOnce()
    (point,) = sweep(request, {}, seeds=1, executor=executor)
    assert point.outcome == play(request) and point.outcome.pool["succeeded"] > 0
    assert "CANARY" not in repr(executor.calls)


def test_a_file_that_is_read_late_takes_no_secret_elsewhere(tmp_path):
    files = {
        "scenario.toml": f"until = 99\n{MACHINE}{JOBS.format('alice', 'a')}at = 9\n"
        '[[event]]\nat = 5\naction = "reconfig"\nsettings.SPOOL = "site"\n',
        "a.sub": "executable = a\ninclude ifexist : $(SPOOL).part\nqueue 3\n",
        "site.part": "# CANARY\nenvironment = T=CANARY\nrequest_cpus = 2\n",
    }
    request, executor = RunRequest(write(tmp_path, files)), AtOnce()
    (point,) = sweep(request, {}, seeds=1, executor=executor)
    assert point.outcome == play(request) and point.outcome.pool["succeeded"] >= 2
    assert "request_cpus = 2" in repr(executor.calls[-1][-1]) and "CANARY" not in repr(executor.calls)


def test_a_request_takes_what_simulate_takes(tmp_path):
    request = RunRequest(tmp_path, tmp_path / "c", seed=numpy.int64(3), until="1h", roles=["startd"])
    assert request == RunRequest(str(tmp_path), (str(tmp_path / "c"),), {}, 3, 3600, ("startd",))
    assert type(request.seed) is int
