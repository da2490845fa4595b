"""Dumps with what a tidy pool lacks: missing attributes, long names, many platforms, GPUs, DAGs, groups."""

from random import Random

from classad.ad import Ad
from classad.formats.old import write_old
from classad.syntax.parser import parse

NOW = 1_798_791_865
STATES = [
    ("Claimed", "Busy"),
    ("Claimed", "Busy"),
    ("Claimed", "Retiring"),
    ("Unclaimed", "Idle"),
    ("Owner", "Idle"),
    ("Matched", "Idle"),
    ("Preempting", "Vacating"),
    ("Drained", "Retiring"),
    ("Backfill", "Busy"),
]
PLATFORMS = [
    ("X86_64", "LINUX", "AlmaLinux9"),
    ("aarch64", "LINUX", "Ubuntu22"),
    ("X86_64", "WINDOWS", "WINDOWS1000"),
    ("ppc64le", "FREEBSD_LONG", "FreeBSD14_with_a_long_name"),
]
USERS = ["al", "bob", "carol", "a_user_with_a_very_long_name", "zoë"]


def text(ads, random=None, keep=(), banner=""):
    """With `random`, one attribute in thirty goes missing."""
    blocks = []
    for ad in ads:
        kept = {
            name: value
            for name, value in ad.items()
            if not random or name in keep or random.random() > 1 / 30
        }
        blocks.append(write_old(Ad.of(kept)) + banner.format(**ad) + "\n")
    return "".join(blocks)


def _slot(random, common, name, state, **more):
    return common | {
        "Name": f"{name}@{common['Machine']}",
        "State": state[0],
        "Activity": state[1],
        "Cpus": random.choice([1, 2, 16]),
        "Memory": random.choice([0, 512, 2048, 123456]),
        "Disk": random.randrange(10**9),
        "CondorLoadAvg": random.choice([0.0, 0.25, 1.0, 123.456]),
        "LoadAvg": random.choice([0.0, -0.0, 0.25, 1.0]),
        "EnteredCurrentActivity": NOW - random.choice([-5, 7, 4000, 10**7, 10**8]),
        "EnteredCurrentState": NOW - random.randrange(10**6),
        "RecentJobStarts": random.randrange(30),
        "Mixed": random.choice(
            [1, 1.0, True, "1", 2.5, parse("Cpus * 2"), parse('{1, "a"}'), parse("[a = 1]")]
        ),
        **(
            {"RemoteUser": random.choice(USERS) + "@example.org", "ClientMachine": "ap1"}
            if state[0] == "Claimed"
            else {}
        ),
        **more,
    }


def _gpus(random, host):
    devices = {
        f"GPUs_GPU_{host}{index}": parse(
            f'[Id = "GPU-{host}{index}"; Capability = {random.choice([7.5, 8.0])}; '
            f"GlobalMemoryMb = {random.choice([16000, 40536])}; "
            f'DeviceName = "NVIDIA A100-{random.choice([40, 80])}GB"]'
        )
        for index in range(2)
    }
    return devices | {
        "AssignedGPUs": f"GPU-{host}0,GPU-{host}1",
        "AvailableGPUs": parse("{" + ",".join(devices) + "}"),
        "GPUs": 2,
        "TotalSlotGPUs": 2,
        **random.choice([{}, {"GPUs_GlobalMemoryMb": 16000}, {"OfflineGPUs": f"GPU-{host}1"}]),
    }


def _machine(random, host):
    arch, system, version = random.choice(PLATFORMS)
    common = {
        "MyType": "Machine",
        "Machine": random.choice([f"n{host}", f"n0{host}", f"N{host}-{'long' * 9}"]) + ".example.org",
        "Arch": arch,
        "OpSys": system,
        "OpSysAndVer": version,
        "OpSysShortName": "Win10",
        "CondorVersion": "$CondorVersion: 25.7.2 2026-03-16 BuildID: 8812 PackageID: 1 $",
        "CondorPlatform": "$CondorPlatform: X86_64-AlmaLinux_9.7 $",
        "MyCurrentTime": NOW,
        "LastHeardFrom": NOW + 1,
        "KeyboardIdle": random.randrange(10**6),
        "Mips": random.randrange(40000),
        "KFlops": random.randrange(10**7),
        "TotalCpus": 32.0,
        "TotalLoadAvg": random.random() * 32,
        "TotalSlotCpus": 16,
        "TotalSlotMemory": 64000,
        "HasJava": host % 2 == 0,
        "ClaimId": "secret",
    }
    static = random.choice([0, 0, 1, 3, 11])
    for number in range(1, static + 1):
        more = _gpus(random, f"{host}s{number}") if random.random() < 0.1 else {}
        yield _slot(
            random, common, f"slot{number}", random.choice(STATES), SlotType="Static", SlotTypeID=1, **more
        )
    for number in range(static + 1, static + 1 + random.choice([not static, 1, 2])):
        children = [random.choice(STATES[:3] + STATES[6:7]) for _ in range(random.randrange(4))]
        kind = random.choice([2, 3])
        whole = {
            "SlotType": "Partitionable",
            "SlotTypeID": kind,
            "PartitionableSlot": True,
            "BackfillSlot": random.random() < 0.2,
            "Cpus": random.choice([0, 4]),
            "NumDynamicSlots": len(children),
            **{
                f"Child{name}": parse("{" + ",".join(f'"{child[index]}"' for child in children) + "}")
                for index, name in enumerate(["State", "Activity"])
            },
            "ChildMemory": parse("{" + ",".join(str(random.randrange(9000)) for _ in children) + "}"),
            "ChildRemoteUser": parse("{" + ",".join(f'"{random.choice(USERS)}"' for _ in children) + "}"),
            **(_gpus(random, f"{host}p{number}") if random.random() < 0.4 else {}),
        }
        yield _slot(
            random, common, f"slot{number}", random.choice([STATES[3], STATES[3], STATES[7]]), **whole
        )
        for child, state in enumerate(children, 1):
            yield _slot(
                random,
                common,
                f"slot{number}_{child}",
                state,
                SlotType="Dynamic",
                SlotTypeID=-kind,
                DynamicSlot=True,
            )


def slots(seed):
    random = Random(seed)
    ads = [slot for host in range(1, 15) for slot in _machine(random, host)]
    random.shuffle(ads)
    return text(ads, random, ["Name", "Machine"])


def _job(random, cluster, proc, common):
    status = random.choice([1, 1, 2, 2, 2, 3, 4, 5, 5, 6, 7])
    return common | {
        "ClusterId": cluster,
        "ProcId": proc,
        "JobStatus": status,
        "ServerTime": NOW,
        "JobPrio": random.choice([0, 0, -5, 10000]),
        "ImageSize": random.choice([1, 2500, 9_000_000]),
        "RemoteUserCpu": random.choice([0.0, 77.5]),
        "RemoteWallClockTime": random.choice([0.0, 90061.0]),
        "LastRemoteWallClockTime": 61.0,
        "ShadowBday": NOW - random.randrange(10**6),
        "EnteredCurrentStatus": NOW - 10**6 + cluster,
        "CompletionDate": random.choice([0, NOW - 10**6 + cluster]),
        "RequestCpus": random.choice([1, 12345]),
        "RequestMemory": random.choice(
            [2048, parse("ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)")]
        ),
        **random.choice(
            [{}, {}, {"TransferringInput": True}, {"TransferringOutput": True, "TransferQueued": True}]
        ),
        **random.choice(
            [{}, {"MemoryUsage": parse("(ResidentSetSize + 1023) / 1024"), "ResidentSetSize": 250000}]
        ),
        **({"RemoteHost": f"slot1_{proc}@n1.example.org"} if status == 2 else {}),
        **(
            {
                "HoldReason": "No such file ",
                "HoldReasonCode": random.choice([1, 13]),
                "HoldReasonSubCode": random.choice([0, 2]),
            }
            if status == 5
            else {}
        ),
    }


def _jobs(random, first):
    dags = []
    for cluster in range(first, first + 40):
        count = random.choice([1, 1, 2, 5])
        common = {
            "Owner": random.choice(USERS),
            "QDate": NOW - random.randrange(10**7),
            "JobUniverse": 5,
            "Cmd": random.choice(["/bin/sleep", "/home/é/" + "x" * 50]),
            "TotalSubmitProcs": count + random.randrange(3),
            **random.choice([{}, {"Args": "-a 1"}, {"Arguments": "'b c'"}, {"JobDescription": "nightly"}]),
            **random.choice(
                [{}, {}, {"JobBatchName": "sim"}, {"JobBatchName": "a batch with quite a long name"}]
            ),
        }
        if dags and random.random() < 0.4:
            common |= {
                "DAGManJobId": random.choice([*dags, 1]),
                "DAGNodeName": random.choice(["A", "analysis_node_17"]),
            }
        if random.random() < 0.2:
            common |= {"JobUniverse": 7, "DAG_NodesTotal": 20, "DAG_NodesDone": random.randrange(9)}
            dags.append(cluster)
            count = 1
        yield from (_job(random, cluster, proc, common) for proc in range(count))


def jobs(seed):
    random = Random(seed)
    ads = list(_jobs(random, random.choice([2, 99980])))
    random.shuffle(ads)
    return text(
        ads,
        random,
        [
            "ClusterId",
            "ProcId",
            "JobUniverse",
            "JobStatus",
            "Owner",
            "DAGNodeName",
            "DAGManJobId",
            "ServerTime",
        ],
    )


def history(seed):
    random = Random(seed)
    banner = '*** Offset = 0 ClusterId = {ClusterId} ProcId = {ProcId} Owner = "{Owner}" CompletionDate = 0'
    return text(_jobs(random, 2), random, ["ClusterId", "ProcId", "Owner"], banner)


def userprio(seed):
    random = Random(seed)
    groups = ["<none>", "physics", "physics.cms", "biology"]
    accounts = [
        {
            "Name": group,
            "IsAccountingGroup": True,
            "AccountingGroup": "<none>",
            "PriorityFactor": random.choice([0.0, 100.0]),
            "SurplusPolicy": random.choice(["no", "byquota", "regroup"]),
            "GroupSortKey": random.choice([random.random(), 3.4028234663852886e38]),
            **{
                name: random.random() * 500
                for name in ("ConfigQuota", "EffectiveQuota", "SubtreeQuota", "Requested")
            },
        }
        for group in groups
    ]
    for user in [*USERS, "dave", "erin"]:
        group = random.choice(groups)
        accounts.append(
            {
                "Name": f"{group}.{user}@example.org".removeprefix("<none>."),
                "IsAccountingGroup": False,
                "AccountingGroup": group,
                "PriorityFactor": random.choice([1000.0, 1e10]),
                "Ceiling": random.choice([-1, 50]),
                "Floor": random.choice([0, 4]),
            }
        )
    numbered = {"LastUpdate": NOW, "NumSubmittors": len(accounts)}
    for number, account in enumerate(accounts, 1):
        account |= {
            "Priority": (0.5 + random.random() * 40) * (account["PriorityFactor"] or 1),
            "ResourcesUsed": 3,
            "WeightedResourcesUsed": float(random.randrange(200)),
            "WeightedAccumulatedUsage": random.random() * 10**9,
            "BeginUsageTime": NOW - 10**7,
            "LastUsageTime": NOW - random.choice([0, 4000, 10**7]),
        }
        numbered |= {f"{name}{number}": value for name, value in account.items()}
    return text([numbered])
