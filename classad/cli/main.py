"""The `classad` command: picks the REPL, `eval` or `convert`, and imports only that one."""

import sys
from collections.abc import Sequence
from importlib import import_module

from classad.cli.running import run_command

_MODULES = {"eval": "evaluate", "convert": "convert"}


def _dispatch(words: Sequence[str]) -> int:
    module = _MODULES.get(words[0]) if words else None
    command = import_module(f"classad.cli.{module or 'repl'}").COMMAND
    return command(words[1:] if module else words)  # type: ignore[no-any-return]


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _dispatch(sys.argv[1:] if words is None else words))
