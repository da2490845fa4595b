"""Finished jobs' ads: `condor_history -long`, `-json` or `-xml`, or a schedd's history file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import Final

from classad.ad import Ad, Attributes
from classad.evaluate import Env, attribute
from classad.formats.old import write_old
from classad.syntax.nodes import Binary, Reference
from classad.values import NUMBER_TYPES, as_float, as_str
from classad.vocabulary import COMPLETED, ON_NO_SLOT, REMOVED, STATUS_NAMES, UNIVERSE_NAMES
from matchmaker.traces.jobs import LARGEST, LISTED_TWICE, TraceJob, TraceReading
from schedd.submitted import NOT_SUBMITTED

# These differ from job to job and tell much of the user's work. They stay only if an expression reads them.
_PRIVATE: Final = re.compile(
    "env|environment|args|arguments|in|out|err|userlog|notifyuser|transfer(?:in|out|err|input|output(?:remaps)?)"
    "|x509userproxy(?:subject|email|expiration)?"
)
_ON_NO_SLOT: Final = {universe: UNIVERSE_NAMES[universe] for universe in ON_NO_SLOT}
_STATUS: Final = {status: STATUS_NAMES[status] for status in (REMOVED, COMPLETED)}
_IDENTITY: Final = ("globaljobid", "clusterid", "procid", "qdate", "owner", "jobstatus")
_CRON: Final = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")
_MOST_TEXTS: Final = 10_000
_ENV: Final = Env()


def read_history(ads: Iterable[Ad], reading: TraceReading) -> Iterator[TraceJob]:
    account, secrets = reading.account, reading.secrets
    texts: dict[tuple[object, ...], str] = {}
    listed: set[int] = set()
    for ad in ads:
        if "clusterid" not in ad:
            account.skipped["an ad that is no job's"] += 1
            continue
        flat = ad.flat()
        identity = hash(tuple(map(flat.get, _IDENTITY)))
        if identity in listed:
            account.skipped[LISTED_TWICE] += 1
            continue
        listed.add(identity)
        if "deferraltime" in flat:
            flat = _deferred_from_submission(flat)
        if len(texts) > _MOST_TEXTS:
            texts.clear()
        keys, private = _submitted(tuple(flat))
        values = tuple(map(flat.__getitem__, keys))
        alike = (keys, values, tuple(map(type, values)), private)
        if alike not in texts:
            secrets.note_ads([Ad(dict(zip(keys, values, strict=True)))])
            account.left_out.update([ad.spelling(key) for key in private if not secrets.is_read(key)])
        read = {key: flat[key] for key in filter(secrets.is_read, private)}
        if read or alike not in texts:
            texts[alike] = write_old(
                Ad(secrets.attributes(dict(zip(keys, values, strict=True)) | read, ad), names=ad.names)
            )
        yield _job(ad, texts[alike])


@lru_cache(maxsize=1024)
def _submitted(keys: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that the job was submitted with: the ordinary ones, and the private ones."""
    own = list(filterfalse(NOT_SUBMITTED.fullmatch, keys))
    return tuple(filterfalse(_PRIVATE.fullmatch, own)), tuple(filter(_PRIVATE.fullmatch, own))


def _deferred_from_submission(attrs: Attributes) -> Attributes:
    """The job is played at another date, and must wait as long there. A cron job gets its time anew."""
    when, submitted = attrs["deferraltime"], attrs.get("qdate")
    if any(key in attrs for key in _CRON):
        return {key: expr for key, expr in attrs.items() if key != "deferraltime"}
    if type(when) is int and type(submitted) is int:
        return attrs | {"deferraltime": Binary("+", Reference("QDate"), when - submitted)}
    return attrs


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
    if (
        started
        and (early := (number("deferraltime") or 0) - started) > 0
        and (ended or LARGEST) >= started + early
    ):
        started += early  # the starter held the slot and waited, which the ad counts as running
        runtime = runtime and max(0, runtime - early)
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
        holds=number("numholds"),
        hold_reason=text("holdreason") or text("lastholdreason"),
        hold_code=number("holdreasoncode") or number("lastholdreasoncode"),
    )
