"""A captured pool's machines with nothing on them: for a replay of its past, and for more of a kind."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from classad.ad import Ad
from classad.config import Audience, Config
from classad.diagnostics import InputError, did_you_mean
from classad.syntax.nodes import Record
from classad.values import as_str, fold
from matchmaker.pool.pool import Pool
from startd.captured import CapturedMachineReader
from startd.dumped import by_machine, number
from startd.names import split_name
from startd.resume import keep_beat, zone_of
from startd.settings import DEFAULT_DISK
from startd.startd import Startd

_LAYOUT: Final = re.compile(
    r"(?i)num_(?:cpus|slots\w*)|(?:reserved_)?(?:memory|disk)|machine_resource_\w+|slot_type_\d+(?:_partitionable)?"
)
_SIZE_KNOBS: Final = {"cpus": "NUM_CPUS", "memory": "MEMORY"}
_OF_THE_PLATFORM: Final = frozenset(
    {
        "arch",
        "opsys",
        "opsysandver",
        "opsysname",
        "opsysmajorver",
        "filesystemdomain",
        "hasfiletransferpluginmethods",
    }
)
# What tells of one slot's kind, share or claim, and so of no new one's.
_OF_A_SLOT: Final = re.compile(
    r"partitionable|dynamic|pslot|child|num(?:dyn|pids)|remote|assigned|available|consumption|total|drain|job|account|slot"
)


def startd_of(slot: Ad) -> str:
    return split_name(as_str(slot.expr("name")))[1]


def machines_named(pattern: str, slots: Iterable[Ad]) -> list[str]:
    """`pattern` is a machine's name, with or without its domain, and may have * and ?."""
    names = sorted(set(map(startd_of, slots)))
    audience = Audience.of(hosts=[pattern])
    if found := [name for name in names if audience.includes("STARTD", name)]:
        return found
    hint = did_you_mean(pattern, [*names, *(fold(name).partition(".")[0] for name in names)])
    raise InputError(f"the capture has no machine named {pattern}{hint}")


def add_empty(pool: Pool, slots: Sequence[Ad], before: Config, like: Mapping[str, str] | None = None) -> None:
    """`before` is what these slots ran under. `like` has, for a new machine, the one whose files it reads."""
    found = by_machine(slot for slot in slots if "name" in slot)
    for name, settings in CapturedMachineReader(pool.config, before, like=like).settings(found).items():
        zone, outbox = zone_of(found[name][0].ad), pool.wiring.from_startds
        startd = Startd(
            name, settings, pool.loop.now, seed=pool.seed, zone=zone, outbox=outbox, shortcuts=pool.shortcuts
        )
        keep_beat(startd, found[name][0].ad)
        pool.add_startd(startd)


def add_copies(pool: Pool, slots: Sequence[Ad], before: Config, original: str, names: Sequence[str]) -> None:
    own = [(split_name(as_str(slot.expr("name")))[0], slot) for slot in slots if startd_of(slot) == original]
    copies = [
        slot.updated({"Name": f"{label}@{name}", "Machine": name}) for name in names for label, slot in own
    ]
    add_empty(pool, copies, before, dict.fromkeys(names, original))


def is_of_the_layout(knob: str) -> bool:
    """Whether a setting decides how large a machine is or how it is divided, which its ads have settled."""
    return bool(_LAYOUT.fullmatch(knob))


def add_as_configured(pool: Pool, slots: Sequence[Ad], before: Config) -> None:
    """The same hardware, divided as the pool's configuration says. What else the ads tell is added."""
    for name, (first, *_) in by_machine(slot for slot in slots if "name" in slot).items():
        ad, view = first.ad, before.view("STARTD", host=name)
        cpus, memory = (_hardware(ad, view, resource, knob) for resource, knob in _SIZE_KNOBS.items())
        pool.add_machine(
            name, cpus, memory, number(ad, "totaldisk", DEFAULT_DISK), inventories=_inventories(ad)
        )
        startd = pool.wiring.machines[name].daemon
        own = {key for slot in startd.ads(pool.loop.now) for key in slot.flat()} - _OF_THE_PLATFORM
        if not startd.settings.config.is_set("START"):
            own.discard("start")
        literal = {key: expr for key, expr in ad.flat().items() if key not in own and key.isidentifier()}
        pool.set_attributes(
            name, {ad.spelling(key): expr for key, expr in literal.items() if not _OF_A_SLOT.match(key)}
        )


def _hardware(ad: Ad, config: Config, resource: str, knob: str) -> int:
    """Where no known setting made the difference, the total is all that there is."""
    is_set = config.is_set(knob) or config.is_set(f"RESERVED_{knob}")
    return max(
        1,
        (is_set and number(ad, f"detected{resource}"))
        or number(ad, f"total{resource}")
        or number(ad, resource),
    )


def _inventories(ad: Ad) -> dict[str, Ad]:
    found = {}
    for name in as_str(ad.expr("machineresources")).split():
        if type(ids := ad.expr(f"detected{fold(name)}")) is str or fold(name) not in (
            "cpus",
            "memory",
            "disk",
            "swap",
        ):
            prefix = f"{fold(name)}_"
            devices = {
                ad.spelling(key)[len(prefix) :]: expr
                for key, expr in ad.flat().items()
                if key.startswith(prefix) and type(expr) is Record
            }
            found[name] = Ad.of({f"Detected{name}": ids or number(ad, f"total{fold(name)}"), **devices})
    return found
