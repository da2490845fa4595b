"""The rows of a table, and their attributes as codes into the distinct expressions, built on demand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, groupby, repeat
from operator import attrgetter, is_, is_not
from typing import Any, Final

import numpy as np

from classad.ad import Ad, Attributes
from classad.columns.column import Column, Distinct, Rows, classes
from classad.references import Reads, reads, reads_through, union
from classad.syntax.nodes import SCOPE_WORDS, Expr, List, Node, Record, Reference, remember
from classad.values import LITERAL_TYPES, fold, identity

_PLAIN: Final = LITERAL_TYPES | {type(None)}
_SCOPE_WORDS: Final = frozenset(SCOPE_WORDS)
_by_row: Final = attrgetter("by_row")
_MANY_NAMES: Final = 16
_FEW_NODES: Final = 4
_SPARE_CODES: Final = 64  # an attribute is coded anew once it has this many values beyond two for each row


class Attribute:
    """One key's expression in every row. None stands for a row that lacks it."""

    def __init__(self, key: str, stored: list[Expr | None], version: int) -> None:
        self.key, self.stored, self.version = key, stored, version
        self.gaps = False  # whether a row has lacked it
        self.summary: Node | None = None  # kept by Storage.get
        self.by_row = False  # whether each row's expression names attributes that are the row's own
        self.lists_devices = False  # and all of those are nested ads of literals
        self._encode()

    def _encode(self) -> None:
        stored = self.stored
        sample = stored[:1] if stored and all(map(is_, stored, repeat(stored[0]))) else stored
        kinds = set(map(type, sample))
        if float in kinds or (bool in kinds and int in kinds):
            # Python calls some of these equal. A dump shares its values, so there are few objects.
            marks: Sequence[Hashable] = [*map(id, sample)]
            objects = dict(zip(marks, sample, strict=True))
            self._index: dict[Hashable, int] = {}
            numbers = {
                mark: self._index.setdefault(identity(x), len(self._index)) for mark, x in objects.items()
            }
            exprs = [*dict(zip(numbers.values(), objects.values(), strict=True)).values()]
        else:
            marks, exprs = sample, [*dict.fromkeys(sample)]
            self._index = numbers = dict(zip(exprs, range(len(exprs)), strict=True))
            if bool in kinds:
                self._index = {identity(expr): code for expr, code in numbers.items()}
        self.distinct = Distinct(exprs)
        self.codes: Rows = np.zeros(len(stored), np.intp)
        if len(exprs) > 1:
            self.codes = np.fromiter(map(numbers.__getitem__, marks), np.intp, len(stored))
        self.nodes = [] if kinds <= _PLAIN else [expr for expr in exprs if isinstance(expr, Node)]
        self.gaps |= type(None) in kinds

    @property
    def column(self) -> Column:
        return Column(self.codes, self.distinct)

    def patch(self, changes: list[tuple[int, Expr | None]], version: int) -> bool:
        """Whether what an expression reads through this attribute is the same as before."""
        codes, same, new = self.codes, True, list[Expr | None]()
        for row, expr in changes:
            self.stored[row] = expr
            mark = expr if type(expr) is int else identity(expr)
            code = self._index.get(mark)
            if code is None:
                code = self._index[mark] = self.distinct.size + len(new)
                new.append(expr)
                same = same and (type(expr) in LITERAL_TYPES or self._reads_no_more(expr))
                if isinstance(expr, Node):
                    self.nodes.append(expr)
            if codes[row] != code:
                if self.version != version:
                    self.codes, self.version = (codes := codes.copy()), version
                codes[row] = code
        if new:
            self.distinct.extend(new)
        if self.distinct.size > 2 * len(codes) + _SPARE_CODES:
            self._encode()
        return same and (self.lists_devices or not (self.by_row and self.version == version))

    def _reads_no_more(self, expr: Expr | None) -> bool:
        """A machine's list of free devices changes with each job, and names none that it did not before."""
        if expr is None:
            return self.gaps
        if type(expr) is not List or self.summary is None:
            return False
        return self.lists_devices or union([reads(self.summary), reads(expr)]) == reads(self.summary)


class Storage:
    """`version` moves when rows change, and `epoch` when all that was derived from them must go."""

    def __init__(self, ads: Iterable[Ad]) -> None:
        self.ads = list(ads)
        self.version = self.epoch = 0
        self.changed: dict[int, Ad] = {}
        self._attributes: dict[str, Attribute] = {}
        self._start()

    def _start(self) -> None:
        self.epoch += 1
        self.every_row = np.arange(len(self.ads))
        self.zeros = np.zeros(len(self.ads), np.intp)
        self._attributes.clear()
        self._classes: dict[frozenset[str], tuple[int, Rows, Rows]] = {}
        self._own = [ad.attrs for ad in self.ads]
        self._bases = [ad.base for ad in self.ads]
        self._stretches = [*_stretches(self.ads)]
        self.irregular = any(ad.parent for ad in self.ads) or any(
            word in keys or word in base for _, keys, base in self._stretches for word in SCOPE_WORDS
        )

    def sync(self) -> None:
        """Take in the rows that were set or appended."""
        changed, self.changed = self.changed, {}
        self.version += 1
        if len(self._own) != len(self.ads):
            return self._start()
        attributes, changes = self._attributes, defaultdict[str, list[tuple[int, Expr | None]]](list)
        for row, ad in changed.items():
            own, old, base = ad.attrs, self._own[row], ad.base
            keys: Iterable[str] = attributes
            if base is self._bases[row]:
                keys = [
                    *compress(own, map(is_not, own.values(), map(old.get, own))),
                    *old.keys() - own.keys(),
                ]
            if (keys is attributes or ad.parent or not _SCOPE_WORDS.isdisjoint(keys)) and is_irregular(ad):
                return self._start()
            self._own[row], self._bases[row] = own, base
            for key in filter(attributes.__contains__, keys):
                if (expr := own.get(key, base.get(key))) is not attributes[key].stored[row]:
                    changes[key].append((row, expr))
        self._stretches = []
        for key, its_changes in changes.items():
            if not attributes[key].patch(its_changes, self.version):
                del self._attributes[key]
                self._classes.clear()
                self.epoch += 1
        if any(map(_by_row, attributes.values())):
            self._drop_summaries(changed)
        return None

    def _drop_summaries(self, changed: dict[int, Ad]) -> None:
        """A row's own expression may lead through attributes that have no column to show the change."""
        for attribute in self._attributes.values():
            rows = (
                [row for row in changed if isinstance(attribute.stored[row], Node)]
                if attribute.by_row
                else ()
            )
            if rows:
                attribute.version = self.version
            if not all(
                attribute.lists_devices and _listed(attribute.stored[row], changed[row]) is not None
                for row in rows
            ):
                attribute.summary, attribute.lists_devices = None, False
                self.epoch += 1

    def attribute(self, key: str) -> Attribute:
        found = self._attributes.get(key)
        if found is None:
            found = self._attributes[key] = Attribute(key, self._gather(key), self.version)
        return found

    def _gather(self, key: str) -> list[Any]:
        if not self._stretches:
            return [*map(dict.get, self._own, repeat(key), map(dict.get, self._bases, repeat(key)))]
        stored: list[Any] = []
        for own, keys, base in self._stretches:
            shared = base.get(key)
            stored += map(dict.get, own, repeat(key), repeat(shared)) if key in keys else [shared] * len(own)
        return stored

    def classes(self, keys: frozenset[str]) -> tuple[Rows, Rows]:
        """A number for each row, the same where these attributes are, and a row for each number."""
        attributes = [self.attribute(key) for key in keys]
        version = max([attribute.version for attribute in attributes], default=0)
        known = self._classes.get(keys)
        if known is None or known[0] != version:
            parts = [(attribute.codes, attribute.distinct.size) for attribute in attributes]
            for attribute in attributes:
                if attribute.by_row:
                    alone = np.array([isinstance(expr, Node) for expr in attribute.stored])
                    parts.append((alone * (self.every_row + 1), len(self.ads) + 1))
            known = self._classes[keys] = (version, *classes(parts, len(self.ads)))
        return known[1:]

    def classes_of_devices(self, key: str, keys: frozenset[str]) -> tuple[Rows, Rows]:
        """`classes`, where only these attributes matter of the nested ads that `key` lists."""
        attribute, numbers = self.attribute(key), dict[Hashable, int]()
        wanted = cache(lambda names: [at for at, name in enumerate(names) if fold(name) in keys])
        codes, first = attribute.codes.copy(), attribute.distinct.size
        for row, expr in enumerate(attribute.stored):
            if expr is not None and isinstance(expr, Node):
                nested = _listed(expr, self.ads[row])
                content = (
                    row
                    if nested is None
                    else tuple(
                        [(ad.names, *[identity(ad.values[at]) for at in wanted(ad.names)]) for ad in nested]
                    )
                )
                codes[row] = first + numbers.setdefault(content, len(numbers))
        others, rows = self.classes(keys - {key})
        return classes([(codes, first + len(numbers)), (others, len(rows))], len(self.ads))

    def __contains__(self, key: str) -> bool:
        """With `expr`, this lets `reads_through` take the whole table for one ad."""
        return key not in SCOPE_WORDS and not self.attribute(key).gaps

    def expr(self, key: str) -> Node | None:
        """A node that reads whatever the attribute reads in any row."""
        attribute = self.attribute(key)
        if attribute.nodes and attribute.summary is None:
            attribute.summary = object.__new__(Node)
            remember(attribute.summary, "reads", self._reads(attribute))
        return attribute.summary

    def _reads(self, attribute: Attribute) -> Reads:
        """Where each row names attributes of its own, as a list of GPUs does, those get no columns."""
        if len(attribute.nodes) < _FEW_NODES:
            return union(map(reads, attribute.nodes))
        holders = [(x, ad) for x, ad in zip(attribute.stored, self.ads, strict=True) if isinstance(x, Node)]
        shared = len(holders) > 2 * len(attribute.nodes)
        if not shared and all(_listed(node, ad) is not None for node, ad in holders):
            attribute.by_row = attribute.lists_devices = True
            self._classes.clear()
            return Reads()
        found = union(map(reads, attribute.nodes))
        if shared or len(found.my | found.bare) <= max(_MANY_NAMES, len(attribute.nodes) / 2):
            return found
        attribute.by_row = True
        self._classes.clear()
        asked, parts = set(found.target), [found]
        for node, ad in holders:
            parts.append(part := reads_through([node], ad))
            asked.update([key for key in part.target if type(ad.expr(key)) is not Record])
        found = union(parts)
        return Reads(
            target=frozenset(asked),
            clock=found.clock,
            random=found.random,
            contexts=found.contexts,
            unknown=found.unknown,
        )


def _listed(expr: Expr | None, ad: Ad) -> list[Record] | None:
    """The nested ads that a list names, if they hold only literals."""
    if type(expr) is not List:
        return None
    found: list[Any] = [ad.expr(fold(item.name)) if type(item) is Reference else None for item in expr.items]
    return found if all(type(nested) is Record and nested.height == 1 for nested in found) else None


def _stretches(ads: list[Ad]) -> Iterator[tuple[list[Attributes], Container[str], Attributes]]:
    """Neighbours that share a base, with all the keys that they have of their own.

    Most keys that expressions name are in none of them, and one pass shows that far sooner than many.
    """
    for _, stretch in groupby(ads, lambda ad: id(ad.base)):
        rows = list(stretch)
        own = [ad.attrs for ad in rows]
        yield own, own[0] if len(own) == 1 else set[str]().union(*own), rows[0].base


def is_irregular(ad: Ad) -> bool:
    """Whether names in the ad mean something else than they do in an ordinary match."""
    own, base = ad.attrs, ad.base
    if ad.parent is not None or "my" in own or "self" in own or "target" in own or "other" in own:
        return True
    return "my" in base or "self" in base or "target" in base or "other" in base
