"""What condor_q and condor_history share: naming jobs and their owners on the command line."""

from __future__ import annotations

import re

from classad.syntax.nodes import Expr
from classad.values import UNDEFINED
from matchmaker.listing.request import Request
from matchmaker.listing.table import any_of, equals, expression, joined


def job_id(word: str) -> tuple[int, int | None] | None:
    """The cluster and process of `12` or `12.3`."""
    found = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18})?)?", word)
    return (int(found[1]), int(found[2]) if found[2] else None) if found else None


def selects(word: str) -> Expr:
    """The constraint that a job id or an owner's name stands for."""
    cluster, proc = job_id(word) or (UNDEFINED, None)
    if cluster is UNDEFINED:
        return equals("Owner", word)
    return joined("&&", [equals("ClusterId", cluster)] + ([] if proc is None else [equals("ProcId", proc)]))


def constraints(request: Request, *alternatives: Expr) -> list[Expr]:
    """A job must meet every constraint, and one of the names or `alternatives` if there are any."""
    texts = [*request.constraints, request.layout.where if request.layout else ""]
    return any_of([*map(selects, request.names), *alternatives]) + [
        expression(text) for text in texts if text
    ]
