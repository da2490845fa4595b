"""Reading and writing sequences of ads: any form, from a file, standard input or a string."""

import io
import os
import re
import sys
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any, Final, Literal, TypeAlias

from classad.ad import Ad
from classad.diagnostics import ClassAdParseError, InputError, Location
from classad.formats.old import read_old, write_old_list
from classad.formats.source import BANNER, CHUNK, Source, read_brackets

Form: TypeAlias = Literal["old", "new", "json", "xml"]

FORMS: Final[tuple[Form, ...]] = ("old", "new", "json", "xml")

# A line that was copied from a terminal with the output: a shell's prompt and a command, or a login's banner.
PROMPT: Final = (
    r'(?:[^\n="]{0,200}?[$%#>\u276f] ?|\u279c[^\n="]{0,200}? )(?:sudo |\w{1,99}=[^\s"]{0,200} ){0,9}'
    r"[\w./]{0,99}(?:condor|matchmaker|classad|cat )[^\n]*|Last login: [^\n]*"
)
_PREAMBLE: Final = rf"(?s)(?>[\s\ufeff]++|{BANNER}|#[^\n]*+|//[^\n]*+|/\*.*?\*/|{PROMPT})*+"


def iter_ads(path: str | os.PathLike[str], keys: Collection[str] | None = None) -> Iterator[Ad]:
    """The ads of a file in any form, gzipped or not. `-` is standard input.

    A fault raises `InputError` when it is reached, so print nothing before the end if that matters.

    `keys` names the attributes that the caller will read: for an expression, the `my`, `bare` and
    `selected` keys of `references.reads(expr)`, and no `keys` at all if that is `unknown`. The ads then
    hold those, all that they refer to in the same ad, and perhaps more. A `-long` dump reads several times
    faster that way. A bad line is still an error. What another ad asks of these (`TARGET.x`) must be among
    the keys.
    """
    name = os.fspath(path)
    with closing(read_chunks(name)) as chunks:
        yield from parse_chunks(chunks, _shown(name), keys=keys, from_file=True)


def read_ads(path: str | os.PathLike[str], keys: Collection[str] | None = None) -> list[Ad]:
    """All the ads of `iter_ads`, or an error."""
    return list(iter_ads(path, keys))


def parse_ads(text: str, file: str = "<string>", form: Form | None = None) -> Iterator[Ad]:
    """The ads of a string, in the given form or whichever it has."""
    return parse_chunks(_slices(text), file, form)


def write_ads(ads: Iterable[Ad], form: Form = "old", xml_gap: str = "\n") -> Iterator[str]:
    """The pieces of what the tools print for `-long`, `-long:new`, `-json` or `-xml`.

    `condor_status -xml` leaves a blank line after each ad. For `condor_q`, pass an empty `xml_gap`.
    """
    if form == "old":
        return write_old_list(ads)
    if form == "new":
        from classad.formats.new import write_new_list

        return write_new_list(ads)
    if form == "json":
        from classad.formats.json import write_json_list

        return write_json_list(ads)
    from classad.formats.xml import write_xml_list

    return write_xml_list(ads, xml_gap)


def parse_chunks(
    chunks: Iterable[str],
    file: str,
    form: Form | None = None,
    keys: Collection[str] | None = None,
    from_file: bool = False,
) -> Iterator[Ad]:
    """The ads of a text whose chunks end at line ends. Each is given as soon as its chunk is read."""
    source = Source((chunk.replace("\r\n", "\n") if "\r" in chunk else chunk for chunk in chunks), file)
    if not source.skip(re.compile(_PREAMBLE)):
        return
    start = source.text[source.pos : source.pos + 4]
    if start.startswith(("\udcff\udcfe", "\udcfe\udcff")) or "\0" in start:
        raise ClassAdParseError("this is UTF-16 or binary data; save it as UTF-8", Location(file))
    form = form or _form_of(source)
    if form == "old":
        yield from read_old(source, keys, from_file)
    elif form == "json":
        from classad.formats.json import JSON, with_expressions

        yield from map(with_expressions, read_brackets(source, JSON))
    elif form == "new":
        from classad.formats.new import NEW

        yield from read_brackets(source, NEW)
    else:
        from classad.formats.xml import XML

        if found := re.search(r"<!DOCTYPE[^\[>]{0,999}\[", source.text):
            raise source.error("a file of ads cannot define XML entities", found.start())
        yield from read_brackets(source, XML)


def _form_of(source: Source) -> Form:
    """`[` starts an ad in the new form and a list in JSON, and `{` the reverse. What follows decides."""
    first = source.text[source.pos]
    if first not in "[{":
        return "xml" if first == "<" else "old"
    while not (found := re.compile(r"\S").search(source.text, source.pos + 1)):
        if not source.more():
            return "new"
    return "json" if first + found[0] in ("[{", '{"', "[]") and not _empty_ad(source) else "new"


def _empty_ad(source: Source) -> bool:
    """`[ ]` is how HTCondor prints an ad with no attributes, and `[]` or two lines is an empty JSON list."""
    return bool(re.compile(r"\[ +\]|\[\]\s*\[\s*[\w']").match(source.text, source.pos))


def _slices(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


@contextmanager
def _opened(name: str) -> Iterator[IO[str]]:
    with ExitStack() as stack:
        raw: Any
        if name == "-":
            raw = io.BufferedReader(sys.stdin.buffer)
            stack.callback(raw.detach)
        else:
            raw = stack.enter_context(open(name, "rb"))
        if raw.peek(2).startswith(b"\x1f\x8b"):
            import gzip

            raw = stack.enter_context(gzip.open(raw))
        file = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape")
        stack.callback(file.detach)
        yield file


def read_chunks(name: str) -> Generator[str, None, None]:
    """The text of a file, gzipped or not, in large pieces that end at line ends."""
    with reading(name), _opened(name) as file:
        while chunk := file.read(CHUNK):
            yield chunk + file.readline()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """A read that fails names its file, as an open that fails does by itself."""
    import zlib

    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        if getattr(error, "filename", None):
            raise
        raise InputError(f"cannot read the file to its end: {error}", Location(_shown(name))) from None


def _shown(name: str) -> str:
    return "<stdin>" if name == "-" else name
