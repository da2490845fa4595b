import json
from pathlib import Path

import pytest

from classad.config import load_config
from classad.diagnostics import InputError
from classad.formats.files import read_ads
from startd.settings import Settings

CASES = Path(__file__).parents[1] / "recorded" / "field-cases"
DEFAULTS = load_config([])


def layout(text, cpus=8, memory=16384):
    return Settings(DEFAULTS.with_text(text, "pool.config"), cpus, memory, 1_000_000).layout


def two(slot_type):
    return f"NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = {slot_type}\n"


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("", [(8, 16384, 1_000_000)]),
        ("SLOT_TYPE_0_PARTITIONABLE = false\nNUM_CPUS = 2", [(1, 8192, 500_000)] * 2),
        ("NUM_CPUS = $(DETECTED_CPUS) * 2\nRESERVED_MEMORY = 384", [(16, 16000, 1_000_000)]),
        (two("c=1 r=2GB d=1/4"), [(1, 2048, 250_000)] * 2),
        (two("25%, cpus=3, swap=10%"), [(3, 4096, 250_000)] * 2),
        (two("1%"), [(1, 163, 10_000)] * 2),
        (two("mem=1/4"), [(4, 4096, 500_000)] * 2),
        (two("auto") + "MACHINE_RESOURCE_Seats = 1 + 2", [(4, 8192, 500_000, 2), (4, 8192, 500_000, 1)]),
        ("MACHINE_RESOURCE_GPUs = a, b, c\nOFFLINE_MACHINE_RESOURCE_GPUs = b", [(8, 16384, 1_000_000, 2)]),
        ("MACHINE_RESOURCE_GPUs = 0 1 2", [(8, 16384, 1_000_000, 3)]),
    ],
)
def test_sizes(text, sizes):
    found = layout(text)
    assert [slot.size.amounts() for slot in found.slots] == sizes
    assert not found.warnings


def test_the_first_slot_of_a_type_that_does_not_fit_is_made_broken():
    found = layout(two("cpus=3") + "NUM_SLOTS_TYPE_2 = 2\nSLOT_TYPE_2 = cpus=4")
    assert [slot.broken for slot in found.slots] == ["", "", "Not enough Cpus"]
    assert found.shortfall == {"Cpus": 6}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (two("cpus=lots"), ":2:15: .*'lots' is not an amount"),
        (two("4"), "needs a resource"),
        (two("150%"), "more than the whole"),
        (two("cpus=1/0"), "divides by zero"),
        (two("cpus=1, memroy=5"), "did you mean Memory"),
        ("NUM_SLOTS = 1000000", ":1:1: .*1 to 10,000 slots"),
        ("MACHINE_RESOURCE_INVENTORY_GPUs = /bin/discover", ":1:1: .*no program is run"),
        ("START = (", ":1:"),
    ],
)
def test_bad_configuration(text, message):
    with pytest.raises(InputError, match=message):
        layout(text)


@pytest.mark.parametrize(
    ("config", "dump", "short"), [("pool", "slots", {"Memory": 904}), ("fixed", "fixed-slots", {})]
)
def test_the_command_gives_the_recorded_slots_and_the_shortfall(matchmaker, config, dump, short):
    case = CASES / "slot-layout-too-big"
    outcome = matchmaker(
        "slots", "-config", case / f"{config}.config", "-cpus", 8, "-memory", "16GB", "-json"
    )
    found, names = json.loads(outcome.out), ("Name", "SlotType", "Cpus", "Memory")
    assert [[row[name] for name in names] for row in found["slots"]] == [
        [ad.get(name.lower()) for name in names] for ad in read_ads(case / f"{dump}.ads")
    ]
    assert found["shortfall"] == short
    assert ("short by 904 MB" in outcome.err) == bool(short)


def test_gpus_from_a_saved_inventory_are_as_recorded(matchmaker, tmp_path):
    case = CASES / "gpu-conflict"
    outcome = matchmaker(
        "slots", "-config", case / "pool.config", "-inventory", "GPUs", case / "gpus.txt", "-long"
    )
    (tmp_path / "ours").write_text(outcome.out, encoding="utf-8")
    (ours,), (theirs,) = read_ads(tmp_path / "ours"), read_ads(case / "slots.ads")
    for key in [key for key in theirs.flat() if "gpu" in key] + ["withinresourcelimits"]:
        assert ours.expr(key) == theirs.expr(key), key


def test_the_command_prints_a_table_and_needs_a_size(matchmaker):
    assert matchmaker("slots", "-cpus", 2, "-memory", 99).out.split()[-5:] == [
        "Partitionable",
        "0",
        "2",
        "99",
        "100000000",
    ]
    assert "needs -memory" in matchmaker("slots", "-cpus", 2).err
    assert matchmaker("slots", "-cpus", 0, "-memory", 1).status == 2
