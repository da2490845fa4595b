"""The accounts as `classad.versions`, for a stored run.

The fields that a cycle moves are an account's annex, and the formulas stand in for the parts of its
report that follow from them and from the accountant's clock, `@shared.@now`. The rest of the report is taken
when it may have changed. A test holds the stored ads to `Accountant.ads`.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Final

from attrs import fields

from classad.ad import EMPTY, Attributes, spellings
from classad.values import fold
from classad.versions import ANNEX, GONE, MEMBER, Version, formula
from matchmaker.accounting.accountant import MIN_PRIORITY, Account, Accountant
from matchmaker.accounting.quotas import Group

_FIELDS: Final = (
    "since",
    "priority",
    "factor",
    "slots",
    "usage",
    "slot_seconds",
    "weighted_seconds",
    "first_use",
    "last_use",
)
_FORMULAS: Final = {
    "@seconds": "max({0, @shared.@now - @since})",
    "@in_use": "@slots != 0 && @seconds != 0",
    "@kept": "@halflife > 0 ? pow(0.5, @seconds / @halflife) : 0.0",
    "@real": f"@seconds == 0 ? @priority : max({{{MIN_PRIORITY}, @priority * @kept + @usage * (1 - @kept)}})",
    "priority": "real(@real * @factor)",
    "accumulatedusage": "@slot_seconds + @slots * @seconds",
    "weightedaccumulatedusage": "@weighted_seconds + @usage * @seconds",
    "beginusagetime": "@first_use != 0 ? @first_use : @in_use ? @since : 0",
    "lastusagetime": "@in_use ? @shared.@now : @last_use",
    "resourcesused": "@slots",
    "weightedresourcesused": "@usage",
    "lastupdate": "@shared.@now",
}
# What each cycle sets in a group's report, and where the account has it.
_OF_A_CYCLE: Final = {
    "effectivequota": "group.quota",
    "subtreequota": "group.subtree_quota",
    "groupsortkey": "group.sort_key",
    "requested": "group.demand",
}
_BELOW: Final = "hierweightedresourcesused"
_read: Final = attrgetter(*_FIELDS)
_KEYS: Final = tuple(f"@{field}" for field in _FIELDS)
_read_group: Final = attrgetter(*_FIELDS, *_OF_A_CYCLE.values())
_GROUP_KEYS: Final = (*_KEYS, *_OF_A_CYCLE, _BELOW)
_read_the_rest: Final = attrgetter(
    "factor", *[field.name for field in fields(Account) if field.name not in _FIELDS]
)


class AccountVersions:
    def __init__(self, accountant: Accountant) -> None:
        self._accountant = accountant
        self._base: Attributes = {}
        self._groups: list[Group] = []
        self._names: dict[str, str] = {}
        self._layouts: dict[tuple[str, ...], tuple[tuple[str, ...], list[str]]] = {}
        self._order: list[Account] = []
        self._taken: dict[int, tuple[Any, ...]] = {}  # the latest annex, by the id of its account
        self._reported: dict[int, tuple[Any, ...]] = {}  # the other fields, as of each report

    def take(self, second: int) -> Iterator[Version]:
        """Of the accounts that have changed since the last call. A change settles an account."""
        accountant, groups, taken = self._accountant, self._accountant.groups.all, self._taken
        is_new = groups is not self._groups or len(self._order) != len(accountant.accounts)
        if is_new:
            yield from self._list_anew(second)
        now, last_group = accountant.now, len(groups)
        for number, account in enumerate(self._order, 1):
            if account.since != now and number > last_group and not is_new:
                continue
            id = number * MEMBER
            rest = _read_the_rest(account)
            if rest != self._reported.get(id):
                self._reported[id], report = rest, accountant.report(account, number)
                keys, names = self._layouts.get(spelt := tuple(report)) or self._layout(spelt)
                yield second, id, keys, tuple(map(report.get, names)), self._base, self._names
            keys, values = (_KEYS, _read(account)) if number > last_group else self._of_group(account)
            if values != taken.get(id):
                taken[id] = values
                yield second, id + ANNEX, keys, values, EMPTY.base, EMPTY.names

    def _of_group(self, account: Account) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        group, usage = account.group, self._accountant.usage
        below = sum([usage(each.name) for each in group.subtree()]) if group.children else account.usage
        return _GROUP_KEYS, (*_read_group(account), below)

    def _list_anew(self, second: int) -> Iterator[Version]:
        """An account's id is its place in the list."""
        accountant, earlier = self._accountant, self._order
        self._order = accountant.listed()
        if accountant.groups.all is not self._groups:
            formulas = {f"={key}": formula(text) for key, text in _FORMULAS.items()}
            self._groups, self._base = accountant.groups.all, {**formulas, "@halflife": accountant.halflife}
            self._taken.clear()
            self._reported.clear()
        for number in range(len(self._order) + 1, len(earlier) + 1):
            yield second, number * MEMBER, *GONE
            yield second, number * MEMBER + ANNEX, *GONE

    def _layout(self, spelt: tuple[str, ...]) -> tuple[tuple[str, ...], list[str]]:
        self._names.update(spellings(*spelt))
        names = [name for name in spelt if fold(name) not in (*_FORMULAS, *_GROUP_KEYS)]
        self._layouts[spelt] = tuple(map(fold, names)), names
        return self._layouts[spelt]
