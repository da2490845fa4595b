"""A read that fails is an error that names the file, and an output that is no regular file stays as it is."""

import builtins
import errno
import gzip
import io
import os
import stat
from pathlib import Path

import pytest
from attrs import astuple

from tests.matchmaker.pool.scenarios import MACHINE, write

ADS = "".join(
    f'Name = "slot{n}@a"\nMachine = "a"\nClusterId = {n}\nProcId = 0\nJobStatus = 4\n\n' for n in range(3000)
)
PADDING = "# a remark\n" * 3000
WORK = "[[submit]]\nowner = 'a'\nfile = 'a.sub'\nruntime = 1\n[[trace]]\nfile = 'jobs.swf'\n"
FILES = {
    "scenario.toml": f"until = 100\nconfig = ['pool.config']\n{MACHINE}{WORK}{PADDING}",
    "pool.config": f"START = true\ninclude : more.config\n{PADDING}",
    "more.config": f"RANK = 0\n{PADDING}",
    "a.sub": f"executable = a\nqueue item from items.txt\n{PADDING}",
    "items.txt": "".join(f"{n:0200}\n" for n in range(100)),
    "jobs.swf": "".join(f"{n} {n}00 0 5 1 -1 -1 1 5 -1 1 1 1 1 1 1 -1 -1\n" for n in range(1, 1000)),
    "slots.ads": ADS,
    "history": ADS.replace("\n\n", "\n*** Offset = 0\n"),
    "columns.cpf": f"SELECT\n Name\n{PADDING}",
}
READERS = [
    ("slots.ads", "status -slots slots.ads -af Name"),
    ("slots.ads.gz", "status -slots slots.ads.gz -af Name"),
    ("history", "history -file history -af ClusterId"),
    ("history", "history -file history -limit 1 -af ClusterId"),
    ("columns.cpf", "status -slots slots.ads -print-format columns.cpf"),
    ("pool.config", "config-val -config pool.config START"),
    ("more.config", "config-val -config pool.config START"),
    ("pool.config", "lint pool.config"),
    ("a.sub", "submit a.sub"),
    ("items.txt", "submit a.sub"),
    ("jobs.swf", "import jobs.swf -out made"),
    *(
        (name, "simulate scenario.toml -out made")
        for name in ("scenario.toml", "pool.config", "a.sub", "jobs.swf")
    ),
]
posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, devices and symbolic links")


class BadDisk(io.RawIOBase):
    """It gives so many bytes of a file, and then EIO."""

    def __init__(self, data, good):
        self.data, self.good = io.BytesIO(data), good

    def readable(self):
        return True

    def seekable(self):
        return True

    def seek(self, *where):
        return self.data.seek(*where)

    def readinto(self, buffer):
        if self.data.tell() >= self.good:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return self.data.readinto(memoryview(buffer)[: self.good - self.data.tell()])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write(tmp_path, FILES)
    (tmp_path / "slots.ads.gz").write_bytes(gzip.compress(ADS.encode()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("share", [0, 0.9])
@pytest.mark.parametrize(("name", "command"), READERS)
def test_a_read_error_names_the_file_and_leaves_no_result(
    folder, monkeypatch, matchmaker, name, command, share
):
    data, before, real_open = (folder / name).read_bytes(), sorted(os.listdir()), open

    def bad_open(path, mode="r", **options):
        if Path(str(path)).name != name:
            return real_open(path, mode, **options)
        file = io.BufferedReader(BadDisk(data, int(len(data) * share)))
        return file if "b" in mode else io.TextIOWrapper(file, **options)

    monkeypatch.setattr(builtins, "open", bad_open)
    status, out, err = astuple(matchmaker(*command.split()))
    assert (status, out, sorted(os.listdir())) == (2, "", before)
    assert os.strerror(errno.EIO) in err
    assert name in err


WRITERS = [
    "simulate scenario.toml -out",
    "report run -out",
    "import jobs.swf -out",
    "import jobs.swf -to ads -out",
]


def make_null_device(path):
    try:
        os.mknod(path, stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)
        os.close(os.open(path, os.O_WRONLY))
    except PermissionError:
        pytest.skip("this user cannot make a device here")


@posix
@pytest.mark.parametrize("kind", ["pipe", "device"])
@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_is_a_pipe_a_device_or_a_link_stays_one(folder, matchmaker, command, kind):
    write(folder, {"jobs.swf": FILES["jobs.swf"].partition("\n")[0] + "\n"})
    assert matchmaker("simulate", "scenario.toml", "-out", "run").status == 0
    (os.mkfifo if kind == "pipe" else make_null_device)("special")
    os.symlink("special", "link")
    os.symlink("real", "loose-link")
    before = {path: os.lstat(path)[:2] for path in ("special", "link", "loose-link")}
    with open(os.open("special", os.O_RDONLY | os.O_NONBLOCK), "rb"):
        for path in ("special", "link"):
            status, _, err = astuple(matchmaker(*command.split(), path))
            assert status == 0 or (status == 2 and path in err)
    assert matchmaker(*command.split(), "loose-link").status == 0 and Path("real").exists()
    assert {path: os.lstat(path)[:2] for path in before} == before


@pytest.mark.parametrize("command", ["submit a.sub", "lint a.sub", "simulate scenario.toml -out made"])
def test_a_jobs_output_error_and_log_are_neither_opened_nor_removed(folder, monkeypatch, matchmaker, command):
    own = {f"job.{word}": f"my {word}" for word in ("output", "error", "log")}
    lines = "".join(f"{name[4:]} = {name}\n" for name in own)
    write(folder, {**own, "a.sub": f"executable = a\n{lines}queue\n"})
    opened = []
    for module in (builtins, io, os):
        real = module.open
        monkeypatch.setattr(
            module,
            "open",
            lambda path, *rest, real=real, **more: opened.append(path) or real(path, *rest, **more),
        )
    assert matchmaker(*command.split()).status != 2
    names = {Path(str(path)).name for path in opened}
    assert "a.sub" in names and names.isdisjoint(own)
    assert {name: Path(name).read_text("utf-8") for name in own} == own
