"""A capture that is fit to pass on: only what decisions read, and no names of users or hosts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Final

from attrs import evolve

from classad.ad import Ad, Attributes
from classad.config import Config, knobs, load_config
from classad.config.policy import assignment, known_keys, reached
from classad.formats.files import write_ads
from classad.syntax.nodes import Expr, map_children
from classad.values import as_str, fold
from matchmaker.capture.folder import CaptureFolder, read_capture
from matchmaker.capture.index import DUMPS, INDEX, SUBSYSTEMS, SavedConfig
from matchmaker.capture.pseudonyms import Pseudonyms
from matchmaker.capture.writing import write_private
from matchmaker.negotiator import negotiate
from matchmaker.secrets import Secrets

# Besides what the daemons act on and what expressions read: the state from which the pool is taken up again.
_STATE: Final = {
    "job": r"""acctgroup(?:user)? | committed\w*time | completiondate | currenthosts | dagmanjobid | diskusage
        | holdreasonsubcode | job(?:last)?startdate | jobruncount | lastjobstatus | (?:image|residentset)size
        | last(?:rej)?match(?:time|reason) | (?:last)?remote(?:host|wallclocktime) | memoryusage | servertime
        | num(?:job|shadow|vacates)\w* | (?:request|require)\w+ | shadowbday | totalsubmitprocs
        | vacatereason(?:sub)?code | jobmaterialize(?:date|limit|maxidle|nextprocid|paused)
        | concurrencylimitsexpr""",
    "slot": r"""acceptedwhiledraining | arch | opsys | child\w+ | clockmin | cpubusy | daemonstarttime
        | (?:detected|total|assigned|available|consumption)\w+ | drain(?:reason|ing) | dslotid | entered\w+
        | expected\w+ | gpus\w* | globaljobid | imagesize | job(?:id|start|starts|universe) | keyboardidle
        | lastdrain\w+ | lastheardfrom | memoryusage | mycurrenttime | numdynamicslotstime | remotescheddname
        | slottype\w*""",
    "daemons": r"""name | machine | scheddname | mycurrenttime | daemon(?:start|lastreconfig)time
        | lastheardfrom | lastnegotiationcycletime0 | maxjobsrunning | (?:total)?(?:idle|running|held)jobs""",
    "users": r"user | owner | enabled | maxjobsrunning | scheddname",
    "userprio": r"\w+",
}
_KIND: Final = {"jobs": "job", "history": "job", "slots": "slot"}
_MAP: Final = "classad_user_mapdata_"


@cache
def _acted_on(kind: str) -> frozenset[str]:
    if kind not in ("job", "slot"):
        return frozenset({"mytype"})
    listed = knobs.read_tables("names")[kind]
    return frozenset(
        map(fold, ["MyType", *f"{listed['modelled']} {listed['details']}".split(), *knobs.bearings(kind)])
    )


def share(source: CaptureFolder, folder: Path) -> dict[str, int]:
    """Returns how many ads or settings each new file has."""
    sharer, files = _Sharer(source), {}
    for dump, ads in sharer.dumps.items():
        write_private(folder / f"{dump}.ads", write_ads(sharer.ad(ad, _KIND.get(dump, dump)) for ad in ads))
        files[f"{dump}.ads"] = len(ads)
    rename, configs = sharer.names.text, []
    for number, (saved, config) in enumerate(sharer.configs.items(), 1):
        file, lines = f"{saved.role}-{number}.config", list(sharer.settings(config))
        write_private(folder / "config" / file, ["# SHARED $CondorVersion$\n", *lines])
        configs.append(SavedConfig(saved.role, rename(saved.name), file, map(rename, saved.hosts)))
        files[f"config/{file}"] = len(lines)
    missing = [
        evolve(each, name=rename(each.name), hosts=map(rename, each.hosts), reason="")
        for each in source.index.missing
    ]
    write_private(
        folder / INDEX, [evolve(source.index, configs=tuple(configs), missing=tuple(missing)).text()]
    )
    return files


class _Sharer:
    def __init__(self, source: CaptureFolder) -> None:
        self.dumps = {dump: source.ads(dump) for dump in DUMPS if source.file(dump)}
        if "daemons" in self.dumps:
            self.dumps["daemons"] = [ad for ad in self.dumps["daemons"] if ad.expr("mytype") != "Collector"]
        whole = source.config(load_config())
        self.configs = {
            saved: whole.view(SUBSYSTEMS[saved.role], host=saved.name) for saved in source.index.configs
        }
        every = [ad for ads in self.dumps.values() for ad in ads]
        groups = [as_str(ad.expr("acctgroup")) for ad in every]
        self.names = Pseudonyms([*groups, *whole.view("NEGOTIATOR").list("GROUP_NAMES")])
        self._secrets = Secrets()  # it knows what the pool's expressions read
        self._secrets.note_ads(every)
        self._secrets.note_config(whole)
        self._resources = {word for ad in every for word in fold(as_str(ad.expr("machineresources"))).split()}
        for ad in every:
            self.names.note_ad(ad)
        hosts = [host for saved in source.index.configs for host in (saved.name, *saved.hosts)]
        hosts += [host for gap in source.index.missing for host in gap.hosts]
        for host in [*hosts, *(gap.name for gap in source.index.missing if gap.part != "map")]:
            self.names.note_host(host)
        for config in self.configs.values():
            self._note_config(config)
        self._keeps, self._expr = cache(self._keeps_key), lru_cache(2**16, typed=True)(self._renamed)

    def _note_config(self, config: Config) -> None:
        for knob in filter(config.is_set, ("UID_DOMAIN", "FILESYSTEM_DOMAIN", "ACCOUNTING_DOMAIN")):
            self.names.note_domain(config.text(knob) or "")
        for host in config.list("FLOCK_TO"):
            self.names.note_host(host.partition(":")[0])
        for name in config.names(_MAP):
            for user in re.findall(r"(?m)^\S+\s+([\w.@-]+)\s", config.text(name) or ""):
                self.names.note_user(user)

    def _keeps_key(self, key: str, kind: str) -> bool:
        if key in _acted_on(kind) or self._secrets.is_read(key) or re.fullmatch(f"(?x){_STATE[kind]}", key):
            return True
        return kind == "slot" and key.partition("_")[0] in self._resources

    def _renamed(self, expr: Expr) -> Expr:
        return self.names.text(expr) if type(expr) is str else map_children(expr, self._expr)

    def ad(self, ad: Ad, kind: str) -> Ad:
        kept: Attributes = {
            key: self._expr(expr) for key, expr in ad.flat().items() if self._keeps(key, kind)
        }
        return Ad(kept, names=ad.names)

    def settings(self, config: Config) -> Iterator[str]:
        macros = config.macros
        keys = reached(macros, [key for key in known_keys(macros) if "local_config_" not in key])
        for key, macro in macros.table.items():
            name, value = macro.definition.name, macro.value.text
            if key in keys and macro.definition.source != "default":
                if key.endswith("_limit"):  # a limit may be a user's own
                    name = self.names.text(name[: -len("_limit")]) + name[-len("_limit") :]
                yield assignment(name, self.names.text(value) if _MAP in key else self.names.setting(value))


def gives_the_same_cycle(one: CaptureFolder, other: CaptureFolder) -> bool:
    """A policy that reads a part of a name, as `regexp("^gpu", Machine)` does, makes the two differ."""

    def fates(folder: CaptureFolder) -> Counter[object]:
        plan = negotiate(read_capture(folder.path))
        waiting = [(each.reason, each.slots.matching, len(each.jobs)) for each in plan.waiting]
        return Counter([*waiting, *("matched" for _ in plan.matches)])

    return fates(one) == fates(other)
