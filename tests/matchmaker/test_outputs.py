import errno
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from classad.diagnostics import InputError
from matchmaker.output.files import output_file, output_folder, output_text

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes and symbolic links")


def write_folder(path, text, kind="result"):
    with output_folder(path, kind) as folder:
        (folder / "data").write_text(text, encoding="utf-8")


def write_text(path, text):
    with output_text(path, "# ours") as stream:
        stream.write(f"# ours\n{text}")


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_result_replaces_an_earlier_one(tmp_path):
    for text in ("first", "second"):
        write_folder(tmp_path / "new" / "run", text)
        write_text(tmp_path / "new" / "page", text)
    assert sorted(os.listdir(tmp_path / "new")) == ["page", "run"]
    assert (tmp_path / "new/run/data").read_bytes() == b"second"
    assert (tmp_path / "new/page").read_bytes() == b"# ours\nsecond"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: (run / "notes").write_bytes(b"mine"), "holds notes"),
        (lambda run: (run / "data").write_bytes(b"FIRST"), "data has changed"),
        (lambda run: (run / ".matchmaker").write_bytes(b"[]"), "no part of a result"),
        (lambda run: (run / ".matchmaker").unlink(), "holds data"),
    ],
)
def test_a_folder_that_is_not_all_ours_is_left_alone(tmp_path, spoil, message):
    write_folder(tmp_path / "run", "first")
    spoil(tmp_path / "run")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        write_folder(tmp_path / "run", "second")
    assert contents(tmp_path) == before


def test_other_things_are_left_alone(tmp_path, monkeypatch):
    write_folder(tmp_path / "capture", "first", kind="capture")
    (tmp_path / "thesis").write_bytes(b"mine")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    before = contents(tmp_path)
    for write in (write_folder, write_text):
        for path in (tmp_path / "capture", tmp_path / "thesis", "."):
            with pytest.raises(InputError):
                write(path, "second")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [write_folder, write_text])
@pytest.mark.parametrize(
    "name", ["", "absent/..", "absent/../data", "absent/../thesis", "thesis/", "thesis/.."]
)
def test_no_spelling_of_a_path_gets_past_the_check(tmp_path, monkeypatch, write, name):
    (tmp_path / "data").mkdir()
    for file in ("thesis", "data/notes"):
        (tmp_path / file).write_bytes(b"mine")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        write(name, "result")
    assert contents(tmp_path) == {"thesis": b"mine", "data/notes": b"mine"}


@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), InputError)],
)
def test_a_fault_leaves_the_earlier_result_and_nothing_else(tmp_path, fault, seen):
    write_folder(tmp_path / "run", "first")
    write_text(tmp_path / "page", "first")
    before = contents(tmp_path)
    with pytest.raises(seen), output_folder(tmp_path / "run", "result") as folder:
        (folder / "data").write_bytes(b"half")
        raise fault
    with pytest.raises(seen), output_text(tmp_path / "page", "# ours") as stream:
        stream.write("half")
        raise fault
    assert contents(tmp_path) == before


def test_sudden_death_leaves_the_earlier_result(tmp_path):
    write_folder(tmp_path / "run", "first")
    program = (
        "import os, sys; from matchmaker.output.files import output_folder\n"
        "with output_folder(sys.argv[1], 'result') as folder:\n"
        "    (folder / 'data').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "run"]).returncode == 9
    assert (tmp_path / "run/data").read_bytes() == b"first"
    assert [name for name in os.listdir(tmp_path) if ".partial-" not in name] == ["run"]


@posix
def test_a_pipe_is_written_through_or_refused(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text(pipe, "through")
    assert os.read(reader, 100) == b"# ours\nthrough"
    os.close(reader)
    with pytest.raises(InputError, match="regular file"), output_file(pipe):
        pass
    with pytest.raises(InputError, match="is a folder"):
        write_folder(pipe, "text")
    assert pipe.is_fifo()


@posix
@pytest.mark.parametrize("write", [write_folder, write_text])
def test_a_link_is_followed_and_stays_a_link(tmp_path, write):
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link", "first")
    write(tmp_path / "link", "second")
    assert (tmp_path / "link").readlink() == Path("real")
    assert any(data.endswith(b"second") for name, data in contents(tmp_path).items() if "real" in name)


@posix
@pytest.mark.parametrize(
    ("file", "folder", "wanted"),
    [(0o644, 0o755, 0o44), (0o640, 0o755, 0o40), (0o600, 0o755, 0), (0o644, 0o700, 0)],
)
def test_a_result_is_no_more_readable_than_its_inputs(tmp_path, file, folder, wanted):
    given = tmp_path / "inputs/given"
    given.parent.mkdir()
    given.touch()
    given.chmod(file)
    given.parent.chmod(folder)
    umask = os.umask(0o022)
    try:
        with output_folder(tmp_path / "run", "result", [given]) as partial:
            assert partial.stat().st_mode & 0o77 == 0
            (partial / "data").touch()
        with output_text(tmp_path / "page", "", [given]):
            pass
    finally:
        os.umask(umask)
    assert [(tmp_path / name).stat().st_mode & 0o44 for name in ("run", "run/data", "page")] == [wanted] * 3


def test_a_read_only_result_is_left_as_it_was(tmp_path, monkeypatch):
    write_folder(tmp_path / "run", "first")
    write_text(tmp_path / "page", "first")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # file modes do not bind root
    for write, name in ((write_folder, "run"), (write_text, "page")):
        with pytest.raises(InputError, match="read-only"):
            write(tmp_path / name, "second")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("sql", ["CREATE TABLE notes (x)", "ALTER TABLE jobs ADD COLUMN notes"])
def test_what_a_user_added_to_a_database_is_never_dropped(tmp_path, matchmaker, sql):
    example = Path(__file__).parents[2] / "examples/lsf-import"
    (tmp_path / "t.swf").write_text("1 0 0 60 1 -1 -1 1 99 -1 1 7 1 -1 1 -1 -1 -1\n", encoding="utf-8")
    for words, database in (
        (("import", tmp_path / "t.swf", "-out", tmp_path / "jobs.sqlite"), "jobs.sqlite"),
        (("simulate", example / "scenario.toml", "-out", tmp_path / "run"), "run/run.sqlite"),
    ):
        assert [matchmaker(*words).status for _ in range(2)] == [0, 0]
        with closing(sqlite3.connect(tmp_path / database)) as connection:
            connection.executescript(sql)
        before = contents(tmp_path)
        assert matchmaker(*words).status == 2 and contents(tmp_path) == before
