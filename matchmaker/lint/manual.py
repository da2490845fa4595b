"""The tables of docs/lint.md. `python -m matchmaker.lint.manual docs/lint.md` writes them again."""

import sys
from pathlib import Path
from typing import Final

from matchmaker.lint.codes import TOPICS

MARK: Final = "<!-- The rest is made by: python -m matchmaker.lint.manual docs/lint.md -->\n"


def refreshed(page: str) -> str:
    lines = []
    for topic, codes in TOPICS.items():
        lines += ["", f"### {topic}", "", "| Code | Severity | Meaning | Fix |", "|---|---|---|---|"]
        for name, code in codes.items():
            cells = (cell.replace("|", r"\|") for cell in (f"`{name}`", *code))
            lines.append(f"| {' | '.join(cells)} |")
    return page.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
