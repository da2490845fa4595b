"""The classes of settings and attributes, against the code and against HTCondor's own list."""

import ast
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from classad.ad import Ad
from classad.config import Config, knobs, load_config
from classad.config.knobs.names import KnobClass, find_name
from matchmaker.pool.behaviour import Behaviour
from matchmaker.pool.pool import Pool
from schedd.submit import submit_from_text

ROOT = Path(__file__).parents[3]
# These only speak of settings. A daemon, or the reading of files, must be what uses one.
ONLOOKERS = ("classad/config/knobs", "classad/config/unmodelled.py", "classad/cli", "classad/policy")
DAEMONS = ("classad", "schedd", "startd", "matchmaker/pool", "matchmaker/negotiator", "matchmaker/accounting")
# A member of each family of settings, and what makes the daemons look at it.
SITE = """
AUTO_USE_FEATURE_GPUs = false
GROUP_NAMES = g
GROUP_QUOTA_g = 4
JOB_TRANSFORM_NAMES = t
JOB_TRANSFORM_t = SET T 1
SUBMIT_REQUIREMENT_NAMES = r
SUBMIT_REQUIREMENT_r = true
SUBMIT_TEMPLATE_NAMES = s
SUBMIT_TEMPLATE_s = x = 1
SYSTEM_PERIODIC_HOLD = false
SYSTEM_PERIODIC_HOLD_NAMES = h
SYSTEM_PERIODIC_HOLD_h = false
SCHEDD_CLASSAD_USER_MAP_NAMES = m
MACHINE_RESOURCE_Cogs = 2
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/list
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_1_PARTITIONABLE = true
CONSUMPTION_POLICY = true
"""
JOB = """
use template : s
executable = a
concurrency_limits = set.licence
accounting_group = g
retry_request_memory = 4GB
queue
"""


@pytest.fixture(scope="module")
def literals():
    """Each string in the daemons' code that is one word, in lower case."""
    paths = [path for folder in DAEMONS for path in (ROOT / folder).rglob("*.py")]
    texts = [
        path.read_text("utf-8")
        for path in paths
        if not path.relative_to(ROOT).as_posix().startswith(ONLOOKERS)
    ]
    return {
        node.value.lower()
        for text in texts
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def looked_up_in_a_run(monkeypatch):
    """The rows of the table that the daemons ask for as they run one job."""
    asked, raw, names = set(), Config.raw, Config.names

    def listed(config, prefix=""):
        asked.update(found := names(config, prefix) if prefix else [])
        return found or names(config, prefix)

    config = load_config().with_text(SITE)
    monkeypatch.setattr(Config, "raw", lambda config, knob: asked.add(knob) or raw(config, knob))
    monkeypatch.setattr(Config, "names", listed)
    pool = Pool(config)
    pool.add_machine("n1", 4, 8192, inventories={"GPUs": Ad.of({"DetectedGPUs": 1})})
    pool.submit(submit_from_text(JOB), "ada", Behaviour(10))
    pool.run_until(200)
    assert len(pool.history()) == 1
    return {knob.name for knob in map(knobs.find_knob, asked) if knob}


def test_every_modelled_setting_is_read(literals, monkeypatch):
    """In a run, or by code that names it whole and needs more than this run gives it."""
    read = looked_up_in_a_run(monkeypatch)
    unread = [
        knob.name
        for key, knob in knobs.knobs().items()
        if knob.modelled and knob.name not in read and key.partition("<")[0] not in literals - {""}
    ]
    assert unread == []


@pytest.mark.parametrize("kind", ["job", "slot"])
def test_every_modelled_attribute_is_named_in_the_code(literals, kind):
    texts = [*literals, *map(str.lower, knobs.defaults().values())]
    in_expressions = {word for text in texts if len(text) < 200 for word in re.findall(r"\w+", text)}
    modelled = knobs.read_tables("names")[kind]["modelled"].split()
    assert [name for name in modelled if name.lower() not in in_expressions] == []


@pytest.mark.parametrize("kind", ["job", "slot"])
def test_an_attribute_has_one_class(kind):
    names = [*" ".join(knobs.read_tables("names")[kind].values()).split(), *knobs.bearings(kind)]
    assert sorted(name for name in set(names) if names.count(name) > 1) == []


def test_every_setting_with_a_default_in_htcondor_is_known(condor_env):
    dump = subprocess.check_output(["condor_config_val", "-dump"], env=condor_env, text=True)
    found = {name: find_name(name) for name in re.findall(r"(?m)^([\w.]+) =", dump)}
    assert len(found) > 1000
    assert [name for name, known in found.items() if not known or known.kind is KnobClass.OBSOLETE] == []


@pytest.mark.parametrize(
    ("name", "kind", "reader"),
    [
        ("schedd.max_jobs_running", KnobClass.MODELLED, "schedd"),
        ("SLOT_TYPE_2_START", KnobClass.MODELLED, "startd"),
        ("FLOCK_INCREMENT", KnobClass.NOT_MODELLED, "general"),
        ("NEGOTIATOR_SOCKET_CACHE_SIZE", KnobClass.WITHOUT_BEARING, "negotiator"),
        ("CGROUP_LOW_MEMORY_LIMIT", KnobClass.WITHOUT_BEARING, "starter"),
        ("COLLECTOR_QUERY_WORKERS", KnobClass.OTHERS, "collector"),
        ("HOSTDENY_READ", KnobClass.OBSOLETE, "general"),
    ],
)
def test_the_class_of_a_name(name, kind, reader):
    assert (find_name(name).kind, find_name(name).reader) == (kind, reader)


def test_a_setting_has_one_class():
    """But for a row under [modelled], which wins."""
    tables = knobs.read_tables("names")
    listed = [
        *(
            name
            for part in ("without_bearing", "details", "others")
            for name in " ".join(tables[part].values()).split()
        ),
        *(name for daemon in knobs.DAEMONS for name in knobs.read_tables("unmodelled").get(daemon, ())),
    ]
    assert [name for name, times in Counter(map(str.upper, listed)).items() if times > 1] == []
