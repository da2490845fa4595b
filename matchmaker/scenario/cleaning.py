"""A scenario and the files that it names, without their secrets. Each line keeps its number."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

from classad.config.files import BYTE_ORDER_MARK, Files
from classad.config.macros import names_used
from classad.diagnostics import InputError
from matchmaker.secrets import Secrets
from schedd.submit.queue import QueueStatement
from schedd.submit.reading import CommandLine, SubmitReader

_COMMAND: Final = re.compile(r"(?im)^([^\S\n]*(?:\+|my\.)?(\w+)[^\S\n]*=[^\S\n]*)((?:.*\\[^\S\n]*\n)*.*)")
_COMMENT: Final = re.compile(r"(?m)^([^\S\n]*#).*")
_READS_A_SLOT: Final = re.compile(r"(?i)requirements|rank")
# The macros in these bear on a match, if only through the size of a file.
_SHAPES_A_JOB: Final = re.compile(
    r"(?i)(?:request|require|gpus|accounting|concurrency|periodic|on_exit|max)_\w+|priority"
    r"|executable|input|transfer_input_files|initial_?dir|container_image"
)
_URL: Final = re.compile(r"\w+://[^\s,]*")
_QUEUE: Final = re.compile(r"(?ims)^[^\S\n]*queue\b(?:[^\n]*\([^)\n]*\n.*?^[^\S\n]*\)|(?:[^\n]*\\\n)*[^\n]*)")
_ITEM: Final = re.compile(r"[^\s,()]+")
# Of a DAG file: its variables, and the environment and scripts' arguments, which no simulation reads.
_VARS: Final = re.compile(r"(?im)^[^\S\n]*vars[^\S\n]+[^\s=](?:.*\\[^\S\n]*\n)*.*")
_VARIABLE: Final = re.compile(
    r"""(?<![\w])(\w+)(\s*=\s*)(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"'\\]+))"""
)
_UNREAD: Final = re.compile(
    r"(?im)^([ \t]*(?:env[ \t]+set(?=[ \t])"
    r"|script(?![ \t]*=)(?:[ \t]+\S+){0,6}?[ \t]+(?:pre|post|hold)[ \t]+\S+[ \t]+[^\s\\]+))"
    r"((?:.*\\[^\S\n]*\n)*.*)"
)
# Of a scenario: the tables whose keys are the user's own, and its comments, assignments and other strings.
_OWN_TABLES: Final = ("attrs", "otherwise", "settings")
_TOML_STRING: Final = r""""{3}(?:[^\\]|\\.)*?"{3,5}|'{3}.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*'"""
_TOML_PART: Final = re.compile(
    rf"""(?s)#[^\n]*|(?P<before>(?<![\w-])(["']?)(?P<key>[\w.-]+)\2[ \t]*=[ \t]*)"""
    rf"(?P<value>{_TOML_STRING}|\d+(?![\w.:-]))|{_TOML_STRING}"
)


def note_requirements(texts: Iterable[str], secrets: Secrets) -> None:
    """What the jobs of these submit files ask of a slot is no secret."""
    for text in texts:
        for found in _COMMAND.finditer(text):
            if _READS_A_SLOT.fullmatch(found[2]):
                secrets.note_setting(found[2], found[3])


def cleaned(files: Files, scenario: str, secrets: Secrets) -> dict[str, Any]:
    """The answers of `files`. `secrets` learns what they read, so clean them before any other input."""
    texts = files.texts()
    own = texts.pop(scenario, "").removeprefix(BYTE_ORDER_MARK)
    values = list(_scenario_values(tomllib.loads(own)))
    for name, value in values:
        secrets.note_setting(name, value)
    for found in [found for text in texts.values() for found in _COMMAND.finditer(text)]:
        secrets.note_setting(found[2], found[3])
        if _SHAPES_A_JOB.fullmatch(found[2]):
            secrets.note_setting("", " ".join(names_used(_URL.sub("", found[3]))))
    rows = dict(_cleaned_rows(_queue_statements(texts, files), secrets))
    safe = {path: _cleaned_commands(_with_rows(text, rows), secrets) for path, text in texts.items()}
    if own:
        safe[scenario] = _cleaned_scenario(own, values, secrets)
    return files.answers | {f"text:{path}": text for path, text in safe.items()}


def _scenario_values(data: object, name: str = "", is_own: bool = False) -> Iterator[tuple[str, str]]:
    """Attributes and knobs by name. Any other string has none: it may be an expression that reads one."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _scenario_values(value, key if is_own else "", is_own or key in _OWN_TABLES)
    elif isinstance(data, list):
        for value in data:
            yield from _scenario_values(value, name, is_own)
    elif isinstance(data, str) or (name and type(data) is int):
        yield name, str(data)


def _cleaned_scenario(text: str, values: Iterable[tuple[str, str]], secrets: Secrets) -> str:
    safe = {(_last(name), value): secrets.setting(name, value) for name, value in values if name}

    def part(found: re.Match[str]) -> str:
        if not found["key"]:
            return "" if found[0].startswith("#") else found[0]
        value = str(tomllib.loads(f"value = {found['value']}")["value"])
        new = safe.get((_last(found["key"]), value), value)
        if new == value:
            return found[0]
        breaks = "\\\n" * found["value"].count("\n")
        return f'{found["before"]}""{json.dumps(new, ensure_ascii=False)[:-1]}{breaks}"""'

    return _TOML_PART.sub(part, text)


def _last(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _queue_statements(texts: Mapping[str, str], files: Files) -> Iterator[QueueStatement]:
    scratch = Files(dict(files.answers))  # what only this reading asks for must not be sent
    for path, text in texts.items():
        if _QUEUE.search(text):
            reader = SubmitReader(path, scratch, {}, None)
            with suppress(InputError):  # the run reports it
                reader.read(CommandLine())
            yield from (batch.queue for batch in reader.batches)


def _cleaned_rows(statements: Iterable[QueueStatement], secrets: Secrets) -> Iterator[tuple[str, str]]:
    """Each row of item data that holds a secret, and what is left of it."""
    for queue in statements:
        for row in queue.rows if queue.variables else ():
            pieces, rest, fields = [], row, queue.layout.fields(row, len(queue.variables))
            for name, value in zip(queue.variables, fields, strict=False):
                if value:
                    before, _, rest = rest.partition(value)
                    pieces += [before, secrets.setting(name, value)]
            if (safe := "".join([*pieces, rest])) != row:
                yield row, safe


def _with_rows(text: str, rows: Mapping[str, str]) -> str:
    """A row is a line, or all or one of the items within a queue statement."""

    def row(found: re.Match[str]) -> str:
        return rows.get(found[0].strip(), found[0])

    def statement(found: re.Match[str]) -> str:
        return _ITEM.sub(row, re.sub(r"(?<=\().*(?=\))", row, found[0]))

    return _QUEUE.sub(statement, re.sub(f"[^\n{BYTE_ORDER_MARK}]+", row, text)) if rows else text


def _cleaned_commands(text: str, secrets: Secrets) -> str:
    """A submit file, one that it reads, or a DAG file."""

    def command(found: re.Match[str]) -> str:
        name, value = found[2], re.sub(r"\\[^\S\n]*\n", "", found[3])
        safe = secrets.setting(name, value)
        if safe != value and name.lower() in ("env", "environment"):
            safe = '""'  # anything else would have to be NAME=value
        return found[0] if safe == value else found[1] + safe + "\n" * found[3].count("\n")

    def variable(found: re.Match[str]) -> str:
        value = found[3] or found[4] or found[5] or ""
        safe = secrets.setting(found[1], value)
        return found[0] if safe == value else f'{found[1]}{found[2]}"{safe}"'

    text = _VARS.sub(lambda found: _VARIABLE.sub(variable, found[0]), _COMMENT.sub(r"\1", text))
    text = _UNREAD.sub(lambda found: f"{found[1]} _=" + "\n" * found[2].count("\n"), text)
    return _COMMAND.sub(command, text)
