"""The pool's side of the bindings, of the fixture, and of `matchmaker` run inside. All of it is JSON."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, Final

import classad
from classad import ClassAd, ExprTree, Value
from classad.ad import Ad
from classad.cli.running import warn
from classad.config import knobs
from classad.config.files import Files
from classad.diagnostics import ClassAdException, InputError
from classad.evaluate import Env, evaluate
from classad.formats.files import write_ads
from classad.syntax.nodes import Expr
from classad.syntax.parser import is_identifier, parse
from classad.values import fold, is_true, to_bytes
from classad.vocabulary import job_id, parse_job_id
from matchmaker.listing.jobs import selects
from matchmaker.listing.request import ListingSource
from matchmaker.listing.submitters import submitter_ads
from matchmaker.listing.table import any_of, equals
from matchmaker.live.bindings.wire import PLAIN, Codec
from matchmaker.live.description import described
from matchmaker.live.pool import LivePool, matching
from schedd.actions import ActionResult, JobAction
from schedd.submit.reading import SubmitReader
from startd.settings import VERSION_ATTRIBUTES

_NAME: Final = "<Submit>"
_LANGUAGE: Final = """ClassAd ExprTree parseAds parseOne quote unquote version ExprTree.eval
    ExprTree.simplify ExprTree.__str__ ClassAd.__eq__ ClassAd.__str__ ClassAd.__repr__ ClassAd.eval
    ClassAd.lookup ClassAd.flatten ClassAd.matches ClassAd.symmetricMatch ClassAd.externalRefs
    ClassAd.internalRefs ClassAd.printOld ClassAd.printJson"""
_DAEMONS: Final = {"Schedd": "Scheduler", "Collector": "Collector", "Negotiator": "Negotiator"}


class _Codec(Codec):
    expr_tree, value = ExprTree, Value

    def ad_of(self, members: dict[str, Any]) -> ClassAd:
        return ClassAd({name: self.decode(data) for name, data in members.items()})


_CODEC: Final = _Codec()


@lru_cache(maxsize=4096)
def _encoded(expr: Expr) -> Any:
    return _CODEC.encode(ClassAd.wrap(Ad({"x": expr}))["x"])


def _sent(ad: Ad, keys: Sequence[str] = ()) -> dict[str, Any]:
    members = ((key, ad.expr(key)) for key in keys) if keys else ad.flat().items()
    return {
        "ad": {
            ad.spelling(key): expr if type(expr) in PLAIN else _encoded(expr)
            for key, expr in members
            if expr is not None
        }
    }


def _decoded(arguments: bytes) -> Any:
    """Raises ValueError for text that no ad, path or log could hold."""
    decoded = json.loads(arguments)
    if b"\\u0000" in to_bytes(json.dumps(decoded, ensure_ascii=False)).replace(b"\\\\", b""):
        raise ValueError("a string cannot hold the byte 0")
    return decoded


def _constraints(jobs: list[str] | str) -> list[Expr]:
    return any_of(list(map(selects, jobs))) if isinstance(jobs, list) else [parse(jobs)]


class Calls:
    """Each method whose name starts with `do_` is one call."""

    def __init__(self, live: LivePool, add: Callable[[str, dict[str, Any], str], None]) -> None:
        self._live, self.do_add = live, add
        self._environ: Mapping[str, str] = {}

    def answer(self, name: str, arguments: bytes, environ: Mapping[str, str]) -> str:
        """The name of the client's exception, if any, and the result."""
        self._environ = environ
        try:
            return json.dumps(["", getattr(self, f"do_{name}")(*_decoded(arguments))])
        except ClassAdException as error:
            text = str(error).removeprefix("error: ")
            return json.dumps(["ClassAdException" if name == "classad" else "HTCondorException", text])
        except KeyError as error:
            return json.dumps(["KeyError", str(error.args[0])])
        except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            return json.dumps(["ValueError" if isinstance(error, ValueError) else "TypeError", str(error)])

    def do_classad(self, name: str, arguments: list[Any]) -> Any:
        if name not in _LANGUAGE.split():
            raise KeyError(name)
        owner, _, method = name.partition(".")
        function = getattr(getattr(classad, owner), method) if method else getattr(classad, owner)
        return _CODEC.encode(function(*_CODEC.decode(arguments)))

    def do_version(self) -> list[Expr]:
        return list(VERSION_ATTRIBUTES.values())

    def do_setting(self, knob: str) -> object:
        config, known = self._live.config.view("TOOL"), knobs.find_knob(knob)
        if not (text := config.text(knob)):
            raise KeyError(knob)
        readers: dict[str, Callable[[str], object]] = {
            "integer": config.integer,
            "real": config.real,
            "boolean": config.boolean,
        }
        return readers[known.type](knob) if known and known.type in readers else text

    def do_settings(self) -> list[str]:
        config = self._live.config.view("TOOL")
        names = knobs.default_names() | {fold(name): name for name in config.names()}
        return [name for name in names.values() if config.text(name)]

    def _read(self, text: str) -> SubmitReader:
        files = Files({f"text:{_NAME}": text})
        reader = SubmitReader(_NAME, files, self._environ, self._live.schedd.config.view("SUBMIT"))
        reader.read_file(_NAME)
        return reader

    def do_commands(self, text: str) -> list[tuple[str, str]]:
        return [(each.definition.name, each.value.text) for each in self._read(text).macros.table.values()]

    def do_expand(self, text: str, value: str) -> str:
        macros = self._read(f"{text}_expanded = {value}\n").macros
        return macros.expand(macros.table["_expanded"].value).text

    def do_items(self, text: str) -> list[dict[str, str]] | None:
        batches = self._read(text).batches
        if not (batches and (queue := batches[0].queue).variables):
            return None
        rows = (queue.layout.fields(queue.rows[row], len(queue.variables)) for row in queue.chosen)
        blanks = dict.fromkeys(queue.variables, "")
        return [blanks | dict(zip(queue.variables, row, strict=False)) for row in rows]

    def do_submit(self, text: str) -> list[Any]:
        cluster, first = self._live.submit(described(_NAME, text, self._environ), os.getcwd())[0]
        warn(cluster.schedd_warnings)
        first = cluster.jobs[0] if first is None else first
        return [cluster.id, len(cluster.jobs), _sent(first, [key for key in first.flat() if key != "procid"])]

    def do_from_dag(self, name: str, options: dict[str, str]) -> str:
        from matchmaker.live.submit_dag import arguments_of, write_submit_file

        return write_submit_file(arguments_of(name, options))[0]

    def _source(self, source: str) -> Sequence[Ad]:
        live = self._live
        if source in ("jobs", "my jobs"):
            return live.jobs if source == "jobs" else matching(live.jobs, [equals("Owner", live.owner)], 0)
        if source == "history":
            return live.history
        if source in ("Startd", "Slot"):
            return live.slots
        if source == "Submitter":
            return submitter_ads(ListingSource.of(live.jobs))
        if source == "Any":
            return [*live.daemons, *live.slots, *self._source("Submitter")]
        if source not in _DAEMONS:
            raise InputError(f"ads of the type {source} are not available under `matchmaker run`")
        return [ad for ad in live.daemons if ad.expr("mytype") == _DAEMONS[source]]

    def do_ads(self, source: str, constraint: str, names: list[str], limit: int, since: str) -> list[Any]:
        ads, now = self._source(source), self._live.now
        if since:
            end, env = selects(since) if parse_job_id(since) else parse(since), Env(now)
            ads = list(takewhile(lambda ad: not is_true(evaluate(end, ad, None, env)), ads))
        ads = matching(
            ads, [parse(constraint)] if constraint.strip() else [], now, limit if limit >= 0 else None
        )
        always = (
            () if source == "history" else ("servertime",) if "jobs" in source else ("mytype", "targettype")
        )
        keys = [*map(fold, names), *always] if names else []
        return [_sent(ad, keys) for ad in ads]

    def _chosen(self, jobs: list[str] | str) -> tuple[list[str], bool]:
        """Their ids, and whether each was named by itself."""
        if isinstance(jobs, list) and all("." in job for job in jobs):
            return jobs, True
        return self._live.chosen(_constraints(jobs)), False

    def do_act(self, action: int, jobs: list[str] | str, reason: str, subcode: int) -> dict[str, Any]:
        (ids, are_named), queued = self._chosen(jobs), len(self._live.jobs)
        if action == JobAction.REMOVE and not are_named:
            self._live.stop_factories(_constraints(jobs))
        results = Counter(self._live.act(JobAction(action), ids, reason, subcode))
        totals = {
            "Total" + result.name.title().replace("_", ""): results[result]
            if are_named or result is ActionResult.SUCCESS
            else 0
            for result in ActionResult
        }
        changed = min(1, results[ActionResult.SUCCESS])
        return {"ad": {**totals, "TotalJobAds": queued, "TotalChangedAds": changed}}

    def do_edit(self, jobs: list[str] | str, name: str, text: str) -> int:
        ids, are_named = self._chosen(jobs)
        is_absent = are_named and not set(map(job_id, self._live.jobs)).issuperset(ids)
        if is_absent or not ids or not is_identifier(name):
            raise InputError("Unable to edit job" if are_named else "Unable to edit jobs matching constraint")
        self._live.edit(ids, {name: parse(text)})
        return len(ids)

    def do_reschedule(self) -> None:
        self._live.reschedule()

    def do_state(self, parts: list[str]) -> dict[str, Any]:
        """For remote.py."""
        live = self._live
        state: dict[str, Any] = {"now": live.now, "owner": live.owner}
        for part in ("slots", "jobs", "userprio", "daemons", "history"):
            if part in parts:
                ads = getattr(live, part)
                state[part] = "".join(write_ads(ads, "new")) if ads else ""
        return state | {"config": live.config.embedded()} if "config" in parts else state
