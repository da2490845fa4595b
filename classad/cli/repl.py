"""`classad` with no subcommand: the REPL, on a terminal or from a pipe."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from classad.cli.editing import open_brackets
from classad.cli.inputs import SESSION_OPTIONS, start_session
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import BAD_INPUT, DONE, warn
from classad.cli.session import Quit, Session
from classad.diagnostics import Diagnostic, InputError, Location, did_you_mean
from classad.release import VERSION

_PIPE = "<stdin>"


def _inputs(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each input and its first line's number. It goes on while a bracket is open, up to an empty line."""
    held: list[str] = []
    first = depth = 0
    for number, line in enumerate(lines, 1):
        if not held:
            first, depth = number, 0
        held.append(line)
        depth += open_brackets(line)
        if depth <= 0 or not line.strip():
            yield first, "".join(held)
            held.clear()
    if held:
        yield first, "".join(held)


def play(session: Session, lines: Iterable[str]) -> int:
    """A bad input is reported with its line, and the rest still run."""
    status = DONE
    for number, text in _inputs(lines):
        try:
            if answer := session.execute(text, _PIPE, number):
                print(answer, flush=True)  # the other end may be waiting for it
        except Quit:
            break
        except InputError as error:
            found = error.diagnostic
            warn([found if found.location else Diagnostic(found.message, Location(_PIPE, number))])
            status = BAD_INPUT
    return status


def _run(arguments: Arguments) -> int:
    if "version" in arguments:
        print(f"classad-matchmaker {VERSION}")
        return DONE
    if "-" in (arguments.get("my"), arguments.get("target"), *arguments.words):
        raise InputError(
            "the REPL reads its lines from standard input; `classad eval -my -` reads an ad from it"
        )
    session, on_terminal = start_session(arguments), sys.stdin.isatty()
    for path in arguments.words:
        if not Path(path).exists():
            hint = did_you_mean(path, ["eval", "convert"]) or "; `classad eval EXPR` evaluates an expression"
            raise InputError(f"no file or command is named {path}{hint}")
        report = session.load(path)
        if on_terminal:
            print(report)
    if on_terminal:
        from classad.cli.terminal import interact

        return interact(session)
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)  # type: ignore[union-attr]
    return play(session, sys.stdin)


COMMAND = Command(
    "classad [OPTION...] [FILE...]\n       classad eval [OPTION...] EXPR...\n"
    "       classad convert FILE... -to FORMAT",
    "Evaluate ClassAd expressions as you type them, or one a line from a pipe. `:help` lists the commands.",
    (*SESSION_OPTIONS, Option("version", help="print the version")),
    "classad jobs.ads slots.ads\necho '2 * 1024' | classad",
    _run,
)
