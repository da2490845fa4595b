"""Write a pool that is 90% claimed, with preemption, group quotas and concurrency limits on.

It starts from the pool that make_pool writes. With --copies the slots are instead varied copies of those
in a dump of a real pool. The same arguments give the same bytes.
"""

import argparse
import random
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.make_pool import DOMAIN, NOW, PROJECTS, user_name
from classad.ad import Ad
from classad.formats.files import read_ads
from classad.formats.old import write_old
from classad.syntax.nodes import Logical, Parentheses
from classad.syntax.parser import parse
from matchmaker.snapshot import dump_time

GROUPS = ["phys.hep", "phys.astro", "bio", "chem", "geo"]
LIMITS = ["matlab", "db:2", "sw.cad", "db,matlab"]
CONFIG = """\
GROUP_NAMES = phys, phys.hep, phys.astro, bio, chem, geo
GROUP_QUOTA_DYNAMIC_phys = 0.4
GROUP_QUOTA_DYNAMIC_phys.hep = 0.7
GROUP_QUOTA_DYNAMIC_phys.astro = 0.3
GROUP_QUOTA_DYNAMIC_bio = 0.3
GROUP_QUOTA_DYNAMIC_chem = 0.2
GROUP_QUOTA_DYNAMIC_geo = 0.1
GROUP_ACCEPT_SURPLUS = true
PREEMPTION_REQUIREMENTS = time() - EnteredCurrentState > 3600 && (RemoteUserPrio > SubmitterUserPrio * 1.2 \\
    || (SubmitterGroupResourcesInUse < SubmitterGroupQuota && RemoteGroupResourcesInUse > RemoteGroupQuota))
MATLAB_LIMIT = {limit}
DB_LIMIT = {limit}
CONCURRENCY_LIMIT_DEFAULT_SW = {limit}
"""
SITE_CLAUSES = [
    'TARGET.ProjectName =!= "{project}"',
    "TARGET.RequestMemory <= {size} * TARGET.RequestCpus",
    "(TARGET.MaxRuntime ?: 0) < GLIDEIN_ToDie - time() + {size}",
    'TARGET.Owner != "{user}" || Cpus > 4',
]


def account(owner: str) -> str:
    return f"{GROUPS[sum(owner.encode()) % len(GROUPS)]}.{owner}"


def claim(rng: random.Random, slot: Ad, users: int) -> Ad:
    owner, age = user_name(int(users * rng.random() ** 2)), rng.randrange(86_400)
    attributes = {
        "State": "Claimed",
        "Activity": "Busy",
        "RemoteUser": f"{owner}@{DOMAIN}",
        "RemoteOwner": f"{owner}@{DOMAIN}",
        "AccountingGroup": f"{account(owner)}@{DOMAIN}",
        "EnteredCurrentState": NOW - age,
        "TotalJobRunTime": age,
        "RetirementTimeRemaining": max(0, 1800 - age),
    }
    return slot.updated(
        attributes | ({"ConcurrencyLimits": rng.choice(LIMITS)} if rng.random() < 0.05 else {})
    )


def queue(rng: random.Random, jobs: list[Ad], slots: list[Ad]) -> Iterator[Ad]:
    """The idle jobs in their groups, some with limits, and a running job for each claimed slot."""
    for _, cluster in groupby(jobs, lambda job: job.get("clusterid")):
        limits = {"ConcurrencyLimits": rng.choice(LIMITS)} if rng.random() < 0.1 else {}
        yield from (
            job.updated({"AccountingGroup": account(str(job.get("owner"))), **limits}) for job in cluster
        )
    claimed = [slot for slot in slots if "accountinggroup" in slot]
    claimed.sort(key=lambda slot: (slot.get("remoteuser"), slot.get("cpus")))
    for proc, slot in enumerate(claimed):
        owner = str(slot.get("remoteuser")).partition("@")[0]
        who = {"Owner": owner, "User": slot.get("remoteuser"), "AccountingGroup": account(owner)}
        where = {"JobStatus": 2, "RemoteHost": slot.get("name"), "RequestCpus": slot.get("cpus")}
        yield jobs[0].updated({"ClusterId": 1_000_000, "ProcId": proc, **who, **where})


def copies(rng: random.Random, models: list[Ad], count: int, users: int) -> Iterator[Ad]:
    """Each has its own name, sizes and deadlines, and the extra START clause of one of 2,000 sites."""
    shift = NOW - (dump_time(models) or NOW)
    sites = [
        rng.choice(SITE_CLAUSES).format(
            project=rng.choice(PROJECTS), size=rng.randrange(2000, 9000), user=user_name(rng.randrange(users))
        )
        for _ in range(2000)
    ]
    for number in range(count):
        model = rng.choice(models)
        changes = {"Name": f"slot1@copy{number}.{DOMAIN}", "Machine": f"copy{number}.{DOMAIN}"}
        for key, value in model.flat().items():
            if type(value) is int and key in ("mycurrenttime", "lastheardfrom", "lastupdate", "servertime"):
                changes[key] = value + shift
            elif type(value) is int and key in ("glidein_toretire", "glidein_todie"):
                changes[key] = value + shift + rng.randrange(7200)
            elif type(value) is int and key in ("memory", "disk", "kflops", "mips"):
                changes[key] = int(value * rng.uniform(0.8, 1.5))
        changes["Start"] = Logical(
            "&&", (Parentheses(model.get("start")), Parentheses(parse(rng.choice(sites))))
        )
        yield model.updated(changes)


def write(path: Path, ads: Iterator[Ad] | list[Ad]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        file.writelines(write_old(ad) + "\n" for ad in ads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="folder to write")
    parser.add_argument("--copies", type=Path, metavar="FILE", help="output of condor_status -long")
    for name, default in (("slots", 10_000), ("jobs", 50_000), ("shapes", 500), ("users", 50), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    sizes = [f"--{name}={getattr(args, name)}" for name in ("slots", "jobs", "shapes", "users", "seed")]
    subprocess.run([sys.executable, "-m", "benchmarks.make_pool", args.out, *sizes], check=True)
    rng = random.Random(args.seed)
    if args.copies:
        write(args.out / "slots.ads", copies(rng, read_ads(args.copies), args.slots, args.users))
        return
    slots = [
        claim(rng, slot, args.users) if rng.random() < 0.9 else slot
        for slot in read_ads(args.out / "slots.ads")
    ]
    write(args.out / "slots.ads", slots)
    write(args.out / "jobs.ads", queue(rng, read_ads(args.out / "jobs.ads"), slots))
    users = [f"{account(user_name(number))}@{DOMAIN}" for number in range(args.users)]
    write(
        args.out / "users.ads", [Ad.of({"Name": name, "Priority": rng.uniform(500, 5e5)}) for name in users]
    )
    with (args.out / "pool.config").open("a", encoding="ascii", newline="\n") as config:
        config.write(CONFIG.format(limit=args.slots // 20))


if __name__ == "__main__":
    main()
