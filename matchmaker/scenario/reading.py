"""Reading a scenario file strictly, with each fault shown at its line."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import zip_longest
from types import GenericAlias
from typing import Any, Final, Literal, get_args, get_origin

import attrs
from cattrs import BaseValidationError, Converter
from cattrs.errors import AttributeValidationNote, ForbiddenExtraKeysError, IterableValidationNote

from classad.config.files import BYTE_ORDER_MARK, Files
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from matchmaker.scenario.draws import DRAW_READERS
from matchmaker.scenario.expectations.model import EXPECT_READERS
from matchmaker.scenario.model import KeyPath, Scenario
from matchmaker.scenario.values import READERS, KeyProblem

_READERS: Final = READERS | DRAW_READERS | EXPECT_READERS
_MOST_FAULTS: Final = 10


@attrs.frozen
class ScenarioFile:
    path: str
    text: str

    def scenario(self, table: dict[str, Any] | None = None) -> Scenario:
        """From the text, or from a table that a program gives in its place."""
        try:
            return _converter().structure(table or self._table(), Scenario)
        except BaseValidationError as group:
            # A misspelt key is also a missing one, and the misspelling is the more useful news.
            found = sorted(_faults(group, ()), key=lambda fault: not fault[1].startswith("unknown"))
            first, *rest = (Diagnostic(text, self.locate(path)) for path, text in found[:_MOST_FAULTS])
            raise InputError(attrs.evolve(first, notes=tuple(rest))) from None

    def _table(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text)
        except RecursionError:
            raise InputError("brackets are nested too deeply", Location(self.path)) from None
        except ValueError as error:
            place = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
            line, column = map(int, place.groups()) if place else (0, 0)
            source = self.text.split("\n")[line - 1] if line else ""
            message = f"not valid TOML: {str(error).removesuffix(place[0] if place else '')}"
            raise InputError(message, Location(self.path, line, column, 1, source)) from None

    def locate(self, path: KeyPath) -> Location:
        """The line of a key, or of the nearest table around it. tomllib keeps no positions."""
        offset, length, end = -1, 1, len(self.text)
        for key, index in zip_longest(path, path[1:]):
            if isinstance(key, int):
                continue
            word = rf"""["']?({re.escape(key)})["']?"""
            start = max(offset, 0)
            headers = list(
                re.compile(rf"(?m)^[ \t]*\[\[?[ \t]*(?:\w+\.)?{word}[ \t]*\]").finditer(self.text, start)
            )
            number = index if isinstance(index, int) else 0
            found = re.compile(rf"(?m)(?:^|^[^#\n]*?[{{,])[ \t]*{word}[ \t]*[=.]").search(
                self.text, start, end
            )
            if number < len(headers) and not (found and offset >= 0):
                found = headers[number]
                following = re.compile(r"(?m)^[ \t]*\[\[?\w").search(self.text, found.end())
                end = following.start() if following else len(self.text)
            if not found:
                break
            offset, length = found.start(1), len(key)
        return Location.at(self.path, self.text, offset, length) if offset >= 0 else Location(self.path)


def open_scenario(path: str, files: Files) -> ScenarioFile:
    text = files.text(path)
    if text is None:
        raise InputError("there is no such file", Location(path))
    return ScenarioFile(path, text.removeprefix(BYTE_ORDER_MARK))


@cache
def _converter() -> Converter:
    converter = Converter(forbid_extra_keys=True, detailed_validation=True)
    converter.register_structure_hook_factory(attrs.has, lambda kind: _table_hook(converter, kind))
    converter.register_structure_hook_factory(
        partial(_has_origin, tuple), lambda kind: _list_hook(converter, kind)
    )
    converter.register_structure_hook_func(partial(_has_origin, Literal), _one_of)
    for kind, read in _READERS.items():
        converter.register_structure_hook(kind, _wanting(read))
    return converter


def _has_origin(origin: object, kind: object) -> bool:
    return get_origin(kind) is origin


def _wanting(read: Callable[[object], object]) -> Callable[[object, object], object]:
    def hook(given: object, _: object) -> object:
        try:
            return read(given)
        except ValueError as wanted:
            raise _Unwanted(str(wanted), given) from None

    return hook


def _table_hook(converter: Converter, kind: Any) -> Callable[[object, object], object]:
    structure = converter.gen_structure_attrs_fromdict(kind)

    def hook(given: object, _: object) -> object:
        if not isinstance(given, dict):
            raise _Unwanted("a table", given)
        return structure(given, kind)

    return hook


def _list_hook(converter: Converter, kind: Any) -> Callable[[object, object], object]:
    """One item may stand for a list of one."""
    as_list: Any = GenericAlias(list, get_args(kind)[0])
    return lambda given, _: tuple(converter.structure(given if isinstance(given, list) else [given], as_list))


def _one_of(given: object, kind: Any) -> object:
    words = get_args(kind)
    if given not in words:
        raise _Unwanted(f"one of {', '.join(words)}", given, did_you_mean(str(given), words))
    return given


class _Unwanted(Exception):
    def __init__(self, wanted: str, given: object, hint: str = "") -> None:
        shown = str(given).lower() if isinstance(given, bool) else repr(given)
        super().__init__(f"must be {wanted}, not {shown[:60]}{hint}")


def _faults(error: BaseException, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, AttributeValidationNote):
            path = (*path, note.name)
        elif isinstance(note, IterableValidationNote):
            path = (*path, note.index)
    key = next((part for part in reversed(path) if isinstance(part, str)), "")
    if isinstance(error, BaseValidationError):
        for inner in error.exceptions:
            yield from _faults(inner, path)
    elif isinstance(error, ForbiddenExtraKeysError):
        known = list(attrs.fields_dict(error.cl))
        for extra in sorted(error.extra_fields):
            hint = did_you_mean(extra, known) or f"; the keys here are {', '.join(known)}"
            yield (*path, extra), f"unknown key {extra}{hint}"
    elif isinstance(error, KeyProblem):
        yield ((*path, error.key), error.message) if error.key else (path, f"{key}: {error.message}")
    elif isinstance(error, KeyError):
        yield path[:-1], f"the key {key} is missing"
    else:
        yield path, f"{key} {error}"
