"""What must hold of any cycle, on seeded random pools."""

import random
from collections import Counter

import pytest

from classad.ad import Ad
from classad.columns import Column, Filter, Formula
from classad.columns.column import Distinct
from classad.evaluate import Env, attribute, evaluate
from classad.match import symmetric_match
from classad.vocabulary import job_id
from matchmaker.accounting.accountant import Accountant
from matchmaker.accounting.limits import increments
from matchmaker.negotiator import Negotiator, Reason
from schedd.autocluster import AutoclusterTable
from schedd.dumps import submitters_of
from tests.matchmaker.negotiator import pools
from tests.matchmaker.negotiator.pools import NOW

seeds = pytest.mark.parametrize("seed", range(25))


def drawn(seed):
    draw = random.Random(seed)
    slots = [pools.random_slot(draw, f"s{number}") for number in range(draw.randint(5, 40))]
    return slots, pools.random_jobs(draw), pools.random_config(draw), pools.random_users(draw)


def outcome(plan):
    matches = [(job_id(match.job), match.slot, match.weight, match.preempting) for match in plan.matches]
    return matches, [([*map(job_id, entry.jobs)], entry.reason, entry.slots) for entry in plan.waiting]


@seeds
def test_matches_are_sound_and_every_idle_job_is_accounted_for(seed):
    slots, jobs, config, users = drawn(seed)
    plan, env = pools.cycle(slots, jobs, config, users), Env(NOW)
    placed = [match.job for match in plan.matches] + [job for entry in plan.waiting for job in entry.jobs]
    assert Counter(placed) == Counter(job for job in jobs if job.get("jobstatus") == 1)
    left, taken, db = {slot.get("name"): slot for slot in slots}, set(), 0
    for match in plan.matches:
        slot, job = left[match.slot], match.job
        job = job.updated({"SubmitterUserPrio": plan.shares[match.submitter.name].priority})
        assert symmetric_match(job, slot, env)
        if "concurrencylimits" in job:
            db += dict(increments(attribute(job, "concurrencylimits", slot, env))).get("db", 0)
        if "consumptioncpus" in slot:
            rest = {
                key: slot.get(key) - attribute(slot, f"consumption{key}", job, env)
                for key in ("cpus", "memory")
            }
            assert min(rest.values()) >= 0
            left[match.slot] = slot.updated(rest)
        else:
            assert match.slot not in taken
            taken.add(match.slot)
    if db and "CONSTRAINT" not in config:
        assert db + sum("concurrencylimits" in slot for slot in slots) <= 5
    for entry in plan.waiting:
        counts = entry.slots
        assert counts.hidden + counts.rejected_by_job + counts.rejecting_job + counts.matching == len(slots)
        assert counts.busy_no_preemption >= 0
        assert (entry.reason is Reason.NO_MATCH) == (counts.matching == 0)
        assert not (entry.reason in (Reason.BUSY, Reason.TAKEN) and counts.free)


@seeds
def test_the_order_of_the_input_changes_nothing(seed):
    slots, jobs, config, users = drawn(seed)
    draw = random.Random(seed)
    slots = [slot.updated({"KFlops": 1}) for slot in slots]  # so that many tie
    shuffled = [draw.sample(ads, len(ads)) for ads in (slots, jobs, users)]
    assert outcome(pools.cycle(*shuffled[:2], config, shuffled[2])) == outcome(
        pools.cycle(slots, jobs, config, users)
    )


@seeds
def test_columns_and_shapes_equal_evaluating_pair_by_pair(seed, monkeypatch):
    pool = drawn(seed)
    quick = outcome(pools.cycle(*pool))

    def plain(terms, expr, in_row, other):
        pairs = [(row, other) if in_row else (other, row) for row in terms.storage.ads]
        terms.sync()
        return Column(terms.storage.every_row, Distinct([evaluate(expr, *pair, terms.env) for pair in pairs]))

    monkeypatch.setattr(Formula, "column", lambda self: plain(self._terms, *self._key))
    monkeypatch.setattr(
        Filter, "mask", lambda self: plain(self._terms, self._expr, self._in_row, self._other).mask
    )
    monkeypatch.setattr("schedd.dumps._likeness", lambda *_: None)
    assert outcome(pools.cycle(*pool)) == quick


@pytest.mark.parametrize("seed", range(12))
def test_a_long_lived_negotiator_equals_a_fresh_one(seed):
    slots, jobs, text, users = drawn(seed)
    draw, config = random.Random(seed), pools.config_of("PRIORITY_HALFLIFE = 1e300\n" + text)
    submitters = submitters_of(jobs, ["kind"], config, Env(NOW))

    def started(now, slots):
        negotiator = Negotiator(config, Accountant(config, now, users))
        for slot in slots:
            negotiator.update(slot)
        return negotiator

    lasting, present = started(NOW, slots), {slot.get("name"): slot for slot in slots}
    for now in range(NOW, NOW + 8):
        fresh = started(now, present.values()).cycle(now, submitters, explain=True)
        explain = draw.random() < 0.5
        ours, theirs = outcome(lasting.cycle(now, submitters, explain)), outcome(fresh)
        assert ours == (theirs if explain else (theirs[0], []))
        for name in [f"s{draw.randrange(45)}" for _ in range(draw.randrange(6))]:
            if draw.random() < 0.3:
                present.pop(name, None)
                lasting.remove(name)
            else:
                present[name] = pools.random_slot(draw, name)
                lasting.update(present[name])


def test_occupy_stands_for_the_ad_of_a_claimed_slot():
    config = pools.config_of("DB_LIMIT = 3")
    claimed = [pools.slot(f"c{n}", 2, user="ann", ConcurrencyLimits="db") for n in range(2)]
    jobs = pools.jobs("ann", 9) + pools.jobs("bob", 9, 2, ConcurrencyLimits="db") + pools.jobs("cat", 9, 3)
    negotiator = Negotiator(config, Accountant(config, NOW))
    assert not negotiator.needs_claimed_ads(claimed[0])
    assert negotiator.needs_claimed_ads(pools.slot("s", Rank=pools.parse("TARGET.Kind")))
    for slot in pools.slots(8):
        negotiator.update(slot)
    for slot in claimed:
        negotiator.occupy(slot.get("name"), "ann@example.org", 2, "db")
    plan = negotiator.cycle(NOW, submitters_of(jobs, negotiator.significant, config, Env(NOW)))
    assert outcome(plan)[0] == outcome(pools.cycle(pools.slots(8) + claimed, jobs, "DB_LIMIT = 3"))[0]


def test_shapes_tell_jobs_apart_by_what_a_match_reads():
    table = AutoclusterTable(["kind"])
    job = pools.jobs("ann", 1, wants="TARGET.Site == Home", Home=1, Kind=1)[0]
    assert table.of(job) is table.of(job.updated({"ProcId": 9, "Args": "x"}))
    others = [job.updated(change) for change in ({"Home": 2}, {"Kind": True}, {"Kind": 1.0})]
    assert len({table.of(ad) for ad in [job, *others, Ad({})]}) == 5


@seeds
def test_what_is_left_out_without_explain_changes_no_match_and_no_account(seed):
    slots, jobs, text, users = drawn(seed)
    draw, config = random.Random(seed), pools.config_of(text)
    pair = []
    for _ in range(2):
        accountant = Accountant(config, NOW, users)
        pair.append((Negotiator(config, accountant), accountant))
    queues = [  # they come again, so that what is remembered of their shapes is used
        submitters_of(queued, ["kind"], config, Env(NOW))
        for queued in (jobs, jobs[::3], [job for job in jobs if job.get("jobstatus") != 1])
    ]
    for now in range(NOW, NOW + 600, 60):
        changed, submitters = draw.sample(slots, 3), draw.choice(queues)
        results = []
        for (negotiator, accountant), explain in zip(pair, (False, True), strict=True):
            negotiator.update(changed[0])
            negotiator.update(changed[1])
            negotiator.occupy(changed[2].get("name"), "ann@example.org", 2)
            matches = outcome(negotiator.cycle(now, submitters, explain))[0]
            results.append((matches, [ad.flat() | {"groupsortkey": 0} for ad in accountant.ads()]))
        assert results[0] == results[1]
