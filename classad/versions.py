"""Ads that change, as a series of versions that hold until the next one, even while the clock moves on.

A version is a row of values over a shared base. What moves with the clock, or follows from other ads, is a
formula in that base, so a slot needs no new version just because time has passed or a sibling has changed:

    row    @claim.since = 1000; @claim.running = true
    base   =totaljobruntime = '@claim.running' ? time() - '@claim.since' : undefined

The first character of a key says what it is. This is part of the stored run's format: add, but never change.

    @field       a value for formulas to read; no attribute
    =key         a formula for the attribute or field `key`, which is absent where that gives undefined
    ~key         the attribute `key`; if it is an expression over the clock alone, its value
    +Name, *Name an attribute that every member of the group has; `*` is evaluated as `~` is
    &            a nested ad whose attributes are this ad's; for names that no other ad has

Ads come in groups, such as a machine's slots, and an id is a group, a member and a child of that member.
Member 0 is no ad, but holds what the group shares. A formula reads it as `@shared.key`, and reads lists as
`@members.key` and `@children.key`. A member's last child is no ad either, but its annex: those of the
member's values that change more often than the rest. An ad with the field `@as_of` shows its group as it was
at that second.
"""

from __future__ import annotations

import builtins
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Final, TypeAlias

from classad.ad import EMPTY, Ad, Attributes, spellings
from classad.evaluate import Env, evaluate
from classad.references import reads
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.syntax.parser import parse
from classad.values import LITERAL_TYPES, UNDEFINED, fold

# The second, the id, the keys and their values (None is absent), and the base with the spellings.
Version: TypeAlias = tuple[int, int, tuple[str, ...], tuple[Expr | None, ...], Attributes, Mapping[str, str]]
Past: TypeAlias = tuple[Sequence[int], Callable[[int], Ad | None]]  # one id's seconds, and its nth version

MEMBER: Final = 2**20  # an id is group * GROUP + member * MEMBER + child
GROUP: Final = MEMBER**2
ANNEX: Final = MEMBER - 1
CLUSTER: Final = 2**32  # that of a job is (schedd * CLUSTER + cluster) * CLUSTER + proc + 1
GONE: Final[tuple[tuple[()], tuple[()], Attributes, Mapping[str, str]]] = ((), (), EMPTY.base, EMPTY.names)
_MARKS: Final = "@=~+*&"
_TALLEST: Final = 3  # a list of lists of names; each further level would multiply its size
_FIELD: Final = re.compile(r"@[@\w.]+")


@cache
def formula(text: str) -> Expr:
    """`@claim.since` needs no quotes here."""
    return parse(_FIELD.sub(r"'\g<0>'", text))


def fields_of(text: str) -> list[str]:
    return _FIELD.findall(text)


def ads_at(pasts: Mapping[int, Past], now: int) -> Iterator[Ad]:
    """The ads of one group, in the order of their ids."""
    moments = {now: _Moment(pasts, now)}
    for id in moments[now].members:
        as_of = moments[now].value(id, "@as_of")
        then = as_of if type(as_of) is int else now
        if then not in moments:
            moments[then] = _Moment(pasts, then)
        if id in moments[then].rows:
            yield moments[then].ad(id)


class _Moment:
    """One group at one second."""

    def __init__(self, pasts: Mapping[int, Past], now: int) -> None:
        self._env = Env(now)
        self.rows: dict[int, Ad] = {}
        # A captured slot was last sent before its pool began.
        latest = max(now, min(seconds[0] for seconds, _ in pasts.values()))
        for id, (seconds, version) in sorted(pasts.items()):
            if (count := bisect_right(seconds, latest)) and (row := version(count - 1)) is not None:
                if id % MEMBER != ANNEX:
                    self.rows[id] = row
                elif (owner := self.rows.get(id - ANNEX)) is not None:
                    self.rows[id - ANNEX] = Ad(owner.attrs | row.attrs, owner.base, owner.names)
        self.members = [id for id in self.rows if id % GROUP]
        self._values: dict[tuple[int, str], Expr] = {}
        self._bases: dict[int, tuple[Attributes, Mapping[str, str], list[str]]] = {}

    def value(self, id: int, key: str) -> Expr:
        if (id, key) not in self._values:
            self._values[id, key] = self._work_out(id, key)
        return self._values[id, key]

    def _work_out(self, id: int, key: str) -> Expr:
        row = self.rows[id]
        if (expr := row.base.get(f"={key}")) is not None:
            names = reads(expr).bare if isinstance(expr, Node) else ()
            inputs = {name: self.value(id, name) for name in names}
            if type(expr) is nodes.Reference:
                return self._stopped(*inputs.values())
            return self._literal(expr, Ad(inputs))
        if (expr := row.expr(key)) is not None:
            return expr
        whose, _, name = key.partition(".")
        if whose == "@shared":
            return self.value(id - id % GROUP, name)
        if whose in ("@members", "@children"):
            ids = [each for each in self.members if whose == "@members" or 0 < each - id < MEMBER]
            found = nodes.List(tuple([self.value(each, name) for each in ids]))
            if found.height > _TALLEST:
                raise ValueError(f"the lists of {key} are nested without end")
            return found
        return self._stopped(row.attrs.get(f"~{key}", UNDEFINED))

    def _stopped(self, expr: Expr) -> Expr:
        """Its value, if it reads the clock and nothing else."""
        found = reads(expr) if isinstance(expr, Node) else None
        is_clock = found and found.clock and not (found.every or found.unknown)
        return self._literal(expr, EMPTY) if is_clock else expr

    def _literal(self, expr: Expr, inputs: Ad) -> Expr:
        value = evaluate(expr, inputs, None, self._env)
        return value if type(value) in LITERAL_TYPES else UNDEFINED  # type: ignore[return-value]

    def ad(self, id: int) -> Ad:
        row = self.rows[id]
        base, names, worked_out = self._bases.get(id_of := builtins.id(row.base)) or self._base(id, id_of)
        attrs = {key: expr for key, expr in row.attrs.items() if key[0] not in _MARKS}
        for key in (*worked_out, *[key[1:] for key in row.attrs if key[0] == "~"]):
            if (expr := self.value(id, key)) is not UNDEFINED:
                attrs[key] = expr
        if type(own := row.attrs.get("&")) is nodes.Record:
            attrs.update(zip(map(fold, own.names), own.values, strict=True))
            names = {**names, **spellings(*own.names)}
        return Ad(attrs, base, names)

    def _base(self, id: int, id_of: int) -> tuple[Attributes, Mapping[str, str], list[str]]:
        """What is the same for all members with this one's base, and the keys that are left to work out."""
        row, worked_out = self.rows[id], []
        base, names = {key: expr for key, expr in row.base.items() if key[0] not in _MARKS}, row.names
        for key, expr in row.base.items():
            if key[0] != "=" or key[1] == "@":
                continue
            if type(expr) is not nodes.Reference or not expr.name.startswith("@shared."):
                worked_out.append(key[1:])
            elif (shared := self.value(id, key[1:])) is not UNDEFINED:
                base[key[1:]] = shared
        if copies := dict(self._copies()):
            base |= {fold(name): expr for name, expr in copies.items()}
            names = {**names, **{fold(name): name for name in copies}}
        self._bases[id_of] = base, names, worked_out
        return self._bases[id_of]

    def _copies(self) -> Iterator[tuple[str, Expr]]:
        for row in self.rows.values():
            for key, expr in row.attrs.items():
                if key[0] == "+":
                    yield key[1:], expr
                elif key[0] == "*" and (value := self._stopped(expr)) is not UNDEFINED:
                    yield key[1:], value
