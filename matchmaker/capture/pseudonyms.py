"""Other names for a pool's users, hosts and domains: the same everywhere, and in the same order."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Final

from classad.ad import Ad
from classad.values import as_str, fold

_USERS: Final = ("owner", "user", "osuser", "acctgroupuser", "remoteowner", "remoteuser", "preemptingowner")
_SUBMITTERS: Final = ("accountinggroup", "preemptingaccountinggroup", "preemptinguser")
_HOSTS: Final = ("machine", "clientmachine", "scheddname", "remotescheddname")
_SLOTS: Final = ("remotehost", "lastremotehost")
_DOMAINS: Final = ("uiddomain", "filesystemdomain")
_ADDRESS: Final = r"\b\d{1,3}(?:\.\d{1,3}){3}\b"
_STRING_OR_PATH: Final = re.compile(r'"(?:[^"\\]|\\.)*"|/[\w./-]+')
_DOTTED: Final = re.compile(r"[\w-]+(?:\.[\w-]+)*")


class Pseudonyms:
    """Tell it every name, and then ask it. A group keeps its name, and so does a user who is named as one."""

    def __init__(self, groups: Iterable[str]) -> None:
        self._groups = {part for group in groups for part in fold(group).split(".")}
        self._known: dict[str, set[str]] = {"user": set(), "host": set(), "domain": set()}
        self._new: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self.text = lru_cache(maxsize=2**16)(self._text)

    def note_user(self, name: str) -> None:
        """Such as alice, alice@example.org or physics.alice@example.org."""
        user, _, domain = fold(name).partition("@")
        self._known["user"].update(set(_DOTTED.findall(user.replace(".", " "))) - self._groups)
        self.note_domain(domain)

    def note_host(self, name: str) -> None:
        """Such as node1.example.org or glidein_7@node1.example.org."""
        *daemons, host = fold(name).split("@")
        if not re.fullmatch(_ADDRESS, host):
            short, _, domain = host.partition(".")
            self._known["host"].update(filter(None, [short, *daemons]))
            self.note_domain(domain)

    def note_domain(self, name: str) -> None:
        self._known["domain"].update(filter(None, [fold(name)]))

    def note_ad(self, ad: Ad) -> None:
        def texts(keys: Iterable[str]) -> Iterable[str]:
            return filter(None, [as_str(ad.expr(key)) for key in keys])

        for name in texts((*_USERS, *_SUBMITTERS)):
            self.note_user(name)
        for name in (*texts(_HOSTS), *(name.partition("#")[0] for name in texts(["globaljobid"]))):
            self.note_host(name)
        for name in texts(_SLOTS):
            self.note_host(name.partition("@")[2] or name)
        for name in texts(_DOMAINS):
            self.note_domain(name)
        for name in texts([key for key in ad.flat() if re.fullmatch(r"name\d*", key)]):
            if ad.expr("mytype") in ("Machine", "Slot"):
                self.note_host(name.partition("@")[2] or name)
            elif ad.expr("mytype") in ("Scheduler", "Negotiator", "Defrag"):
                self.note_host(name)
            elif "@" in name:
                self.note_user(name)

    def _names(self) -> dict[str, str]:
        if not self._new:
            for kind, names in self._known.items():
                width, ending = len(str(len(names))), ".example" if kind == "domain" else ""
                self._new |= {name: f"{kind}{n:0{width}}{ending}" for n, name in enumerate(sorted(names), 1)}
        return self._new

    def _text(self, text: str, bare_words: bool = True) -> str:
        def address(found: re.Match[str]) -> str:
            n = len(self._addresses) + 1
            return self._addresses.setdefault(found[0], f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}")

        def dotted(found: re.Match[str]) -> str:
            return self._dotted(found[0].split("."), bare_words)

        return _DOTTED.sub(dotted, re.sub(_ADDRESS, address, text))

    def _dotted(self, labels: list[str], bare_words: bool) -> str:
        names = self._names()
        for start in range(len(labels) - 1):
            if domain := names.get(fold(".".join(labels[start:]))):
                # Whatever comes before one of the pool's domains is a host, known or not.
                return ".".join([*(names.get(fold(label), "host") for label in labels[:start]), domain])
        return ".".join([names.get(fold(label), label) if bare_words else label for label in labels])

    def setting(self, value: str) -> str:
        """Outside strings and paths, a word may be an attribute or a daemon that a host is named after."""
        return self.text(_STRING_OR_PATH.sub(lambda found: self.text(found[0]), value), False)
