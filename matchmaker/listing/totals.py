"""The totals under a condor_status listing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from classad.values import as_float, as_int, to_bytes
from matchmaker.listing.masks import each
from matchmaker.listing.printf import bytewise
from matchmaker.listing.renderers import platform, string
from matchmaker.listing.table import AdTable, integer, real

# What one ad adds to each sum (nothing, if empty), and whether it was well formed.
Share: TypeAlias = tuple[tuple[float, ...], bool]
BACKFILL_IDLE: Final = "BkIdle"


class Totals(NamedTuple):
    header: str
    line: Callable[..., str]  # from the sums
    size: int  # how many sums there are
    key_needs: str
    key: Callable[..., str | None]
    needs: str
    share: Callable[..., Share]

    def keys(self, table: AdTable) -> list[str | None]:
        return each(self.key, *table.columns(self.key_needs))

    def shares(self, table: AdTable) -> list[Share]:
        return each(self.share, *table.columns(self.needs))

    def text(self, entries: Iterable[tuple[str | None, Share]], width: int | None) -> str:
        """A line for each key and one for all. With no `width`, the longest key decides."""
        sums: dict[str, list[float]] = {}
        overall: list[float] = [0] * self.size
        malformed = 0
        for (key, (share, sound)), count in Counter(entries).items():
            malformed += count * (key is None or not sound)
            for row in () if key is None else (sums.setdefault(bytewise(key), [0] * self.size), overall):
                for index, amount in enumerate(share):
                    row[index] += amount * count
        width = width or max([5, *map(len, sums)])
        lines = [f"\n{'':{width}}{self.header}\n\n"]
        for key in sorted(sums, key=to_bytes):
            lines.append(f"{key:>{width}.{width}}" + (self.line(*sums[key]) + "\n" if key != " " else ""))
        lines.append(("\n" if sums else "") + f"{'Total':>{width}}{self.line(*overall)}\n")
        if malformed:
            lines.append(
                f"\n{'':{width}}(Omitted {malformed} malformed ads in computed attribute totals)\n\n"
            )
        return "".join(lines)


def _system(arch: Any, system: Any) -> str | None:
    return f"{arch}/{system}" if type(arch) is str and type(system) is str else None


def _by_state(states: Sequence[str], counted: bool, key_needs: str, key: Callable[..., str | None]) -> Totals:
    """By activity, the real tool leaves the Total column at 0."""
    order = ["Owner", *states, "Drained", "Backfill", BACKFILL_IDLE]
    headings = [" Total", *[" Drain" if state == "Drained" else state for state in order]]

    def share(state: Any) -> Share:
        if state not in order:
            return (), False
        return (counted and state != BACKFILL_IDLE, *[state == known for known in order]), True

    line = " ".join(f"{{:{len(heading)}d}}" for heading in headings).format
    return Totals(" ".join(headings), line, len(headings), key_needs, key, "state", share)


def _summed(*values: Any) -> Share:
    return tuple(map(as_int, values)), None not in map(integer, values)


def _server(state: Any, *figures: Any) -> Share:
    amounts, sound = _summed(*figures)
    return ((1, state in ("Claimed", "Unclaimed"), *amounts), sound) if type(state) is str else ((), False)


def _claimed(mips: Any, kflops: Any, load: Any) -> Share:
    amounts, sound = _summed(mips, kflops)
    return (1, *amounts, as_float(load)), sound and real(load) is not None


def _claimed_line(slots: int, mips: int, kflops: int, load: float) -> str:
    return f"{slots:9d}  {mips:11d}  {kflops:11d}   {load / (slots or 1):.3f}"


def _daemon(total: Any, dynamic: Any, cpus: Any, gpus: Any, memory: Any, *in_use: Any) -> Share:
    (slots, cpus, gpus, memory), sound = _summed(
        dynamic if integer(total) is None else total, cpus, gpus, memory
    )
    busy_cpus, spare_cpus, busy_gpus, spare_gpus, *used = map(as_int, in_use)
    shares = [amount / memory if memory else 0 for amount in used]
    return (
        1,
        slots,
        cpus,
        busy_cpus,
        spare_cpus,
        gpus,
        busy_gpus,
        spare_gpus,
        *shares,
    ), sound and memory != 0


def _daemon_line(*sums: float) -> str:
    shares = [f"{100 * share / (sums[0] or 1):7.2f}%" for share in sums[-2:]]
    return " ".join([f"{count:8d}" for count in sums[:-2]] + shares)


BY_STATE: Final = _by_state(["Claimed", "Unclaimed", "Matched", "Preempting"], True, "arch opsys", _system)
BY_ACTIVITY: Final = _by_state(["Unclaimed", "Claimed", "Preempting", "Matched"], False, "activity", string)
SERVER: Final = Totals(
    " Machines Avail  Memory        Disk        MIPS      KFLOPS",
    "{:9d} {:5d} {:11d} {:11d} {:11d} {:11d}".format,
    6,
    "arch opsys",
    _system,
    "state memory disk mips kflops",
    _server,
)
CLAIMED: Final = Totals(
    " Machines         MIPS       KFLOPS   AvgLoadAvg",
    _claimed_line,
    4,
    "arch opsys",
    _system,
    "mips kflops loadavg",
    _claimed,
)
SUBMITTERS: Final = Totals(
    "RunningJobs   IdleJobs   HeldJobs",
    "{:11d} {:10d} {:10d}".format,
    3,
    "name",
    string,
    "runningjobs idlejobs heldjobs",
    _summed,
)
SCHEDDS: Final = Totals(
    "  TotalRunningJobs      TotalIdleJobs      TotalHeldJobs",
    "{:18d} {:18d} {:18d}".format,
    3,
    "name",
    lambda name: " ",  # one key for all, which has no line of its own
    "totalrunningjobs totalidlejobs totalheldjobs",
    _summed,
)
DAEMONS: Final = Totals(
    "Machines    Slots     Cpus BusyCpus   BkCpus     GPUs BusyGPUs   BkGPUs  Memory%   BkMem%",
    _daemon_line,
    10,
    "arch opsys opsysshortname opsysandver arch",
    platform,
    "totalslots numdynamicslots totalcpus totalgpus totalmemory totalinusecpus totalbackfillinusecpus "
    "totalinusegpus totalbackfillinusegpus totalinusememory totalbackfillinusememory",
    _daemon,
)
