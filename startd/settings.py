"""What a configuration means for one size of machine. Machines that are alike share it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Final

from classad.ad import Ad, spellings
from classad.config.knobs import defaults
from classad.diagnostics import Diagnostic, InputError
from classad.memo import Getter
from classad.syntax import nodes
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.values import fold
from startd import names
from startd.layout import PlannedSlot, lay_out
from startd.resources import STANDARD, Size, published_devices, read_resources
from startd.sizing import Sizing
from startd.slot_config import SlotConfig
from startd.statistics import PROBES

if TYPE_CHECKING:
    from classad.config import Config

DEFAULT_DISK: Final = 100_000_000

# Each knob becomes an attribute of the ad in which the startd judges, with this value if it is not set.
POLICY: Final[dict[str, Expr | None]] = {
    "Start": True,
    "SUSPEND": False,
    "CONTINUE": True,
    "PREEMPT": False,
    "KILL": False,
    "WANT_SUSPEND": False,
    "WANT_VACATE": True,
    "WANT_HOLD": False,
    "WANT_HOLD_REASON": None,
    "WANT_HOLD_SUBCODE": None,
    "CLAIM_WORKLIFE": None,
    "MaxJobRetirementTime": 0,
    "MachineMaxVacateTime": 600,
    "Rank": None,
    "IS_OWNER": False,
    "CpuBusy": False,
    **{
        f"{knob}_VANILLA": None
        for knob in ("SUSPEND", "CONTINUE", "PREEMPT", "KILL", "WANT_SUSPEND", "WANT_VACATE")
    },
}
_PUBLISHED_POLICY: Final = frozenset(
    {"start", "maxjobretirementtime", "machinemaxvacatetime", "rank", "cpubusy"}
)
VERSION_ATTRIBUTES: Final = {
    "CondorVersion": "$CondorVersion: 25.7.2 2026-03-16 $",
    "CondorPlatform": "$CondorPlatform: X86_64-AlmaLinux_9.7 $",
}
_PLATFORM: Final[dict[str, Expr]] = {
    "MyType": "Machine",
    "TargetType": "Job",
    **VERSION_ATTRIBUTES,
    "HasCommonFilesTransfer": 2,
    "HasFileTransfer": True,
    "HasFileTransferPluginMethods": "data,dav,davs,file,ftp,http,https",
    "HasIOProxy": True,
    "HasJobDeferral": True,
    "HasJobNetworking": True,
    "HasJobTransferPlugins": True,
    "HasPerFileEncryption": True,
    "HasReconnect": True,
    "HasSelfCheckpointTransfers": True,
    "HasTransferInputRemaps": True,
    "HasVM": False,
    "Microarch": "x86_64-v3",
    **dict.fromkeys(("has_avx", "has_avx2", "has_sse4_1", "has_sse4_2", "has_ssse3"), True),
    "TimeToLive": 2**31 - 1,
    "VirtualMemory": 0,
}
# HTCondor's packages bring Apptainer, which runs every kind of image. Docker and Java they do not bring.
_CONTAINERS: Final = ("HasContainer", "HasSingularity", "HasDockerURL", "HasSIF", "HasSandboxImage")
_BENCHMARKS: Final = {"Mips": 27_000, "KFlops": 1_600_000}  # about the median of a sample of the OSPool
_FROM_KNOBS: Final = {
    "Arch": ("ARCH", "X86_64"),
    "OpSys": ("OPSYS", "LINUX"),
    "OpSysName": ("OPSYSNAME", ""),
    "OpSysAndVer": ("OPSYSANDVER", ""),
    "UidDomain": ("UID_DOMAIN", "example.org"),
    "FileSystemDomain": ("FILESYSTEM_DOMAIN", "example.org"),
}


class Settings:
    """NUM_CPUS, MEMORY and DISK, where a file sets them, win over the hardware, as on a real machine."""

    captured: Callable[[str], Mapping[str, Getter]] | None = (
        None  # by slot type: a real slot's own attributes
    )
    reread: Callable[[Config], Settings] | None = None  # a real machine's, under another configuration

    def __init__(
        self,
        config: Config,
        cpus: int,
        memory: int,
        disk: int = DEFAULT_DISK,
        inventories: Mapping[str, Ad] | None = None,
        host: str | None = None,
    ) -> None:
        self.config = config = machine_view(config, host or "", cpus, memory)
        self.detected, self.inventories = Size(cpus, memory, disk), inventories
        self.resources = read_resources(config, inventories or {})
        self.device_names = published_devices(self.resources)  # captured machines share one table
        self.size = Size(
            _amount(config, "NUM_CPUS", cpus),
            _amount(config, "MEMORY", memory) - config.integer("RESERVED_MEMORY"),
            _amount(config, "DISK", disk) - 1024 * config.integer("RESERVED_DISK"),
            tuple(resource.count for resource in self.resources),
        )
        if min(self.size[:3]) < 1:
            raise InputError("a machine needs at least one core, and some memory and disk")
        self.slot_attrs = _cross_slot_attributes(config)
        self.evaluate_slot_attrs = config.boolean("STARTD_EVAL_SLOT_ATTRS")
        self.publish_undefined = config.boolean("STARTD_EVAL_SLOT_ATTRS_DEBUG")
        self.job_attrs = _names(config, "STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS", "SYSTEM_STARTD_JOB_ATTRS")
        self.child_attrs = _names(config, "STARTD_PARTITIONABLE_SLOT_ATTRS")
        self.rolls_up = config.boolean("ADVERTISE_PSLOT_ROLLUP_INFORMATION")
        self.latches = _names(config, "STARTD_LATCH_EXPRS")
        self.polling_interval = max(1, config.integer("POLLING_INTERVAL"))
        self.update_interval = max(1, config.integer("UPDATE_INTERVAL"))
        self.update_offset = config.integer("UPDATE_OFFSET") % self.update_interval
        self.keyboard_slots, self.console_slots = (
            config.integer(knob) if config.is_set(knob) else math.inf
            for knob in ("SLOTS_CONNECTED_TO_KEYBOARD", "SLOTS_CONNECTED_TO_CONSOLE")
        )  # where no file says, an owner who is said to type is taken to be noticed
        listed = _names(config, "STATISTICS_TO_PUBLISH_LIST")
        self.probes = [
            name
            for name in PROBES
            if any(fold(form.format(name)) in listed for form in ("{}", "{}Count", "Recent{}Count"))
        ]
        self.idle_at_start = config.integer("DISCONNECTED_KEYBOARD_IDLE_BOOST")
        self.first_report = config.integer("STARTER_INITIAL_UPDATE_INTERVAL")
        self.limits_memory = _limits_memory(config)
        self.noclaim_shutdown = config.integer("STARTD_NOCLAIM_SHUTDOWN")
        shutdown = {knob: config.expr(knob) for knob in ("DAEMON_SHUTDOWN_FAST", "DAEMON_SHUTDOWN")}
        self.daemon_shutdown = {knob: expr for knob, expr in shutdown.items() if expr}
        self.leftovers = config.boolean("CLAIM_PARTITIONABLE_LEFTOVERS")
        self.draining_start = config.expr("DEFAULT_DRAINING_START_EXPR")
        self.sizing = Sizing(config, [resource.name for resource in self.resources])
        self.layout = lay_out(config, self.size, self.resources)
        self.warnings: list[Diagnostic] = [*self.layout.warnings, *_unpublished(config, self.probes)]
        self.cross_names = names.cross_name_pattern(
            [slot.label for slot in self.layout.slots], self.slot_attrs
        )
        slot_configs: dict[tuple[int, str], SlotConfig] = {}
        self.slot_configs: list[SlotConfig] = []
        for slot in self.layout.slots:
            alike = (slot.type, slot.label if slot.broken or config.names(f"{slot.label}_") else "")
            slot_configs[alike] = slot_configs.get(alike) or self._slot_config(slot)
            self.slot_configs.append(slot_configs[alike])

    def has_the_slots_of(self, other: Settings) -> bool:
        """A startd can take on other settings only if it would divide its machine the same way."""
        shape = attrgetter("label", "size", "partitionable", "devices")
        return list(map(shape, self.layout.slots)) == list(map(shape, other.layout.slots))

    def _of_type(self, slot: PlannedSlot, knob: str) -> Expr | None:
        """A knob that `SLOT_TYPE_N_` in front can override."""
        expr = self.config.expr(f"SLOT_TYPE_{slot.type}_{knob}")
        return self.config.expr(knob) if expr is None else expr

    def _slot_config(self, slot: PlannedSlot) -> SlotConfig:
        policy = {}
        for knob, default in POLICY.items():
            if (expr := self._of_type(slot, knob)) is not None or default is not None:
                policy[knob] = default if expr is None else expr
        if (owner := self.config.expr("IsOwner")) is not None:
            policy["IS_OWNER"] = owner
        if not self.config.is_set("CpuBusy") and (busy := self.config.expr("CPU_BUSY")) is not None:
            policy["CpuBusy"] = busy
        extra = self._startd_attrs(slot)
        consumes = slot.partitionable and self.config.boolean(
            f"SLOT_TYPE_{slot.type}_CONSUMPTION_POLICY", self.config.boolean("CONSUMPTION_POLICY")
        )
        ad = Ad.of(policy).updated(self._machine_attrs()).updated(extra).updated(self._limits(slot, consumes))  # type: ignore[arg-type]
        private = frozenset(map(fold, policy)) - _PUBLISHED_POLICY - set(map(fold, extra))
        return SlotConfig(self, ad, private, "Partitionable" if slot.partitionable else "Static", consumes)

    def _machine_attrs(self) -> dict[str, Expr]:
        attrs = dict(_PLATFORM)
        if self.config.text("SINGULARITY"):
            attrs |= dict.fromkeys(_CONTAINERS, True)
        benchmarks = _names(self.config, "BENCHMARKS_JOBLIST")
        attrs |= {name: result for name, result in _BENCHMARKS.items() if fold(name) in benchmarks}
        for name, (knob, default) in _FROM_KNOBS.items():
            if text := self.config.text(knob) or default:
                attrs[name] = text
        if version := self.config.integer("OPSYSMAJORVER"):
            attrs["OpSysMajorVer"] = version
        for name, detected, total in zip(STANDARD, self.detected[:3], self.size[:3], strict=True):
            attrs |= {f"Detected{name}": detected, f"Total{name}": total}
        attrs["TotalCpus"] = float(self.size.cpus)
        attrs["MachineResources"] = " ".join([*STANDARD, "Swap", *(each.name for each in self.resources)])
        for resource in self.resources:
            attrs |= {f"Detected{resource.name}": resource.count, f"Total{resource.name}": resource.count}
            attrs |= dict(resource.inventory.spelt_items()) if resource.inventory else {}
        return attrs

    def _startd_attrs(self, slot: PlannedSlot) -> dict[str, Expr]:
        of_type = f"SLOT_TYPE_{slot.type}_STARTD_ATTRS"
        lists = (
            of_type if self.config.is_set(of_type) else "STARTD_ATTRS",
            "SYSTEM_STARTD_ATTRS",
            f"{slot.label}_STARTD_ATTRS",
        )
        # Every slot starts from the daemon's own ad (timelines/startd-attrs-old-names).
        plain = _names(self.config, "STARTD_ATTRS", "STARTD_EXPRS").values()
        attrs = {name: expr for name in plain if (expr := self.config.expr(name)) is not None}
        for name in _names(self.config, *lists, "STARTD_LATCH_EXPRS").values():
            expr = self.config.expr(f"{slot.label}_{name}")
            if expr is not None or (expr := self._of_type(slot, name)) is not None:
                attrs[name] = expr
        return attrs

    def _limits(self, slot: PlannedSlot, consumes: bool) -> dict[str, Expr]:
        weights = [self._of_type(slot, knob) for knob in ("SLOT_WEIGHT", "SlotWeight")]
        custom = [resource.name for resource in self.resources]
        attrs: dict[str, Expr] = {
            "SlotTypeID": slot.type,
            "SlotWeight": next((weight for weight in weights if weight is not None), nodes.Reference("Cpus")),
            "Requirements": slot.broken or parse("Start && (WithinResourceLimits)"),
        }
        if consumes:
            tests = []
            for name in (*STANDARD, *custom):
                expr = self._of_type(slot, f"CONSUMPTION_{name}")
                asked = parse(f"ifthenelse(target.Request{name} =?= undefined, 0, target.Request{name})")
                attrs[f"Consumption{name}"] = asked if expr is None else expr
                tests.append(f"MY.Consumption{name} <= MY.{name}")
        else:
            tests = [f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}" for name in STANDARD]
            tests += [
                f"(TARGET.Request{name} =?= undefined || MY.{name} >= TARGET.Request{name})"
                for name in custom
            ]
        within = self._of_type(slot, "WithinResourceLimits")
        attrs["WithinResourceLimits"] = parse(f"({' && '.join(tests)})") if within is None else within
        if slot.broken:
            attrs["SlotBrokenReason"] = slot.broken
        return attrs


def machine_view(config: Config, name: str, cpus: int, memory: int) -> Config:
    """As that machine's startd reads it. Machines that get the same object can share their Settings."""
    facts = dict.fromkeys(("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_PHYSICAL_CPUS"), str(cpus))
    facts |= dict.fromkeys(("DETECTED_MEMORY", "MEMORY"), str(memory))
    return config.view("STARTD", host=name, facts=facts)


def _limits_memory(config: Config) -> bool:
    """The starter needs a cgroup, and sets no limit for a word that it does not know, such as `soft`."""
    policy = config.list("CGROUP_MEMORY_LIMIT_POLICY") or [defaults()["cgroup_memory_limit_policy"]]
    is_custom = policy == ["custom"] and bool(config.text("CGROUP_HARD_MEMORY_LIMIT_EXPR"))
    return bool(config.text("BASE_CGROUP")) and (policy == ["hard"] or is_custom)


def _amount(config: Config, knob: str, detected: int) -> int:
    return (config.integer(knob) if config.is_set(knob) else 0) or detected


def _unpublished(config: Config, probes: list[str]) -> Iterator[Diagnostic]:
    for name in PROBES:
        if name not in probes and re.search(
            rf"(?i)\b(recent)?{name}(count|avg|min|max)\b", config.text("START") or ""
        ):
            message = f"START reads the {name} statistics, which are undefined unless they are asked for"
            fix = f"add {name} to STATISTICS_TO_PUBLISH_LIST"
            yield Diagnostic(message, config.location("START"), "warning", "not-set", fix)


def _names(config: Config, *knobs: str) -> dict[str, str]:
    return spellings(*[name for knob in knobs for name in config.list(knob)])


def _cross_slot_attributes(config: Config) -> dict[str, str]:
    for knob in names.CROSS_SLOT_KNOBS:
        for name in config.list(knob):
            place = config.locate(knob, (config.text(knob) or "").find(name), len(name))
            names.require_identifier(name, f"in {knob},", place)
    return _names(config, *names.CROSS_SLOT_KNOBS)
