"""The REPL on a terminal: prompt_toolkit around `Session.execute`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Final

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from classad.cli import editing
from classad.cli.running import DONE, warn
from classad.cli.session import SIDES, Quit, Session
from classad.diagnostics import ClassAdException, Diagnostic, Location

_STYLE: Final = {
    "command": "bold",
    "function": "ansiblue",
    "keyword": "ansimagenta",
    "string": "ansigreen",
    "number": "ansicyan",
    "comment": "ansibrightblack",
}


class _Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return lambda row: [(f"class:{style}", text) for style, text in editing.styled(document.lines[row])]


class _Completer(Completer):
    def __init__(self, session: Session) -> None:
        self.session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if found := re.fullmatch(r"\s*:load\s+(.*)", document.text_before_cursor):
            paths = PathCompleter(expanduser=True).get_completions(Document(found[1]), complete_event)
            return [_with_slash(path) for path in paths if path.display_text.isprintable()]
        word, offers = editing.completions(self.session, document.text_before_cursor)
        return [Completion(text, -len(word), display_meta=note) for text, note in offers]


def _with_slash(path: Completion) -> Completion:
    """A folder is shown with a slash; typing it too lets the next Tab go inside."""
    return Completion(path.text + "/" * path.display_text.endswith("/"), path.start_position, path.display)


def _enter(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    if buffer.complete_state and buffer.complete_state.current_completion:
        buffer.complete_state = None
    elif editing.unfinished(buffer.text):
        buffer.newline(copy_margin=False)
    else:
        buffer.validate_and_handle()


def history() -> History:
    """Kept in a file that only its owner can read, since people paste from job ads."""
    path = Path(os.environ.get("CLASSAD_HISTORY") or Path.home() / ".classad_history")
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        if path.is_file():
            path.chmod(0o600)
    except OSError as error:
        warn([Diagnostic(f"history will not be kept: {error.strerror}", Location(str(path)), "warning")])
        return InMemoryHistory()
    return FileHistory(path)


def interact(session: Session) -> int:
    keys = KeyBindings()
    keys.add("enter")(_enter)
    prompt = PromptSession[str](
        "classad> ",
        multiline=True,
        prompt_continuation="     ... ",
        history=history(),
        completer=_Completer(session),
        complete_while_typing=False,
        lexer=_Highlighter(),
        style=Style.from_dict(_STYLE),
        key_bindings=keys,
        bottom_toolbar=lambda: "; ".join(map(session.describe, SIDES)),
    )
    print("Type an expression, or :help. Tab completes and Ctrl-D leaves.")
    while True:
        try:
            if answer := session.execute(prompt.prompt()):
                print(answer)
        except KeyboardInterrupt:
            continue
        except (EOFError, Quit):
            return DONE
        except ClassAdException as error:
            print(error, file=sys.stderr)
