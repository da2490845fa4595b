"""The commands of one queue statement, as text for each of its jobs.

A command is expanded once, with holes for what varies from job to job, and the holes are then filled.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Final, TypeAlias

from attrs import evolve, frozen

from classad.config.functions import RANDOM
from classad.config.macros import Expander, unset_macros
from classad.config.text import Text
from classad.diagnostics import InputError
from classad.evaluate import Env
from classad.values import fold
from schedd.submit.reading import ALIASES, Batch, SubmitMacros

if TYPE_CHECKING:
    from random import Random

Live: TypeAlias = Mapping[str, str]  # the variables that differ between jobs or clusters, by key

PER_CLUSTER: Final = ("cluster", "submit_time", "year", "month", "day")
_REQUEST: Final = re.compile(
    r"(?:my\.)?(?:request|require|gpus_|rank$|concurrency_?limits|accounting_?group)"
)
_DRAW: Final = re.compile(r"\$(RANDOM_INTEGER|RANDOM_CHOICE)\(([^$()]*,[^$()]*)\)")
PER_JOB: Final = ("process", "step", "row")


def cluster_variables(cluster_id: int, now: int, seed: int) -> dict[str, str]:
    return {"cluster": str(cluster_id), "submit_time": str(now), **_date(now // 86_400), "seed": str(seed)}


@lru_cache(maxsize=1)
def _date(days: int) -> dict[str, str]:
    date = datetime.fromtimestamp(days * 86_400, UTC).isoformat()
    return {"year": date[:4], "month": date[5:7], "day": date[8:10]}


def given_key(key: str) -> str:
    """It cannot clash with a built-in variable's."""
    return f"given {key}"


@frozen
class SubmitCommand:
    key: str
    needs: tuple[str, ...]  # the variables that it depends on, each after a `$`
    parts: list[str] | None  # text and variables by turns; None if it must be expanded for each job
    draw: Callable[[Random], str] | None = None  # if it is only a call such as $RANDOM_INTEGER(1, 9)


class Commands:
    def __init__(
        self, batch: Batch, macros: SubmitMacros, folder: str, shortcuts: bool, varying: Sequence[str] = ()
    ) -> None:
        """`varying` are macros whose values are given anew for each cluster, as a DAG node's are."""
        self.batch = batch
        self.macros = evolve(macros, table=batch.table, folder=folder)
        built_in = {**{key: key for key in (*PER_CLUSTER, *PER_JOB)}, **ALIASES}
        # The live variable that each macro name means. A file may define a built-in name for itself.
        self.variables = {key: live for key, live in built_in.items() if key not in batch.table}
        self.variables |= {key: given_key(key) for key in varying}
        self.variables |= dict(zip(batch.queue.variables, batch.queue.fields, strict=True))
        self._all = (*PER_CLUSTER, *PER_JOB, *batch.queue.fields, *map(given_key, varying))
        self.spelt = {key: macro.definition.name for key, macro in batch.table.items()}
        self.spelt |= {key: key for key in batch.queue.variables}
        self._shortcuts = shortcuts
        self._found: dict[tuple[str, ...], SubmitCommand | None] = {}

    def find(self, names: tuple[str, ...]) -> SubmitCommand | None:
        """The first of a command's spellings that the file gives."""
        try:
            return self._found[names]
        except KeyError:
            key = next((key for key in map(fold, names) if key in self.spelt), None)
            self._found[names] = command = self._prepare(key) if key else None
            return command

    def asked_for(self) -> list[str]:
        """The commands that the steps have looked for, given or not."""
        return [fold(name) for names in self._found for name in names]

    def unset_in_requests(self) -> dict[str, Text]:
        """By name, where a command that decides the job's slot uses a macro that nothing sets."""
        is_set = Text.line("<default>", 0, "")

        def raw(key: str) -> Text | None:
            return is_set if key in self.variables or key == "node" else self.macros.lookup(key)

        requests = [macro.value for key, macro in self.batch.table.items() if _REQUEST.match(key)]
        return {name: at for value in requests for name, at in unset_macros(value, raw).items()}

    def _lookup(self, live: Live, key: str) -> Text | None:
        if key in self.variables:
            self.macros.used.add(key)
            return Text.made(live[self.variables[key]], self.batch.queue.statement)
        universe = self.batch.table.get("universe") if key == "node" else None
        if universe and key not in self.spelt and fold(universe.value.text) == "parallel":
            return Text.line("<default>", 0, "#pArAlLeLnOdE#")
        return self.macros.lookup(key)

    def _expand(self, key: str, live: Live, env: Env) -> tuple[Text, Expander]:
        self.macros.env = env
        expander = Expander(self.macros, partial(self._lookup, live))
        value = self._lookup(live, key)
        assert value
        return expander.expand(value, self.spelt[key]), expander

    def expansion(self, key: str, live: Live) -> Text:
        return self._expand(key, live, _env(key, live))[0]

    def _prepare(self, key: str) -> SubmitCommand:
        anything = SubmitCommand(key, tuple(f"${name}" for name in self._all), None)
        if not self._shortcuts:
            return anything
        try:
            text, expander = self._expand(key, {name: f"\0{name}\0" for name in self._all}, Env())
        except InputError:
            return anything
        if draw := _DRAW.fullmatch(self.batch.table[key].value.text if key not in self.variables else ""):
            return evolve(anything, draw=RANDOM[draw[1]](draw[2]))
        parts = text.text.split("\0")
        if expander.functions_called or (len(parts) > 1 and "$" in text.text.replace("$$(", "")):
            return anything
        return SubmitCommand(key, tuple(f"${name}" for name in parts[1::2]), parts)

    def text(self, command: SubmitCommand, live: Live) -> str:
        if command.parts is not None:
            parts = command.parts.copy()
            for index in range(1, len(parts), 2):
                parts[index] = value = live[parts[index]]
                if not value or "$" in value:  # a default or another macro may come into it
                    break
            else:
                return "".join(parts)
        if command.draw:
            return command.draw(_env(command.key, live).draw())
        return self.expansion(command.key, live).text


def _env(key: str, live: Live) -> Env:
    return Env(int(live["submit_time"]), f"{live['seed']} {live['cluster']}.{live['process']} {key}")
