"""What the tools printed with `-long`, taken line by line.

Of the millions of lines of a large queue few differ, and fewer still are expressions or might hold a secret.
Only those are parsed, and the rest is copied as it came.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Final

from classad.ad import Ad
from classad.formats.files import parse_ads, parse_chunks
from classad.formats.old import write_old
from classad.references import reads
from matchmaker.capture.tools import QueryFailed
from matchmaker.secrets import Secrets, may_hold_secret

_CHUNK: Final = 2**20
_STRING: Final = r'"[^"\\\n]*+"'
_LITERAL: Final = rf"(?:-?[\d.]++|true|false|{_STRING})"
_NO_ATTRIBUTE: Final = re.compile(r"\n(?![^\s=]++ = ).")
_LIST, _RECORD = rf"\{{ (?:{_LITERAL},?)* ?\}}", rf"\[ (?:\w+ = {_LITERAL};? )*\]"
_READS_SOMETHING: Final = re.compile(rf"(?m)\n(\S++ = (?![-\d.]++$|(?:{_LITERAL}|{_LIST}|{_RECORD})$).+)")


def chunks_of(file: IO[str]) -> Iterator[str]:
    """From the start, in pieces that end at line ends."""
    file.seek(0)
    while chunk := file.read(_CHUNK):
        yield chunk + file.readline()


class Dump:
    """The ads of one kind. They wait in a file that has no name, since they still hold their secrets."""

    def __init__(self) -> None:
        self.count = 0
        self._file = tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogateescape", newline="\n")  # noqa: SIM115
        self._lines: set[str] = set()
        self._expressions: list[Ad] = []
        self._suspects: dict[str, Ad] = {}  # by line

    def add(self, answer: IO[str]) -> None:
        """An answer that is not made of ads adds nothing."""
        lines: set[str] = set()
        for chunk in chunks_of(answer):
            lines.update(chunk.split("\n"))
        new = "\n" + "\n".join(lines - self._lines if self._lines else lines)
        if _NO_ATTRIBUTE.search(new):
            raise QueryFailed("the answer is not a list of ads")
        macros = [line for line in lines if "$$(" in line] if "$$(" in new else []
        suspects = may_hold_secret(new)
        expressions, parsed = _one_ad_each(_READS_SOMETHING.findall(new) + macros), _one_ad_each(suspects)
        self._expressions += expressions
        self._suspects.update(zip(suspects, parsed, strict=True))
        if self._lines:
            self._lines |= lines
        else:
            self._lines = lines
        self._file.seek(0, 2)
        last = "\n\n"
        for chunk in chunks_of(answer):
            self._file.write(chunk)
            self.count += chunk.count("\n\n") + (last[-2:] != "\n\n" and chunk.startswith("\n"))
            last = chunk
        if not last.endswith("\n\n") and last != "\n":
            self._file.write("\n")
            self.count += 1

    def close(self) -> None:
        self._file.close()

    def ads(self, keys: Collection[str] | None = None) -> list[Ad]:
        return list(parse_chunks(chunks_of(self._file), "<answer>", "old", keys))

    def values(self, name: str) -> Iterator[str]:
        """The different values of an attribute, as printed."""
        start = f"{name} = "
        return (line[len(start) :] for line in self._lines if line.startswith(start))

    def tell(self, secrets: Secrets) -> None:
        """`eval()` may read what a string of the same ad names, so then the ads are needed whole."""
        is_open = any(reads(expr).unknown for ad in self._expressions for expr in ad.flat().values())
        secrets.note_ads(self.ads() if is_open else self._expressions)

    def without(self, secrets: Secrets) -> Iterator[str]:
        """The text. Tell `secrets` of every dump first."""
        pairs = zip(self._suspects.items(), secrets.ads(self._suspects.values()), strict=True)
        safe = {
            f"\n{line}": f"\n{write_old(new)}".rstrip("\n") for (line, old), new in pairs if new is not old
        }
        if not safe:
            yield from chunks_of(self._file)
            return
        names = {line[1:].partition(" ")[0] for line in safe}
        changing = re.compile(rf"\n(?:{'|'.join(map(re.escape, names))}) = .*")
        for chunk in chunks_of(self._file):
            yield changing.sub(lambda found: safe.get(found[0], found[0]), f"\n{chunk}")[1:]


def _one_ad_each(lines: Iterable[str]) -> list[Ad]:
    return list(parse_ads("\n\n".join(lines) + "\n", "<answer>", "old"))
