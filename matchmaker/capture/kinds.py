"""Which machines are of one kind, so that one of them can be asked for the configuration of all.

Machines are alike if their ads show the same policy, version, system, division into slots and about the
same size. A setting that no ad shows, such as PREEMPT, may still differ among them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Final

from classad.ad import Ad
from classad.references import reads
from classad.syntax.nodes import Node
from classad.syntax.printer import unparse
from classad.values import as_float, as_str
from startd.names import split_name

_POLICY: Final = ("start", "rank", "maxjobretirementtime", "machinemaxvacatetime", "slotweight")
_BUILD: Final = ("condorversion", "opsysandver", "arch", "machineresources", "totalcpus", "totalgpus")
_OF_A_SLOT: Final = ("slottypeid", "partitionableslot")
TRAITS: Final = (
    *_POLICY,
    *_BUILD,
    *_OF_A_SLOT,
    "name",
    "machine",
    "dynamicslot",
    "offline",
    "absent",
    "totalmemory",
)

_text: Final = lru_cache(maxsize=1024)(unparse)


def kinds_of_machine(slots: Iterable[Ad]) -> list[list[str]]:
    """The startds' names, the most common kind first. Within a kind, those that are awake come first."""
    traits: dict[str, set[Hashable]] = defaultdict(set)
    asleep = set()
    for slot in slots:
        if slot.expr("dynamicslot") is not True and (startd := split_name(as_str(slot.expr("name")))[1]):
            traits[startd].add(tuple(_traits(slot)))
            if slot.expr("offline") is True or slot.expr("absent") is True:
                asleep.add(startd)
    kinds = defaultdict(list)
    for startd in sorted(traits, key=lambda name: (name in asleep, name)):
        kinds[frozenset(traits[startd])].append(startd)
    return sorted(kinds.values(), key=len, reverse=True)


def _traits(slot: Ad) -> Iterator[Hashable]:
    yield from map(slot.expr, (*_BUILD, *_OF_A_SLOT))
    yield round(2 * math.log2(min(max(1, as_float(slot.expr("totalmemory"), 1)), 2**60)))
    host = as_str(slot.expr("machine")).partition(".")[0]
    for expr in map(slot.expr, _POLICY):
        if not isinstance(expr, Node):
            yield expr
            continue
        yield _text(expr).replace(host, "") if host else expr  # as written with $(HOSTNAME)
        # A switch such as NODE_IS_HEALTHY is often set in the host's own file.
        switches = [(key, slot.expr(key)) for key in reads(expr).bare | reads(expr).my]
        yield frozenset(switch for switch in switches if type(switch[1]) is bool)
