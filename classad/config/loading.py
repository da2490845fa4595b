"""The order in which the files are read (manual: "Ordered Evaluation to Set the Configuration")."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Final

from classad.config import templates
from classad.config.conditions import holds
from classad.config.macros import Definition
from classad.config.reader import Reader, program_refusal
from classad.config.text import SPACE, Text
from classad.diagnostics import InputError, Location
from classad.values import fold

_DUMP: Final = r"\ufeff?(?:# Configuration from machine:|# condor_config_val \$CondorVersion)"
_OF_THE_DUMPING_TOOL: Final = r"(?i)(?:subsystem|localname|is(?:master|collector|negotiator|schedd|startd)) ="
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
        return self._in_dump and bool(re.match(_OF_THE_DUMPING_TOOL, line.text))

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

    def _setting(self, key: str) -> Text:
        return self.macros.expand(self.macros.lookup(key) or Text.line("<default>", 0, ""))

    def _listed(self, key: str) -> list[Text]:
        macro = self.macros.macro(key)
        if macro is None or macro.definition not in self.macros.definitions[self._earlier :]:
            return []
        value = self._setting(key)
        if "|" in value.text:
            raise program_refusal(value, "name that file in its place")
        # A space in the folder that holds the configuration does not part one path from the next.
        root = re.escape(self._setting("config_root").text)
        return [
            value.slice(*found.span()) for found in re.finditer(rf"(?=[^,\s])(?:{root})?[^,\s]*", value.text)
        ]

    def _read_local_folders(self) -> None:
        for name in self._listed("local_config_dir"):
            path = os.path.join(self.folder, self._moved(name.text))
            if self.files.listing(path) is not None:
                self._read_folder(path)
            elif not any(warning.location == name.location for warning in self.warnings):
                self.warn(
                    name, "missing-folder", f"there is no folder {name.text}, so nothing is read from it"
                )

    def _read_folder(self, folder: str) -> None:
        from classad.config.patterns import search

        excluded = self._setting("local_config_dir_exclude_regexp")
        already = set(map(self.files.absolute, self.paths))
        for name in self.files.listing(folder) or []:
            path = os.path.join(folder, name)
            if not (excluded.text and search(excluded, name)) and self.files.absolute(path) not in already:
                self.read_file(path)

    def _read_local_files(self) -> None:
        """A local file may change the list, which then starts again without those already read."""
        done: set[str] = set()
        while name := next(
            (name for name in self._listed("local_config_file") if name.text not in done), None
        ):
            done.add(name.text)
            path = self.resolve(name.text)
            if self.files.text(path) is not None:
                self.include(path, name)
            elif not fold(self._setting("require_local_config_file").text).startswith(("f", "0")):
                fix = "copy the file there, or set REQUIRE_LOCAL_CONFIG_FILE = false"
                raise name.error(f"LOCAL_CONFIG_FILE names {name.text}, and there is no such file", fix)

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
