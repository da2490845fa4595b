import subprocess
from pathlib import Path

SQUARES = Path(__file__).with_name("squares.sh")


def test_it_survives_a_broken_machine(live_pool):
    pool = live_pool()
    pool.add_machine("node2.example.org", cpus=4, memory="8GB")
    pool.add("fault", kind="exit", machine="node1.example.org", exit_code=1)

    printed = subprocess.check_output([SQUARES, *"12345"], text=True)

    assert "sum of squares: 55" in printed
    assert pool.jobs("NumJobStarts > 1")


def test_the_site_wants_a_project(live_pool):
    pool = live_pool("site.config")
    import htcondor2

    htcondor2.Schedd().submit(htcondor2.Submit({"executable": "/bin/date"}))

    assert "ProjectName" in pool.why()["1.0"].summary
