"""What condor_q and condor_history share: naming jobs and their owners on the command line."""

from __future__ import annotations

from classad.syntax.nodes import Expr
from classad.values import UNDEFINED
from classad.vocabulary import parse_job_id
from matchmaker.listing.request import ListingRequest
from matchmaker.listing.table import any_of, equals, expression, joined


def selects(word: str) -> Expr:
    """The constraint that a job id or an owner's name stands for."""
    cluster, proc = parse_job_id(word) or (UNDEFINED, None)
    if cluster is UNDEFINED:
        return equals("Owner", word)
    return joined("&&", [equals("ClusterId", cluster)] + ([] if proc is None else [equals("ProcId", proc)]))


def constraints(request: ListingRequest, *alternatives: Expr) -> list[Expr]:
    """A job must meet every constraint, and one of the names or `alternatives` if there are any."""
    texts = [*request.constraints, request.layout.where if request.layout else ""]
    return any_of([*map(selects, request.names), *alternatives]) + [
        expression(text) for text in texts if text
    ]
