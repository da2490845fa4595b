import errno
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import pytest

from classad.formats.files import write_ads
from matchmaker.output.terminal import TextTable, show
from matchmaker.runs.moments import snapshot_at
from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import summary_of
from matchmaker.runs.summary.text import summary_blocks
from matchmaker.scenario.simulation import simulate
from matchmaker.scenario.stage import RunRequest
from matchmaker.whatif.report.series import RunSeries
from matchmaker.whatif.sweep.points import sweep
from matchmaker.whatif.sweep.ranking import Aim
from tests.matchmaker.pool.scenarios import BUSY, write

ODD = BUSY | {
    "scenario.toml": BUSY["scenario.toml"]
    .replace('"30m"', "1999")
    .replace("alice", "<script>")
    .replace("bob", "$x$")
    .replace("example.org", "<script>"),
    "a.sub": 'executable = a\nenvironment = "TOKEN=hunter2"\n+ClaimId = "hunter2"\nqueue 2\n',
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    late = '[[event]]\nat = "1d"\naction = "hold"\njob = "1"\n'
    simulate(write(folder, ODD | {"scenario.toml": ODD["scenario.toml"] + late}), out=folder / "run")
    return folder / "run"


@pytest.mark.parametrize("count", [1, 2])
def test_the_page_is_whole_and_names_stay_text(matchmaker, run, tmp_path, count):
    out = tmp_path / "page.html"
    assert matchmaker("report", *[run] * count, "-out", out, "-machine", "node1.<script>").status == 0
    page, source = Page(out), out.read_text(encoding="utf-8")
    assert "svg" in page.tags and "script" not in page.tags
    assert not page.attributes & {"src", "href"} and not re.search(r"url\(|@import|hunter2", source)
    wanted = {"<script>", "$x$", "Cores in use, by user", "Queue depth", "Waits", "Priorities"}
    assert wanted | {"Slots of node1.<script>", "suspended or vacating", "evicted or failed"} <= set(
        page.texts
    )
    assert "<title>&lt;script&gt;</title>" in source and "this comes after the end of the run" in source


def test_the_charts_agree_with_the_summary(run):
    summary = summary_of(run)
    with open_run(run) as stored:
        series = RunSeries(stored, stored.until, False, {user.name: user.name for user in summary.users})
        widths = [min(series.step, stored.until - t) for t in range(0, stored.until, series.step)]
        cores, started = series.used(), series.started_within([summary.until])
        assert series.capacity() == [4] * len(widths)
        assert series.idle()["$x$"][-1] == 1
    for user in summary.users:
        assert sum(a * b for a, b in zip(cores[user.name], widths, strict=True)) == pytest.approx(user.work)
        assert started[user.name] == [pytest.approx(100 - 100 * user.never_started / user.jobs)]


def test_a_run_in_which_nothing_happens(matchmaker, tmp_path):
    simulate(write(tmp_path, {"scenario.toml": "until = 0"}), out=tmp_path / "run")
    assert matchmaker("report", tmp_path / "run", "-out", tmp_path / "page.html").status == 0


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "full"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_fault_leaves_the_earlier_page(matchmaker, run, tmp_path, monkeypatch, fault, status):
    def fail(_):
        raise fault

    out = tmp_path / "page.html"
    matchmaker("report", run, "-out", out)
    earlier = out.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    assert matchmaker("report", run, run, "-out", out).status == status
    assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == earlier


def test_refusals(matchmaker, run, tmp_path):
    out = tmp_path / "page.html"
    assert (
        "did you mean node1.<script>"
        in matchmaker("report", run, "-out", out, "-machine", "node1.<scrip").err
    )
    assert "no stored run" in matchmaker("report", tmp_path, "-out", out).err
    out.write_text("<p>mine", encoding="utf-8")
    assert "not an earlier result" in matchmaker("report", run, "-out", out).err


EXAMPLE = Path(__file__).parents[3] / "examples/quota-overrun/scenario.toml"


def findings(matchmaker, folder, *words):
    found = json.loads(matchmaker("report", *words, "-out", folder / "page.html", "-json").out)["findings"]
    assert set(found) <= set(Page(folder / "page.html").texts)
    return "\n".join(found)


def test_the_page_opens_with_a_group_that_is_kept_from_its_quota(matchmaker, tmp_path):
    simulate(EXAMPLE, until=4 * 3600, out=tmp_path / "run")
    said = findings(matchmaker, tmp_path, tmp_path / "run")
    assert re.search(
        r"optics had jobs waiting while it held only 6.% of its quota.*soil held 2.0 times", said
    )


def test_idle_capacity_adds_up_and_is_drawn(matchmaker, tmp_path):
    summary = simulate(EXAMPLE, settings={"START": "false"}, until=3600, out=tmp_path / "run")
    assert [(use.used, use.idle) for use in summary.resources] == [
        (0, {"start": use.total}) for use in summary.resources
    ]
    assert "100% of the cores stood idle. By cause: START 100%." in findings(
        matchmaker, tmp_path, tmp_path / "run"
    )
    assert {"Cores idle, by cause", "Memory (GiB) idle, by cause"} <= set(Page(tmp_path / "page.html").texts)


def test_a_sweep_is_drawn(matchmaker, tmp_path):
    with ThreadPoolExecutor(1) as executor:
        request, vary = RunRequest(str(EXAMPLE), until=600), {"NUM_CPUS": ["4", "8"], "X": ["<script>"]}
        sweep(request, vary, seeds=2, aim=Aim("Cores"), out=tmp_path / "sweep", executor=executor)
    assert findings(matchmaker, tmp_path, tmp_path / "sweep").startswith("Best: NUM_CPUS=4 X=<script> has")
    page = Page(tmp_path / "page.html")
    assert {"svg", "table"} <= page.tags and "script" not in page.tags and "by NUM_CPUS" in page.texts
    (tmp_path / "sweep/sweep.json").write_text(
        '{"sweep": 1, "scenario": "", "aim": {}, "points": []}', "utf-8"
    )
    assert "damaged" in matchmaker("report", tmp_path / "sweep", "-out", tmp_path / "page.html").err


def test_the_health_of_a_captured_pool(matchmaker, run, tmp_path):
    then = snapshot_at(run, 650)
    jobs = [job.updated({"HoldReason": "cannot get https://me:hunter2@host/<script>"}) for job in then.jobs]
    for name, ads in (("slots", then.slots), ("jobs", jobs)):
        (tmp_path / f"{name}.ads").write_text("".join(write_ads(ads)), encoding="utf-8")
    said = findings(matchmaker, tmp_path, "-from", tmp_path)
    assert "of 4 cores are in use" in said and "1 held" in said
    assert said == findings(matchmaker, tmp_path, tmp_path)
    source = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Why jobs wait" in source and "cannot get" in source and not re.search("hunter2|<script", source)


def test_a_terminal_gets_colour_and_a_pipe_the_same_words(run, capsys, monkeypatch):
    blocks = list(summary_blocks(summary_of(run)))
    show(blocks)
    piped = capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    show([*blocks, TextTable(["[red]"], [["[bold]x\x1b[2J"]])])
    shown = capsys.readouterr().out
    assert "\x1b" not in piped and "\x1b[31m" in shown and "─" in shown
    assert re.sub("\x1b\\[[0-9;]*m|─", "", shown).split() == [*piped.split(), "[red]", "[bold]x\\x1b[2J"]
