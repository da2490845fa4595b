"""The expressions of a configuration, with their macros expanded, as policies."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import TYPE_CHECKING

from classad.api.classad2 import ExprTree
from classad.diagnostics import Diagnostic
from classad.policy.expression import Clock, Policy
from classad.values import fold

if TYPE_CHECKING:
    from classad.config import Config


class Policies(Mapping[str, Policy]):
    """Any setting by name, in any case. It lists HTCondor's own policy settings that have a value."""

    def __init__(self, config: Config, clock: Clock, seed: int | None) -> None:
        self._config, self._clock, self._seed = config, clock, seed
        self._made: dict[str, Policy] = {}

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._config.warnings

    def __getitem__(self, knob: str) -> Policy:
        key = fold(knob)
        if key not in self._made:
            expr = self._config.expr(knob)
            if expr is None:
                raise KeyError(knob)
            location = self._config.location(knob)
            self._made[key] = Policy(
                ExprTree.wrap(expr), clock=self._clock, seed=self._seed, location=location
            )
        return self._made[key]

    def __iter__(self) -> Iterator[str]:
        from classad.config.knobs import find_knob, knobs

        spelt = {fold(name): name for name in self._config.names()}
        spelt |= {key: knob.name for key, knob in knobs().items() if "<" not in key}
        for name in spelt.values():
            knob = find_knob(name)
            if knob and knob.type == "expression" and (self._config.text(name) or "").strip():
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)


def load_policies(
    *paths: str | PathLike[str], subsystem: str = "STARTD", clock: Clock = time.time, seed: int | None = None
) -> Policies:
    """Read configuration files and folders in order, as that daemon would, over HTCondor's defaults."""
    from classad.config import load_config

    return Policies(load_config(paths, subsystem=subsystem), clock, seed)
