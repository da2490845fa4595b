"""The reference page of both commands, from their own help: `python -m matchmaker.cli.manual`."""

from classad.cli import convert, evaluate, repl
from matchmaker.cli.main import COMMANDS, command

_INTRODUCTION = """\
# Commands

<!-- Written by `python -m matchmaker.cli.manual > docs/commands.md` from the commands' own help. -->

- Options take one dash or two, and can be abbreviated; `--from=DIR` works too. In `status`, `q`, `history`
  and `userprio` a spelling that the real tool accepts keeps its real meaning.
- `-slots`, `-jobs`, `-userprio` and `-config` take the place of that part of `-from` or `-sim`. To lay a
  change over a captured configuration, give both: `-config today -config new.config`.
- The exit status is 0 when done, 1 for findings (lint, a failed expectation) and 2 for bad input or usage.
  It is 130 after Ctrl-C, 143 after `kill`, and 141 if the reader of the output went away, as `head` does.
- A file of ads may be in any of the four forms, gzipped, or `-` for standard input.
- The clock of a `matchmaker` command is the dump's own time, not the present. `-now` sets it.
- Nothing is taken from the host unless you name it: not its cores, its name or `/etc/condor`.
  The environment reaches only `config-val` and a submit file that you name on the command line.
- Colour and progress bars appear only on a terminal, and `NO_COLOR` turns colour off."""


def page() -> str:
    commands = {"classad": repl.COMMAND, "classad eval": evaluate.COMMAND, "classad convert": convert.COMMAND}
    commands |= {f"matchmaker {name}": command(name) for name in COMMANDS}
    index = ", ".join(f"[{name.removeprefix('matchmaker ')}](#{name.replace(' ', '-')})" for name in commands)
    sections = [f"## {name}\n\n```text\n{each.help()}\n```" for name, each in commands.items()]
    return "\n\n".join([_INTRODUCTION, index, *sections]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
