"""Small pools for the negotiator's tests: written out, or drawn at random."""

from functools import cache

from classad.ad import Ad
from classad.config import load_config
from classad.syntax.parser import parse
from matchmaker.negotiator import negotiate_ads

NOW = 1_800_000_000
USERS = ["a.ann", "a.x.bob", "b.cat", "dan"]
FITS = "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestMemory <= MY.Memory"
POLICY = {
    "MachineResources": "Cpus Memory",
    "ConsumptionCpus": parse("TARGET.RequestCpus"),
    "ConsumptionMemory": parse("quantize(TARGET.RequestMemory, {512})"),
}


@cache
def config_of(text=""):
    return load_config([]).with_text(text, "pool.config")


def slot(name, cpus=1, start="true", user=None, **more):
    attributes = {"Name": name, "Cpus": cpus, "Memory": 2048 * cpus, "State": "Unclaimed", "SlotID": 1}
    attributes |= {
        "Requirements": parse(f"Start && {FITS}"),
        "Start": parse(start),
        "SlotWeight": parse("Cpus"),
    }
    if user:
        attributes |= {"State": "Claimed", "RemoteUser": f"{user}@example.org", "RemoteOwner": user}
    return Ad.of(attributes | {"Rank": 0.0, "CurrentRank": 0.0} | more)


def slots(count, **more):
    return [slot(f"s{number:02}", **more) for number in range(count)]


def jobs(user, count, cluster=1, cpus=1, wants="true", **more):
    attributes = {"User": f"{user}@example.org", "ClusterId": cluster, "JobStatus": 1, "Rank": 0.0}
    attributes |= {"RequestCpus": cpus, "RequestMemory": 1000, "Requirements": parse(wants)}
    return [Ad.of(attributes | {"ProcId": proc} | more) for proc in range(count)]


def user(name, priority=500.0, **more):
    return Ad.of({"Name": f"{name}@example.org", "Priority": priority, "PriorityFactor": 1000.0, **more})


def cycle(slots, jobs, config="", userprio=()):
    return negotiate_ads(slots, jobs, userprio, config_of(config), NOW)


def random_config(draw):
    choices = [
        "GROUP_NAMES = a, a.x, b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_a.x = 4\nGROUP_QUOTA_b = 9",
        "GROUP_ACCEPT_SURPLUS = true",
        "GROUP_AUTOREGROUP_b = true",
        "PREEMPTION_REQUIREMENTS = RemoteUserResourcesInUse > SubmitterUserResourcesInUse || time() % 2 == 0",
        draw.choice(["NEGOTIATOR_CONSIDER_PREEMPTION = false", "NEGOTIATOR_USE_SLOT_WEIGHTS = false", ""]),
        draw.choice(
            ["NEGOTIATOR_SLOT_CONSTRAINT = (time() + Cpus) % 5 != 0", "NEGOTIATOR_DEPTH_FIRST = true"]
        ),
    ]
    return "\n".join(["DB_LIMIT = 5", *(line for line in choices if draw.random() < 0.5)])


def random_slot(draw, name):
    start = draw.choice(["true", "true", "TARGET.Kind != 1", "time() % 3 != 0", "SubmitterUserPrio < 3000"])
    more = {"KFlops": draw.randrange(10**6), "Site": draw.randrange(3)}
    if draw.random() < 0.3:
        more["Rank"] = parse("TARGET.Kind == 2")
    if draw.random() < 0.4:
        more |= {"ConcurrencyLimits": "db"} if draw.random() < 0.15 else {}
        return slot(name, draw.choice([1, 2, 4]), start, draw.choice(USERS), **more)
    if draw.random() < 0.4:
        more |= {"PartitionableSlot": True} | (POLICY if draw.random() < 0.5 else {})
    return slot(name, draw.choice([1, 2, 4, 8]), start, **more)


def random_jobs(draw):
    made = []
    for cluster in range(1, draw.randint(3, 9)):
        more = {
            "Kind": draw.randrange(3),
            "JobPrio": draw.randrange(2),
            "JobStatus": draw.choice([1, 1, 1, 2, 5]),
        }
        more["Rank"] = draw.choice([0.0, parse("TARGET.Site")])
        if draw.random() < 0.3:
            more["ConcurrencyLimits"] = draw.choice(
                ["DB", "db:1.5", parse('TARGET.Site == 1 ? "db" : "other"')]
            )
        wants = draw.choice(["true", "TARGET.Site != 0", "TARGET.Memory > 2048", "TARGET.Site == 7"])
        made += jobs(draw.choice(USERS), draw.randint(1, 7), cluster, draw.choice([1, 1, 2]), wants, **more)
    return made


def random_users(draw):
    extras = [{}, {}, {}, {"Ceiling": 5}, {"Floor": 3}]
    return [user(name, draw.uniform(500, 4000), **draw.choice(extras)) for name in USERS]
