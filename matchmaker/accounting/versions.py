"""The accounts as `classad.versions`, for a stored run.

An account gets a version when any of its fields changes. The formulas stand in for the parts of its report
that move with the accountant's clock, `@shared.@now`. A test holds the stored ads to `Accountant.ads`.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Final

from attrs import fields

from classad.ad import Attributes, spellings
from classad.values import fold
from classad.versions import GONE, MEMBER, Version, formula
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
    "lastupdate": "@shared.@now",
}
_read: Final = attrgetter(*_FIELDS)
_state_of_account: Final = attrgetter(*[field.name for field in fields(Account)])
_state_of_group: Final = attrgetter(*[field.name for field in fields(Group)])


class AccountVersions:
    def __init__(self, accountant: Accountant) -> None:
        self._accountant = accountant
        self._base: Attributes = {}
        self._groups: list[Group] = []
        self._names: dict[str, str] = {}
        self._layouts: dict[tuple[str, ...], tuple[tuple[str, ...], list[str]]] = {}
        self._order: list[Account] = []
        self._states: list[Any] = []

    def take(self, second: int) -> Iterator[Version]:
        """Of the accounts that have changed since the last call."""
        accountant, groups = self._accountant, self._accountant.groups.all
        if groups is not self._groups or len(self._order) != len(accountant.accounts):
            yield from [
                (second, (place + 1) * MEMBER, *GONE)
                for place in range(len(accountant.accounts), len(self._order))
            ]
            formulas = {f"={key}": formula(text) for key, text in _FORMULAS.items()}
            self._groups, self._base = groups, {**formulas, "@halflife": accountant.halflife}
            self._order, self._states = accountant.listed(), [None] * len(accountant.accounts)
        states: list[Any] = list(map(_state_of_account, self._order))
        for place, group in enumerate(groups):  # they come first, and report on their subgroups too
            below = [accountant.usage(each.name) for each in group.subtree()] if group.children else None
            states[place] = (states[place], _state_of_group(group), below)
        for number, (account, state, earlier) in enumerate(
            zip(self._order, states, self._states, strict=True), 1
        ):
            if state != earlier:
                report = accountant.report(account, number)
                keys, names = self._layouts.get(spelt := tuple(report)) or self._layout(spelt)
                values = (*_read(account), *map(report.get, names))
                yield second, number * MEMBER, keys, values, self._base, self._names
        self._states = states

    def _layout(self, spelt: tuple[str, ...]) -> tuple[tuple[str, ...], list[str]]:
        self._names.update(spellings(*spelt))
        names = [name for name in spelt if fold(name) not in _FORMULAS]
        self._layouts[spelt] = (*[f"@{field}" for field in _FIELDS], *map(fold, names)), names
        return self._layouts[spelt]
