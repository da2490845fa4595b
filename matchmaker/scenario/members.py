"""Who is in the pool: `[[machine]]`, `[[schedd]]` and `[[user]]`."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Final

from attrs import Factory, frozen

from classad.ad import Ad, as_expr
from classad.config.files import BYTE_ORDER_MARK
from classad.evaluate import Env, evaluate
from classad.references import reads
from classad.syntax.nodes import Record
from matchmaker.output.units import Kibibytes, Mebibytes, Seconds
from matchmaker.scenario.draws import Distribution
from matchmaker.scenario.stage import Cue, Stage
from matchmaker.scenario.values import INNER_QUOTES, Attributes, Count, FileName, KeyProblem, Name
from startd.settings import DEFAULT_DISK, machine_view

_MOST_GPUS: Final = 1_024


@frozen
class Gpu:
    """Devices that are alike. `attrs` are their properties, as condor_gpu_discovery names them."""

    count: Count = Count(1)
    attrs: Attributes = Factory(lambda: Attributes({}))

    def __attrs_post_init__(self) -> None:
        own = {name.lower() for name in self.attrs.exprs}
        for name, expr in self.attrs.exprs.items():
            if not own.issuperset(reads(expr).bare):
                raise KeyProblem("attrs", f"{name} names a property that this GPU lacks; {INNER_QUOTES}")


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
class MachineSection:
    name: Name
    cpus: Count
    memory: Mebibytes
    disk: Kibibytes = Kibibytes(DEFAULT_DISK)
    count: Count = Count(1)
    config: tuple[FileName, ...] = ()
    gpu: tuple[Gpu, ...] = ()
    inventory: tuple[Inventory, ...] = ()
    at: Seconds = Seconds(0)  # when the first joins
    every: Distribution | None = None  # from one machine's joining to the next one's
    lifetime: Distribution | None = None
    away: Distribution | None = None  # until one that has left is back
    attrs: Attributes | None = None  # evaluated as each joins

    def __attrs_post_init__(self) -> None:
        if self.away and not self.lifetime:
            raise KeyProblem("away", "away needs a lifetime, after which the machine leaves")
        if sum(gpu.count for gpu in self.gpu) > _MOST_GPUS:
            raise KeyProblem("gpu", f"a machine can have at most {_MOST_GPUS:,} GPUs")
        if self.gpu and any(saved.resource.lower() == "gpus" for saved in self.inventory):
            raise KeyProblem("gpu", "give the GPUs here or in an inventory, not in both")

    def inventories(self, stage: Stage) -> dict[str, Ad]:
        found: dict[str, Ad] = {saved.resource: saved.read(stage) for saved in self.inventory}
        return found | {"GPUs": _discovered(self.gpu)} if self.gpu else found

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        config, inventories = stage.config(self.config), self.inventories(stage)

        def join(name: str, lifetime: int | None) -> None:
            pool, present = stage.pool, stage.configs.at(stage.pool.elapsed, self.config)
            pool.add_machine(name, self.cpus, self.memory, self.disk, present, inventories)
            if self.attrs:
                known = Ad.of({"Lifetime": lifetime} if lifetime else {})
                env, exprs = Env(pool.loop.now, f"{stage.seed}/{name}/{pool.elapsed}"), self.attrs.exprs
                pool.set_attributes(
                    name, {key: as_expr(evaluate(exprs[key], known, None, env)) for key in exprs}
                )
            for again in list(stage.on_joining.get(name, {}).values()):
                again()

        later = [stage.configs.at(change.at, self.config) for change in stage.configs.reconfigs]
        t, random, stays = float(self.at), stage.random(f"machine/{self.name}"), []
        for name in stage.machine_names(self.name, self.count):
            stage.machine_files[name] = self.config
            for each in (config, *later):
                machine_view(each, name, self.cpus, self.memory)  # a worker is given only what has been read
            cues = self._stays(stage, name, round(t), join)
            if not round(t):
                next(cues)[1]()  # now, so that later sections find the machine
            if round(t) or self.lifetime:
                stays.append(cues)
            t += self.every.at(random.random()) if self.every else 0
        return heapq.merge(*stays, key=itemgetter(0))

    def _stays(
        self, stage: Stage, name: str, t: int, join: Callable[[str, int | None], None]
    ) -> Iterator[Cue]:
        """One machine's comings and goings."""
        if not self.lifetime:
            yield t, partial(join, name, None)
            return
        random = stage.random(f"stays/{name}")
        while True:
            lifetime = max(1, round(self.lifetime.at(random.random())))
            yield t, partial(join, name, lifetime)
            yield t + lifetime, partial(_leave, stage, name)
            if not self.away:
                return
            t += lifetime + round(self.away.at(random.random()))


def _leave(stage: Stage, name: str) -> None:
    if name in stage.pool.wiring.machines:  # an event may have shut it down already
        stage.pool.remove_machine(name)


def _discovered(gpus: Iterable[Gpu]) -> Ad:
    """As `condor_gpu_discovery -properties` would print these."""
    devices = {
        f"GPU-{n:08x}": own for n, own in enumerate(g.attrs.exprs for g in gpus for _ in range(g.count))
    }
    records = {id.replace("-", "_"): Record(("id", *own), (id, *own.values())) for id, own in devices.items()}
    return Ad.of({"DetectedGPUs": ", ".join(devices), **records})


@frozen
class ScheddSection:
    name: Name
    config: tuple[FileName, ...] = ()

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        stage.pool.add_schedd(self.name, stage.config(self.config))
        stage.schedd_files[self.name] = self.config
        return ()


@frozen
class User:
    name: Name
    factor: float | None = None
    priority: float | None = None
    max_jobs_running: int | None = None

    def __attrs_post_init__(self) -> None:
        for key, value, least in (("factor", self.factor, 1), ("priority", self.priority, 0.5)):
            if value is not None and value < least:
                raise KeyProblem(key, f"HTCondor allows no {key} below {least}")

    def prepare(self, stage: Stage) -> Iterable[Cue]:
        stage.pool.set_user(self.name, self.factor, self.priority)
        for name in stage.pool.wiring.schedds if self.max_jobs_running is not None else ():
            with stage.pool.schedd(name) as schedd:
                schedd.edit_user(self.name, self.max_jobs_running)
        return ()
