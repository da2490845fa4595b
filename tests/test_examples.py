"""Everything under examples/ runs, and shows what it says it shows."""

import runpy
import shutil
import tomllib
from pathlib import Path

import pytest

from matchmaker.scenario.simulation import simulate

pytest_plugins = ["pytester"]

EXAMPLES = Path(__file__).parents[1] / "examples"
SCENARIOS = [path for path in EXAMPLES.rglob("*.toml") if "until" in tomllib.loads(path.read_text("utf-8"))]
POLICY_TESTS = list(EXAMPLES.rglob("test_*.py"))
SCRIPTS = [path for path in EXAMPLES.rglob("*.py") if path not in POLICY_TESTS]


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda path: f"{path.parent.name}/{path.name}")


@each(SCENARIOS)
def test_a_scenario_meets_its_expectations(path):
    summary = simulate(path)
    assert summary.pool.jobs > 0
    assert [result for result in summary.expectations if not result.holds] == []


@each(SCRIPTS)
def test_a_script_runs(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@each(POLICY_TESTS)
def test_policy_tests_pass(path, pytester):
    copy = shutil.copytree(path.parent, pytester.path / "policy") / path.name
    assert pytester.runpytest_subprocess(copy).parseoutcomes().keys() == {"passed"}


@each(path for path in EXAMPLES.iterdir() if path.is_dir())
def test_a_folder_has_a_readme_with_its_commands(path):
    assert "```console\n$ " in (path / "README.md").read_text("utf-8")
