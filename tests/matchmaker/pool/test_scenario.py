import random
import re
import statistics
from pathlib import Path

import attrs
import pytest

from classad.diagnostics import InputError
from classad.formats.old import write_old
from matchmaker.output import units
from matchmaker.runs.moments import snapshot_at
from matchmaker.runs.reading import open_run
from matchmaker.scenario import draws, events, members, model, submissions, traces
from matchmaker.scenario.reading import ScenarioFile
from matchmaker.scenario.simulation import simulate
from tests.matchmaker.pool.damage import damaged
from tests.matchmaker.pool.scenarios import BUSY, MACHINE, write

ROOT = Path(__file__).parents[3]
SUBMIT = '[[submit]]\nowner = "alice"\nfile = "a.sub"\n'
ONE_JOB = "executable = a\nqueue\n"


@pytest.fixture
def play(tmp_path):
    """Plays a scenario into `tmp_path / "run"`, and gives its summary."""

    def play(text, files=(), **options):
        scenario = write(tmp_path / "my pool", {"scenario.toml": text, "a.sub": ONE_JOB, **dict(files)})
        return simulate(scenario, out=tmp_path / "run", **options)

    return play


@pytest.fixture
def query(tmp_path):
    def query(sql):
        with open_run(tmp_path / "run") as run:
            return run.database.execute(sql).fetchall()

    return query


def test_times_and_sizes():
    times = [90, 89.6, "90", "1.5m", "1m30s", " 1 Minute 30 secs", "0.025h"]
    assert [units.seconds(time) for time in times] == [90] * len(times)
    assert [units.mebibytes(size) for size in (1536, "1536", "1.5GB", "1.5 gib", "1536M")] == [1536] * 5
    assert units.kibibytes("2TB") == 2**31
    assert [units.time_text(t) for t in (0, 60, 3605, 90061)] == ["0s", "1m", "1h5s", "1d1h1m1s"]
    for bad in (True, -1, "soon", "1e3", "1:30", float("nan"), "101000w"):
        with pytest.raises(ValueError, match="a time"):
            units.seconds(bad)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("untill = 5", "1:1: error: unknown key untill; did you mean until?"),
        ("until = = 5", "1:9: error: not valid TOML"),
        ("until = true", "1:1: error: until must be a time"),
        ("until = 5\nseed = 2.0", "2:1: error: seed must be a whole number, not 2.0"),
        ("until = 5\nmachine = 3", "2:1: error: machine must be a table, not 3"),
        ('until = 5\nconfig = "no.config"', "no.config: error"),
        (f"until = 5\n{MACHINE}{MACHINE.replace('4GB', '4GHz')}", "11:1: error: memory must be"),
        (f"until = 5\n{MACHINE}{MACHINE}", "8:1: error: there is already a machine named node1"),
        (f"until = 5\n{MACHINE.replace('{n}', '')}", "3:1: error: with a count, the name needs {n}"),
        (
            f"until = 5\n{MACHINE.replace('count = 2', 'count = 999999999')}",
            "4:1: error: a scenario can have",
        ),
        (f"until = 5\n{SUBMIT}", "2:3: error: the key runtime is missing"),
        (f"until = 5\n{SUBMIT}runtime = '5 +'", "5:1: error: runtime: expected a value"),
        (f"until = 5\n{SUBMIT}runtime = '01:30:00'", "5:1: error: runtime must be a time"),
        (f"until = 5\n{MACHINE}gpu = {{ attrs = {{ DeviceName = 'RTX-A100' }} }}", "needs inner quotes"),
        (f"until = 5\n{MACHINE}attrs = {{ Site = 'north hall' }}", "needs inner quotes"),
        (f"until = 5\n{SUBMIT}runtime = 'Hours'", "2:3: error: the runtime of job 1.0 must be a number"),
        (f"until = 5\n{SUBMIT}runtime = {{ distribution = 'exponential', men = 1 }}", "did you mean mean?"),
        (f"until = 5\n{SUBMIT.replace('a.sub', 'b.sub')}runtime = 1", "4:1: error: there is no file"),
        (f"until = 5\n{SUBMIT}runtime = 1\nevery = 0", "6:1: error: with an interval of 0"),
        (f"until = '99w'\n{SUBMIT}runtime = 1\nevery = 1", "2:3: error: a scenario can submit at most"),
        ("until = 5\n[[event]]\nat = 1\naction = 'hold'", "4:1: error: hold needs the key job"),
        ("until = 5\n[[event]]\nat = 1\naction = 'drain'\nmachine = 'x'", "5:1: error: there is no machine"),
        ("until = 5\n[[event]]\nat = 1\naction = 'drain'\nmachine = 'x'\nresume = 'false'", "true or false"),
        ("until = 5\n[[trace]]\nfile = 'no.swf'", "3:1: error: cannot read"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_shown_at_its_line(play, tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        play(text)
    assert not (tmp_path / "run").exists()


def test_damaged_scenarios_give_a_scenario_or_our_own_error():
    rng, refused = random.Random(1), 0
    text = re.sub(
        r"runtime = \{.*", "runtime = 5", BUSY["scenario.toml"]
    )  # a distribution takes time to make
    for _ in range(300):
        try:
            ScenarioFile("s.toml", damaged(text, rng).decode(errors="surrogateescape")).scenario()
        except InputError:
            refused += 1
    assert 0 < refused < 300


def test_a_scenario_as_windows_saves_it(play):
    text = f"until = 99\n{MACHINE}{SUBMIT}runtime = 5 # caf\u00e9"
    assert play("\ufeff" + text.replace("\n", "\r\n")) == play(text)


@pytest.mark.parametrize(
    ("table", "mean", "median"),
    [
        ({"distribution": "uniform", "min": "1m", "max": "3m"}, 120, 120),
        ({"distribution": "exponential", "mean": 1000}, 1000, 693),
        ({"distribution": "exponential", "mean": 1000, "max": 1000}, 632, 693),
        ({"distribution": "normal", "mean": 1000, "deviation": 100}, 1000, 1000),
        ({"distribution": "lognormal", "median": 1000, "sigma": 1}, 1649, 1000),
        ({"distribution": "weibull", "scale": 1000, "shape": 2}, 886, 833),
        ({"distribution": "choice", "values": ["1m", 0, "1h"], "weights": [3, 0, 1]}, 945, 60),
    ],
)
def test_distributions(table, mean, median):
    distribution = draws.DRAW_READERS[draws.Distribution](table)
    values = [distribution.at((index + 0.5) / 2000) for index in range(2000)]
    assert (statistics.mean(values), statistics.median(values)) == pytest.approx((mean, median), rel=0.005)


def test_draws_depend_on_the_seed_and_not_on_the_policy(play, query):
    def workload(**options):
        runtime = "{ distribution = 'uniform', min = 1, max = 99 }"
        every = "{ distribution = 'exponential', mean = 20 }"
        play(f"until = '1h'\n{MACHINE}{SUBMIT}times = 12\nevery = {every}\nruntime = {runtime}", **options)
        drawn = "SELECT submitted, ended - started FROM jobs ORDER BY cluster"
        return query(drawn), query("SELECT started FROM jobs ORDER BY cluster")

    first, slower = workload(), workload(settings={"NUM_CPUS": "1"})
    assert first[0] == slower[0] != workload(seed=1)[0]
    assert first[1] != slower[1]
    assert len(set(first[0])) == 12


def test_configuration_is_laid_in_order(play, tmp_path):
    def cores(**options):
        text = f"until = 1\nconfig = 'pool.config'\n{MACHINE}config = ['own.config']"
        files = {"pool.config": "NUM_CPUS = 3", "own.config": "NUM_CPUS = 4", "new.config": "NUM_CPUS = 5"}
        return play(text, files, **options).capacity / 2

    new = [tmp_path / "my pool/new.config"]
    assert (cores(), cores(config=new), cores(config=new, settings={"NUM_CPUS": "6"})) == (4, 5, 6)


def test_gpus_with_properties(play, query, tmp_path):
    text = f"""until = 99
{MACHINE.replace("count = 2", "")}
gpu = [{{ count = 2, attrs = {{ Capability = 7.0 }} }}, {{ attrs = {{ Capability = 8.6 }} }}]
[[machine]]
name = "other"
cpus = 1
memory = 1000
inventory = {{ resource = "GPUs", file = "gpus.txt" }}
{SUBMIT}runtime = 999"""
    files = {
        "a.sub": "executable = a\nrequest_gpus = 1\nrequire_gpus = Capability > 8\nqueue 3",
        "gpus.txt": 'DetectedGPUs = "GPU-a"\nGPU_a = [ id = "GPU-a"; Capability = 9.0 ]\n',
    }
    assert play(text, files).statuses == {"idle": 1, "running": 2}
    assert query("SELECT gpus FROM machine_events") == [(3,), (1,)]
    slots = "".join(map(write_old, snapshot_at(tmp_path / "run", 98).slots))
    assert 'AssignedGPUs = "GPU-00000002"' in slots


def test_each_schedd_has_its_own_jobs_and_log(play, query, tmp_path):
    play(
        f"until = 99\n{MACHINE}[[schedd]]\nname = 'ap/2'\n"
        f"{SUBMIT}runtime = 5\n{SUBMIT}runtime = 999\nschedd = 'ap/2'\n"
        "[[event]]\nat = 80\naction = 'remove'\njob = '1'\nschedd = 'ap/2'"
    )
    jobs = query("SELECT schedd, cluster, status FROM jobs")
    assert jobs == [("submit.example.org", 1, "completed"), ("ap/2", 1, "removed")]
    assert b"aborted" in (tmp_path / "run/events-ap%2F2.log").read_bytes()
    assert b"aborted" not in (tmp_path / "run/events.log").read_bytes()


def test_users_memory_shutdown_and_a_step_after_the_end(play, query):
    summary = play(
        f"until = 100\n{MACHINE}[[user]]\nname = 'alice'\nfactor = 10\npriority = 7\n"
        f"{SUBMIT}runtime = 999\nmemory = '3GB'\n{SUBMIT}runtime = 1\nat = 101\n"
        "[[event]]\nat = 50\naction = 'shutdown'\nmachine = 'node2.example.org'"
    )
    assert (summary.capacity, summary.statuses) == (300, {"held": 1})
    assert query("SELECT priority FROM samples LIMIT 1") == [(pytest.approx(70),)]
    assert [w.location.line for w in summary.warnings if w.code == "after-the-end"] == [20]


def test_a_trace_is_played_in_order_with_every_job_accounted_for(play, query, tmp_path):
    swf = "".join(
        f"{id} {at} 0 {runtime} 1 -1 -1 1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1\n"
        for id, at, runtime in [(5, 900, 1), (3, 130, 7), (2, 110, 9), (1, 100, 1), (4, 120, -1)]
    )
    trace = "[[trace]]\nfile = 't.swf'\nat = 5\nskip = 10\nowner = 'carol'\nattrs = { Site = '\"x\"' }"
    (summary,) = play(f"until = 200\n{MACHINE}{trace}", {"t.swf": swf}).traces
    assert (summary.played, summary.not_played) == (
        2,
        {"before skip": 1, "after the end": 1, "no run time": 1},
    )
    assert query("SELECT owner, submitted, ended - started FROM jobs ORDER BY cluster") == [
        ("carol", 5, 9),
        ("carol", 25, 7),
    ]
    (tmp_path / "my pool/t.swf").unlink()
    job = snapshot_at(tmp_path / "run", 25).jobs[-1]
    assert (job.get("tracejobid"), job.get("site")) == ("3", "x")


@pytest.mark.parametrize(
    ("name", "jobs", "played"),
    [
        ("swf/hpc2n-head.swf", 3170, 3145),
        ("eventlogs/rubin-group_failed_1.log", 25, 25),
        ("eventlogs/rubin-noop_failed_1.log", 29, 28),
        ("eventlogs/rubin-tiny_problems.log", 6, 6),
        ("eventlogs/rubin-tiny_running.log", 3, 1),
        ("lsf/lsb.events", 87, 87),
        ("../dumps/condor_history.long", 3, 2),
    ],
)
def test_real_traces_run_to_their_end(tmp_path, public, name, jobs, played):
    machine = MACHINE.replace("cpus = 2", "cpus = 2000").replace("4GB", "8TB") + "disk = '99TB'\n"
    scenario = write(
        tmp_path, {"scenario.toml": f"until = '90d'\n{machine}[[trace]]\nfile = '{public / name}'"}
    )
    summary = simulate(scenario)
    assert summary.statuses == {"completed": played}
    assert played + sum(summary.traces[0].not_played.values()) == jobs


def test_the_page_names_every_key_action_and_distribution():
    page = (ROOT / "docs/scenario.md").read_text(encoding="utf-8")
    tables = [
        model.Scenario,
        events.Event,
        submissions.Submit,
        traces.TraceSection,
        members.MachineSection,
        members.Gpu,
        members.Inventory,
        members.ScheddSection,
        members.User,
    ]
    keys = {key for table in tables for key in attrs.fields_dict(table)}
    words = keys | events.ACTIONS.keys() | draws.DISTRIBUTIONS.keys()
    assert {word for word in words if f"`{word}`" not in page and f"`[[{word}]]`" not in page} == set()
