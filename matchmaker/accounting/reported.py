"""The groups and quotas that `condor_userprio` reports, for when the negotiator's settings are not known."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Final

from classad.ad import Ad
from classad.config import Audience, Config
from classad.values import as_float, as_str
from matchmaker.accounting.accountant import entries

SOURCE: Final = "<priorities>"  # in place of a file's name


def with_reported_quotas(config: Config, userprio: Sequence[Ad]) -> Config:
    text = "".join(_settings(userprio))
    return config.with_text(text, SOURCE, Audience.of(["negotiator"])) if text else config


def is_configured(config: Config) -> bool:
    """Whether anything is known of this configuration beyond such quotas."""
    return any(definition.location.file != SOURCE for definition in config.definitions)


def _settings(userprio: Sequence[Ad]) -> Iterator[str]:
    names = []
    for account in (account for ad in userprio for account in entries(ad)):
        name, policy = as_str(account.expr("name")), account.expr("surpluspolicy")
        if "subtreequota" in account and re.fullmatch(r"[\w.]+", name, re.ASCII):
            names.append(name)
            yield f"GROUP_QUOTA_{name} = {as_float(account.expr('subtreequota'))!r}\n"
            yield f"GROUP_ACCEPT_SURPLUS_{name} = {policy == 'byquota'}\n"
            yield f"GROUP_AUTOREGROUP_{name} = {policy == 'regroup'}\n"
    if names:
        yield f"GROUP_NAMES = {', '.join(names)}\n"
