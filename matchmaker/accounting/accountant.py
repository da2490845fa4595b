"""Who holds what, and the priorities that follow (manual: "User Priorities and Negotiation").

A real priority moves towards the weight in use, half the way in every PRIORITY_HALFLIFE. It is worked
out from the last change of usage, so time costs nothing, and a skipped cycle changes no digit.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Final

from attrs import define

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.syntax.nodes import Expr
from classad.values import as_float, as_int, as_str
from matchmaker.accounting.quotas import Group, Groups

if TYPE_CHECKING:
    from classad.config import Config

MIN_PRIORITY: Final = 0.5
MIN_FACTOR: Final = 1.0
_NICE_USER: Final = "nice-user"
_NUMBERED: Final = re.compile(r"([a-z]+)(\d+)")


@define(eq=False)
class Account:
    """A submitter, or a group with the submitters directly in it."""

    name: str
    group: Group
    factor: float
    since: int  # the three figures below are as of this time
    priority: float = MIN_PRIORITY  # real
    slot_seconds: float = 0.0
    weighted_seconds: float = 0.0
    slots: int = 0
    usage: float = 0.0  # the weight of those slots
    first_use: int = 0
    last_use: int = 0
    ceiling: int | None = None
    floor: int = 0


class _Accounts(dict[str, Account]):
    """Looking one up opens it."""

    def __init__(self, open_account: Callable[[str], Account]) -> None:
        self._open = open_account

    def __missing__(self, name: str) -> Account:
        self[name] = account = self._open(name)
        return account


class Accountant:
    """The negotiator moves `now` and reports usage, at its cycles, as the real one does."""

    def __init__(self, config: Config, now: int = 0, userprio: Iterable[Ad] = ()) -> None:
        """`userprio` is what `condor_userprio -long` prints. Its priorities count as those of `now`."""
        config, self.now = config.view("NEGOTIATOR"), now
        self.changes = 0  # of usage, or by command
        self.edits = 0  # of a factor, a ceiling or a floor
        self.charged: dict[Account, None] = {}  # whose usage or priority has been set; its reader empties it
        self.groups = Groups(config)
        self.accounts = _Accounts(self._open)
        self._config = config
        self.halflife = config.real("PRIORITY_HALFLIFE")
        self._held: dict[str, tuple[Account, float]] = {}
        self.accounts.update({group.name: self._open(group.name) for group in self.groups.all})
        self.load(userprio)

    def reconfigure(self, config: Config, now: int) -> None:
        """The groups may be others, so no slot is held until the negotiator says so again."""
        self.now = now
        for slot in list(self._held):
            self.release(slot)
        for account in self.accounts.values():
            self._settle(account)
        gone = {group.name for group in self.groups.all}
        self._config, self.groups, self.halflife = config, Groups(config), config.real("PRIORITY_HALFLIFE")
        for name in gone.difference(group.name for group in self.groups.all):
            del self.accounts[name]
        self.accounts.update({group.name: self.accounts[group.name] for group in self.groups.all})
        for account in self.accounts.values():
            account.group = self.groups.of(account.name)
        self.changes += 1

    def load(self, userprio: Iterable[Ad]) -> None:
        for ad in userprio:
            for entry in entries(ad):
                self._load(entry)

    def _open(self, name: str) -> Account:
        group = self.groups.of(name)
        return Account(name, group, max(MIN_FACTOR, self._default_factor(name, group)), self.now)

    def _default_factor(self, name: str, group: Group) -> float:
        config = self._config
        if name.startswith(_NICE_USER):
            return config.real("NICE_USER_PRIO_FACTOR")
        if group.parent and (factor := config.real(f"GROUP_PRIO_FACTOR_{group.name}")):
            return factor
        local = config.text("ACCOUNTANT_LOCAL_DOMAIN")
        if local and local != name.partition("@")[2]:
            return config.real("REMOTE_PRIO_FACTOR")
        return config.real("DEFAULT_PRIO_FACTOR")

    def _load(self, ad: Ad) -> None:
        env = Env(self.now)
        value = {key: attribute(ad, key, None, env) for key in ad.flat()}.get
        name = as_str(value("name"))
        if "@" not in name and name not in self.accounts:
            return  # a group that this configuration does not have
        account = self.accounts[name]
        self.edits += 1
        if (factor := as_float(value("priorityfactor"))) >= MIN_FACTOR:
            account.factor = factor
        account.priority = max(MIN_PRIORITY, as_float(value("priority")) / account.factor)
        account.slot_seconds = as_float(value("accumulatedusage"))
        account.weighted_seconds = as_float(value("weightedaccumulatedusage"), account.slot_seconds)
        account.first_use, account.last_use = as_int(value("beginusagetime")), as_int(value("lastusagetime"))
        ceiling = as_int(value("ceiling"), -1)
        account.ceiling, account.floor = ceiling if ceiling >= 0 else None, max(0, as_int(value("floor")))

    def set_user(self, name: str, factor: float | None = None, priority: float | None = None) -> None:
        """Set the priority factor, or the real priority."""
        account = self.accounts[name]
        self._settle(account)
        self.changes += 1
        self.charged[account] = None
        if factor is not None:
            self.edits += 1
            account.factor = max(MIN_FACTOR, factor)
        if priority is not None:
            account.priority = max(MIN_PRIORITY, priority)

    def usage(self, name: str) -> float:
        """The weight that a submitter holds, or the submitters directly in a group."""
        account = self.accounts.get(name)
        return account.usage if account else 0.0

    def priority(self, name: str) -> float:
        """The effective priority: the real one times the factor. Lower is better."""
        account = self.accounts[name]
        return self._real_priority(account) * account.factor

    def _real_priority(self, account: Account) -> float:
        if self.now <= account.since:
            return account.priority
        kept: float = 0.5 ** ((self.now - account.since) / self.halflife) if self.halflife > 0 else 0.0
        priority = account.priority * kept + account.usage * (1 - kept)
        return priority if priority > MIN_PRIORITY else MIN_PRIORITY

    def holder(self, slot: str) -> str | None:
        held = self._held.get(slot)
        return held[0].name if held else None

    def hold(self, slot: str, submitter: str, weight: float) -> None:
        """Charge the slot to this submitter from now on, instead of to whoever had it."""
        held = (self.accounts[submitter], weight)
        earlier = self._held.get(slot)
        if earlier != held:
            if earlier:
                self._charge(earlier[0], -1, -earlier[1])
            self._held[slot] = held
            self._charge(held[0], 1, weight)

    def release(self, slot: str) -> None:
        held = self._held.pop(slot, None)
        if held:
            self._charge(held[0], -1, -held[1])

    def _charge(self, submitter: Account, slots: int, weight: float) -> None:
        self.changes += 1
        self.charged[submitter] = None
        for account in (submitter, self.accounts[submitter.group.name]):
            if account.since != self.now:
                self._settle(account)
            account.slots += slots
            account.usage += weight
            if weight % 1:
                account.usage = round(account.usage, 6)  # as HTCondor's log does; errors cannot pile up

    def _settle(self, account: Account) -> None:
        account.priority = self._real_priority(account)
        if account.slots and (seconds := self.now - account.since) > 0:
            account.slot_seconds += account.slots * seconds
            account.weighted_seconds += account.usage * seconds
            account.first_use, account.last_use = account.first_use or account.since, self.now
        account.since = self.now

    def ads(self) -> list[Ad]:
        """The accounts as `condor_userprio -allusers -long -modular` prints them, groups first."""
        return [Ad.of(self.report(account, number)) for number, account in enumerate(self.listed(), 1)]

    def listed(self) -> list[Account]:
        groups = [group.name for group in self.groups.all]
        return [self.accounts[name] for name in groups + sorted(self.accounts.keys() - groups)]

    def report(self, account: Account, number: int) -> dict[str, Expr]:
        """What moves with the clock has a twin in `versions.py`."""
        group, seconds = account.group, max(0, self.now - account.since)
        in_use = bool(account.slots and seconds)
        report: dict[str, Expr] = {
            "Name": account.name,
            "SubmittorId": number,
            "IsAccountingGroup": account.name == group.name,
            "AccountingGroup": group.name,
            "Priority": self.priority(account.name),
            "PriorityFactor": account.factor,
            "ResourcesUsed": account.slots,
            "WeightedResourcesUsed": account.usage,
            "AccumulatedUsage": account.slot_seconds + account.slots * seconds,
            "WeightedAccumulatedUsage": account.weighted_seconds + account.usage * seconds,
            "BeginUsageTime": account.first_use or account.since * in_use,
            "LastUsageTime": self.now if in_use else account.last_use,
            "LastUpdate": self.now,
        }
        if account.name != group.name:
            ceiling = -1 if account.ceiling is None else account.ceiling
            return report | {"Ceiling": ceiling, "Floor": account.floor}
        return report | {
            "AccountingGroup": (group.parent or group).name,
            "PriorityFactor": self._config.real(f"GROUP_PRIO_FACTOR_{group.name}") if group.parent else 0.0,
            "HierWeightedResourcesUsed": sum(self.usage(member.name) for member in group.subtree()),
            "ConfigQuota": group.configured,
            "EffectiveQuota": group.quota,
            "SubtreeQuota": group.subtree_quota,
            "GroupSortKey": group.sort_key,
            "Requested": group.demand,
            "SurplusPolicy": "regroup" if group.autoregroup else "byquota" if group.accept_surplus else "no",
        }


def entries(ad: Ad) -> Iterator[Ad]:
    """One ad for each account. Without `-modular` all are in one, as `Name1`, `Priority1`, `Name2`..."""
    if "name" in ad:
        yield ad
        return
    numbered: dict[int, dict[str, Expr]] = {}
    for key, expr in ad.flat().items():
        if found := _NUMBERED.fullmatch(key):
            numbered.setdefault(int(found[2]), {})[ad.spelling(key)[: found.end(1)]] = expr
    yield from (Ad.of(numbered[number]) for number in sorted(numbered))
