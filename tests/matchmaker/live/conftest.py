import os

import pytest

from matchmaker.cli.main import main

collect_ignore_glob = [] if os.name == "posix" else ["*.py"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs `matchmaker run` in this process and an empty folder, and gives its status and output."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(["run", "-cpus", "4", "-memory", "8GB", *map(str, words)])
        return status, *capfd.readouterr()

    return run
