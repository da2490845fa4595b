"""`matchmaker slots`: the slots that a configuration gives a machine."""

import json
import sys
from collections.abc import Callable
from typing import Any

from classad.ad import Ad
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import InputError, printable
from classad.formats.files import read_ads, write_ads
from matchmaker.cli.inputs import CONFIG, JSON, Inputs
from matchmaker.output import units
from matchmaker.output.text import aligned
from startd.layout import PlannedSlot
from startd.resources import STANDARD
from startd.settings import DEFAULT_DISK, Settings
from startd.startd import Startd


def _amount(arguments: Arguments, option: str, read: Callable[[str], int], knob: str, inputs: Inputs) -> int:
    """From the command line, or else from a configuration that states it."""
    given = arguments.converted(option, read, "a whole number" if read is int else "a size, such as 16GB")
    if given is None and not inputs.config.is_set(knob):
        raise InputError(f"slots needs -{option}, since the configuration does not set {knob}")
    return inputs.config.view("STARTD").integer(knob) if given is None else given


def _inventories(arguments: Arguments) -> dict[str, Ad]:
    words = arguments.all("inventory")
    return {
        resource: Ad.of({name: expr for ad in read_ads(path) for name, expr in ad.spelt_items()})
        for resource, path in zip(words[::2], words[1::2], strict=True)
    }


def _row(slot: PlannedSlot, titles: list[str], host: str) -> dict[str, Any]:
    return {
        "Name": f"{slot.label}@{host}",
        "SlotType": "Partitionable" if slot.partitionable else "Static",
        "SlotTypeID": slot.type,
        **dict(zip(titles, slot.size.amounts(), strict=True)),
        "Devices": [device.id for devices in slot.devices for device in devices],
        "Broken": slot.broken,
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    titles = [title for title in rows[0] if any(row[title] not in ("", []) for row in rows)]
    cells = [
        [",".join(row[title]) if title == "Devices" else str(row[title]) for title in titles] for row in rows
    ]
    sides = "".join(">" if type(rows[0][title]) is int else "<" for title in titles)
    print(printable("\n".join(aligned([titles, *cells], sides))))


def run(arguments: Arguments) -> int:
    if arguments.words:
        raise InputError(f"unexpected {arguments.words[0]!r}; a configuration goes after -config")
    inputs, host = Inputs(arguments), arguments.get("name") or "node1.example.org"
    cpus = _amount(arguments, "cpus", int, "NUM_CPUS", inputs)
    memory = _amount(arguments, "memory", units.mebibytes, "MEMORY", inputs)
    disk = arguments.converted("disk", units.kibibytes, "a size, such as 500GB")
    settings = Settings(
        inputs.config, cpus, memory, DEFAULT_DISK if disk is None else disk, _inventories(arguments), host
    )
    titles = [*STANDARD, *(resource.name for resource in settings.resources)]
    rows = [_row(slot, titles, host) for slot in settings.layout.slots]
    if "long" in arguments:
        ads = Startd(host, settings, inputs.now).ads(inputs.now)
        sys.stdout.writelines(write_ads(ads, "json" if "json" in arguments else "old"))
    elif "json" in arguments:
        print(json.dumps({"slots": rows, "shortfall": settings.layout.shortfall}, indent=2))
    else:
        _print_table(rows)
    sys.stdout.flush()
    warn(settings.warnings)
    return DONE


COMMAND = Command(
    "matchmaker slots -cpus N -memory MIB [OPTION...]",
    "Prints the slots that a configuration gives a machine, and warns of any that do not fit.",
    (
        Option("cpus", "N", "the machine's cores; default: NUM_CPUS"),
        Option("memory", "MIB", "its memory, in MiB or as a size such as 16GB; default: MEMORY"),
        Option("disk", "KIB", f"its disk; default: {DEFAULT_DISK} KiB"),
        Option("name", "HOST", "its name"),
        Option("inventory", "RESOURCE FILE", "the saved output of a MACHINE_RESOURCE_INVENTORY_* program"),
        CONFIG,
        Option("long", help="print whole ads, as condor_status -long would"),
        Option("now", "EPOCH", "with -long: the clock; default: the present", shortest=3),
        JSON,
    ),
    "matchmaker slots -config pool.config -cpus 8 -memory 16GB",
    run,
)
