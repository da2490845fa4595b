import os
import shutil
from pathlib import Path

import pytest
from attrs import frozen
from hypothesis import HealthCheck, settings

from matchmaker.cli.main import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def public():
    """The folder of other people's files, which cannot be part of this repository."""
    folder = SHARED / "reference" / "public"
    if not folder.is_dir():
        pytest.skip("the public samples are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def classad2():
    """HTCondor's own bindings, in the dialect of the daemons."""
    os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
    pytest.importorskip("htcondor2", reason="HTCondor's bindings are not installed")
    return pytest.importorskip("classad2")


@pytest.fixture(scope="session")
def condor_env():
    """The environment in which HTCondor's tools work from files and look for no pool."""
    if not shutil.which("condor_status"):
        pytest.skip("HTCondor's tools are not on PATH")
    return {
        "PATH": os.environ["PATH"],
        "TZ": "UTC",
        "CONDOR_CONFIG": "ONLY_ENV",
        "_CONDOR_NO_DNS": "true",
        "_CONDOR_NETWORK_INTERFACE": "127.0.0.1",
        "_CONDOR_DEFAULT_DOMAIN_NAME": "example.org",
        "_CONDOR_NETWORK_HOSTNAME": "ap1.example.org",
    }


@frozen
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def matchmaker(capsys):
    """Runs the `matchmaker` command in this process."""

    def run(*words):
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
