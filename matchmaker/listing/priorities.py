"""condor_userprio: the table of priorities, usage and quotas, and the accountant's ads behind it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Final, NamedTuple

from attrs import define

from classad.ad import Ad
from classad.diagnostics import InputError, Location
from classad.formats.old import write_old
from classad.syntax.nodes import Expr
from classad.values import UNDEFINED, as_float, as_int, as_str, is_true
from matchmaker.accounting.accountant import MIN_PRIORITY, entries
from matchmaker.listing.printf import bytewise, date, duration
from matchmaker.listing.request import ListingRequest, ListingSource, Page
from matchmaker.listing.table import AdTable, expression, real
from matchmaker.listing.whole import whole_ads

PRIORITIES: Final = frozenset({"priority", "real", "factor"})
USAGE: Final = frozenset({"used", "usage"})
QUOTAS: Final = frozenset({"effective", "configured", "subtree", "surplus", "requested"})
MOST: Final = USAGE | {
    "configured",
    "surplus",
    "priority",
    "factor",
    "since",
    "requested",
    "ceiling",
    "floor",
}
ALL: Final = MOST | QUOTAS | PRIORITIES | {"began", "last"}

_HEADINGS: Final = {
    "id": (5, "Group", "Id"),
    "order": (9, "Group", "Order"),
    "sortkey": (9, "Group", "Sort Key"),
    "effective": (9, "Effective", "Quota"),
    "configured": (9, "Config", "Quota"),
    "surplus": (7, "Use", "Surplus"),
    "subtree": (9, "Subtree", "Quota"),
    "priority": (12, "Effective", "Priority"),
    "real": (8, "Real", "Priority"),
    "factor": (9, "Priority", "Factor"),
    "used": (6, "Wghted", "In Use"),
    "usage": (12, "Total Usage", "(wghted-hrs)"),
    "began": (16, "Usage", "Start Time"),
    "last": (16, "Last", "Usage Time"),
    "since": (10, "Time Since", "Last Usage"),
    "requested": (10, "Weighted", "Requested"),
    "floor": (9, "Submitter", "Floor"),
    "ceiling": (9, "Submitter", "Ceiling"),
}
_FIGURES: Final = {
    "factor": "priorityfactor",
    "effective": "effectivequota",
    "configured": "configquota",
    "subtree": "subtreequota",
    "sortkey": "groupsortkey",
    "began": "beginusagetime",
    "last": "lastusagetime",
    "requested": "requested",
    "floor": "floor",
    "ceiling": "ceiling",
}
_OTHERS: Final = (
    "name priority accountinggroup isaccountinggroup resourcesused weightedresourcesused "
    "weightedaccumulatedusage surpluspolicy groupautoregroup"
)
_POLICIES: Final = {"regroup": "Regroup", "byquota": "ByQuota", "no": "no"}
_ROOTS: Final = ("<none>", ".")
_LAST: Final = 3.4028234663852886e38  # the largest float of C, which sorts a group after all others
_DEFAULT_FACTOR: Final = 1000.0
_DAY: Final = 86_400


class PriorityChoice(NamedTuple):
    """The options that only condor_userprio has."""

    details: Collection[str] = ()  # the columns; none for the default ones
    quotas: bool = False  # keep the quota columns even if no group is in use
    arrangement: str = ""  # hierarchical, flat or grouporder
    active_since: int | None = None  # None for the last day, and -1 for all users
    modular: bool = False


@define
class _Record:
    name: str
    group: str
    is_group: bool
    priority: float
    figures: dict[str, Any]  # by column, where it has one
    number: int  # its place in the file
    group_id: int  # 0 for the root
    order: float = 0.0

    def active(self, since: int) -> bool:
        return bool(self.figures.get("last", since) >= since)


def _record(number: int, value: dict[str, Any]) -> _Record:
    figures: dict[str, Any] = {
        name: value[key] for name, key in _FIGURES.items() if real(value[key]) is not None
    }
    factor = figures.get("factor", _DEFAULT_FACTOR)
    name, group = bytewise(value["name"]), bytewise(as_str(value["accountinggroup"], _ROOTS[0]))
    is_group, priority = (
        is_true(value["isaccountinggroup"]),
        as_float(value["priority"], MIN_PRIORITY * factor),
    )
    if figures.get("factor", 0) > 0:
        figures["real"] = priority / factor
    if value["resourcesused"] is not UNDEFINED or value["weightedaccumulatedusage"] is not UNDEFINED:
        figures["used"] = as_float(value["weightedresourcesused"], as_int(value["resourcesused"]))
        figures["usage"] = as_float(value["weightedaccumulatedusage"])  # in seconds, until it is printed
    if "last" in figures:
        figures["last"] = figures["since"] = as_int(figures["last"]) or -1
    if not is_group:
        figures["priority"] = priority
    elif type(policy := value["surpluspolicy"]) is str:
        figures["surplus"] = _POLICIES.get(policy.lower(), "n/a")
    elif value["groupautoregroup"] is not UNDEFINED:
        figures["surplus"] = "Regroup" if is_true(value["groupautoregroup"]) else "no"
    group_id = 0 if (name if is_group else group) in _ROOTS else -number
    return _Record(name, group, is_group, priority, figures, number, group_id)


def _real(value: float, width: int, decimals: int = 2) -> str:
    text = f"{value:.{decimals}f}"
    return text if len(text) <= width else f"{value:.{max(1, width - 6)}g}"


def _cell(detail: str, value: Any, updated: int) -> str:
    width = _HEADINGS[detail][0]
    if detail == "surplus":
        return str(value).ljust(width)
    if detail in ("began", "last"):
        return date(as_int(value), year=True) if value > 0 else ""
    if detail == "since":
        return duration(updated - value)[:-3] if updated > value else "<now>"
    if detail == "sortkey" and value >= 3.40282001e38:
        return "<last>"
    if detail in ("factor", "floor", "ceiling") and value <= -(detail == "ceiling"):
        return ""
    if detail == "usage":
        value /= 3600
    return _real(value, width, 0 if detail in ("id", "used", "requested") else 2)


class _Report:
    """The real tool's choices of columns, rows and order, which depend on what the records hold."""

    def __init__(self, records: list[_Record], choice: PriorityChoice, since: int, updated: int) -> None:
        self.records, self.since, self.updated = records, since, updated
        self.details = details = set(choice.details or MOST)
        self.nested = choice.arrangement == "hierarchical" or not (
            choice.arrangement or details <= PRIORITIES
        )
        self.hide_groups = details <= PRIORITIES and not self.nested
        present = {detail for record in records for detail in record.figures}
        details -= (USAGE | {"factor", "began", "last", "since"}) - present
        if not choice.quotas and not present & QUOTAS:
            details -= QUOTAS
        policies = [record.figures.get("surplus") for record in reversed(records)]
        self.policy = next((policy for policy in policies if policy in ("Regroup", "ByQuota")), "")
        if any(record.group_id and not record.is_group for record in records):
            self._number_groups("sortkey" in present)
        self.grouped = any(record.group_id > 0 and record.active(since) for record in records)
        self.nested &= self.grouped
        user_quotas = any(not r.is_group and r.figures.keys() & {"effective", "configured"} for r in records)
        if (self.hide_groups or not self.grouped) and not choice.quotas and not user_quotas:
            details -= QUOTAS
        self.hide_users = bool(details) and details <= QUOTAS and not user_quotas
        records.sort(key=self._order(choice))

    def _plain_order(self, record: _Record) -> Any:
        if "priority" in self.details:
            return record.priority
        return record.figures.get("usage", 0) if self.details & USAGE else record.name

    def _number_groups(self, by_sort_key: bool) -> None:
        groups = sorted((r for r in self.records if r.is_group), key=lambda r: (not r.group_id, r.name))
        for number, group in enumerate(groups, 1):
            group.group_id = group.group_id and number
            if "priority" in self.details and by_sort_key:
                group.order = group.figures.get("sortkey", 0.0)
            elif "priority" not in self.details and self.details & USAGE:
                group.order = group.figures.get("usage", 0.0) / 3600
            else:
                group.order = (
                    _LAST if not group.group_id else group.priority if "priority" in self.details else number
                )
        by_name = {group.name if group.group_id else "": group for group in groups}
        users = sorted((r for r in self.records if not r.is_group), key=self._plain_order)
        for user in users:
            if own := by_name.get(user.group if user.group_id else ""):
                user.group_id, user.order = own.group_id, own.order
        self.records[:] = groups + users
        for record in self.records:
            record.figures["order"] = record.order

    def _order(self, choice: PriorityChoice) -> Callable[[_Record], Any]:
        plain, ranked = self._plain_order, bool(self.details & (USAGE | {"priority"}))
        root_last = self.policy == "Regroup"
        if self.nested:
            return lambda r: (
                root_last and not r.group_id,
                ranked and r.order,
                r.group_id,
                not r.is_group,
                plain(r),
            )
        if choice.arrangement == "grouporder":
            return lambda r: (0, r.number) if r.is_group else (1, plain(r))
        return plain

    def _label(self, record: _Record) -> str:
        if record.is_group or not self.nested:
            return record.name
        return "  " + record.name[len(record.group) + 1 if record.group_id > 0 else 0 :]

    def _cells(self, record: _Record) -> dict[str, str]:
        figures = record.figures | ({"id": record.group_id} if record.group_id else {})
        if "surplus" in figures and not record.group_id:
            figures["surplus"] = "yes"
        absent = dict.fromkeys(QUOTAS | {"sortkey"}, "n/d") if record.is_group else {}
        return absent | {detail: _cell(detail, value, self.updated) for detail, value in figures.items()}

    def _shown(self, active: Sequence[_Record]) -> list[_Record]:
        shown, show_root = [], self.grouped
        for record in active:
            if record.is_group and not self.hide_groups and (record.group_id or show_root):
                shown.append(record)
                show_root = True
            elif not record.is_group and not self.hide_users:
                shown.append(record)
        return shown

    def _name_width(self, active: Sequence[_Record]) -> int:
        lengths = [len(self._label(r)) + (self.nested and not r.is_group and r.group_id > 0) for r in active]
        return (
            max(min(99, max(lengths, default=0)), len(f"Number of users: {len(self.records)}"))
            + 2 * self.nested
        )

    def page(self) -> Page:
        active = [record for record in self.records if record.active(self.since)]
        users = [record for record in active if not record.is_group]
        shown, room = self._shown(active), self._name_width(active)
        widths = {detail: heading[0] for detail, heading in _HEADINGS.items() if detail in self.details}

        def line(name: str, cells: dict[str, str]) -> str:
            texts = [cells.get(detail, "")[:width].rjust(width) for detail, width in widths.items()]
            return " ".join([name[:room].ljust(room), *texts]) + "\n"

        def heading(name: str, row: int) -> str:
            return line(
                name, {detail: f"{_HEADINGS[detail][row]:^{width}}" for detail, width in widths.items()}
            )

        rule = line("-" * room, {detail: "-" * width for detail, width in widths.items()})
        titles = ("Name", "Group Name") if self.hide_users else ("  User Name", "User Name")
        head = heading("Group" * self.nested, 1) + heading(titles[not self.nested], 2) + rule
        counted = [record for record in shown if not record.is_group]
        sums: dict[str, Any] = {key: sum(user.figures.get(key, 0) for user in counted) for key in USAGE}
        sums |= {"surplus": self.policy} | (
            {"last": self.since, "since": self.since} if self.since > 0 else {}
        )
        totals = {detail: _cell(detail, value, self.updated) for detail, value in sums.items()}
        return Page(
            f"Last Priority Update: {date(self.updated)}\n{head}",
            [line(self._label(record), self._cells(record)) for record in shown],
            rule + line(f"Number of users: {len(users)}", totals),
        )


def _accounts(ads: Sequence[Ad]) -> list[Ad]:
    """One ad for each account, as `-modular` prints them."""
    accounts = []
    for ad in ads:
        for number, entry in enumerate(entries(ad), 1):
            accounts.append(entry if entry is ad else entry.updated({"SubmittorId": number}))
    return accounts


def _legacy(accounts: Sequence[Ad], updated: int) -> Ad:
    """All accounts in one ad, with a number after each name."""
    numbered: dict[str, Expr] = {"LastUpdate": updated, "NumSubmittors": len(accounts)}
    for number, account in enumerate(accounts, 1):
        own = [
            (name, expr) for name, expr in account.spelt_items() if name not in ("SubmittorId", "LastUpdate")
        ]
        numbered |= {f"{name}{number}": expr for name, expr in own}
    return Ad.of(numbered)


def list_priorities(source: ListingSource, request: ListingRequest, choice: PriorityChoice) -> Page:
    dump = AdTable.load(source, None)
    everyone = AdTable(_accounts(dump.ads), dump.clock)
    if len(dump) and not len(everyone) and not any(dump["lastupdate"]):
        raise InputError(
            "these ads hold no priorities; save `condor_userprio -allusers -long`", Location(source.name)
        )
    table = everyone.where(map(expression, request.constraints))
    if request.names:
        names = [{as_str(name), as_str(name).partition("@")[0]} for name in table["name"]]
        table = table.take(row for row, own in enumerate(names) if not own.isdisjoint(request.names))
    updated = max(map(as_int, dump["lastupdate"]), default=0) or max(
        map(as_int, everyone["lastusagetime"]), default=0
    )
    if request.layout:
        mask = request.layout.mask
        page = Page(mask.heading(), mask.rows(table.fill(mask)))
    elif request.whole == "old" and choice.modular:
        page = Page(rows=["\n" + write_old(ad) for ad in table.ads])
    elif request.whole == "old":
        as_given = len(dump) == 1 and "name" not in dump.ads[0] and len(table) == len(everyone)
        page = Page(write_old(dump.ads[0] if as_given else _legacy(table.ads, updated)))
    elif request.whole:
        page = whole_ads(table.ads, request, "userprio")
    else:
        page = _report(table, choice, updated)
    return page._replace(notes=everyone.misspellings(request.constraints, ListingSource.of(everyone.ads)))


def _report(table: AdTable, choice: PriorityChoice, updated: int) -> Page:
    keys = [*_OTHERS.split(), *_FIGURES.values()]
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*map(table.__getitem__, keys), strict=True)]
    records = [_record(number, row) for number, row in enumerate(rows, 1) if type(row["name"]) is str]
    since = table.clock() - _DAY if choice.active_since is None else choice.active_since
    return _Report(records, choice, since, updated).page() if records else Page()
