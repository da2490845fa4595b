"""The negotiator works out what it can of an ad's Requirements before it has the other ad.

That changes the outcome for two functions, so only their calls are rewritten here:

- `eval("TARGET.RequestCpus")` has nothing left open, so it is called at once, and gives undefined
  (req_eval_job_attribute).
- `countMatches(TARGET.RequireGPUs, MY.AvailableGPUs)` has its list written out. Anywhere else the function
  would look for the list in the job, and count 0 (gpu_start_counts_matches).
"""

from __future__ import annotations

from functools import lru_cache
from typing import Final

from classad.ad import Ad, as_expr
from classad.evaluate import Env
from classad.limits import make_room
from classad.partial import flatten
from classad.references import reads_through
from classad.syntax import nodes
from classad.syntax.nodes import Call, Expr, Node, Reference, Select, scope_of
from classad.values import fold

_IN_CONTEXTS: Final = ("countmatches", "evalineachcontext")


def _own_key(expr: Expr) -> str | None:
    is_own = type(expr) is Reference or (type(expr) is Select and scope_of(expr.base) == "my")
    return fold(expr.name) if is_own else None  # type: ignore[union-attr]


def _is_affected_call(expr: Expr) -> bool:
    match expr:
        case Call(name, (_,)):
            return fold(name) == "eval"
        case Call(name, (Reference() | Select(), Select(base, _))):
            return fold(name) in _IN_CONTEXTS and scope_of(base) == "my"
    return False


@lru_cache(maxsize=8192)
def is_affected(node: Node) -> bool:
    """Whether the expression itself has such a call."""
    if type(node) in (nodes.List, nodes.Record):  # large pools have thousands, which list devices
        return False
    parts = [child for child in nodes.children(node) if isinstance(child, Node)]
    return _is_affected_call(node) or any(map(is_affected, parts))


def flattened(ad: Ad, env: Env) -> Ad:
    """The ad with the Requirements that the negotiator uses."""
    keys = reads_through([Reference("Requirements")], ad).my
    if not any(isinstance(expr := ad.expr(key), Node) and is_affected(expr) for key in keys):
        return ad
    done: dict[str, Expr | None] = {}

    def definition(key: str) -> Expr | None:
        """The attribute's expression, if it has changed."""
        if key not in done:
            done[key], written = None, ad.expr(key)  # a cycle of references ends here
            if isinstance(written, Node) and (new := rewritten(written)) is not written:
                done[key] = new
        return done[key]

    def rewritten(expr: Expr) -> Expr:
        if key := _own_key(expr):
            return expr if (new := definition(key)) is None else nodes.Parentheses(new)
        if type(expr) is Call and _is_affected_call(expr):
            if len(expr.arguments) == 1:
                return expr if isinstance(value := flatten(expr, ad, env), Node) else as_expr(value)
            listed = ad.expr(_own_key(expr.arguments[1]) or "")
            return Call(expr.name, (expr.arguments[0], listed)) if type(listed) is nodes.List else expr
        return expr if type(expr) in (nodes.List, nodes.Record) else nodes.map_children(expr, rewritten)

    make_room()
    requirements = definition("requirements")
    return ad if requirements is None else Ad(ad.attrs | {"requirements": requirements}, ad.base, ad.names)
