"""The tables of docs/settings.md. `python -m classad.config.manual docs/settings.md` writes them anew."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

from classad.config import knobs, templates
from classad.vocabulary import UNIVERSE_NAMES

MARK: Final = "<!-- The rest is generated: python -m classad.config.manual docs/settings.md -->\n"
_TITLES: Final = {
    "general": "Every daemon",
    "negotiator": "The negotiator",
    "startd": "The startd",
    "schedd": "The schedd",
    "submit": "Submitting",
    "defrag": "Defragmentation",
}


def _code(text: str) -> str:
    return f"`{text}`" if text else ""


def _prose(text: str) -> str:
    return re.sub(r"<\w+>", lambda found: _code(found[0]), text)


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines]
    return f"\n{title}\n\n" + "".join(f"| {line} |\n" for line in cells)


def tables() -> str:
    entries = list(knobs.knobs().values())
    public = [
        template for key, template in templates.templates().items() if templates.exists(*key.split(":"))
    ]
    parts = ["\n## Modelled settings\n"]
    for daemon, title in _TITLES.items():
        rows = [
            [_code(knob.name), knob.type, _code(knob.default or knob.fallback), _prose(knob.meaning)]
            for knob in entries
            if knob.daemon == daemon and knob.modelled
        ]
        parts.append(_table(f"### {title}", ["Setting", "Type", "Default", "Meaning"], rows))
    modelled = [[_code(template.name), template.meaning] for template in public if template.meaning]
    parts.append(_table("### Templates", ["`use`", "Meaning"], modelled))
    gaps = [(_code(knob.name), knob.bearing) for knob in entries if knob.bearing]
    gaps += [(f"{UNIVERSE_NAMES[int(n)]} universe", row) for n, row in knobs.bearings("universe").items()]
    for kind in ("job", "slot"):
        gaps += [(f"{kind} attribute {_code(name)}", row) for name, row in knobs.bearings(kind).items()]
    rows = [[name, row.stage or "the run", _prose(row.meaning)] for name, row in gaps]
    rows += [[_code(f"use {each.name}"), "the run", each.unmodelled] for each in public if each.unmodelled]
    return "".join([*parts, _table("## Not modelled", ["What", "Can change", "What happens here"], rows)])


def refreshed(page: str) -> str:
    return page.partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
