"""A captured pool's machines with nothing on them: for a replay of its past, and for more of a kind."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from classad.ad import Ad
from classad.config import Audience, Config
from classad.diagnostics import InputError, did_you_mean
from classad.values import as_str, fold
from matchmaker.pool.pool import Pool
from startd.captured import CapturedMachineReader, by_machine
from startd.names import split_name
from startd.resume import zone_of
from startd.startd import Startd


def startd_of(slot: Ad) -> str:
    return split_name(as_str(slot.get("name")))[1]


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
        pool.add_startd(
            Startd(
                name,
                settings,
                pool.loop.now,
                seed=pool.seed,
                zone=zone,
                outbox=outbox,
                shortcuts=pool.shortcuts,
            )
        )


def add_copies(pool: Pool, slots: Sequence[Ad], before: Config, original: str, names: Sequence[str]) -> None:
    own = [(split_name(as_str(slot.get("name")))[0], slot) for slot in slots if startd_of(slot) == original]
    copies = [
        slot.updated({"Name": f"{label}@{name}", "Machine": name}) for name in names for label, slot in own
    ]
    add_empty(pool, copies, before, dict.fromkeys(names, original))
