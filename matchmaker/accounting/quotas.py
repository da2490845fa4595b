"""Hierarchical group quotas (manual: "Group Accounting", "Accounting Groups with Hierarchical Group Quotas").

The pool's weight is divided down the tree. What a group does not ask for is surplus, and goes to
those that accept it: first within the family, in proportion to their quotas.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Final

from attrs import Factory, define

from classad.ad import Ad
from classad.diagnostics import Diagnostic, InputError
from classad.evaluate import Env, evaluate
from classad.values import UNDEFINED, as_float, fold

if TYPE_CHECKING:
    from classad.config import Config

ROOT: Final = "<none>"
_SORTS_LAST: Final = 3.4028234663852886e38


@define(eq=False)
class Group:
    name: str
    parent: Group | None = None
    configured: float = 0.0
    static: bool = False
    accept_surplus: bool = True
    autoregroup: bool = False
    children: list[Group] = Factory(list)
    # As of the latest cycle:
    subtree_quota: float = 0.0
    quota: float = 0.0  # for its own submitters
    demand: float = 0.0
    allocated: float = 0.0
    most_allocated: float = 0.0
    unmet: float = 0.0  # demand beyond `allocated`
    subtree_unmet: float = 0.0  # with that of the subgroups that accept surplus
    sort_key: float = 0.0
    capped_by: Group | None = None
    served: int = 0  # when it last got a spare slot, or needed none

    def subtree(self) -> Iterator[Group]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def assign_quotas(self, total: float, oversubscribe: bool) -> None:
        """Static quotas come first, and dynamic ones are fractions of what they leave."""
        static = sum(child.configured for child in self.children if child.static)
        dynamic = sum(child.configured for child in self.children if not child.static)
        granted = static if oversubscribe else min(static, total)
        scales = {True: granted / (static or 1), False: max(0.0, total - granted) / max(dynamic, 1)}
        given = 0.0
        for child in self.children:
            child.assign_quotas(child.configured * scales[child.static] if total > 0 else 0.0, oversubscribe)
            given += child.subtree_quota
        self.subtree_quota = total
        self.quota = total if oversubscribe and self.parent else max(0.0, total - given)

    def allocate(self) -> float:
        """Meet the subtree's demand from its quotas. The result is the surplus."""
        self.allocated = min(self.unmet, self.quota)
        self.subtree_unmet = self.unmet = self.unmet - self.allocated
        surplus = self.quota - self.allocated
        if not self.children:
            return surplus
        for child in self.children:
            surplus += child.allocate()
            if child.accept_surplus:
                self.subtree_unmet += child.subtree_unmet
        return self._share(surplus)

    def _wants(self) -> list[float]:
        """What each child, and last the group itself, would take of a surplus."""
        wants = [child.subtree_unmet if child.accept_surplus else 0.0 for child in self.children]
        return [max(0.0, want) for want in (*wants, self.unmet)]

    def _share(self, surplus: float) -> float:
        if surplus <= 0 or self.subtree_unmet <= 0:
            return max(surplus, 0.0)
        wants = self._wants()
        if surplus >= self.subtree_unmet:
            given, left = wants, surplus - self.subtree_unmet
            self.subtree_unmet = 0.0
        else:
            given = [0.0] * len(wants)
            quotas = [*(child.subtree_quota for child in self.children), self.quota]
            left = _divide(_divide(surplus, quotas, wants, given), [1.0] * len(wants), wants, given)
            self.subtree_unmet -= surplus - left
        self._hand_down(given, Group._share)
        return left

    def _hand_down(self, given: list[float], share: Callable[[Group, float], float]) -> None:
        for child, amount in zip(self.children, given, strict=False):
            if amount > 0:
                share(child, amount)
        self.allocated += given[-1]
        self.unmet -= given[-1]

    def round_down(self, now: int) -> float:
        """Where slots have no weights, collect the fractions and deal them out as whole slots."""
        spare = self.allocated % 1
        self.allocated -= spare
        self.subtree_unmet = self.unmet = math.floor(self.unmet + spare + 0.5)
        for child in self.children:
            spare += child.round_down(now)
            if child.accept_surplus:
                self.subtree_unmet += child.subtree_unmet
        return self._deal(spare, now) if self.children else spare

    def _waiting_since(self) -> float:
        times = [child._waiting_since() for child in self.children if child.accept_surplus]
        return min([*times, self.served if self.unmet > 0 else math.inf])

    def _deal(self, spare: float, now: int) -> float:
        """Round robin. First is whoever has waited longest, has the larger quota, or wants more."""
        wants = self._wants()
        given = [0.0] * len(wants)
        since = [*(child._waiting_since() for child in self.children), self.served]
        quotas = [*(child.subtree_quota for child in self.children), self.quota]
        order = sorted(range(len(wants)), key=lambda index: (since[index], -quotas[index], -wants[index]))
        while spare >= 1 and (asking := [index for index in order if wants[index] > 0]):
            portion = max(1, spare // len(asking))
            for index in asking:
                amount = min(wants[index], portion)
                given[index] += amount
                wants[index] -= amount
                spare -= amount
                (*self.children, self)[index].served = now
                if spare < portion:
                    break
        self.subtree_unmet -= sum(given)
        self._hand_down(given, lambda child, amount: child._deal(amount, now))
        return spare


def _divide(surplus: float, weights: list[float], wants: list[float], given: list[float]) -> float:
    """Give out in proportion to the weights, and to nobody more than it wants. The result is the rest."""
    while surplus > 0:
        asking = [index for index, want in enumerate(wants) if want > 0]
        total = sum([weights[index] for index in asking])
        if total <= 0:
            break
        spent, all_spent = 0.0, True
        for index in asking:
            amount = surplus * (weights[index] / total)
            if amount > wants[index]:
                amount, all_spent = wants[index], False
            given[index] += amount
            wants[index] -= amount
            spent += amount
        surplus = 0.0 if all_spent else max(0.0, surplus - spent)
    return surplus


class Groups:
    """The tree that GROUP_NAMES declares. Without that knob it has only its root, `<none>`."""

    def __init__(self, config: Config) -> None:
        config = config.view("NEGOTIATOR")
        self.root = Group(ROOT, autoregroup=config.boolean("GROUP_AUTOREGROUP"))
        self.warnings: list[Diagnostic] = []
        self._by_name = {ROOT: self.root}
        for name in sorted(config.list("GROUP_NAMES"), key=fold):
            self._declare(name, config)
        self.all = [self.root]  # level by level
        for group in self.all:
            self.all += group.children
        self._any_surplus = config.boolean("GROUP_ACCEPT_SURPLUS") or any(
            group.accept_surplus for group in self.all[1:]
        )
        self._oversubscribe = config.boolean("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION")
        self._strict = config.boolean("NEGOTIATOR_STRICT_ENFORCE_QUOTA")
        self._weighted = config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")
        self._preemption = config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION")
        self._rounds = max(1, config.integer("GROUP_QUOTA_MAX_ALLOCATION_ROUNDS"))
        self._rate = max(1.0, config.real("GROUP_QUOTA_ROUND_ROBIN_RATE"))
        sort_expr = config.expr("GROUP_SORT_EXPR")
        self._sort_expr = UNDEFINED if sort_expr is None else sort_expr

    def _declare(self, name: str, config: Config) -> None:
        if fold(name) in self._by_name:
            return
        parent_name = name.rpartition(".")[0]
        parent = self._by_name.get(fold(parent_name or ROOT))
        if parent is None:
            problem = f"group {name} is ignored, because GROUP_NAMES does not list {parent_name}"
            self.warnings.append(Diagnostic(problem, config.location("GROUP_NAMES"), "warning"))
            return
        static = bool(config.text(f"GROUP_QUOTA_{name}"))
        knob = f"GROUP_QUOTA_{name}" if static else f"GROUP_QUOTA_DYNAMIC_{name}"
        quota = config.real(knob)
        if not 0 <= quota <= (math.inf if static else 1):
            wanted = "0 or more" if static else "a fraction from 0 to 1"
            raise InputError(f"{knob} must be {wanted}, not {quota:g}", config.location(knob))
        surplus, autoregroup = (
            config.boolean(f"{prefix}_{name}", config.boolean(prefix))
            for prefix in ("GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP")
        )
        group = self._by_name[fold(name)] = Group(name, parent, quota, static, surplus, autoregroup)
        parent.children.append(group)
        self.root.autoregroup |= autoregroup

    def __bool__(self) -> bool:
        return bool(self.root.children)

    def of(self, name: str) -> Group:
        """A submitter's group: the one that it names, or the nearest declared one above that."""
        if "@" not in name:
            return self._by_name.get(fold(name), self.root)
        path = fold(name).rpartition("@")[0].rpartition(".")[0]
        while path and path not in self._by_name:
            path = path.rpartition(".")[0]
        return self._by_name[path or ROOT]

    def turns(
        self,
        total: float,
        usage: Callable[[str], float],
        asking: Callable[[Group], object],
        env: Env,
        explain: bool,
    ) -> Iterator[tuple[Group, int]]:
        """Each group that is to negotiate, with the weight that it may hold. Set every `demand` first.

        Without `explain` the rounds end when nobody is asking, unless they leave a trace for later cycles.
        """
        if self.root.subtree_quota != total or self.root.autoregroup:
            self.root.assign_quotas(total, self._oversubscribe)
        every_round = explain or self.root.autoregroup or not self._weighted
        for group in self.all:
            group.unmet, group.most_allocated, group.capped_by = group.demand, 0.0, None
        for _ in range(self._rounds):
            if not (every_round or any(map(asking, self.all))):
                return
            self.root.allocate()
            if not self._weighted:
                self.root.round_down(env.now)
            if self.root.autoregroup:
                self.root.quota = self.root.allocated = total
            yield from self._round(usage, asking, env)
            satisfied = True
            for group in self.all:
                group.most_allocated = max(group.most_allocated, group.allocated)
                if (used := usage(group.name)) < group.allocated:
                    group.unmet, satisfied = used, False  # it asks for no more than it could get
                else:
                    group.unmet += group.allocated
            if satisfied:
                break
        for group in self.all:
            if group.unmet <= 0:
                group.served = env.now

    def _round(
        self, usage: Callable[[str], float], asking: Callable[[Group], object], env: Env
    ) -> Iterator[tuple[Group, int]]:
        before = {group: usage(group.name) for group in self.all}
        order = [group for group in self.all if group.allocated > 0 and asking(group)]
        for group in order:
            facts = {
                "accountinggroup": group.name,
                "groupquota": group.quota,
                "groupresourcesallocated": group.allocated,
                "groupresourcesinuse": before[group],
            }
            group.sort_key = as_float(evaluate(self._sort_expr, Ad(facts), None, env), _SORTS_LAST)  # type: ignore[arg-type]
        order.sort(key=lambda group: (group is self.root and group.autoregroup, group.sort_key))
        widest = max([(g.allocated if self._any_surplus else g.quota) - before[g] for g in self.all])
        reached = 0.0
        while True:
            reached = min(reached + self._rate, widest)
            for group in order:
                used, target = before[group], max(group.allocated, group.quota)
                if not self._preemption and used >= group.allocated:
                    continue
                if target > used and widest <= 0:
                    yield group, 0  # HTCondor divides 0 by 0 here, which leaves only preemption by rank
                    continue
                if target > used:
                    target = min(target, used + (target - used) * (reached / widest))
                yield group, int(self._capped(group, target, used, usage))
            if reached >= widest:
                return

    def _capped(self, group: Group, target: float, used: float, usage: Callable[[str], float]) -> float:
        """A group that takes no surplus bounds the usage of all beneath it."""
        if not self._strict:
            return target
        more = target - used
        above: Group | None = group
        while above is not None:
            if not above.accept_surplus:
                bound = above.configured if above.static else above.subtree_quota
                room = max(0.0, bound - sum([usage(member.name) for member in above.subtree()]))
                if room < more:
                    more, group.capped_by = room, above
            above = above.parent
        return more + used
