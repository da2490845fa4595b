"""Who is in the pool: `[[machine]]`, `[[schedd]]` and `[[user]]`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from attrs import Factory, frozen

from classad.ad import Ad
from classad.config.files import BYTE_ORDER_MARK
from classad.syntax.nodes import Record
from matchmaker.pool.scenario.stage import Cue, Stage
from matchmaker.pool.scenario.units import Kibibytes, Mebibytes
from matchmaker.pool.scenario.values import Attributes, Count, FileName, KeyProblem, Name
from startd.settings import DEFAULT_DISK

_MOST_GPUS: Final = 1_024


@frozen
class Gpu:
    """Devices that are alike. `attrs` are their properties, as condor_gpu_discovery names them."""

    count: Count = Count(1)
    attrs: Attributes = Factory(lambda: Attributes({}))


@frozen
class Inventory:
    """What a MACHINE_RESOURCE_INVENTORY_* program printed."""

    resource: Name
    file: FileName

    def read(self, stage: Stage) -> Ad:
        from classad.formats.files import parse_ads

        path = stage.file("inventory", self.file)
        text = (stage.sources.files.text(path) or "").removeprefix(BYTE_ORDER_MARK)
        return Ad.of({name: expr for ad in parse_ads(text, path) for name, expr in ad.spelt_items()})


@frozen
class Machine:
    name: Name
    cpus: Count
    memory: Mebibytes
    disk: Kibibytes = Kibibytes(DEFAULT_DISK)
    count: Count = Count(1)
    config: tuple[FileName, ...] = ()
    gpu: tuple[Gpu, ...] = ()
    inventory: tuple[Inventory, ...] = ()

    def __attrs_post_init__(self) -> None:
        if sum(gpu.count for gpu in self.gpu) > _MOST_GPUS:
            raise KeyProblem("gpu", f"a machine can have at most {_MOST_GPUS:,} GPUs")
        if self.gpu and any(saved.resource.lower() == "gpus" for saved in self.inventory):
            raise KeyProblem("gpu", "give the GPUs here or in an inventory, not in both")

    def inventories(self, stage: Stage) -> dict[str, Ad]:
        found: dict[str, Ad] = {saved.resource: saved.read(stage) for saved in self.inventory}
        return found | {"GPUs": _discovered(self.gpu)} if self.gpu else found

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        config, inventories = stage.config(self.config), self.inventories(stage)
        for name in stage.machine_names(self.name, self.count):
            stage.pool.add_machine(name, self.cpus, self.memory, self.disk, config, inventories)
        return ()


def _discovered(gpus: Iterable[Gpu]) -> Ad:
    """As `condor_gpu_discovery -properties` would print these."""
    devices = {
        f"GPU-{n:08x}": own for n, own in enumerate(g.attrs.exprs for g in gpus for _ in range(g.count))
    }
    records = {id.replace("-", "_"): Record(("id", *own), (id, *own.values())) for id, own in devices.items()}
    return Ad.of({"DetectedGPUs": ", ".join(devices), **records})


@frozen
class Schedd:
    name: Name
    config: tuple[FileName, ...] = ()

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        stage.pool.add_schedd(self.name, stage.config(self.config))
        return ()


@frozen
class User:
    name: Name
    factor: float | None = None
    priority: float | None = None

    def __attrs_post_init__(self) -> None:
        for key, value, least in (("factor", self.factor, 1), ("priority", self.priority, 0.5)):
            if value is not None and value < least:
                raise KeyProblem(key, f"HTCondor allows no {key} below {least}")

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        stage.pool.set_user(self.name, self.factor, self.priority)
        return ()
