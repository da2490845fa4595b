import pytest

from classad.ad import Ad
from classad.config import load_config
from classad.config.layers import Audience
from classad.config.unmodelled import Unmodelled
from classad.syntax.parser import parse


def ad(**attributes):
    return Ad.of({name: parse(text) for name, text in attributes.items()})


JOB, SLOT = ad(JobUniverse="5", Requirements="true"), ad(Name='"slot1@n1"', Requirements="true")


def read(text):
    return load_config().with_text(text, "pool.config")


def names(gaps):
    return [gap.name for gap in gaps]


@pytest.mark.parametrize(
    ("text", "warns", "if_it_starts", "if_it_waits"),
    [
        ("", False, False, False),
        ("SCHEDD_DEBUG = D_FULLDEBUG\nUSER_JOB_WRAPPER = /bin/wrap", False, False, False),
        ("USE_GLOBAL_JOB_PRIOS = true", True, True, True),
        ("USE_GLOBAL_JOB_PRIOS = 0", False, False, False),
        ("No = FALSE\nUSE_GLOBAL_JOB_PRIOS = $(No)", False, False, False),
        ("FLOCK_TO = cm2", True, False, True),
        ("FLOCK_TO = cm2\nFLOCK_BY_DEFAULT = false", True, False, False),
        ("FLOCK_TO = cm2\nSCHEDD.FLOCK_TO =", False, False, False),
        ("COLLECTOR.FLOCK_TO = cm2", False, False, False),
        ("if $(IsStartd)\nFLOCK_TO = cm2\nendif", False, False, False),
        ("STARTER_JOB_HOOK_KEYWORD = X", True, True, False),
        ("STARTER.STARTER_JOB_HOOK_KEYWORD = X", True, True, False),
        ("STARTER_JOB_HOOK_KEYWORD = X\nX_HOOK_JOB_EXIT = /bin/note", True, False, False),
        ("STARTD_CRON_JOBLIST = health", True, False, False),
        ("STARTD_CRON_JOBLIST = GPUs_MONITOR", False, False, False),
        ("JOB_ROUTER_ROUTE_NAMES = a\nDAEMON_LIST = MASTER SCHEDD JOB_ROUTER", True, True, True),
        ("JOB_ROUTER_ROUTE_NAMES = a\nDAEMON_LIST = MASTER SCHEDD", False, False, False),
        ("RunBenchmarks = false\nRANK = Mips", True, False, False),
        ("RunBenchmarks = LastBenchmark < time() - 600\nRANK = Mips", False, False, False),
        ("NEGOTIATOR_MAX_TIME_PER_CYCLE = 60", True, False, False),
        ("NEGOTIATOR_MAX_TIME_PER_CYCLE = 2 * 1200", False, False, False),
        ("NEGOTIATOR_CROSS_SLOT_PRIOS = true", False, False, False),
        ("NEGOTIATOR_CROSS_SLOT_PRIOS = true\nPREEMPTION_RANK = slot2_RemoteUserPrio", True, True, True),
        ("CLASSAD_USER_LIBS = a.so\nSTART = isUndefined($INT(X:1))", False, False, False),
        ("CLASSAD_USER_LIBS = a.so\nSTART = siteLoad() < 2", True, True, True),
    ],
)
def test_a_setting(text, warns, if_it_starts, if_it_waits):
    config = read(text)
    gaps = Unmodelled(config, [SLOT])
    found = (config.warnings, gaps.bearing(JOB, SLOT), gaps.bearing(JOB))
    assert tuple(map(bool, found)) == (warns, if_it_starts, if_it_waits)


def test_a_function_that_only_a_job_or_a_slot_calls():
    config, calling = read("CLASSAD_USER_LIBS = a.so"), ad(Requirements="siteLoad() < 2")
    assert names(Unmodelled(config, [SLOT]).bearing(calling)) == ["CLASSAD_USER_LIBS"]
    assert names(Unmodelled(config, [calling]).bearing(JOB)) == ["CLASSAD_USER_LIBS"]
    assert Unmodelled(config, [calling, SLOT]).bearing(JOB, SLOT) == ()
    assert [each.location.line for each in Unmodelled(config).warnings([JOB, calling, calling])] == [1]


def test_what_changes_a_submission_bears_only_on_new_jobs():
    gaps = Unmodelled(read("ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY = true"))
    assert (len(gaps.bearing(JOB, SLOT)), len(gaps.bearing(JOB, SLOT, is_new=True))) == (0, 1)


def test_attributes_of_jobs_and_slots():
    offered_again = ad(WantAdRevaluate="true")
    gaps = Unmodelled(read(""), [SLOT, offered_again])
    assert names(gaps.bearing(JOB)) == ["the slot attribute WantAdRevaluate"]
    assert names(gaps.bearing(JOB, ad(WantClaiming="false"))) == ["the slot attribute WantClaiming"]
    assert names(gaps.bearing(Ad({}, ad(SkipIfDataflow="true").attrs), SLOT)) == [
        "the job attribute SkipIfDataflow"
    ]
    assert gaps.bearing(ad(SkipIfDataflow="false"), SLOT) == ()
    assert [each.code for each in gaps.warnings([JOB, ad(JobUniverse="11")])] == ["universe-not-modelled"]


def test_a_setting_bears_only_on_its_own_host():
    config = load_config()
    for role, host, text in (
        ("negotiator", "cm", "FLOCK_TO = nobody reads this"),
        ("schedd", "ap1", "FLOCK_TO = cm2\nSTARTER_JOB_HOOK_KEYWORD = X"),
        ("schedd", "ap2", ""),
        ("startd", "n1", ""),
        ("startd", "n2", "STARTER_JOB_HOOK_KEYWORD = X"),
    ):
        config = config.with_text(text, host, Audience.of([role], [host] if host != "cm" else []))
    gaps = Unmodelled(config)
    one, two = (ad(GlobalJobId=f'"{schedd}#1.0#0"') for schedd in ("ap1", "ap2"))
    assert (names(gaps.bearing(one)), gaps.bearing(two)) == (["FLOCK_TO"], ())
    assert (gaps.bearing(one, SLOT), len(gaps.bearing(one, ad(Name='"slot1@n2"')))) == ((), 1)
    assert [warning.location.file for warning in config.warnings] == ["n2", "ap1"]
