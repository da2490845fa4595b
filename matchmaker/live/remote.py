"""The live pool as another process sees it, such as `matchmaker why` under `matchmaker run`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from classad.ad import Ad
from classad.diagnostics import InputError
from classad.formats.files import parse_ads
from matchmaker.live.bindings.connection import ask

if TYPE_CHECKING:
    from classad.config import Config


def call(folder: str, name: str, *arguments: object) -> Any:
    """One of matchmaker/live/calls.py."""
    verb, errors, output = ask(folder, ["python", name], b"+" + json.dumps(arguments).encode(), False)
    error, result = json.loads(output) if verb == b"0" else (True, os.fsdecode(errors).strip())
    if error:
        raise InputError(result.removeprefix("ERROR: ").removeprefix("error: "))
    return result


class RemotePool:
    """All but its history and configuration are of one moment."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        state = call(folder, "state", ["slots", "jobs", "userprio", "daemons"])
        self.now: int = state["now"]
        self.owner: str = state["owner"]
        self.slots, self.jobs = _ads(state["slots"]), _ads(state["jobs"])
        self.userprio, self.daemons = _ads(state["userprio"]), _ads(state["daemons"])

    @cached_property
    def history(self) -> Sequence[Ad]:
        return ads_of(self._folder, ["history"])

    @cached_property
    def config(self) -> Config:
        from classad.config import Config

        return Config.from_embedded(call(self._folder, "state", ["config"])["config"])


def ads_of(folder: str, parts: Sequence[str]) -> list[Ad]:
    state = call(folder, "state", parts)
    return [ad for part in parts for ad in _ads(state[part])]


def _ads(text: str) -> Sequence[Ad]:
    return list(parse_ads(text, "the live pool"))
