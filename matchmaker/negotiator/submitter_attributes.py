"""What the negotiator tells expressions about submitters: SubmitterUserPrio, RemoteUserPrio and the like.

The figures about a slot's present user change with every match. So that no slot ad need change with
them, they travel with the request, as lists in which each claimed slot knows its place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final

import numpy as np

from classad.ad import Ad, Attributes
from classad.syntax.nodes import (
    Call,
    Conditional,
    Elvis,
    Expr,
    List,
    Record,
    Reference,
    Select,
    Subscript,
    map_children,
)
from classad.values import ERROR, fold
from matchmaker.accounting.accountant import Accountant
from matchmaker.accounting.quotas import ROOT, Group

HOLDER: Final = Select(Reference("MY"), "_Holder")

_Figure = Callable[[Accountant, str], Expr]
_USER: Final[dict[str, _Figure]] = {
    "userprio": Accountant.priority,
    "userresourcesinuse": Accountant.usage,
}
_GROUP: Final[dict[str, _Figure]] = {
    "groupresourcesinuse": lambda accountant, name: accountant.usage(accountant.accounts[name].group.name),
    "groupquota": lambda accountant, name: accountant.accounts[name].group.quota,
}
_OF_REQUEST: Final[dict[str, _Figure]] = {
    **{f"submitter{key}": figure for key, figure in (_USER | _GROUP).items()},
    "submittorprio": Accountant.priority,
    "submittergroup": lambda accountant, name: accountant.accounts[name].group.name,
}
_OF_HOLDERS: Final[dict[str, _Figure]] = {
    **{f"_remote{key}": figure for key, figure in (_USER | _GROUP).items()},
    "_remoteuserprio": lambda accountant, name: float(np.float32(accountant.priority(name))),
}
# The negotiator's own two functions. Each looks its argument up in a nested ad that travels with the request.
_FUNCTIONS: Final = {
    "resourcesinusebyuser": "_userresourcesinuse",
    "resourcesinusebyusersgroup": "_groupresourcesinuse",
}
_BY_NAME: Final[dict[str, _Figure]] = {key: (_USER | _GROUP)[key[1:]] for key in _FUNCTIONS.values()}
SUPPLIED: Final = frozenset(
    {*_OF_REQUEST, *_OF_HOLDERS, *_BY_NAME, "submitternegotiatinggroup", "submitterautoregroup"}
)


def with_usage_functions(expr: Expr) -> Expr:
    """The expression with calls such as `ResourcesInUseByUser(RemoteUser)` turned into look-ups."""
    expr = map_children(expr, with_usage_functions)
    if type(expr) is not Call or fold(expr.name) not in _FUNCTIONS or len(expr.arguments) != 1:
        return expr
    key, name = _FUNCTIONS[fold(expr.name)], expr.arguments[0]
    usage = Elvis(
        Subscript(Select(Reference("TARGET"), key), name), 0.0 if key == "_userresourcesinuse" else ERROR
    )
    return Conditional(Call("isString", (name,)), usage, ERROR)


class SubmitterAttributes:
    def __init__(self, accountant: Accountant) -> None:
        self._accountant = accountant
        self._holders: dict[str, Attributes] = {}
        self._lists: dict[str, tuple[object, Expr]] = {}

    def of_holder(self, name: str) -> Attributes:
        """The attributes that a slot gains while this submitter holds it."""
        attrs = self._holders.get(name)
        if attrs is None:
            groups = self._accountant.groups
            attrs = self._holders[name] = {"_holder": len(self._holders)}
            for key in _USER | _GROUP if groups else _USER:
                attrs[f"remote{key}"] = Subscript(Select(Reference("TARGET"), f"_remote{key}"), HOLDER)
            if groups:
                attrs["remotegroup"] = groups.of(name).name
        return attrs

    def number(self, name: str) -> object:
        """The value of `HOLDER` in this submitter's slots."""
        return self._holders[name]["_holder"] if name in self._holders else -2

    def request(self, job: Ad, keys: Iterable[str], submitter: str, group: Group | None) -> Ad:
        """The job with these of the `SUPPLIED` attributes. `group` is the one whose turn it is."""
        accountant = self._accountant
        attrs: Attributes = {}
        for key in keys:
            if key in _OF_HOLDERS or key in _BY_NAME:
                attrs[key] = self._list(key)
            elif key == "submitternegotiatinggroup":
                attrs[key] = group.name if group else ROOT
            elif key == "submitterautoregroup":
                attrs[key] = group is None and accountant.groups.root.autoregroup
            elif accountant.groups or "group" not in key:
                attrs[key] = _OF_REQUEST[key](accountant, submitter)
        return Ad(job.attrs | attrs, job.base, job.names) if attrs else job

    def forget(self) -> None:
        """Priorities and quotas may have changed."""
        self._lists.clear()

    def _list(self, key: str) -> Expr:
        stamp = self._accountant.changes if key.endswith("inuse") else None
        known = self._lists.get(key)
        if known is None or known[0] != stamp:
            known = self._lists[key] = (stamp, self._figures(key))
        return known[1]

    def _figures(self, key: str) -> Expr:
        accountant = self._accountant
        if key in _OF_HOLDERS:
            return List(tuple([_OF_HOLDERS[key](accountant, name) for name in self._holders]))
        names = tuple(accountant.accounts) if accountant.groups or key == "_userresourcesinuse" else ()
        return Record(names, tuple([_BY_NAME[key](accountant, name) for name in names]))
