"""The two syntaxes of `arguments` and `environment`: plain, and in double quotes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Final

from classad.config.functions import number
from classad.config.text import SPACE, split_list
from classad.values import fold, to_bytes
from schedd.submit.job import JobBuilder

_WORD: Final = re.compile(r"(?:[^' \t\r\n]|'(?>[^']|'')*+'?)+")
_SINGLE_QUOTED: Final = re.compile(r"'((?>[^']|'')*+)'")
_NEEDS_QUOTES: Final = re.compile(r"[ \t\r\n']+")
_PLAIN_WORD: Final = re.compile(r"[^ \t\r\n]+")


def split_words(text: str) -> list[str]:
    return [
        _SINGLE_QUOTED.sub(lambda found: found[1].replace("''", "'"), word) for word in _WORD.findall(text)
    ]


def _quoted_words(job: JobBuilder, text: str) -> list[str]:
    found = re.fullmatch(r'\s*"((?>[^"]|"")*+)"\s*', text)
    if not found:
        raise job.error('a value that starts with " must end with it, and "" stands for one inside')
    if found[1].count("'") % 2:
        raise job.error("a ' is never closed")
    return split_words(found[1].replace('""', '"'))


def _joined(words: Iterable[str]) -> str:
    def quote(found: re.Match[str]) -> str:
        return "'" + found[0].replace("'", "''") + "'"

    return " ".join([_NEEDS_QUOTES.sub(quote, word) or "''" for word in words])


def _set_words(job: JobBuilder, text: str, plain: str, quoted: str) -> None:
    if text.lstrip(SPACE).startswith('"'):
        job.set(quoted, _joined(_quoted_words(job, text)))
    elif '"' in text.replace('\\"', ""):
        raise job.error('write \\" for a double quote, or put the whole value in double quotes')
    else:
        job.set(plain, " ".join(_PLAIN_WORD.findall(text.replace('\\"', '"'))))


def arguments(job: JobBuilder) -> None:
    if shell := job.text("shell"):
        job.set("Arguments", _joined(["-c", shell]))
    elif text := job.text("arguments2", "arguments", "Args"):
        _set_words(job, text, "Args", "Arguments")
    elif not job.has("Args", "Arguments"):
        job.set("Arguments", "")


def java_arguments(job: JobBuilder) -> None:
    if text := job.text("java_vm_arguments", "java_vm_args", "JavaVMArgs"):
        _set_words(job, text, "JavaVMArgs", "JavaVMArguments")


def environment(job: JobBuilder) -> None:
    text = job.text("environment2", "environment", "env")
    if job.base and not text:
        return
    quoted = text.lstrip(SPACE).startswith('"')
    inherited = split_words(job.string("Environment")) + job.string("Env").split(";")
    entries = _quoted_words(job, text) if quoted else _plain_entries(text)
    if bad := [
        entry for entry in entries if ("=" not in entry and "$$" not in entry) or entry.startswith("=")
    ]:
        raise job.error(f"expected NAME=value in the environment, not {bad[0][:80]!r}")
    variables = {entry.partition("=")[0]: entry for entry in [*_imported(job), *inherited, *entries] if entry}
    entries = [variables[name] for name in sorted(variables, key=to_bytes)]
    if job.text("env") and not quoted:
        job.set("Env", ";".join(entries))
        job.set("EnvDelim", ";")
    else:
        job.set("Environment", _joined(entries))


def _plain_entries(text: str) -> list[str]:
    delimiter = text[0] if text and text[0] in "!#$%&*+,-/:;<>?@^`|~" else ";"
    return [entry.lstrip(SPACE) for entry in text.split(delimiter) if entry.strip(SPACE)]


def _imported(job: JobBuilder) -> list[str]:
    """`getenv` is a boolean, or a list of wildcards in which `!` excludes."""
    source, text = job.source, job.text("getenv", "get_env")
    everything = number(text) if text else 0
    if everything and not job.config.boolean("SUBMIT_ALLOW_GETENV"):
        raise job.error("the configuration forbids getenv = true")
    job.source = source
    if everything == 0:
        return []
    patterns = [] if everything else split_list(fold(text))
    wanted = [pattern for pattern in patterns if pattern[0] != "!"] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern[0] == "!"]
    return [
        f"{name}={value}"
        for name, value in job.commands.macros.environ.items()
        if any(fnmatchcase(fold(name), pattern) for pattern in wanted)
        and not any(fnmatchcase(fold(name), pattern) for pattern in unwanted)
        and "\n" not in value
    ]
