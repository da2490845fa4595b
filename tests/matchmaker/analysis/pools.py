"""Small pools, written as text."""

from classad.config import load_config
from classad.formats.files import parse_ads
from matchmaker.analysis import why, why_submit
from matchmaker.snapshot import Snapshot
from schedd.submit import submit_from_text

NOW = 1_800_000_000
_LIMITS = (
    "MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory"
    " && (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs)"
)


def ad(attributes):
    (parsed,) = parse_ads(
        "".join(f"{name} = {text}\n" for name, text in attributes.items() if text is not None)
    )
    return parsed


def slot(name, cpus=1, memory=4096, **more):
    """Each keyword is an expression's text."""
    machine = name.rpartition("@")[2]
    usual = {
        "Name": f'"{name if "@" in name else "slot1@" + name}"',
        "Machine": f'"{machine}"',
        "Arch": '"X86_64"',
        "OpSys": '"LINUX"',
        "Cpus": cpus,
        "Memory": memory,
        "Disk": 10**8,
        "State": '"Unclaimed"',
        "Activity": '"Idle"',
        "HasFileTransfer": "true",
        "Rank": 0.0,
        "CurrentRank": 0.0,
        "Start": "true",
        "WithinResourceLimits": _LIMITS,
        "Requirements": "Start && (WithinResourceLimits)",
    }
    return ad(usual | more)


def pslot(name, cpus=8, memory=16384, **more):
    usual = {
        "PartitionableSlot": "true",
        "MachineResources": '"Cpus Memory Disk Swap"',
        "TotalSlotCpus": cpus,
        "TotalSlotMemory": memory,
        "TotalSlotDisk": 10**8,
    }
    return slot(name, cpus, memory, **usual | more)


def gpu_node(name, *cards, free=None, **more):
    """Each card is a capability and a size of memory. The first `free` of them are available."""
    devices = {
        f"GPUs_GPU_{n}": f'[ Id = "GPU-{n}"; Capability = {capability}; GlobalMemoryMb = {memory} ]'
        for n, (capability, memory) in enumerate(cards)
    }
    available = list(devices)[:free]
    usual = {
        "MachineResources": '"Cpus Memory Disk Swap GPUs"',
        "GPUs": len(available),
        "TotalSlotGPUs": len(cards),
        "AvailableGPUs": f"{{ {', '.join(available)} }}",
    }
    return pslot(name, **devices | usual | more)


def claimed(name, user, activity="Busy", **more):
    return slot(
        name,
        **{"State": '"Claimed"', "Activity": f'"{activity}"', "RemoteUser": f'"{user}@example.org"'} | more,
    )


def job(id="1.0", owner="ada", **more):
    cluster, proc = id.split(".")
    usual = {
        "ClusterId": cluster,
        "ProcId": proc,
        "Owner": f'"{owner}"',
        "User": f'"{owner}@example.org"',
        "JobStatus": 1,
        "JobUniverse": 5,
        "RequestCpus": 1,
        "RequestMemory": 1024,
        "RequestDisk": 1024,
        "Requirements": '(TARGET.Arch == "X86_64") && (TARGET.Memory >= RequestMemory)',
    }
    return ad(usual | more)


def snapshot(slots, jobs=(), config="", userprio=()):
    settings = load_config([])
    return Snapshot(
        settings.with_text(config, "pool.config") if config else settings, NOW, slots, jobs, userprio
    )


def asked(slots, *jobs, config="", userprio=()):
    """The answer for the last job."""
    return why(snapshot(slots, jobs, config, userprio), jobs[-1]).answers[0]


def submitted(slots, commands, config="", count=1):
    file = submit_from_text(
        f"executable = /bin/sleep\ntransfer_executable = false\n{commands}\nqueue {count}\n"
    )
    return why_submit(snapshot(slots, (), config), file, "ada")
