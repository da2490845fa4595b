"""The policy library and the `classad` command, through their public interfaces, beside classad2."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.harness import CONDOR_ENV, Bench, Row
from classad import ClassAd
from classad.policy import AdCollection, Policy

POLICY = (
    '(KeyboardIdle > 15 * 60) && ((LoadAvg - CondorLoadAvg) <= 0.5 || State != "Unclaimed") && '
    "ifThenElse(isUndefined(MaxJobHours), true, MaxJobHours >= 24) && "
    'stringListMember(OpSysName, "AlmaLinux,Rocky,Debian") && Memory / Cpus >= 2048'
)
CONSTRAINT = 'State == "Unclaimed" && Memory >= 4096 && OpSysMajorVer == 9 && regexp("^batch", Machine)'
SAMPLED_JOBS = 5  # classad2 would take minutes for every shape


@cache
def _peer():
    os.environ.update(CONDOR_ENV)
    import classad2
    import htcondor2  # noqa: F401  (without it classad2 lacks the string list functions)

    return classad2


@cache
def _slots(path: Path):
    texts = path.read_text(encoding="utf-8").strip().split("\n\n")
    return list(AdCollection.read(path)), [_peer().parseNext(text) for text in texts]


def time_policy(bench: Bench) -> Iterator[Row]:
    ours, theirs = _slots(bench.pool("small") / "slots.ads")
    policy, expr = Policy(POLICY), _peer().ExprTree(POLICY)
    row = next(row for row, ad in enumerate(ours) if policy.holds(ad))
    ad, peer_ad = ours[row], theirs[row]
    peer = bench.call(lambda: expr.eval(peer_ad), 20_000)
    yield Row("Policy.evaluate, a ClassAd", bench.call(lambda: policy.evaluate(ad), 20_000), peer, "classad2")
    plain = {name: value for name, value in ad.items() if type(value) in (bool, int, float, str)}
    yield Row(
        f"Policy.evaluate, a dict of {len(plain)}",
        bench.call(lambda: policy.evaluate(plain), 2_000),
        bench.call(lambda: expr.eval(_peer().ClassAd(plain)), 200),
        "classad2",
    )
    yield Row("Policy.explain", bench.call(lambda: policy.explain(ad), 200))
    yield Row("Policy.partial", bench.call(lambda: policy.partial(ClassAd({"Cpus": 1})), 200))


def time_filter(bench: Bench) -> Iterator[Row]:
    for pool in ("small", "large"):
        yield from _filter_rows(bench, pool)


def _filter_rows(bench: Bench, pool: str) -> Iterator[Row]:
    ours, theirs = _slots(bench.pool(pool) / "slots.ads")
    expr, slots = _peer().ExprTree(CONSTRAINT), AdCollection(ours)

    def peer_filter():
        return [ad for ad in theirs if expr.eval(ad) is True]

    assert slots.filter(CONSTRAINT).values("Name") == [ad["Name"] for ad in peer_filter()]
    peer, fresh = bench.call(peer_filter), [AdCollection(ours) for _ in range(bench.repeat)]
    yield Row(f"first filter, {pool}", bench.call(lambda: fresh.pop().filter(CONSTRAINT)), peer, "classad2")
    yield Row(f"repeated filter, {pool}", bench.call(lambda: slots.filter(CONSTRAINT), 50), peer, "classad2")
    others = (CONSTRAINT.replace("4096", str(memory)) for memory in range(4097, 10_000))
    unseen = bench.call(lambda: slots.filter(next(others)), 50)
    yield Row(f"filter with a new number each time, {pool}", unseen, peer, "classad2")

    def peer_listing():
        ordered = sorted(theirs, key=lambda ad: (ad["Memory"], ad["Name"].lower()))
        return [{name: ad.eval(name) for name in ("Name", "Cpus", "Memory")} for ad in ordered]

    listing = bench.call(lambda: slots.sort("Memory", "Name").project("Name", "Cpus", "Memory"))
    yield Row(f"sort and project, {pool}", listing, bench.call(peer_listing), "classad2")


def time_matching(bench: Bench) -> Iterator[Row]:
    for pool in ("small", "large"):
        yield _matching_row(bench, pool)


def _matching_row(bench: Bench, pool: str) -> Row:
    """The first job of each cluster against every slot, building the columns included."""
    ours, theirs = _slots(bench.pool(pool) / "slots.ads")
    jobs = list(AdCollection.read(bench.pool(pool) / "jobs.ads").filter("ProcId == 0"))[:500]
    sample = [_peer().parseNext(job.printOld()) for job in jobs[:SAMPLED_JOBS]]
    counts = {}

    def match():
        slots = AdCollection(ours)
        counts["ours"] = [len(slots.matching(job)) for job in jobs]

    def peer_match():
        counts["peer"] = [sum(map(job.symmetricMatch, theirs)) for job in sample]

    seconds, peer = bench.call(match), bench.call(peer_match) * len(jobs) / len(sample)
    assert counts["ours"][:SAMPLED_JOBS] == counts["peer"]
    return Row(f"match {len(jobs)} jobs with every slot, {pool}", seconds, peer, "classad2")


def time_command(bench: Bench) -> Iterator[Row]:
    peer = bench.process(sys.executable, "-c", "import classad2; print(classad2.ExprTree('1 + 1').eval())")
    ours = bench.process(sys.executable, "-m", "classad", "eval", "1 + 1")
    yield Row("classad eval '1 + 1', whole process", ours.seconds, peer.seconds, "classad2")


def time_repl(bench: Bench) -> Iterator[Row]:
    lines = bench.folder / "expressions.txt"
    lines.write_text("".join(f'{n} * 2 > 7 && size("ab") == 2\n' for n in range(10_000)), encoding="utf-8")
    script = "import sys, classad2; [print(classad2.ExprTree(line).eval()) for line in sys.stdin]"
    peer = bench.process("sh", "-c", '"$0" -c "$1" < "$2"', sys.executable, script, lines)
    ours = bench.process("sh", "-c", '"$0" -m classad < "$1"', sys.executable, lines)
    yield Row("the REPL, 10,000 unseen lines from a pipe", ours.seconds, peer.seconds, "classad2")


def time_convert(bench: Bench) -> Iterator[Row]:
    for name in ("small", "large"):
        slots = bench.pool(name) / "slots.ads"
        for form in ("json", "xml"):
            peer = bench.process("condor_status", "-ads", slots, f"-{form}")
            ours = bench.process(sys.executable, "-m", "classad", "convert", slots, "-to", form)
            yield Row(f"classad convert -to {form}, {name}", ours.seconds, peer.seconds, "condor_status")
