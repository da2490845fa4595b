"""`parseAds`, `parseNext` and `parseOne`, for strings and open files; and `quote` and `unquote`."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from os import PathLike
from typing import IO, Any, Final, TypeAlias
from weakref import WeakKeyDictionary, proxy

from classad.ad import Ad
from classad.api.classad2 import AdLike, ClassAd, ExprTree, inner_ad
from classad.api.errors import ClassAdEnumError, ClassAdTypeError, ClassAdValueError, unreadable
from classad.diagnostics import ClassAdParseError
from classad.formats import files
from classad.formats.files import Form, iter_ads, parse_ads, parse_chunks
from classad.formats.source import CHUNK
from classad.syntax import printer
from classad.values import from_bytes

Input: TypeAlias = str | bytes | PathLike[str] | IO[Any] | Iterable[str]

_EXACT: Final = 2**18  # characters through which `parseAds` reads no further than the ad that it gives
_LAST_LINE: Final = ("]", "}", "],", "},", "</c>")


class ParserType(IntEnum):
    """The form to expect. `Auto` and `FileAuto` recognise all four."""

    Auto = -1
    Old = 0
    XML = 1
    JSON = 2
    New = 3
    FileAuto = 4


Parser = ParserType

_FORMS: Final[dict[int, Form | None]] = {-1: None, 0: "old", 1: "xml", 2: "json", 3: "new", 4: None}


class _Reading:
    """An open file part-way through its ads. The next call on that file goes on from here."""

    def __init__(self, file: IO[Any], form: Form | None) -> None:
        self._file = proxy(file)
        self.form = form
        self.in_bulk = False
        self.position = _position(file)
        self.ads = parse_chunks(self._chunks(), str(getattr(file, "name", "<file>")), form)

    def _chunks(self) -> Iterator[str]:
        total = 0
        while chunk := self._bulk() if self.in_bulk and total > _EXACT else self._paragraph():
            total += len(chunk)
            self.position = _position(self._file)
            yield chunk

    def _bulk(self) -> str:
        return _text(self._file.read(CHUNK) + self._file.readline())

    def _paragraph(self) -> str:
        """Up to the first line that may end an ad, so that a pipe is not waited on for more."""
        lines, readline = [], self._file.readline
        while line := readline():
            lines.append(line := _text(line))
            end = line.rstrip()
            if not end or end.endswith(_LAST_LINE) or end.startswith(("***", "-- ")):
                break
        return "".join(lines)


_readings: Final[WeakKeyDictionary[Any, _Reading]] = WeakKeyDictionary()


def _position(file: IO[Any]) -> int | None:
    try:
        return file.tell()
    except OSError:  # a pipe, or a file in a `for` loop
        return None


def _text(data: str | bytes) -> str:
    if isinstance(data, bytes):
        return from_bytes(data)
    if not isinstance(data, str):
        raise ClassAdTypeError("input must be a string, an open file or an iterable of strings")
    return data


def _ads(input: Any, parser: int, in_bulk: bool) -> Iterator[Ad]:
    if parser not in _FORMS:
        raise ClassAdEnumError(f"{parser!r} is not a ParserType")
    form = _FORMS[parser]
    if isinstance(input, str | bytes):
        return parse_ads(_text(input), form=form)
    if isinstance(input, PathLike):
        return iter_ads(input)
    if not hasattr(input, "readline"):
        return parse_chunks((_text(part).removesuffix("\n") + "\n" for part in input), "<strings>", form)
    reading = _readings.get(input)
    if reading is None or reading.form != form or reading.position != _position(input):
        reading = _readings[input] = _Reading(input, form)
    reading.in_bulk = in_bulk and reading.position is not None
    return reading.ads


def _next(ads: Iterator[Ad], input: Any) -> ClassAd | None:
    try:
        ad = next(ads, None)
    except ClassAdParseError as error:
        _forget(input)
        raise unreadable(error) from None
    if ad is None:
        _forget(input)  # the file may yet grow
        return None
    return ClassAd.wrap(ad)


def _forget(input: Any) -> None:
    if hasattr(input, "readline"):
        _readings.pop(input, None)


def parseAds(input: Input, parser: ParserType = ParserType.Auto) -> Iterator[ClassAd]:
    """Each ad of the input in turn."""
    ads = _ads(input, parser, in_bulk=True)
    while (ad := _next(ads, input)) is not None:
        yield ad


def parseNext(input: Input, parser: ParserType = ParserType.Auto) -> ClassAd | None:
    """The first ad of a string, or the next one of an open file. None if there is none."""
    return _next(_ads(input, parser, in_bulk=False), input)


def parseOne(input: Input, parser: ParserType = ParserType.Auto) -> ClassAd:
    """All the ads of the input as one, in which later attributes replace earlier ones."""
    merged = Ad({}).draft()
    for ad in parseAds(input, parser):
        for name, expr in ad.inner.spelt_items():
            merged[name] = expr
    return ClassAd.wrap(merged)


def read_ads(path: str | PathLike[str]) -> list[ClassAd]:
    """All the ads of a file in any form, gzipped or not. A fault is an `InputError` with its line."""
    return list(map(ClassAd.wrap, iter_ads(path)))


def write_ads(ads: Iterable[AdLike], form: Form = "old") -> Iterator[str]:
    """The pieces of what the tools print for `-long`, `-long:new`, `-json` or `-xml`."""
    if form not in files.FORMS:
        raise ClassAdValueError(f"form must be one of {', '.join(files.FORMS)}, not {form!r}")
    return files.write_ads(map(inner_ad, ads), form)


def quote(input: str) -> str:
    """A string literal that stands for exactly this text, safe to put in an expression."""
    if not isinstance(input, str):
        raise ClassAdTypeError("input must be a string")
    return printer.quote(input)


def unquote(input: str) -> str:
    """The text that a string literal stands for."""
    if not isinstance(input, str):
        raise ClassAdTypeError("input must be a string")
    value = ExprTree(input).inner
    if not isinstance(value, str):
        raise ClassAdValueError(f"{input!r} is not a string literal")
    return value


def version() -> str:
    """The release of HTCondor whose language this is."""
    return "25.7.2"
