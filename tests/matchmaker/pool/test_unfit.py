"""A simulated machine runs what a usual real one does, and a run says which jobs fit none."""

import pytest

from matchmaker import simulate
from matchmaker.pool.unfit import unfit_jobs
from tests.matchmaker.pool.rig import Rig


def warnings(config, text, **options):
    pool = Rig(config, **options)
    pool.queue(count=4, runtime=1000)  # so that nothing is free
    pool.run_until(3)
    pool.queue(text, count=2, owner="bob")
    pool.run_until(6)
    return [warning.message for warning in unfit_jobs(pool.wiring)]


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ("", "container_image = docker://example/tool:1"),
        ("", "container_image = tool.sif"),
        ("START = Mips > 100", ""),
    ],
)
def test_it_runs(config, text):
    pool = Rig(config)
    pool.queue(text, runtime=5)
    assert pool.timeline("1.0", 9)[-1] == (5, "terminated")


@pytest.mark.parametrize(
    ("config", "text", "said"),
    [
        ("", "request_memory = 9000", "(its RequestMemory is 9000, the slots' Memory is 8192)"),
        ("", "docker_image = debian\nuniverse = docker", "`TARGET.HasDocker` (no slot has HasDocker)"),
        ("SINGULARITY =", "container_image = tool.sif", "(no slot has HasContainer)"),
        ("MACHINE_RESOURCE_GPUs = a b", "request_gpus = 3", "RequestGPUs is 3"),
        ('START = Owner == "ada" && time() > 0', "", 'the slots need `Owner == "ada"` (its Owner is "bob")'),
    ],
)
def test_a_job_that_fits_no_machine_is_named_with_the_cause(config, text, said):
    (message,) = warnings(config, text)
    assert message.startswith("2 jobs of bob fit no machine")
    assert said in message


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ("", "request_cpus = 4\nrequest_memory = 8192"),
        ("MACHINE_RESOURCE_GPUs = a b", "request_gpus = 2"),
        ('START = Owner == "ada" || time() < 5', ""),
        ("", "requirements = TotalLoadAvg < 1"),
    ],
)
def test_a_job_that_only_has_to_wait_is_not(config, text):
    assert warnings(config, text) == []


def test_an_attribute_that_is_set_now_and_then_is_no_obstacle():
    pool = Rig("START = Open =?= true")
    pool.queue()
    pool.run_until(5)
    assert len(list(unfit_jobs(pool.wiring))) == 1
    pool.set_attributes("n1", {"Open": False})
    assert list(unfit_jobs(pool.wiring)) == []


@pytest.mark.parametrize(
    ("config", "submit"),
    [("", "request_memory = $RANDOM_INTEGER(9000,99999)"), ("MEMORY = $RANDOM_INTEGER(9,99)", "")],
)
def test_random_macros_follow_the_seed(tmp_path, config, submit):
    (tmp_path / "c").write_text(config)
    (tmp_path / "j").write_text(f"executable = x\n{submit}\nqueue\n")
    (scenario := tmp_path / "s.toml").write_text(
        'until = 9\nconfig = "c"\n[[machine]]\nname = "m"\ncpus = 1\nmemory = 99\n'
        '[[submit]]\nowner = "a"\nfile = "j"\nruntime = 1'
    )
    said = [[each.message for each in simulate(scenario, seed=seed).warnings] for seed in (1, 1, 2)]
    assert said[0] == said[1] != said[2]
