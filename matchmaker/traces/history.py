"""Finished jobs' ads: `condor_history -long`, `-json` or `-xml`, or a schedd's history file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.formats.old import write_old
from classad.values import NUMBER_TYPES, as_float, as_str
from classad.vocabulary import COMPLETED, ON_NO_SLOT, REMOVED, STATUS_NAMES, UNIVERSE_NAMES
from matchmaker.traces.jobs import LARGEST, ImportCounts, TraceJob

# What a run leaves in an ad, and what is private to the job or has a column of its own.
_NOT_REPLAYED: Final = re.compile(
    r"""(?x) cumulative | committed | match_ | machineattr | activation | autocluster | shadow | startd
    | last(?:hold|job|match|public|rej|release|remote|susp|vacate|ckpt|checkpoint|shadow|execute|max)
    | num(?:ckpts|holds|job|restarts|shadow|system|vacates|input|output) | total(?:submit|susp)
    | remote(?:sys|user|wall|host|slot|pool) | exit(?:by|code|signal|status|reason) | orig(?:maxhosts|iwd)
    | (?:hold|remove|release|vacate)reason | (?:recent)?(?:block(?:read|write)|stats(?:life|tick|last))
    | job(?:current|finished|start|last|runcount|status|disconnected|submitfile|materialize) | recentwindow
    | transfer(?:in$|input$|out|err|.*(?:stats|started|finished|queued|counts)$|ring) | firstjob | initialwait
    | (?:memory|disk|cpus|gpus|gpusmemory|gpusaverage)usage | residentset | proportionalset | scratchdir
    | .*(?:provisioned|_raw)$ | assigned | executedir | terminationpending | completiondate | enteredcurrent
    | (?:clusterid|procid|globaljobid|qdate|servertime|currenthosts|owner|user|osuser|leavejobinqueue)$
    | (?:toe|iowait|bytessent|bytesrecvd|dagmanjobid|dagnodename)$ | dagparent
    | (?:env|environment|args|arguments|in|out|err|userlog|notifyuser|capability|transferkey)$
    | .*(?:claimid|token|secret|password) | x509"""
)
_ON_NO_SLOT: Final = {universe: UNIVERSE_NAMES[universe] for universe in ON_NO_SLOT}
_STATUS: Final = {status: STATUS_NAMES[status] for status in (REMOVED, COMPLETED)}
_ENV: Final = Env()


def read_history(ads: Iterable[Ad], account: ImportCounts) -> Iterator[TraceJob]:
    texts: dict[tuple[object, ...], str] = {}
    for ad in ads:
        if "clusterid" not in ad:
            account.skipped["an ad that is no job's"] += 1
            continue
        if len(texts) > 10_000:
            texts.clear()
        flat = ad.flat()
        keys = _replayed(tuple(flat))
        values = tuple(map(flat.__getitem__, keys))
        shape = (keys, values, tuple(map(type, values)))
        if shape not in texts:
            texts[shape] = write_old(Ad(dict(zip(keys, values, strict=True)), names=ad.names))
        yield _job(ad, texts[shape])


@lru_cache(maxsize=1024)
def _replayed(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in keys if not _NOT_REPLAYED.match(key))


def _job(ad: Ad, attributes: str) -> TraceJob:
    def number(key: str) -> int | None:
        value = attribute(ad, key, None, _ENV)
        return (
            round(as_float(value)) if type(value) in NUMBER_TYPES and abs(as_float(value)) < LARGEST else None
        )

    def text(key: str) -> str:
        return as_str(attribute(ad, key, None, _ENV))

    status = _STATUS.get(number("jobstatus") or 0, "unfinished")
    started = number("jobcurrentstartdate") or number("jobstartdate") or None
    ended = runtime = None
    if status != "unfinished":
        ended = number("completiondate") or number("enteredcurrentstatus")
        # CommittedTime spans the runs that a checkpoint saved; a removed job has none.
        if committed := number("committedtime"):
            runtime = committed - (number("committedsuspensiontime") or 0)
        elif started and ended:
            runtime = number("lastremotewallclocktime") or ended - started
    universe = _ON_NO_SLOT.get(number("jobuniverse") or 0)
    return TraceJob(
        id=f"{number('clusterid') or 0}.{number('procid') or 0}",
        owner=text("owner") or text("user").partition("@")[0],
        accounting_group=text("acctgroup") or text("accountinggroup").rpartition(".")[0],
        submitted=number("qdate"),
        started=started,
        ended=ended,
        runtime=runtime,
        cpus=number("requestcpus"),
        memory=number("requestmemory"),
        disk=number("requestdisk"),
        gpus=number("requestgpus"),
        memory_used=number("memoryusage"),
        status=status,
        exit_code=128 + (number("exitsignal") or 0) if number("exitbysignal") else number("exitcode"),
        host=text("lastremotehost").rpartition("@")[2],
        problem=f"{universe} universe, which uses no slot" if universe else "",
        attributes=attributes,
    )
