"""The order in which the files are read (manual: "Ordered Evaluation to Set the Configuration")."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Final

from classad.config import templates
from classad.config.conditions import holds
from classad.config.macros import Definition, MacroSet
from classad.config.reader import Reader, program_refusal
from classad.config.text import SPACE, Text
from classad.diagnostics import InputError, Location
from classad.values import fold

_DUMP: Final = r"\ufeff?# (?:Configuration from machine:|\w+ \$CondorVersion)"
# What describes the tool that made a dump, and templates whose settings the dump holds already.
_NOT_FROM_A_DUMP: Final = (
    r"(?i)(?:subsystem|localname|is(?:master|collector|negotiator|schedd|startd)|auto_use_\w+) ="
)
_INSTALLED: Final = "/etc/condor"


class ConfigReader(Reader):
    """Follows LOCAL_CONFIG_DIR and LOCAL_CONFIG_FILE, each file at most once."""

    _stands_for_installed = False  # `folder` is a copy of /etc/condor
    _in_dump = False
    _earlier = 0  # definitions made before this path; the files that they name have been read

    def read_path(self, path: str) -> None:
        """A file, a folder like /etc/condor, or a bare config.d."""
        self._earlier = len(self.macros.definitions)
        names = self.files.listing(path)
        if names is None:
            self._read_main(path)
            return
        main = next((name for name in ("condor_config", "pool.config") if name in names), None)
        parts = os.path.join(path, "config.d")
        self._stands_for_installed = True
        self.folder = path
        if main:
            self._read_main(os.path.join(path, main), parts)
        else:
            self._read_folder(parts if self.files.listing(parts) is not None else path)
            self._read_local_files()
            if not self.paths:
                raise InputError("the folder has no configuration files", Location(path))

    def _read_main(self, path: str, parts: str = "") -> None:
        self.folder = os.path.dirname(path)
        if "config_root" not in self.macros.table:
            root = os.path.dirname(self.files.absolute(path))
            self.macros.define(
                Definition("CONFIG_ROOT", Text.line("<detected>", 0, root), Location(path), "default")
            )
        self._in_dump = bool(re.match(_DUMP, self.files.text(path) or ""))
        self.read_file(path)
        if not self._in_dump:  # which already holds all that those files set
            self._read_local_folders()
            if parts:
                self._read_folder(parts)
            self._read_local_files()
            self._read_local_folders()

    def command(self, line: Text, rest: Iterator[Text]) -> bool:
        return self._in_dump and bool(re.match(_NOT_FROM_A_DUMP, line.text))

    def assign(self, name: Text, value: Text) -> None:
        """HTCondor drops a first `START = true`, since it only repeats the default, which is spelt `True`."""
        key = fold(name.text)
        default = (
            self.macros.beneath(key.rpartition(".")[2]) if fold(value.text) in ("true", "false") else None
        )
        if default and fold(default.text) == fold(value.text) and key not in self.macros.table:
            value = Text(default.text, value.origin)
        super().assign(name, value)

    def resolve(self, name: str) -> str:
        return super().resolve(self._moved(name))

    def _moved(self, name: str) -> str:
        if self._stands_for_installed and (name + "/").startswith(_INSTALLED + "/"):
            return self.files.absolute(self.folder) + name.removeprefix(_INSTALLED)
        return name

    def _is_new(self, key: str) -> bool:
        macro = self.macros.macro(key)
        return macro is not None and macro.definition in self.macros.definitions[self._earlier :]

    def _folders(self, macros: MacroSet) -> tuple[str, ...]:
        """The path of each LOCAL_CONFIG_DIR; empty for one that does not exist."""
        names = _listed("local_config_dir", macros)
        paths = [os.path.join(self.folder, self._moved(name.text)) for name in names]
        return tuple([path if self.files.listing(path) is not None else "" for path in paths])

    def _read_local_folders(self) -> None:
        if not self._is_new("local_config_dir"):
            return
        written = self.macros.lookup("local_config_dir")
        for place, path in enumerate(self.ask(self._folders)):
            if path:
                self._read_folder(path)
            elif written and not self.varies_by_host(written):  # few hosts have a folder of their own
                self._warn_of_folder(place)

    def _warn_of_folder(self, place: int) -> None:
        for name in _listed("local_config_dir", self.macros)[place : place + 1]:
            if not any(warning.location == name.location for warning in self.warnings):
                message = f"there is no folder {name.text}, so nothing is read from it"
                self.warn(name, "missing-folder", message)

    def _read_folder(self, folder: str) -> None:
        from classad.config.patterns import search

        excluded = _setting("local_config_dir_exclude_regexp", self.macros)
        already = set(map(self.files.absolute, self.paths))
        for name in self.files.listing(folder) or []:
            path = os.path.join(folder, name)
            if not (excluded.text and search(excluded, name)) and self.files.absolute(path) not in already:
                self.read_file(path)

    def _local_files(self, macros: MacroSet) -> tuple[str, ...]:
        """The path of each LOCAL_CONFIG_FILE; empty for one that does not exist."""
        return tuple([self.existing(name.text) for name in _listed("local_config_file", macros)])

    def _read_local_files(self) -> None:
        """A local file may change the list, which then starts again without those already read."""
        done: set[str] = set()
        while self._is_new("local_config_file") and (written := self.macros.lookup("local_config_file")):
            paths = self.ask(self._local_files)
            place = next((place for place, path in enumerate(paths) if path not in done), None)
            if place is None:
                return
            done.add(paths[place])
            if paths[place]:
                self.include(paths[place], written)
            elif self._requires_local_files() and not self.is_of_no_host(written):
                name = _listed("local_config_file", self.macros)[place]
                fix = "copy the file there, or set REQUIRE_LOCAL_CONFIG_FILE = false"
                raise name.error(f"LOCAL_CONFIG_FILE names {name.text}, and there is no such file", fix)

    def _requires_local_files(self) -> bool:
        return not fold(_setting("require_local_config_file", self.macros).text).startswith(("f", "0"))

    def read_environment(self, environ: Mapping[str, str]) -> None:
        for variable, value in sorted(environ.items()):
            if fold(variable).startswith("_condor_") and (name := variable[len("_condor_") :]):
                text = Text.line(f"<environment {variable}>", 0, value.lstrip(SPACE))
                self.macros.define(Definition(name, text, text.location, "environment"))

    def use_automatic_templates(self) -> None:
        """Last of all, AUTO_USE_<category>_<template> brings in that template if it is true."""
        for key in sorted(key for key in self.macros.table if key.startswith("auto_use_")):
            _, _, category, name = [*key.split("_", 3), ""][:4]
            condition = self.macros.table[key].value
            if name and templates.exists(category, name) and condition.text and holds(condition, self.macros):
                self.use(category, Text.made(name, condition.location))


def _setting(key: str, macros: MacroSet) -> Text:
    return macros.expand(macros.lookup(key) or Text.line("<default>", 0, ""))


def _listed(key: str, macros: MacroSet) -> list[Text]:
    value = _setting(key, macros)
    if "|" in value.text:
        raise program_refusal(value, "name that file in its place")
    # A space in the folder that holds the configuration does not part one path from the next.
    root = re.escape(_setting("config_root", macros).text)
    return [value.slice(*found.span()) for found in re.finditer(rf"(?=[^,\s])(?:{root})?[^,\s]*", value.text)]
