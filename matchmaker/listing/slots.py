"""condor_status: which ads, in what order, in which view."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from typing import Final, NamedTuple

from classad.ad import Ad
from classad.diagnostics import Diagnostic
from classad.syntax.nodes import Expr
from classad.syntax.parser import parse
from classad.values import as_str, fold
from matchmaker.listing import compact, gpus, slot_views, totals
from matchmaker.listing.masks import Cells, Mask, MaskLayout
from matchmaker.listing.order import natural_order
from matchmaker.listing.request import ListingRequest, ListingSource, Page
from matchmaker.listing.slot_views import COMPACT_VIEWS, VIEWS, SlotView
from matchmaker.listing.table import AdTable, any_of, equals, expression, named, read_by
from matchmaker.listing.whole import kept, whole_ads

_FLAG_WHERE: Final = {"java": "HasJava", "offline": "size(OfflineUniverses) != 0", "absent": "Absent"}
FLAGS: Final = ("compact", "server", "state", "total", "tree", *_FLAG_WHERE)
_RUN_NOTE: Final = "as in condor_status, -run lists schedds; -claimed lists the slots that run jobs"


class SlotChoice(NamedTuple):
    """The options that only condor_status has."""

    mode: str = "slots"  # "avail", or a key of VIEWS that is not in FLAGS
    flags: Collection[str] = ()
    sort: Sequence[str] | None = None  # None for machine and name
    target: Ad | None = None


def list_slots(source: ListingSource, request: ListingRequest, choice: SlotChoice) -> Page:
    return _Listing(request, choice).page(source)


class _Listing:
    def __init__(self, request: ListingRequest, choice: SlotChoice) -> None:
        self.request, self.choice = request, choice
        self.compact = "compact" in choice.flags
        self.view = self._view()
        self.custom = bool(request.whole or request.layout)
        self.standard = not self.custom and not {"total", "tree"} & set(choice.flags)
        self.mask = request.layout.mask if request.layout else self._mask()
        self.sort = ["Machine", "Name"] if choice.sort is None else list(choice.sort)

    def _view(self) -> SlotView:
        chosen = [name for name in VIEWS if name in ("slots", self.choice.mode, *self.choice.flags)]
        return (self.compact and COMPACT_VIEWS.get(chosen[-1])) or VIEWS[chosen[-1]]

    def _mask(self) -> Mask:
        columns = [copy(column) for column in self.view.columns] if self.standard else []
        if self.request.wide and columns and not columns[-1].prefix:
            columns[-1] = copy(slot_views.WIDE_ACTIVITY_TIME)
        return Mask(columns, limit=self.request.width - 1 if self.request.width else None)

    def _constraints(self) -> list[Expr]:
        request, choice = self.request, self.choice
        texts = [*request.constraints, *[text for flag, text in _FLAG_WHERE.items() if flag in choice.flags]]
        texts += [f"{key} =!= undefined" for key in choice.sort or ()]
        if self.compact and "java" not in choice.flags:
            texts.append(slot_views.COMPACT_WHERE.get(choice.mode, slot_views.NOT_DYNAMIC))
        texts.append(request.layout.where if request.layout else self.view.where * self.standard)
        return [expression(text) for text in dict.fromkeys(texts) if text]

    def _alternatives(self, machines: Sequence[object]) -> list[Expr]:
        """As in the real tool, a name adds to what -avail and -claimed select."""
        mode, names = self.choice.mode, self.request.names
        if mode == "claimed":
            claimed = [] if self.compact else [equals("State", "Claimed")]
            return claimed + [equals("RemoteUser", name) for name in names]
        short = {fold(name) for name in names}  # with no DNS to ask, the ads supply the domain
        full = {as_str(name) for name in machines if fold(as_str(name)).partition(".")[0] in short}
        wanted = [equals(key, name) for name in [*names, *sorted(full)] for key in ("Name", "Machine")]
        return [parse(slot_views.AVAILABLE), *wanted] if mode == "avail" and not self.compact else wanted

    def _needs(self, constraints: list[Expr]) -> list[Expr] | None:
        request, kind = self.request, self.view.totals
        if (request.whole and not request.attributes) or "tree" in self.choice.flags:
            return None
        needs = [*constraints, *self._alternatives([]), *map(expression, self.sort), *read_by(self.mask)]
        keys = [compact.NEEDS * self.compact, gpus.NEEDS * (self.choice.mode == "gpus"), "machine"]
        if kind and not self.custom:
            keys += [kind.key_needs, kind.needs, "state"]
        return needs + named(" ".join(keys)) + kept(request)

    def page(self, source: ListingSource) -> Page:
        request, constraints = self.request, self._constraints()
        everything = AdTable.load(source, self._needs(constraints), self.choice.target)
        alternatives = self._alternatives(everything["machine"] if request.names else [])
        table = everything.where(any_of(alternatives) + constraints, request.limit)
        notes = everything.misspellings(request.constraints, source)
        if self.choice.mode == "run" and not len(table):
            notes.append(Diagnostic(_RUN_NOTE, severity="note"))
        devices = gpus.Gpus(table) if self.choice.mode == "gpus" and not self.custom else None
        foot = self._totals(table, devices) if len(table) and not self.custom else ""
        page = self._rows(self._sorted(table), devices)
        return page._replace(foot=page.foot + foot, notes=notes)

    def _sorted(self, table: AdTable) -> AdTable:
        keys = [table.values(expression(key)) for key in self.sort]
        if self.compact:
            keys[: bool(self.sort) and fold(self.sort[0]) == "machine"] = [compact.row_keys(table)]
        return table.take(natural_order(keys, len(table)))

    def _rows(self, table: AdTable, devices: gpus.Gpus | None) -> Page:
        request, mask, flags = self.request, self.mask, self.choice.flags
        if "tree" in flags and not request.whole:
            from matchmaker.listing.tree import tree

            return tree(table)
        if request.whole:
            rows = () if "total" in flags else compact.fold(table, {}) if self.compact else range(len(table))
            return whole_ads([table.ads[row] for row in rows], request, "status")
        cells = table.fill(mask)
        if devices and self.compact and self.standard:
            cells[-3:] = devices.cells(table.ads)
        mask.fit(cells)
        states = table["state"] if self.standard and self.view.totals else []
        if self.compact and "total" not in flags:
            cells, states = self._folded(table, cells), []
        return Page(self._heading(len(table), request.layout), mask.rows(cells), states=states)

    def _folded(self, table: AdTable, cells: list[Cells]) -> list[Cells]:
        cells = [own.copy() for own in cells]
        headings = self.mask.headings if self.standard and self.view in COMPACT_VIEWS.values() else []
        rows = compact.fold(table, dict(zip(map(str.strip, headings), cells, strict=False)))
        return [[own[row] for row in rows] for own in cells]

    def _heading(self, count: int, layout: MaskLayout | None) -> str:
        if layout:
            return self.mask.heading() if layout.heading and "total" not in self.choice.flags else ""
        if not self.standard or not count:
            return ""
        if self.mask.limit and self.view.rest and not self.request.wide:
            self._narrow_names(self.mask.limit - self.view.rest)
        return self.mask.heading() + "\n"

    def _narrow_names(self, room: int) -> None:
        """The name and the machine share what they must give up, down to 12 and 7 characters."""
        names = [column for column in self.mask.columns if column.expression in ("Name", "Machine")]
        excess = sum(column.width for column in names) - room
        for column in reversed(names) if excess > 0 else ():
            share = excess if column is names[0] else excess // 2
            width = max(12 if column.expression == "Name" else 7, column.width - share)
            excess -= column.width - width
            column.width, column.grows = width, False

    def _totals(self, table: AdTable, devices: gpus.Gpus | None) -> str:
        kind = self.view.totals
        if kind is None:
            return ""
        keys, longest = kind.keys(table), 0
        if not (self.compact and self.standard):
            entries = list(zip(keys, kind.shares(table), strict=True))
        elif devices:
            entries = list(compact.gpu_entries(table, devices))
            longest = max((len(key or "") for key, _ in entries), default=0)
        else:
            if kind is not totals.BY_ACTIVITY and self.view in COMPACT_VIEWS.values():
                platforms = compact.platforms(table)
                keys = [platform or key for platform, key in zip(platforms, keys, strict=True)]
                longest = max(len(platform or "") for platform in platforms)
            entries = list(compact.entries(table, kind, keys))
        width = None if self.request.wide or kind is totals.SUBMITTERS else max(14, longest)
        return kind.text(entries, width) + ("\n" if devices and devices.devices else "")
