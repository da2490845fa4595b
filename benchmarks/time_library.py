"""The library, beside HTCondor's own bindings.

Both sides run the same lines through the API that they share, except that classad2 loads a dump by its
quickest way, `parseNext` on each ad's text.
"""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import classad
from benchmarks.harness import CONDOR_ENV, Bench, Row
from classad.formats.files import iter_ads, write_ads

POLICY = (
    '(KeyboardIdle > 15 * 60) && ((LoadAvg - CondorLoadAvg) <= 0.5 || State != "Unclaimed") && '
    "ifThenElse(isUndefined(MaxJobHours), true, MaxJobHours >= 24) && "
    'stringListMember(OpSysName, "AlmaLinux,Rocky,Debian") && Memory / Cpus >= 2048'
)
CONSTRAINT = 'State == "Unclaimed" && Memory >= 4096 && OpSysMajorVer == 9 && regexp("^batch", Machine)'

# Each loader runs in a process of its own, which reports its CPU time for the load and its peak memory.
MEASURED = """
import re, sys, time
{setup}
path = sys.argv[1]
start = time.process_time()
ads = {load}
seconds = time.process_time() - start
print(len(ads), seconds, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""
PEER_SETUP = """
import classad2
def texts(path, end, skip):
    rest = ""
    with open(path) as file:
        while chunk := file.read(2**16):
            *whole, rest = (rest + chunk).split(end)
            yield from (text.lstrip(skip) + end for text in whole)
"""
PEER_LOADS = {
    "old": r'[classad2.parseNext(text) for text in texts(path, "\n\n", "")]',
    "json": r'[classad2.parseNext(text, classad2.Parser.JSON) for text in texts(path, "\n}", "[,\n")]',
    "new": r'[classad2.parseNext(text) for text in texts(path, " ]\n", "{,\n")]',
    "xml": r'[classad2.parseNext(text, classad2.Parser.XML) for text in texts(path, "\n</c>", "\n")]',
}
OUR_SETUP = "from classad import parseAds; from classad.formats.files import read_ads"


@cache
def peer() -> ModuleType:
    os.environ.update(CONDOR_ENV)
    import_module("htcondor2")  # which gives classad2 the functions and scopes of the daemons
    return import_module("classad2")


def load(bench: Bench, setup: str, code: str, path: Path) -> tuple[float, ...]:
    """The number of ads, the best time and the peak memory."""
    command = [sys.executable, "-c", MEASURED.format(setup=setup, load=code), path]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(bench.repeat))


def compare_loads(bench: Bench, what: str, path: Path, form: str) -> Iterator[Row]:
    count, seconds, megabytes = load(bench, PEER_SETUP, PEER_LOADS[form], path)
    ours = load(bench, OUR_SETUP, "list(parseAds(open(path)))", path)
    assert ours[0] == count
    yield Row(f"load {what}, `parseAds`", ours[1], seconds, "classad2")
    yield Row("its peak memory", ours[2], megabytes, "classad2", "MB")
    if form == "old":
        whole = load(bench, OUR_SETUP, "read_ads(path)", path)[1]
        yield Row("the same, `read_ads`", whole, seconds, "classad2")
        few = load(bench, OUR_SETUP, "read_ads(path, ['name', 'state', 'cpus', 'owner', 'procid'])", path)[1]
        yield Row("the same, five attributes", few, seconds, "classad2")


def time_loading(bench: Bench) -> Iterator[Row]:
    for pool, kind in (("large", "slots"), ("large-p", "slots"), ("large", "jobs")):
        yield from compare_loads(bench, f"{pool} {kind}", bench.pool(pool) / f"{kind}.ads", "old")


def time_other_forms(bench: Bench) -> Iterator[Row]:
    slots = bench.pool("large") / "slots.ads"
    for form in ("json", "xml", "new"):
        path = bench.folder / f"large-slots-seed{bench.seed}.{form}"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(write_ads(iter_ads(slots), form))
        yield from compare_loads(bench, f"large slots in the {form} form", path, form)
        path.unlink()


def first_ads(library: ModuleType, path: Path, count: int, step: int = 1) -> list:
    texts = path.read_text(encoding="utf-8").split("\n\n")[:-1]
    return [library.parseNext(text) for text in texts[::step][:count]]


def operations(library: ModuleType, pool: Path) -> dict[str, tuple[Callable[[], object], int]]:
    """For each operation: work that does it, and how many times."""
    slots, jobs = first_ads(library, pool / "slots.ads", 1000), first_ads(library, pool / "jobs.ads", 20, 250)
    texts = (pool / "slots.ads").read_text(encoding="utf-8").split("\n\n")[:-1]
    policy, constraint, tree = library.ExprTree(POLICY), library.ExprTree(CONSTRAINT), library.ExprTree
    willing = next(slot for slot in slots if policy.eval(slot) is True)
    fresh, many = itertools.count(time.time_ns() % 10**9), range(1000)
    return {
        '`ad["Memory"]`': (lambda: [slot["Memory"] for slot in slots], len(slots)),
        "`items()` of a slot": (lambda: [list(slot.items()) for slot in slots[:200]], 200),
        "`printOld` of a slot": (lambda: [slot.printOld() for slot in slots[:200]], 200),
        "`parseNext` of a slot's text": (lambda: list(map(library.parseNext, texts)), len(texts)),
        "evaluate a hot policy": (lambda: [policy.eval(willing) for _ in many], len(many)),
        "evaluate a constraint in a slot": (lambda: list(map(constraint.eval, slots)), len(slots)),
        "`symmetricMatch`": (
            lambda: [job.symmetricMatch(slot) for job in jobs for slot in slots[::10]],
            len(jobs) * len(slots[::10]),
        ),
        "the same, called on the slot": (
            lambda: [slot.symmetricMatch(job) for job in jobs for slot in slots[::10]],
            len(jobs) * len(slots[::10]),
        ),
        "parse an unseen 250-character expression": (
            lambda: [tree(POLICY.replace("2048", str(next(fresh)))) for _ in many],
            len(many),
        ),
        "parse and evaluate a short unseen one": (
            lambda: [tree(f"Memory > {next(fresh)} && Cpus >= 2").eval(willing) for _ in many],
            len(many),
        ),
    }


def time_operations(bench: Bench) -> Iterator[Row]:
    theirs = operations(peer(), bench.pool("small"))
    for what, (work, count) in operations(classad, bench.pool("small")).items():
        both = work, theirs[what][0]
        for side in both:
            side()
        ours, other = (bench.call(side, 3) / count * 1e6 for side in both)
        yield Row(what, ours, other, "classad2", "us")


def time_start(bench: Bench) -> Iterator[Row]:
    ours, theirs = (
        bench.process(sys.executable, "-c", f"import {name}; {name}.ExprTree('1 + 1').eval()", repeat=5)
        for name in ("classad", "classad2")
    )
    yield Row("start Python, import and evaluate `1 + 1`", ours.seconds, theirs.seconds, "classad2")
