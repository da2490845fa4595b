"""What `submit`, `why` and `lint` take beside a submit file, as condor_submit does."""

import os
from typing import Final

from classad.cli.options import Arguments, Option

APPEND: Final = Option(
    "append", "LINE", "a line to read before each queue statement; repeatable. NAME=VALUE is read first."
)


def words_and_macros(arguments: Arguments) -> tuple[list[str], dict[str, str]]:
    """The loose words, and apart from them each `name=value`. A file whose name holds `=` is a word."""
    words, macros = [], {}
    for word in arguments.words:
        name, equals, value = word.partition("=")
        if equals and not os.path.exists(word):
            macros[name.strip()] = value
        else:
            words.append(word)
    return words, macros
