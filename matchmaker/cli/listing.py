"""What `status`, `q`, `history` and `userprio` share on the command line: options, input and output."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any, Final

from attrs import evolve

from classad.ad import Ad
from classad.cli.options import Arguments, Command, Given, Option
from classad.cli.running import DONE, warn
from classad.diagnostics import Diagnostic, InputError, Location, printable
from classad.formats.files import iter_ads, read_ads
from classad.values import from_bytes, to_bytes
from matchmaker.cli.inputs import POOL_OPTIONS, Inputs, LiveArguments
from matchmaker.listing.masks import MaskLayout, Renderer
from matchmaker.listing.renderers import RENDERERS
from matchmaker.listing.request import ListingRequest, ListingSource, Page

AUTOFORMAT: Final = Option(
    "af",
    "EXPR...",
    "print these values; after a colon: h headings, l labels, j job id, V quoted, r unevaluated, "
    "t tabs, n newlines, g gaps, or a comma",
    ("autoformat",),
    5,
    modifiers=True,
)
FORMAT: Final = Option("format", "FORMAT EXPR", "print a value as printf does; repeatable")
PRINT_FORMAT: Final = Option("print-format", "FILE", "the columns, from a file", shortest=2, modifiers=True)
ATTRIBUTES: Final = Option("attributes", "A,B", "with -long, -json or -xml: only these", shortest=2)
CONSTRAINT: Final = Option("constraint", "EXPR", "only the ads for which this is true; repeatable")
LONG: Final = Option("long", help="print whole ads; -long:new in the new syntax", modifiers=True)
XML: Final = Option("xml", help="print XML")
WIDE: Final = Option("wide", help="the wide layout; -wide:N cuts rows to N characters", modifiers=True)
LIMIT: Final = Option("limit", "N", "at most this many ads", shortest=3)
DEBUG: Final = Option("debug", shortest=2, modifiers=True)

_FORMS: Final = {"long": "old", "auto": "old", "new": "new", "json": "json", "jsonl": "jsonl", "xml": "xml"}
_SAMPLE: Final = 200
_GREEN, _YELLOW, _RED, _BLUE, _GREY = "32", "33", "31", "34", "90"
_COLOURS: Final[dict[object, str]] = {
    **dict.fromkeys(["Unclaimed", 2, 6], _GREEN),  # the numbers are those of JobStatus
    **dict.fromkeys(["Matched", "Drained", 1, 7], _YELLOW),
    **dict.fromkeys(["Preempting", 5], _RED),
    **dict.fromkeys(["Claimed", "Backfill"], _BLUE),
    **dict.fromkeys(["Owner", 3], _GREY),
}


class Tool(Command):
    """A command that reads its arguments as HTCondor's tool of that name does."""

    __slots__ = ()

    def parse(self, words: Sequence[str]) -> Arguments:
        arguments = super().parse(words)
        for index, given in enumerate(arguments.given):
            if given.name == "af" and "-" in given.values:  # a lone dash ends the list
                end = given.values.index("-")
                arguments.given[index] = evolve(given, values=given.values[:end])
                arguments.words += given.values[end + 1 :]
            if given.name == "af" and re.match("-[a-z]|-$", given.values[0]):
                raise InputError("-af needs at least one attribute or expression")
        return arguments


def pool_options(*names: str) -> list[Option]:
    return [
        option for option in POOL_OPTIONS if option.name in (*names, "config", "from", "sim", "when", "now")
    ]


def refused(names: str) -> list[Option]:
    """Options of the real tool that `refuse` answers, each written `name/shortest`."""
    pairs = [word.split("/") for word in names.split()]
    return [Option(name, shortest=int(shortest), modifiers=True) for name, shortest in pairs]


def refuse(arguments: Arguments, live: Iterable[Option], views: Iterable[Option], dump: str) -> None:
    """`dump` is how to get and use a dump, with `{}` for the option."""
    for option in live:
        if option.name in arguments and Inputs(arguments).live:
            raise InputError(f"-{option.name} is not available under `matchmaker run`")
        if option.name in arguments:
            advice = dump.format(f"-{option.name} ...")
            raise InputError(Diagnostic(f"-{option.name} needs a live pool", fix=advice))
    for option in views:
        if option.name in arguments:
            fix = "choose ads with -constraint, and columns with -af or -print-format"
            raise InputError(Diagnostic(f"-{option.name} is not supported", fix=fix))


def last_of(arguments: Arguments, names: Collection[str]) -> Given | None:
    return next((given for given in reversed(arguments.given) if given.name in names), None)


def source_of(arguments: Arguments, option: str, spelt: str) -> ListingSource:
    """The ads of the files that `option` names, of a folder or stored run, or else of a pipe."""
    inputs = Inputs(arguments)
    paths = inputs.paths(option)
    if "name" not in arguments:
        inputs.warn_of_gaps(option)
    if not paths and (live := inputs.live):
        chosen = arguments.ads if isinstance(arguments, LiveArguments) else None
        ads = list(getattr(live, option)) if chosen is None else chosen
        return ListingSource.of(ads, "the live pool", live.now, live.owner)
    if not paths and inputs.simulated:
        return ListingSource.of(getattr(inputs.simulated, option), arguments.get("sim") or "", inputs.now)
    missing = f"give {spelt} FILE, -from DIR or -sim DIR, or pipe the ads in"
    if not paths and "from" in arguments:
        raise InputError(f"this folder has no {option}.ads", Location(arguments.get("from") or ""))
    if not paths and sys.stdin.isatty():
        raise InputError(missing)
    paths, now = paths or ["-"], arguments.integer("now")
    held: list[Ad] = []

    def read(keys: Collection[str] | None) -> list[Ad]:
        if all(map(os.path.isfile, paths)) and "-" not in paths:
            return [ad for path in paths for ad in read_ads(path, keys)]
        for path in paths:  # a pipe cannot be read again for a sample
            held.extend(read_ads(path, None if "constraint" in arguments else keys))
        if not held and option not in arguments:
            raise InputError(f"standard input has no ads; {missing}")
        return held

    return ListingSource(read, lambda: held or islice(iter_ads(paths[0]), _SAMPLE), ", ".join(paths), now)


def _form(arguments: Arguments) -> str:
    form = ""
    for given in arguments.given:
        if given.name in ("json", "jsonl", "xml"):
            form = given.name
        elif given.name == "long":
            words = [word for word in given.modifiers.split(",") if word not in ("", "nosort")]
            if not _FORMS.keys() >= set(words):
                raise InputError(f"-long takes :new, :json, :jsonl or :xml, not :{given.modifiers}")
            form = _FORMS[words[-1]] if words else form or "old"
    return form


def _width(arguments: Arguments) -> int:
    given = last_of(arguments, ["wide"])
    if given and not re.fullmatch("[0-9]{0,6}", given.modifiers):
        raise InputError(f"-wide takes a number of characters, not :{given.modifiers}")
    return int(given.modifiers or 0) if given else 0


def _layout(
    arguments: Arguments, renderers: Mapping[str, Renderer], strict_widths: bool
) -> MaskLayout | None:
    layout = None
    for given in arguments.given:
        if given.name == "print-format" and given.values[0] != "!":
            from classad.formats.files import reading
            from matchmaker.listing.mask_files import read_layout

            path = given.values[0]
            with (
                reading(path),
                open(0 if path == "-" else path, encoding="utf-8-sig", errors="surrogateescape") as file,
            ):
                layout = read_layout(file.read(), path, renderers, strict_widths)
        elif given.name in ("af", "format"):
            if layout is None:
                layout = MaskLayout(title=False)
                layout.mask.column_prefix = layout.mask.row_suffix = ""
            if given.name == "af":
                layout.mask.add_autoformat(given.modifiers, given.values)
            else:
                layout.mask.add_format(*given.values)
    return layout


def request_of(
    arguments: Arguments, renderers: Mapping[str, Renderer] = RENDERERS, strict_widths: bool = True
) -> ListingRequest:
    limit, form, width = arguments.integer("limit"), _form(arguments), _width(arguments)
    return ListingRequest(
        arguments.words,
        arguments.all("constraint"),
        limit if limit is not None and limit > 0 else None,
        form,
        re.findall(r"[^,\s]+", " ".join(arguments.all("attributes"))),
        None if form else _layout(arguments, renderers, strict_widths),
        "wide" in arguments and not width,
        width,
    )


def _for_terminal(text: str, state: Any = None) -> str:
    text = printable(from_bytes(to_bytes(text)))
    colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(state)
    return f"\x1b[{colour}m{text.removesuffix(chr(10))}\x1b[0m\n" if colour else text


def _print(page: Page) -> None:
    pieces: Iterator[str] = chain([page.head], page.rows, [page.foot])
    if sys.stdout.isatty():
        pieces = map(_for_terminal, pieces, chain([None], page.states, repeat(None)))
    while batch := list(islice(pieces, 32)):
        sys.stdout.write("".join(batch))
    sys.stdout.flush()
    warn(page.notes)


def show(make: Callable[[], Page]) -> int:
    """Print a listing: byte for byte to a pipe or file, and harmless and in colour to a terminal."""
    _print(make())
    return DONE
