"""The tables of docs/settings.md. `python -m classad.config.manual docs/settings.md` writes them anew."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

from classad.config import knobs, templates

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
    warned = [[_code(knob.name), _prose(knob.meaning)] for knob in entries if not knob.modelled]
    warned += [
        [f"{kind} attribute {_code(name)}", row.meaning]
        for kind in ("job", "slot")
        for name, row in knobs.bearings(kind).items()
    ]
    warned += [
        [_code(f"use {template.name}"), template.unmodelled] for template in public if template.unmodelled
    ]
    return "".join(
        [*parts, _table("## Settings that give a warning", ["Setting", "What happens here"], warned)]
    )


def refreshed(page: str) -> str:
    return page.partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
