"""The manual's examples run and print what it shows, and its links lead somewhere."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from classad.cli.main import main as classad
from matchmaker.cli import manual
from matchmaker.cli.main import main as matchmaker

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]
COMMANDS = {"classad": classad, "matchmaker": matchmaker}
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def each(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder to work in, with the examples: a page may use nothing else of the repository."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run(line, capsys):
    words = shlex.split(line)
    if words[0] in COMMANDS and words[1:2] != ["run"] and not {"|", ">", "&&"} & set(words):
        status = COMMANDS[words[0]](words[1:])
        out, err = capsys.readouterr()
        return status, out.replace(os.sep, "/"), err.replace(os.sep, "/")
    if os.name != "posix":
        pytest.skip("this example needs a POSIX shell")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8", env=env)
    return done.returncode, done.stdout, done.stderr


@each(page for page in PAGES if blocks(page, "console"))
def test_shell_examples(page, checkout, capsys):
    matches = doctest.OutputChecker().check_output
    for block in blocks(page, "console"):
        for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", "")):
            status, out, err = run(line, capsys)
            if shown.strip():
                assert any(matches(shown, got, LOOSELY) for got in (out, err + out)), f"{line}\n{err}{out}"
            else:
                assert status == 0, f"{line}\n{err}"


@each(page for page in PAGES if blocks(page, "pycon"))
def test_python_examples(page, checkout):
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=LOOSELY).run(test).failed == 0


@each(PAGES)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", prose):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target if target else page).read_text("utf-8"))
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_examples_index_lists_every_example():
    index = (ROOT / "examples/README.md").read_text("utf-8")
    folders = [page.parent.name for page in ROOT.glob("examples/*/README.md")]
    assert [name for name in folders if f"({name}/README.md)" not in index] == []


def test_the_page_of_commands_is_current():
    assert (ROOT / "docs/commands.md").read_text("utf-8") == manual.page()
