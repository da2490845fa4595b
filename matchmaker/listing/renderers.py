"""The names that `PRINTAS` takes: the ways in which the tools turn attributes into a cell."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Final

from classad.syntax.printer import unparse_old
from classad.values import UNDEFINED, ListValue, as_float, as_int, as_str, is_true, to_bytes
from classad.vocabulary import BLOCKED, GRID, HELD, IDLE, ON_A_SLOT, SCHEDULER, TRANSFERRING_OUTPUT
from matchmaker.listing.masks import Renderer
from matchmaker.listing.printf import date, duration
from matchmaker.listing.table import integer, real

STATE_LETTERS: Final = {
    "Owner": "O",
    "Unclaimed": "U",
    "Matched": "M",
    "Claimed": "C",
    "Preempting": "P",
    "Shutdown": "S",
    "Delete": "X",
    "Backfill": "F",
    "Drained": "D",
}
ACTIVITY_LETTERS: Final = {
    "Idle": "i",
    "Busy": "b",
    "Retiring": "r",
    "Vacating": "v",
    "Suspended": "s",
    "Benchmarking": "e",
    "Killing": "k",
}
_STATUS_LETTERS: Final = dict(enumerate("IRXCH>SFB", 1))
_STATUS_WORDS: Final = "Idle Running Removed Complet Held XFerOut Suspend Failed Blocked"
_UNIVERSES: Final = "Standard Pipe Linda PVM Vanilla PVMD Scheduler MPI Grid Java Parallel Local VM"

RENDERERS: Final[dict[str, Renderer]] = {}
_Function = Callable[..., Any]


def _renderer(needs: str = "", form: str = "") -> Callable[[_Function], _Function]:
    """The function gets the column's own value, then that of each key in `needs`."""

    def register(compute: _Function) -> _Function:
        RENDERERS[compute.__name__.upper()] = Renderer(compute, needs, form)
        return compute

    return register


def string(value: Any) -> str | None:
    return value if type(value) is str else None


def words(value: Any) -> list[str]:
    """The members of a string list."""
    return re.findall(r"[^, \t\r\n]+", as_str(value))


def strings(value: Any) -> list[str]:
    """The string literals of a list."""
    return [item for item in value.items if type(item) is str] if type(value) is ListValue else []


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


@_renderer("state activity")
def activity_code(value: Any, state: Any, activity: Any) -> str | None:
    if value in ACTIVITY_LETTERS:
        return STATE_LETTERS.get(state, " ") + ACTIVITY_LETTERS[value]
    return STATE_LETTERS[value] + ACTIVITY_LETTERS.get(activity, " ") if value in STATE_LETTERS else None


@_renderer("activity ocu")
def activity_or_ocu(value: Any, activity: Any, ocu: Any) -> str:
    return "??" if not as_str(activity) else "OCU" if is_true(ocu) and activity == "Idle" else as_str(value)


@_renderer("mycurrenttime lastheardfrom", "%T")
def activity_time(since: Any, current: Any, heard: Any) -> int | None:
    now = current if type(current) is int else _first(integer(current), integer(heard))
    return None if now is None else max(0, now - as_int(since))


@_renderer("lastheardfrom", "%T")
def elapsed_time(since: Any, heard: Any) -> int | None:
    return None if integer(heard) is None else as_int(heard) - as_int(since)


@_renderer("lastheardfrom", "%Y")
def due_date(lifetime: Any, heard: Any) -> int | None:
    return None if integer(heard) is None else as_int(heard) + as_int(lifetime)


@_renderer("opsys opsysshortname opsysandver arch")
def platform(value: Any, system: Any, short_name: Any, with_version: Any, arch: Any) -> str | None:
    name = string(short_name if system == "WINDOWS" else with_version)
    arch = as_str(arch, as_str(value))
    return None if name is None else f"{ {'X86_64': 'x64', 'X86': 'x86'}.get(arch, arch) }/{name}"


@_renderer()
def condor_platform(value: Any) -> str | None:
    found = re.match(r"[^ ]* +([^ .$]*)", as_str(value))
    return found and re.sub("^X", "x", re.sub("(?<=WINDOWS)_.*", "", found[1].replace("-", "_")))


@_renderer()
def condor_version(value: Any) -> str | None:
    found = re.match(r"\S* +(\S*) *(?:\d{4}-\S*|\S* *\S* *\S*) *(?:B\S* *)?(\$|[^- ]*)", as_str(value))
    return found and (found[1] if found[2] == "$" else f"{found[1]}.{found[2]}")[:21]


@_renderer()
def slot_count_tag(kind: Any) -> str:
    return " " if kind == "Partitionable" else as_str(kind)[:1]


@_renderer()
def slot_type_letter(kind: Any) -> str:
    return {"Static": "s", "Dynamic": "d"}.get(kind) or slot_count_tag(kind)


@_renderer("dynamicslot", "%4d")
def num_dslots(count: Any, dynamic: Any) -> int:
    return 1 if count is UNDEFINED and dynamic is UNDEFINED else as_int(count)


@_renderer(form="%d")
def member_count(value: Any) -> int | None:
    return len(value.items) if type(value) is ListValue else len(words(value)) if type(value) is str else None


@_renderer()
def strings_from_list(value: Any) -> str | None:
    return ", ".join(strings(value)) if type(value) is ListValue else None


@_renderer()
def unique(value: Any) -> str | None:
    if type(value) not in (ListValue, str):
        return None
    members = words(value) if type(value) is str else value.items
    texts = {item if type(item) is str else unparse_old(item) for item in members}
    return ", ".join(sorted(texts - {""}, key=to_bytes))


@_renderer("assignedgpus offlinegpus")
def total_gpus(_: Any, assigned: Any, offline: Any) -> str | None:
    ids = [name.lower() for name in words(assigned)]
    missing = sum(name.lower() in ids for name in words(offline))
    return f"{len(ids):4d}{-missing or '':<3}" if type(assigned) is str else None


@_renderer("owner")
def owner(_: Any, name: Any) -> str | None:
    return string(name)


@_renderer("owner dagmanjobid dagnodename")
def dag_owner(_: Any, name: Any, dag: Any, node: Any) -> str | None:
    return node if dag is not UNDEFINED and type(node) is str else string(name)


@_renderer("jobbatchname jobuniverse clusterid dagmanjobid dagnodename")
def batch_name(_: Any, name: Any, universe: Any, cluster: Any, dag: Any, node: Any) -> str | None:
    if type(name) is str:
        return name
    if universe == SCHEDULER:
        return f"DAG: {as_int(cluster)}"
    return f"NODE: {node}" if dag is not UNDEFINED and type(node) is str else None


@_renderer("clusterid procid")
def job_id(_: Any, cluster: Any, proc: Any) -> str | None:
    return None if integer(cluster) is None else f"{as_int(cluster)}.{as_int(proc)}"


@_renderer("jobstatus transferringinput transferringoutput transferqueued")
def job_status(_: Any, status: Any, fetching: Any, returning: Any, queued: Any) -> str | None:
    if integer(status) is None:
        return None
    waiting = "q" if is_true(queued) else " "
    if is_true(returning) or status == TRANSFERRING_OUTPUT:
        return waiting + ">"
    return "<" + waiting if is_true(fetching) else _STATUS_LETTERS.get(status, " ") + " "


@_renderer("transferringinput transferringoutput transferqueued")
def buffer_io_misc(_: Any, *flags: Any) -> str:
    doing = [word for word, flag in zip(("in", "out", "queued"), flags, strict=True) if is_true(flag)]
    return " transfer=" + ",".join(doing) if doing else ""


@_renderer("cmd args arguments")
def job_command(_: Any, command: Any, old: Any, new: Any) -> str | None:
    arguments = _first(string(old), string(new))
    return string(command) if arguments is None or type(command) is not str else f"{command} {arguments}"


@_renderer("cmd match_exp_jobdescription jobdescription arguments args")
def job_description(_: Any, command: Any, expanded: Any, described: Any, new: Any, old: Any) -> str | None:
    if type(command) is not str:
        return None
    if description := as_str(expanded, as_str(described)):
        return f"({description})"
    program, arguments = command.rpartition("/")[2], as_str(new, as_str(old))
    return f"{program} {arguments}" if arguments else program


@_renderer("memoryusage imagesize", "%.1f")
def memory_usage(_: Any, used: Any, image: Any) -> float | None:
    if integer(used) is not None:
        return float(as_int(used))
    return None if integer(image) is None else as_int(image) / 1024


@_renderer("jobuniverse remotehost ec2remotevirtualmachinename gridresource")
def remote_host(_: Any, universe: Any, host: Any, instance: Any, resource: Any) -> str | None:
    return string(instance) or string(resource) if universe == GRID else string(host)


@_renderer("remoteusercpu committedtime", "%.1f")
def cpu_util(_: Any, cpu: Any, committed: Any) -> float | None:
    share = as_float(cpu, -1.0) / as_int(committed) * 100 if as_int(committed) else -1.0
    return None if share < 0 else min(share, 100.0)


def job_time(kind: str) -> Renderer:
    """condor_q's RUN_TIME: that of the `current` run, the `cumulative` one of all runs, or the `cpu` time."""

    def compute(_: Any, cpu: Any, status: Any, now: Any, born: Any, earlier: Any, last: Any) -> int | None:
        if real(cpu) is None or kind == "cpu":
            return integer(cpu)
        if not as_int(now):
            return -1
        before = as_int(earlier) if kind == "cumulative" else 0
        if status in ON_A_SLOT and as_int(born):
            return before + as_int(now) - as_int(born)
        return as_int(last) if status in (IDLE, HELD, BLOCKED) and kind == "current" else before

    needs = "remoteusercpu jobstatus servertime shadowbday remotewallclocktime lastremotewallclocktime"
    return Renderer(compute, needs, "%T")


def _readable(unit: int) -> Renderer:
    def show(value: Any) -> str:
        if type(value) not in (int, float):
            return " " * 8
        size, power = float(value) * unit, 0
        while size > 1024 and power < 4:
            size, power = size / 1024, power + 1
        return f"{size:.1f} {('B ', 'KB', 'MB', 'GB', 'TB')[power]}"

    return Renderer(lambda value: value, show=show)


def _numbered(names: str, otherwise: str, width: int = 0) -> Renderer:
    numbered = dict(enumerate(names.split(), 1))
    return Renderer(integer, show=lambda number: numbered.get(number, otherwise).ljust(width))


RENDERERS.update(
    CPU_TIME=job_time("current"),
    DATE=Renderer(integer, show=date),
    QDATE=Renderer(integer, form="%Y", show=date),
    TIME=Renderer(integer, show=duration),
    RUNTIME=Renderer(integer, show=duration),
    LOAD_AVG=Renderer(real, show="{:.3f}".format),
    READABLE_BYTES=_readable(1),
    READABLE_KB=_readable(2**10),
    READABLE_MB=_readable(2**20),
    JOB_STATUS_RAW=_numbered(_STATUS_WORDS, "Unk", 7),
    JOB_UNIVERSE=_numbered(_UNIVERSES, "Unknown"),
)
