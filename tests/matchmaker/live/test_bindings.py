"""`htcondor2` and `classad2`, as a client under the pool has them."""

import copy
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from types import ModuleType

import pytest

import classad
from matchmaker.live import bindings as htcondor
from matchmaker.live.bindings import classad2 as thin
from matchmaker.pytest_plugin.live import RunningPool


@pytest.fixture(scope="module", autouse=True)
def pool():
    with pytest.MonkeyPatch.context() as patch:
        running = RunningPool(
            __file__, {"SUBMIT_REQUIREMENT_NAMES": "A", "SUBMIT_REQUIREMENT_A": "Bad =!= 1"}
        )
        running.enter(patch)
        yield running
        running.close()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


AD = '[a = 1; B = a + 1; c = {1, "x", a}; d = [e = 2.5]; u = undefined; Requirements = TARGET.a == 1]'


@pytest.mark.parametrize(
    "use",
    [
        lambda m: [repr(m.ClassAd(AD)[key]) for key in "AbCd"],
        lambda m: (m.ClassAd(AD).eval("b"), m.ClassAd(AD)["b"].eval(), m.ClassAd(AD).lookup("a").eval()),
        lambda m: (m.ClassAd(AD)["u"] is m.Value.Undefined, m.ExprTree("1/0").eval() is m.Value.Error),
        lambda m: (
            str(m.ClassAd(AD)),
            m.ClassAd(AD).printOld(),
            sorted(m.ClassAd(AD)),
            "REQUIREMENTS" in m.ClassAd(AD),
        ),
        lambda m: (m.ClassAd(AD).matches(m.ClassAd(AD)), m.ClassAd(AD).externalRefs(m.ExprTree("b + z"))),
        lambda m: m.ExprTree("a + TARGET.a").eval(m.ClassAd({"a": 2}), m.ClassAd({"A": 3})),
        lambda m: repr(m.ClassAd({"t": datetime(2027, 1, 1, tzinfo=UTC), "n": None, "l": (1, {"x": b"y"})})),
        lambda m: [repr(ad) for ad in m.parseAds("a = 1\n\nb = a\n")] + [m.quote('"'), m.unquote('"\\n"')],
        lambda m: (m.ClassAd(AD) == pickle.loads(pickle.dumps(m.ClassAd(AD))), m.ClassAd(AD) == m.ClassAd()),
        lambda m: (m.ClassAd(AD).get("absent", 4), dict(copy.deepcopy(m.ClassAd({"a": 1})))),
    ],
)
def test_the_thin_classad2_agrees_with_our_own(use):
    assert use(thin) == use(classad)


def test_they_need_nothing_but_the_standard_library():
    program = (
        "import htcondor2, classad2; print(classad2.ExprTree('1 + 2').eval(), htcondor2.param['UID_DOMAIN'])"
    )
    assert subprocess.check_output([sys.executable, "-S", "-c", program], text=True) == "3 example.org\n"


def test_a_description():
    description = htcondor.Submit("x = y\n+Tag = 1\narguments = $(Process) $(x)\nqueue a, b from (\n1 2 3\n)")
    assert dict(description) == {"x": "y", "MY.Tag": "1", "arguments": "$(Process) $(x)"}
    assert (description.expand("Arguments"), list(description.itemdata())) == (
        "0 y",
        [{"a": "1", "b": "2 3"}],
    )


def test_a_jobs_life():
    schedd = htcondor.Schedd(htcondor.Collector().locate(htcondor.DaemonType.Schedd))
    description = htcondor.Submit(
        {"executable": "/bin/sleep", "arguments": "$(item)", "log": "log", "hold": True}
    )
    cluster = schedd.submit(description, count=2, itemdata=iter(["60", "61"])).cluster()
    mine = f"ClusterId == {cluster}"
    assert [ad["Args"] for ad in schedd.query(mine, ["args"])] == ["60", "60", "61", "61"]
    assert schedd.edit(cluster, "Tag", thin.ExprTree("ProcId + 1")) == 4
    totals = schedd.act(htcondor.JobAction.Release, [f"{cluster}.0", f"{cluster}.9"])
    assert (totals["TotalSuccess"], totals["TotalNotFound"]) == (1, 1)
    log = htcondor.JobEventLog("log")
    assert next(each for each in log.events(30) if each.type == htcondor.JobEventType.EXECUTE).proc == 0
    log = pickle.loads(pickle.dumps(log))
    schedd.act(htcondor.JobAction.Hold, f"{cluster}.0", ("because", 3))
    evicted, held = next(log), next(log)
    assert (evicted["TerminatedAndRequeued"], held["HoldReasonCode"], held["HoldReasonSubCode"]) == (
        False,
        1,
        3,
    )
    assert held["HoldReason"].startswith("because (by user ")
    assert schedd.act(htcondor.JobAction.Remove, mine)["TotalSuccess"] == 4
    assert [ad.eval("Tag") for ad in schedd.history(mine, match=2)] == [4, 3]


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda: htcondor.Negotiator, NotImplementedError, "htcondor2.Negotiator"),
        (lambda: htcondor.Schedd().spool, NotImplementedError, "Schedd.spool"),
        (lambda: htcondor.Collector().query(htcondor.AdType.Master), htcondor.HTCondorException, "Master"),
        (lambda: htcondor.Schedd().query("1 +"), htcondor.HTCondorException, "expected a value"),
        (lambda: htcondor.Schedd().edit("99.0", "A", "1"), htcondor.HTCondorException, "Unable to edit"),
        (lambda: htcondor.JobEventLog("absent"), htcondor.HTCondorException, "absent"),
        (
            lambda: next(htcondor.JobEventLog(__file__).events(0)),
            htcondor.HTCondorException,
            "not a job event log",
        ),
        (lambda: thin.ExprTree("1 +"), thin.ClassAdException, None),
        (
            lambda: htcondor.Schedd().submit(htcondor.Submit({"executable": "x", "+Bad": "1"})),
            htcondor.HTCondorException,
            "requirement A",
        ),
    ],
)
def test_errors_name_their_cause(use, error, words):
    with pytest.raises(error, match=words):
        use()


def test_a_module_that_has_the_official_bindings_gets_ours_for_the_while(pool, monkeypatch):
    official, tool = ModuleType("htcondor2"), ModuleType("tool")
    official.htcondor2_impl, official.Schedd = object(), object()
    tool.htcondor, tool.Schedd = official, official.Schedd
    monkeypatch.setitem(sys.modules, "htcondor2", official)
    monkeypatch.setitem(sys.modules, "tool", tool)
    with monkeypatch.context() as patch:
        pool.enter(patch)
        assert (tool.htcondor, tool.Schedd) == (htcondor, htcondor.Schedd)
    assert (tool.htcondor, tool.Schedd) == (official, official.Schedd)


def test_a_log_is_read_as_it_grows_and_as_editors_save_it(tmp_path):
    entry = "\ufeff009 (012.003.000) 2027-01-01 00:00:00 Job was aborted.\r\n\tby hand\r\n... "
    (tmp_path / "log").write_bytes(entry[:-3].encode())
    log = htcondor.JobEventLog("log")
    assert list(log.events(0)) == []
    (tmp_path / "log").write_bytes(entry.encode())
    assert [(event.cluster, event.proc, event["Reason"]) for event in log.events(0)] == [(12, 3, "by hand")]
