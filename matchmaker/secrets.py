"""What is secret, for everything that the product stores or sends: runs, imports, sweeps and captures.

Secret are claim ids, environments, credentials inside URLs, and values under names such as password, token
and key, also in nested ads, arguments and transforms. Leaving one out never changes a result: what an
expression reads is kept, and named if it looks secret. So show a `Secrets` all ads and settings with
`note_ads` and `note_setting` before you ask it for any:

    Environment = "PW=x"                      is left out
    Arguments = "-v --token=x"                becomes "-v --token=removed"
    LicenseKey = "x"                          stays and is named in `kept`, since
    Requirements = TARGET.Key == LicenseKey   reads it

What is read only for the sake of something that nothing reads is not kept: the macro in a transform's
`SET MonitorUrl "$(INFLUX_URL)"`, or the old value in `EVALSET Environment strcat(Environment, ...)`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse
from typing import TYPE_CHECKING, Final

from classad.ad import Ad, Attributes
from classad.config.knobs import SLOT_PREFIX, find_knob
from classad.config.macros import names_used
from classad.references import reads
from classad.syntax.nodes import Expr, Node, Record, map_children, walk
from classad.values import fold
from classad.vocabulary import PRIVATE_ATTRIBUTES, PRIVATE_PREFIX

if TYPE_CHECKING:
    from classad.config import Config

REMOVED: Final = "removed"  # stands where a part of a value was

_SECRET_NAME: Final = re.compile(
    r"passw|passphrase|secret|token|credential|claimid|cookie|authoriz|keys?(?:$|[_.-]|id|\d)"
    r"|pwd$|(?:^|[_.-]|db|user|admin)(?:pass|pw|auth|authz|creds?|sig|signature)$"
)
_PASSWORD: Final = re.compile(r"passw(?:or)?d$")  # the one kind of secret that may be a number
_DEVICES: Final = ("assigned", "available")  # AssignedTokens lists the devices of a resource "Tokens"
_ENVIRONMENT: Final = re.compile(r"env(?:ironment)?\d?$")
# Attributes that a daemon evaluates of its own accord.
_DECIDES: Final = re.compile(
    r"(?:requirements|rank|start|acc(?:t|ounting)group\w*|concurrencylimits\w*|jobprio|(?:periodic|onexit)\w+"
    r"|request(?:cpus|memory|disk|gpus))$"
)

_SELF_EVIDENT: Final = re.compile(
    r"""(?sx) (?<=>\#)\d+\#\d+\#(?:\[[^\]]*\])?\w+                          # a claim id
    | \beyJ[\w-]{1,2000}\.eyJ[\w.-]*                                        # a JSON web token
    | (?<=://)[^\s/"']+(?=@(?!sha256:))                                     # user:password@ in a URL
    | (?<=://)[^\s/"':@]+:(?!\d+/)[^\s"'@,]{1,200}(?=@(?!sha256:))          # and with a slash in it
    | (?<=Bearer\ )[^\s"'\\]+
    | -----BEGIN\ [A-Z ]*PRIVATE\ KEY-----[^-]*"""
)
_NAMED_VALUE: Final = re.compile(
    r"""(?x) (?<![\w.-]) (?: (?P<name>[\w.-]{1,80}) (?: =(?![=?!]) | \\?["']\s*:\s* | :\ +(?=\S) )
                           | (?P<option>--?[\w.-]{1,80}) \s+ (?!-) )"""
)
# What both of those need. Names of slots and users, of which there are thousands, have none.
_PUNCTUATION: Final = re.compile(r"[#:=\s]|eyJ")
_VALUE: Final = re.compile(r"""(?<=')[^']+|(?<=")[^"\\]+|[^\s"'&\\]+""")
_OPENING_QUOTES: Final = re.compile(r"""(?:\\?["'])*""")
_FROM_THE_MATCH: Final = re.compile(r"\$\$\((?:\[.*?\]|[^()]*)\)")  # a job is held if its slot lacks this
_STRING: Final = re.compile(r'"(?:[^"\\]|\\.)*"')
_WORD: Final = re.compile(r"[A-Za-z_]\w*")
_TRANSFORM_LINE: Final = re.compile(
    r"(?is)(\s*(?:(?:set|default|evalset|evalmacro)\s+(\S+?)(?:\s*=\s*|\s+)|\+?([\w.]+)\s*=(?![=?!])\s*))(.*)"
)
_COPY: Final = re.compile(r"(?i)\s*(?:copy|rename|delete)\s+(\w+)(?:[\s=]+(\w+))?\s*$")
_OLD_TRANSFORM_RULE: Final = re.compile(r'(?i)(\b(?:eval_)?set_(\w+)\s*=\s*)((?:"(?:[^"\\]|\\.)*"|[^;"])*)')
# Every secret has one of these in its name or its value, in lower case.
_SIGNS: Final = (
    *(
        "pass",
        "secret",
        "token",
        "cred",
        "claimid",
        "cookie",
        "auth",
        "key(?!board)",
        "pw",
        "sig(?!ned)",
        "env",
    ),
    *("://", ">#", "eyj", "bearer", r"capability = \D", PRIVATE_PREFIX),
)
_REMEMBERED: Final = 2**17


class Secrets:
    """Takes the secrets out of one pool's ads and settings."""

    def __init__(self) -> None:
        self.left_out: set[str] = set()  # names whose values were left out, in whole or in part
        self.kept: set[str] = set()  # names that look secret, and stay because an expression reads them
        self._read: set[str] = set()
        self._read_for: dict[str, set[str]] = defaultdict(set)
        self._noted: set[tuple[str, Expr]] = set()
        self._harmless: set[tuple[str, Expr]] = set()

    def note_ads(self, ads: Iterable[Ad]) -> None:
        """Take note of what these ads' expressions read."""
        base = None
        for ad in ads:
            layers = [ad.attrs] if ad.base is base else [ad.attrs, ad.base]
            base = ad.base
            if len(self._noted) > _REMEMBERED:
                self._noted.clear()
            for layer in layers:
                for key, expr in filterfalse(self._noted.__contains__, layer.items()):
                    self._noted.add((key, expr))
                    if isinstance(expr, Node):
                        self._note(key, _names_read(expr, ad), is_secret(key, expr))
                    elif type(expr) is str and "$$(" in expr:
                        self._note(key, _words(" ".join(_FROM_THE_MATCH.findall(expr))), False)

    def unchecked(self, key: str, values: Iterable[Expr]) -> list[Expr]:
        """Those that have not yet been noted under this key and found harmless."""
        harmless, noted = self._harmless, self._noted
        return [value for value in values if (key, value) not in harmless or (key, value) not in noted]

    def note_setting(self, name: str, value: str) -> None:
        """Take note of what a setting reads: the macros that it uses, and the attributes that it names."""
        knob = find_knob(name)
        for _, key, text in _assignments(name, value):
            if copy := _COPY.match(text):
                self._note(fold(copy[2] or ""), _words(copy[1]), only_if_read=True)
                continue
            code = text if "eval(" in fold(text) else _STRING.sub("", text)
            is_list = knob and knob.type in ("knobs", "list")  # to publish a value is not to read it
            self._note(key, [*names_used(text), *([] if is_list else _words(code))], not _decides(key))

    def note_config(self, config: Config) -> None:
        """The same for all that has been read of a configuration. Then take `as_read(self.setting)`."""
        for name, value in dict.fromkeys(config.settings_read()):
            self.note_setting(name, value)

    def _note(self, key: str, names: Iterable[str], only_if_read: bool) -> None:
        if only_if_read and key not in self._read:
            self._read_for[key].update(set(names) - {key})
            return
        pending = list(names)
        while pending:
            name = pending.pop().rpartition(".")[2]
            self._read.add(name)
            pending += self._read_for.pop(name, ())

    def is_read(self, key: str) -> bool:
        return key in self._read

    def ads(self, ads: Iterable[Ad]) -> Iterator[Ad]:
        """The ads without their secrets. One that has none comes back itself."""
        bases: dict[int, tuple[Attributes, Attributes]] = {}  # the original stays, so that its id does
        for ad in ads:
            if id(ad.base) not in bases:
                bases[id(ad.base)] = ad.base, self.attributes(ad.base, ad)
            attrs, base = self.attributes(ad.attrs, ad), bases[id(ad.base)][1]
            if attrs is ad.attrs and base is ad.base:
                yield ad
                continue
            if uncovered := (ad.attrs.keys() - attrs.keys()) & base.keys():
                base = {key: expr for key, expr in base.items() if key not in uncovered}
            yield Ad(attrs, base, ad.names)

    def attributes(self, attrs: Attributes, spelling: Ad) -> Attributes:
        """One layer of an ad, or some changes to one. The same object comes back if it holds no secret."""
        if len(self._harmless) > _REMEMBERED:
            self._harmless.clear()
        result = attrs
        for key, expr in filterfalse(self._harmless.__contains__, attrs.items()):
            if not _holds_secret(key, expr):
                self._harmless.add((key, expr))
            elif (safe := self._expr(spelling.spelling(key), expr)) is not expr:
                result = dict(attrs) if result is attrs else result
                if safe is None:
                    del result[key]
                else:
                    result[key] = safe
        return result

    def _expr(self, name: str, expr: Expr) -> Expr | None:
        """What may be stored of a value, if anything."""
        key = fold(name)
        if not _holds_secret(key, expr):
            return expr
        is_read = key in self._read or bool(_DECIDES.match(key))
        if is_secret(key, expr) and not is_read:
            self.left_out.add(name)
            return " ".join(_FROM_THE_MATCH.findall(expr)) or None if type(expr) is str else None
        if type(expr) is Record:
            values = [self._expr(*member) for member in zip(expr.names, expr.values, strict=True)]
            return Record(expr.names, tuple([REMOVED if value is None else value for value in values]))
        if isinstance(expr, Node):
            return map_children(expr, lambda part: _or_removed(self._expr(name, part)))
        (self.kept if is_read else self.left_out).add(name)
        return _masked(expr) if type(expr) is str and not is_read else expr

    def setting(self, name: str, value: str) -> str:
        """A setting's value without its secrets. It keeps its lines, and is empty only if it was."""
        pieces = []
        for before, key, text in _assignments(name, value):
            safe = _placeholder(text) if _is_secret_setting(key, text) else _masked(text)
            if safe != text:
                is_read = _decides(key) or key in self._read
                (self.kept if is_read else self.left_out).add(name)
                text = text if is_read else safe
            pieces += [before, text]
        return "".join(pieces)

    def text(self, text: str) -> str:
        """Free text that nothing reads, such as a tool's complaint."""
        return _masked(text)

    def warning(self) -> str:
        """A sentence on what was kept though it looks secret; empty if nothing was."""
        names = ", ".join(sorted(self.kept, key=fold))
        return names and f"kept, though it looks secret, because an expression reads it: {names}"


def may_hold_secret(text: str) -> list[str]:
    """Those lines of a `-long` dump that are worth showing to `Secrets.ads`: far fewer, and found faster."""
    folded, text = fold(text), f"{text}\n"
    starts = {
        folded.rfind("\n", 0, found.start()) + 1 for sign in _SIGNS for found in re.finditer(sign, folded)
    }
    return [text[start : text.index("\n", start)] for start in sorted(starts)]


def _or_removed(expr: Expr | None) -> Expr:
    return REMOVED if expr is None else expr


def _words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def _names_read(expr: Node, ad: Ad) -> set[str]:
    """`eval()` may read any name that the strings at hand spell."""
    found = reads(expr)
    names = set(found.every)
    if found.unknown:
        near = [*walk(expr), *map(ad.expr, names)]
        names.update(_words(" ".join([part for part in near if type(part) is str])))
    return names


@lru_cache(maxsize=2**14)
def _is_secret_name(key: str) -> bool:
    if key in PRIVATE_ATTRIBUTES or key.startswith(PRIVATE_PREFIX):
        return True
    return bool(_SECRET_NAME.search(key)) and not key.startswith(_DEVICES)


def is_secret(key: str, expr: Expr) -> bool:
    """Whether the whole value is. Numbers and booleans are not, and policy reads some: `HasSciTokens`."""
    if type(expr) is int:
        return _is_secret_name(key) and bool(_PASSWORD.search(key))
    is_named = _is_secret_name(key)
    if not (is_named or _ENVIRONMENT.search(key)):
        return False
    # `Conda_Env = "torch2"` names an environment, and is none.
    return any(type(part) is str and part and (is_named or "=" in part) for part in walk(expr))


def _holds_secret(key: str, expr: Expr) -> bool:
    if is_secret(key, expr):
        return True
    if type(expr) is str:
        return _masked(expr) != expr
    return isinstance(expr, Node) and _node_holds_secret(expr)


@lru_cache(maxsize=2**12)
def _node_holds_secret(node: Node) -> bool:
    return any(
        _masked(part) != part
        if type(part) is str
        else type(part) is Record and any(map(is_secret, map(fold, part.names), part.values))
        for part in walk(node)
    )


def _masked(text: str) -> str:
    """Free text, such as arguments or a list of URLs, without the secrets in it."""
    if not _PUNCTUATION.search(text):
        return text
    text = _SELF_EVIDENT.sub(REMOVED, text)
    pieces, done = [], 0
    for found in _NAMED_VALUE.finditer(text):
        if found.start() >= done and _is_secret_name(fold(found["name"] or found["option"]).lstrip("-")):
            quotes = _OPENING_QUOTES.match(text, found.end())
            value = quotes and _VALUE.match(text, quotes.end())
            if value and "$$(" not in value[0]:
                pieces += [text[done : value.start()], REMOVED]
                done = value.end()
    return "".join([*pieces, text[done:]])


def _assignments(name: str, value: str) -> Iterator[tuple[str, str, str]]:
    """The value in pieces: some text, the key that gets the next text (if any does), and that text."""
    key = SLOT_PREFIX.sub("", fold(name).rpartition(".")[2])
    if "\n" not in value and not key.startswith(("job_transform_", "submit_template_")):
        yield "", key, value
    elif value.lstrip().startswith("["):
        done = 0
        for found in _OLD_TRANSFORM_RULE.finditer(value):
            yield "", "", value[done : found.start()]
            yield found[1], fold(found[2]), found[3]
            done = found.end()
        yield "", "", value[done:]
    else:
        for line in re.split("(\n)", value):
            if rule := _TRANSFORM_LINE.fullmatch(line):
                yield rule[1], fold(rule[2] or rule[3]).rpartition(".")[2], rule[4]
            else:
                yield "", "" if find_knob(name) else key, line


def _decides(key: str) -> bool:
    """Whether a daemon acts on this setting or piece of a transform, though no expression reads it."""
    knob = find_knob(key)
    return not key or bool(_DECIDES.match(key) or (knob and (knob.modelled or knob.type == "expression")))


def _is_secret_setting(key: str, text: str) -> bool:
    """A knob's name may hold a word of the site's, as `SUBMIT_REQUIREMENT_token` does."""
    text = text.strip()
    if _ENVIRONMENT.search(key) and "=" in text:
        return True
    if not text or fold(text) in ("true", "false") or find_knob(key) or not _is_secret_name(key):
        return False
    return bool(_PASSWORD.search(key)) or not re.fullmatch(r"[-+.\d]+", text)


def _placeholder(text: str) -> str:
    """Stands for a whole value. It parses wherever that did, and asks the same of a match."""
    words = " ".join([REMOVED, *_FROM_THE_MATCH.findall(text)])
    return f'"{words}"' if '"' in text else words
