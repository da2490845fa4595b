"""`externalRefs` and `internalRefs`: names as spelt, sorted by whether one ad has them.

`classad.references` is the analysis that shortcuts rest on. This one gives the bindings' answers.
"""

from classad import scope
from classad.ad import Ad
from classad.evaluate import Env, evaluate
from classad.syntax import nodes
from classad.syntax.nodes import Expr, Node
from classad.syntax.printer import unparse
from classad.values import UNDEFINED, fold


class Names:
    """Follows each name that is found to its expression. Cycles end, since nothing is visited twice."""

    def __init__(self, expr: Expr, ad: Ad, env: Env) -> None:
        self._ad, self._env = ad, env
        self._external: dict[str, str] = {}
        self._internal: dict[str, str] = {}
        seen: set[tuple[Node, int, bool]] = set()
        pending = [(expr, ad, False)]
        while pending:
            part, place, is_base = pending.pop()
            if isinstance(part, Node) and (visit := (part, id(place.attrs), is_base)) not in seen:
                seen.add(visit)
                pending += reversed(self._visit(part, place, is_base))

    @property
    def external(self) -> list[str]:
        return [self._external[key] for key in sorted(self._external)]

    @property
    def internal(self) -> list[str]:
        return [self._internal[key] for key in sorted(self._internal)]

    def _visit(self, node: Node, place: Ad, is_base: bool) -> list[tuple[Expr, Ad, bool]]:
        """What is left to visit. The `n` of `n.x` is a base: it counts as internal, never as external."""
        match node:
            case nodes.Reference(name):
                return self._look_up(name, place, is_base)
            case nodes.Absolute(name):
                return self._look_up(name, self._ad, is_base)
            case nodes.Select(base, name):
                start = evaluate(base, place, None, self._env)
                if start is UNDEFINED and not is_base:
                    full = f"{unparse(base)}.{name}"
                    self._external.setdefault(fold(full), full)
                inside = self._look_up(name, start, is_base) if isinstance(start, Ad) else []
                return [(base, place, True), *inside]
            case nodes.Record() if is_base:
                return []
        return [(child, place, is_base) for child in nodes.children(node)]

    def _look_up(self, name: str, start: Ad, is_base: bool) -> list[tuple[Expr, Ad, bool]]:
        key = fold(name)
        place: Ad | None = start
        while place is not None:
            if (expr := place.expr(key)) is not None:
                if place.parent is None:
                    self._internal.setdefault(key, name)
                return [(expr, place, is_base)]
            place = place.parent
        if key not in scope.SPECIAL and not is_base:
            self._external.setdefault(key, name)
        return []
