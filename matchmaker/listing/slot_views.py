"""The views of condor_status, as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

from matchmaker.listing import totals
from matchmaker.listing.masks import MaskColumn, column
from matchmaker.listing.renderers import RENDERERS as AS
from matchmaker.listing.totals import Totals

AVAILABLE: Final = 'State == "Unclaimed" && Cpus > 0 && Memory > 0'
NOT_DYNAMIC: Final = "PartitionableSlot =?= true || DynamicSlot =!= true"
# What -compact selects in each mode, where that is not every slot but the dynamic ones.
COMPACT_WHERE: Final = {
    "avail": AVAILABLE,
    "claimed": '(State == "Claimed" && DynamicSlot =!= true) || NumDynamicSlots > 0',
    "gpus": "AvailableGPUs =!= undefined"
    " && (size(AvailableGPUs) > 0 || (PartitionableSlot && AssignedGPUs =!= undefined))",
}


class SlotView(NamedTuple):
    columns: Sequence[MaskColumn]
    totals: Totals | None = None
    where: str = ""
    rest: int = 0  # the width that a narrow screen is to keep for all but the names


def _number(expression: str, heading: str, missing: str = "") -> MaskColumn:
    return column(expression, heading, form=f"%{len(heading)}d", missing=missing)


def _age(expression: str, heading: str, missing: str, renderer: str = "ELAPSED_TIME") -> MaskColumn:
    return column(expression, heading, 12, None, AS[renderer], missing, truncates=True)


def _named(name: str, width: int) -> MaskColumn:
    return column(name, None, -width, "%v", grows=True)


WIDE_ACTIVITY_TIME: Final = column(
    "EnteredCurrentActivity", "ActivityTime", renderer=AS["ACTIVITY_TIME"], missing="-"
)
_NAME = column("Name", None, -34, "%s", missing="??")
_SYSTEM = [column("OpSys", None, -10, missing="??"), column("Arch", None, -8, missing="??")]
_LOAD = column("CondorLoadAvg", "LoadAv", 6, None, AS["LOAD_AVG"], "??", truncates=True)
_CODE = column("Activity", "ST", 2, renderer=AS["ACTIVITY_CODE"])
_STATE = [
    column("State", missing="??"),
    column("Activity", None, -8, None, AS["ACTIVITY_OR_OCU"], "??"),
    _LOAD,
    column("Memory", "Mem", 4, "%4d", missing="??"),
    column(
        "EnteredCurrentActivity",
        "  ActvtyTime",
        12,
        None,
        AS["ACTIVITY_TIME"],
        "-",
        prefix=False,
        truncates=True,
    ),
]
_JOBS = [("Running", "RunningJobs"), ("Idle", "  IdleJobs"), ("Held", "  HeldJobs")]
_DETECTED = [
    column("DetectedCpus", "Cpus", 4, "%4d", missing="??"),
    column("DetectedMemory", "  Memory", 10, None, AS["READABLE_MB"], "??"),
]
_UPTIME = column("DaemonStartTime", "   Uptime", 13, renderer=AS["ELAPSED_TIME"])
_CYCLE = {
    "Duration": "(Sec)",
    "CandidateSlots": "  Slots",
    "ActiveSubmitterCount": "Submitrs",
    "NumSchedulers": "Schedds",
    "NumIdleJobs": "   Jobs",
    "Matches": "Matches",
    "Rejections": "Rejections",
}

# Of several views on one command line, the real tool shows the one that comes last here.
VIEWS: Final = {
    "slots": SlotView([_NAME, *_SYSTEM, *_STATE], totals.BY_STATE, rest=61),
    "java": SlotView(
        [_NAME, column("JavaVendor", None, -10), column("JavaVersion", None, -6), *_STATE],
        totals.BY_STATE,
        rest=61,
    ),
    "offline": SlotView(
        [_NAME, column("OfflineUniverses", "Offline Universes", -42, None, AS["STRINGS_FROM_LIST"], "  ")],
        totals.BY_STATE,
    ),
    "absent": SlotView(
        [
            _NAME,
            *_SYSTEM,
            column("LastHeardFrom", "Went Absent", -11, None, AS["DATE"], "??"),
            column("ClassAdLifetime", "Will Forget", -11, None, AS["DUE_DATE"]),
        ],
        totals.BY_STATE,
    ),
    "server": SlotView(
        [
            _NAME,
            *_SYSTEM,
            _LOAD,
            *[
                column(name, None, width, f"%{width}d", missing="??")
                for name, width in [("Memory", 8), ("Disk", 9), ("Mips", 7), ("KFlops", 9)]
            ],
        ],
        totals.SERVER,
        rest=65,
    ),
    "state": SlotView(
        [
            _NAME,
            column("Cpus", "Cpu"),
            column("Memory", " Mem", 5),
            _LOAD,
            _age("KeyboardIdle", "  KbdIdle", "??", "TIME"),
            column("State", None, -7),
            _age("EnteredCurrentState", "  StateTime", "??"),
            column("Activity", "Activ"),
            _age("EnteredCurrentActivity", "  ActvtyTime", "-"),
        ],
        totals.BY_ACTIVITY,
        rest=70,
    ),
    "claimed": SlotView(
        [_NAME, *_SYSTEM, _LOAD, column("RemoteUser", None, -20), column("ClientMachine", None, -16)],
        totals.CLAIMED,
        rest=63,
    ),
    "gpus": SlotView(
        [
            column("Name"),
            _CODE,
            column("RemoteUser", "User", form="%s", missing="_"),
            _number("GPUs", "GPUs"),
            column("GPUs_GlobalMemoryMB", "GPU-Memory", renderer=AS["READABLE_MB"]),
            column(
                'GPUs_DeviceName ?: join(",", evalInEachContext(DeviceName, AvailableGPUs))'
                " ?: CUDADeviceName",
                "GPU-Name",
                form="%s",
                missing="*",
            ),
        ],
        totals.BY_ACTIVITY,
        "(PartitionableSlot && AssignedGPUs =!= undefined) ?: GPUs",
    ),
    "startd": SlotView(
        [
            column("Name"),
            column("OpSys", "Platform", renderer=AS["PLATFORM"]),
            column("CondorVersion", "Version", renderer=AS["CONDOR_VERSION"]),
            *_DETECTED,
            column("DetectedGPUs", "GPUs", 5, renderer=AS["MEMBER_COUNT"]),
            _UPTIME,
        ],
        totals.DAEMONS,
    ),
    "schedd": SlotView(
        [
            _named("Name", 15),
            _named("Machine", 12),
            *[_number(f"Total{state}Jobs", heading) for state, heading in _JOBS],
        ],
        totals.SCHEDDS,
        rest=35,
    ),
    "run": SlotView(
        [
            _named("Name", 15),
            _number("TotalJobAds", "TotalJobs"),
            _number("ShadowsRunning", "Shadows"),
            _number("TotalSchedulerJobsRunning", "ActiveDAGs"),
            _number("TotalSchedulerJobsIdle", "IdleDAGs"),
            _number("RecentJobsCompleted", "RcntDone"),
            _number("RecentJobsStarted", "RcntStart"),
        ],
        where="ShadowsRunning + TotalSchedulerJobsRunning > 0",
        rest=35,
    ),
    "submitters": SlotView(
        [
            _named("Name", 15),
            _named("Machine", 12),
            *[_number(f"{state}Jobs", heading) for state, heading in _JOBS],
        ],
        totals.SUBMITTERS,
        rest=35,
    ),
    "master": SlotView(
        [
            _named("Name", 12),
            column("CondorVersion", "Version", -14, renderer=AS["CONDOR_VERSION"]),
            *_DETECTED,
            _UPTIME,
        ]
    ),
    "negotiator": SlotView(
        [
            _named("Name", 12),
            column("LastNegotiationCycleEnd0", "LastCycleEnd", 12, renderer=AS["DATE"]),
            *[_number(f"LastNegotiationCycle{name}0", heading) for name, heading in _CYCLE.items()],
        ],
        rest=63,
    ),
    "any": SlotView(
        [
            column('MyType ?: "None"', "MyType", -18),
            column('TargetType ?: "None"', "TargetType", -18),
            column("Name", None, -41),
        ]
    ),
}

_MACHINE = [
    column("OpSys", "Platform", renderer=AS["PLATFORM"]),
    _number("NumDynamicSlots", "Slot"),
    column("SlotType", "s", renderer=AS["SLOT_COUNT_TAG"], prefix=False),
]
_SIZE = [
    _number("TotalSlotCpus", "Cpus"),
    _number("TotalSlotGpus", "Gpus"),
    column("TotalSlotMemory / 1024.0", " TotalGb", form="%8.2f"),
]
_WORK = [
    column("TotalLoadAvg * 1.0 / TotalCpus", "CpuLoad", form="%7.2f"),
    _CODE,
    column("RecentJobStarts / 20.0", "Jobs/Min", form="%8.2f", missing="_"),
]

COMPACT_VIEWS: Final = {
    "slots": SlotView(
        [
            _named("Machine", 12),
            *_MACHINE,
            *_SIZE,
            _number("Cpus", "FreCpu"),
            column("Memory / 1024.0", " FreeGb ", form="%8.2f"),
            *_WORK,
            column("max(ChildMemory) / 1024.0", "MaxSlotGb", form="%9.2f", missing="*"),
        ],
        totals.BY_STATE,
        NOT_DYNAMIC,
    ),
    "server": SlotView(
        [
            column("Machine"),
            *_MACHINE,
            *_SIZE,
            _number("Mips", " Mips  ", "-"),
            _number("KFlops", " KFlops  ", "-"),
            *_WORK,
        ],
        totals.SERVER,
        NOT_DYNAMIC,
        65,
    ),
    "state": SlotView([column("Machine"), *_MACHINE, *_SIZE, *_WORK], totals.BY_ACTIVITY, NOT_DYNAMIC, 70),
    "claimed": SlotView(
        [column("Machine"), *_MACHINE, column("ChildRemoteUser", "Users", renderer=AS["UNIQUE"])],
        totals.CLAIMED,
        rest=63,
    ),
    "gpus": SlotView(
        [
            column("Machine"),
            *_MACHINE,
            _number("GPUs", "FreGPU"),
            column("TotalSlotGPUs", "TotGPUs", 7, renderer=AS["TOTAL_GPUS"]),
            *[column("AssignedGPUs", heading) for heading in ("Capability", "GPUsMemory", "DeviceNames")],
        ],
        totals.BY_ACTIVITY,
    ),
}
