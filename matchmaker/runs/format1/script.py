"""What a format-1 run's stored inputs say was done to the pool from outside. Its events do not tell that."""

from __future__ import annotations

import base64
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from classad.ad import Ad
from classad.values import fold
from classad.vocabulary import JobKey, parse_job_id
from matchmaker.output.units import seconds
from matchmaker.runs import schema
from matchmaker.runs.packing import unpack


class StoredScenario:
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        text = inputs["files"][f"text:{inputs['request']['scenario']}"]
        self._tables = tomllib.loads(text.removeprefix("\ufeff"))
        self.config_text = "\n".join(
            text for question, text in inputs["config_files"].items() if question.startswith("text:") and text
        )
        self.has_one_config = len(inputs["configs"]) == 1
        dumps = (unpack(base64.b64decode(block)) for dump in inputs.get("ads", {}).values() for block in dump)
        self.captured_slots: dict[object, Ad] = {
            ad.expr("name"): ad for ads in dumps for ad in ads if "activity" in ad
        }
        self._commands: dict[tuple[str, int, int | None], list[tuple[int, Mapping[str, Any]]]] = {}
        for event in self._all("event"):
            if job := parse_job_id(event.get("job", "")):
                key = (event.get("schedd", schema.FIRST_SCHEDD), *job)
                self._commands.setdefault(key, []).append((seconds(event["at"]), event))

    def _all(self, name: str) -> list[Mapping[str, Any]]:
        return _listed(self._tables.get(name, []))

    def commands(self, job: JobKey) -> list[tuple[int, Mapping[str, Any]]]:
        """Each `[[event]]` for this job or its cluster, with its second, in order of time."""
        found = [*self._commands.get(job, ()), *self._commands.get((job[0], job[1], None), ())]
        return sorted(found, key=lambda command: command[0])

    def keys_set_after(self, t: int) -> set[str]:
        """The attributes of machines that may have been different then."""
        later = [event for event in self._all("event") if "machine" in event and seconds(event["at"]) > t]
        coming_back = [section for section in self._all("machine") if "away" in section]
        tables = (*later, *coming_back, *self._all("daily"))
        return {fold(name) for each in tables for key in ("attrs", "otherwise") for name in each.get(key, ())}

    def silences(self, t: int, machines: list[str]) -> Iterator[tuple[str, int]]:
        """The machines that had crashed or were out of reach then, and since when."""
        for fault in self._all("fault"):
            began = seconds(fault.get("at", 0))
            lasts = began <= t and ("until" not in fault or t < seconds(fault["until"]))
            if lasts and fault["kind"] in ("crash", "unreachable"):
                patterns = _listed(fault["machine"])
                for name in machines:
                    if any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns):
                        yield name, began


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
