"""Looking users up in the maps that a configuration defines. Nothing here asks the host."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Final

from classad.functions import pcre
from classad.functions.arguments import ANY, BadArgument, bounded
from classad.functions.registry import builtin
from classad.functions.string_lists import items
from classad.values import ERROR, UNDEFINED, Value, fold, from_bytes, to_bytes

if TYPE_CHECKING:
    from classad.evaluate import Env

_WORD: Final = r'[ \t]*+(?:"((?>[^"\\]|\\.?)*+)"?|([^ \t]++))'
_PATTERN: Final = r"[ \t]*+/((?>[^/\\]|\\.?)*+)/?([iU]*+)"
_LINE: Final = rf"{_WORD}(?>{_PATTERN}|{_WORD}){_WORD}"


def _unescaped(text: str, mark: str) -> str:
    return re.sub(rf"\\([\\{mark}])", r"\1", text)


class UserMap:
    """The text of CLASSAD_USER_MAPDATA_<name>, or of the file that CLASSAD_USER_MAPFILE_<name> names.

    Each line is `method key result`, where the method is usually `*` and the key is a word, a quoted string
    or a `/pattern/`. The first line that fits wins. HTCondor skips the lines listed in `skipped` too,
    except for `@include`, which would need a file.
    """

    def __init__(self, text: str) -> None:
        self.skipped: list[int] = []  # line numbers
        self._keys: dict[tuple[str, str], tuple[int, str]] = {}
        self._patterns: list[tuple[int, str, pcre.Pattern, str]] = []
        for number, line in enumerate(re.split(r"\r?\n", text), start=1):
            if line.strip() and not line.lstrip().startswith("#") and not self._add(number, line):
                self.skipped.append(number)

    def _add(self, number: int, line: str) -> bool:
        found = re.match(_LINE, line)
        if found is None:
            return False
        method, key, result = (found[at + 1] or _unescaped(found[at] or "", '"') for at in (1, 5, 7))
        if not (method and result and (key or found[3])):
            return False
        if key:
            self._keys.setdefault((fold(method), key), (number, result))
            return True
        source = ("(?U)" if "U" in found[4] else "") + _unescaped(found[3], "/")
        try:
            self._patterns.append((number, fold(method), pcre.compiled(source, found[4]), result))
        except BadArgument:
            return False
        return True

    def lookup(self, user: str, method: str = "*") -> str | None:
        exact = self._keys.get((fold(method), user))
        for number, its_method, pattern, result in self._patterns:
            if exact and exact[0] < number:
                break
            if its_method == fold(method) and (found := pattern.find(to_bytes(user))):
                return _substitute(result, [from_bytes(to_bytes(user)[start:end]) for start, end in found[0]])
        return _substitute(exact[1], [user]) if exact else None


def _substitute(result: str, groups: list[str]) -> str:
    numbered = {f"\\{number}": group for number, group in enumerate(groups)}
    return bounded(re.sub(r"\\.", lambda escape: numbered.get(escape[0], escape[0]), result))


@builtin(
    "userMap", [ANY], {'userMap("Groups", "nobody", "physics", "none")': '"none"'}, takes="env", builds=True
)
def user_map(
    env: Env, map: Value, user: Value, preferred: Value | None = None, default: Value = UNDEFINED
) -> Value:
    """What the named map gives for the user, usually a string list of groups. With `preferred`, one item:
    that one, in any case, or else the first. With no such map or user, the default or undefined."""
    if type(map) is not str or type(user) is not str:
        return ERROR if map is ERROR or user is ERROR else default
    name, dot, method = fold(map).partition(".")
    table = next((table for known, table in env.user_maps.items() if fold(known) == name), None)
    result = table.lookup(user, method if dot else "*") if table else None
    if result is None or preferred is None:
        return default if result is None else result
    groups = items(result, ",")
    chosen = [
        group for group in groups if type(preferred) is str and fold(group) == fold(preferred)
    ] or groups
    return chosen[0] if chosen else default


@builtin("userHome", [ANY, ANY], {'userHome("nobody", "/tmp")': '"/tmp"', 'userHome("nobody")': "undefined"})
def user_home(user: Value, default: Value = UNDEFINED) -> Value:
    """The default, or undefined. HTCondor gives the same unless `CLASSAD_ENABLE_USER_HOME` is set."""
    if type(default) is str and default:
        return default
    return UNDEFINED if type(user) is str or user is UNDEFINED else ERROR
