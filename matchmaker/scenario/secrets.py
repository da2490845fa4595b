"""Configuration files as a stored run keeps them: the policy, on its own lines, and nothing else.

Passwords and tokens sit in settings and comments that no decision reads. Blanking those, and not rewriting
the rest, keeps each `if` and each line number as it was.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from classad.config import Config, knobs
from classad.config.config import DAEMONS
from classad.config.files import BYTE_ORDER_MARK

_STATEMENT: Final = re.compile(
    r"""(?mx)^[^\S\n]*+(?:
        \#.*
      | (?P<directive>(?i:if|elif|else|endif|@?use|@?include|error|warning)\b(?![^\S\n]*@?=))?
        (?P<name>[^\s=:@]*+)
        (?P<rest>[^\S\n]*@=[^\S\n]*(?P<tag>\w+)(?s:.*?)^[^\S\n]*@(?P=tag)\b.* | (?:.*\\[^\S\n]*\n)*+.*)
    )"""
)
_LEADS_TO_FILES: Final = re.compile(r"local_config_|require_local_config|auto_use_|config_root")


def without_secrets(answers: Mapping[str, Any], configs: Sequence[Config]) -> dict[str, Any]:
    """`Files.answers` with every comment blanked, and every setting that policy does not reach."""
    texts = {
        question.removeprefix("text:"): text.removeprefix(BYTE_ORDER_MARK)
        for question, text in answers.items()
        if question.startswith("text:") and text is not None
    }
    read = {path for config in configs for daemon in ("TOOL", *DAEMONS) for path in config.view(daemon).paths}
    policy = "".join([config.policy_text() for config in configs])
    # A file that a policy setting names, such as a user map, is data and stays whole.
    texts = {
        path: text for path, text in texts.items() if path in read or os.path.basename(path) not in policy
    }
    wanted = _wanted(texts.values(), policy)

    def kept(found: re.Match[str]) -> str:
        stays = found["directive"] or (found["name"] and _bare_names(found["name"]) & wanted)
        return found[0] if stays else "\n" * found[0].count("\n")

    return {**answers, **{f"text:{path}": _STATEMENT.sub(kept, text) for path, text in texts.items()}}


def _wanted(texts: Iterable[str], policy: str) -> set[str]:
    """The names that policy reaches, also through branches that only some machines take."""
    values = defaultdict(list)
    pending = [found["name"].lower() for found in _STATEMENT.finditer(policy) if found["name"]]
    for text in texts:
        for found in _STATEMENT.finditer(text):
            if found["directive"]:
                pending += _words(found[0])
            elif found["name"]:
                for name in _bare_names(found["name"]):
                    values[name].append(found["rest"])
                    if knobs.find_knob(name) or _LEADS_TO_FILES.match(name):
                        pending.append(name)
    wanted = set()
    while pending:
        if (name := pending.pop()) not in wanted:
            wanted.add(name)
            pending += _words(" ".join(values[name]))
    return wanted


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _bare_names(name: str) -> set[str]:
    """A name as written, and without a daemon's or a slot's prefix."""
    bare = name.lower().rpartition(".")[2].lstrip("+")
    return {name.lower(), bare, knobs.SLOT_PREFIX.sub("", bare)}
