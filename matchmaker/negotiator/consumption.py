"""Consumption policies (manual: "Consumption Policies"): the negotiator itself divides such a slot.

While it matches, the job asks for what the slot says it would consume. A match costs the fall in SlotWeight.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from classad.ad import Ad, Attributes
from classad.columns import Mask, Reals, Rows, Table
from classad.columns.column import classes
from classad.columns.table import REQUIREMENTS
from classad.evaluate import Env, attribute
from classad.match import symmetric_match
from classad.syntax.nodes import Expr, Reference, Select
from classad.values import as_float, as_str, fold


def resources(slot: Ad, env: Env) -> list[str]:
    return fold(as_str(attribute(slot, "machineresources", None, env))).replace(",", " ").split()


def assets(slot: Ad, env: Env) -> tuple[str, ...]:
    """What a partitionable slot's policy divides, or nothing unless it covers every resource but swap."""
    if "consumptioncpus" not in slot:
        return ()
    keys = tuple(key for key in resources(slot, env) if key != "swap")
    return keys if all(f"consumption{key}" in slot for key in keys) else ()


def policy(key: str) -> Expr:
    return Select(Reference("MY"), f"consumption{key}")


def _with(ad: Ad, amounts: Mapping[str, float]) -> Ad:
    attrs: Attributes = {key: amount if amount % 1 else int(amount) for key, amount in amounts.items()}
    return Ad(ad.attrs | attrs, ad.base, ad.names)


def _asking(job: Ad, keys: Sequence[str]) -> Ad:
    return _with(job, {f"request{key}": 0 for key in keys if f"request{key}" not in job})


def _consuming(job: Ad, amounts: Mapping[str, float]) -> Ad:
    return _with(job, {f"request{key}": amount for key, amount in amounts.items() if f"request{key}" in job})


def amounts_of(job: Ad, slot: Ad, keys: Sequence[str], env: Env) -> dict[str, float]:
    asking = _asking(job, keys)
    return {key: as_float(attribute(slot, f"consumption{key}", asking, env), -1.0) for key in keys}


def deduct(slot: Ad, amounts: Mapping[str, float], env: Env) -> tuple[Ad, float]:
    """What is left of the slot, and the cost."""
    left = _with(
        slot, {key: as_float(attribute(slot, key, None, env)) - used for key, used in amounts.items()}
    )
    before, after = (as_float(attribute(ad, "slotweight", None, env)) for ad in (slot, left))
    return left, before - after


def _sensible(amounts: Mapping[str, float]) -> bool:
    return all(0 <= amount < np.inf for amount in amounts.values()) and any(amounts.values())


def cost_if_it_fits(job: Ad, slot: Ad, keys: Sequence[str], env: Env) -> float | None:
    """`judge` for one slot."""
    amounts = amounts_of(job, slot, keys, env)
    enough = all(as_float(attribute(slot, key, None, env)) >= amount for key, amount in amounts.items())
    if enough and _sensible(amounts) and symmetric_match(_consuming(job, amounts), slot, env):
        return deduct(slot, amounts, env)[1]
    return None


def judge(
    table: Table, job: Ad, keys: Sequence[str], rows: Rows, wanted: Mask, willing: Mask, costs: Reals
) -> None:
    """Fill in these rows of the three arrays: whether the job accepts the slot, the reverse, and the cost."""
    asking = _asking(job, keys)
    columns = [table.column(policy(key), target=asking) for key in keys]
    codes, examples = classes([(column.codes[rows], column.distinct.size) for column in columns], len(rows))
    stocks = {key: table.column(Select(Reference("MY"), key)).reals() for key in keys}
    weighs_alike, _ = table.classes(Select(Reference("MY"), "SlotWeight"))
    for code, example in enumerate(rows[examples].tolist()):
        amounts = {key: as_float(column[example], -1.0) for key, column in zip(keys, columns, strict=True)}
        alike = rows[codes == code]
        if not _sensible(amounts):
            willing[alike] = False
            continue
        consuming = _consuming(job, amounts)
        enough = np.all([stocks[key][alike] >= amount for key, amount in amounts.items()], axis=0)
        wanted[alike] = table.where(REQUIREMENTS, my=consuming)[alike]
        willing[alike] = table.where(REQUIREMENTS, target=consuming)[alike] & enough
        kinds, samples = classes([(weighs_alike[alike], len(table))], len(alike))
        falls = [deduct(table.ads[row], amounts, table.env)[1] for row in alike[samples].tolist()]
        costs[alike] = np.array(falls)[kinds]
