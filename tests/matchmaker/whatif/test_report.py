import errno
import os
import re
from html.parser import HTMLParser

import pytest

from matchmaker.runs.reading import open_run
from matchmaker.runs.summary import summary_of
from matchmaker.scenario.simulation import simulate
from matchmaker.whatif.report.series import RunSeries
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
