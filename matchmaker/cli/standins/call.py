"""One use of a stand-in, and what all of them do with their arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from attrs import frozen

from classad.cli.options import Arguments, Command, Option
from classad.diagnostics import InputError
from classad.vocabulary import names_schedd
from matchmaker.live.pool import LivePool
from matchmaker.live.server import ToolReply, ToolRequest

DEBUG = Option("debug", shortest=2, modifiers=True)
WHERE = (Option("name", "SCHEDD"), Option("pool", "HOST"))


class Redirect(Exception):
    """The client must do something itself."""

    def __init__(self, reply: ToolReply) -> None:
        self.reply = reply


@frozen
class ToolCall:
    live: LivePool
    name: str
    words: Sequence[str]
    request: ToolRequest

    def parse(self, usage: str, options: Iterable[Option], lacking: Iterable[Option] = ()) -> Arguments:
        """`lacking` are options of the real tool that are refused."""
        lacking = list(lacking)
        summary = "Under `matchmaker run`, it speaks to the emulated pool."
        command = Command(f"{self.name} {usage}", summary, [*options, *lacking], f"{self.name} -help", len)  # type: ignore[arg-type]
        return self.checked(command, command.parse(self.words), lacking)

    def checked(self, command: Command, arguments: Arguments, lacking: Iterable[Option]) -> Arguments:
        if "help" in arguments:
            raise Redirect(ToolReply(0, "", command.help() + "\n"))
        for option in lacking:
            if option.name in arguments:
                raise InputError(f"{self.name} -{option.name} is not available under `matchmaker run`")
        return arguments

    def check_schedd(self, arguments: Arguments) -> None:
        """Any -pool means this one."""
        for name in arguments.all("name"):
            if not names_schedd(name, self.live.schedd.name):
                raise InputError(f"there is no schedd named {name}; this pool's is {self.live.schedd.name}")

    def text_of(self, path: str) -> str:
        """A file as the client reads it."""
        if self.request.attached is None:
            raise Redirect(ToolReply("read", "", path))
        return self.request.attached.decode("utf-8", "surrogateescape")
