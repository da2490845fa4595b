"""The manual's page of functions, written from the registry."""

from collections.abc import Iterator

from classad import limits
from classad.functions import BUILTINS, FAMILIES, Builtin

_INTRODUCTION = f"""\
# Built-in functions

<!-- Generated: python -m classad.functions.manual > docs/functions.md -->

These are the {len(BUILTINS)} functions of HTCondor's daemons and tools. Names are case-blind.
An unknown name, the wrong number of arguments or an argument of the wrong type gives `error`.
An undefined argument gives `undefined`, unless the entry says otherwise."""
_CLOSING = f"""\
## Limits

A call that would pass one of these gives `error`.

| What | Limit |
|---|---|
| A string that a function builds | {limits.MAX_STRING:,} bytes |
| A list that a function builds | {limits.MAX_MEMBERS:,} members |
| Replacements by one call | {limits.MAX_REPLACEMENTS:,} |
| Backtracking by a regular expression, from one place in the string | {limits.MAX_MATCH_STEPS:,} steps |
| The most steps from any place, times the places tried | about {limits.MAX_MATCH_WORK:,} |
| The length of the string, times the places tried | {limits.MAX_MATCH_SCAN:,} |
| Memory for that backtracking | {limits.MAX_MATCH_MEMORY:,} bytes |

## Differences from HTCondor

| Call | HTCondor | Here |
|---|---|---|
| `pow(-2, 3)` | `-7` | `-8`; large powers wrap at 64 bits, as `*` does |
| `quantize(-4, 2)` | `-2` | `-4` |
| `int(1e30)`, and `floor`, `ceiling` and `round` | the smallest integer | `error` |
| `stringListMax("-1,-2")` | `0` | `-1` |
| `anyCompare("==", {{undefined, 1}}, 1)` | `false` | `true` |
| `join(",", "", "a")` | `"a"` | `",a"` |
| `replaceAll("x*", "abc", "-")` | `error` | `"-a-b-c-"` |
| `relTime("1:00")` | the real `60.0` | a relative time |
| `absTime(s)`, `relTime(s)` of a string that is not a literal | the string is not read | it is read |
| `absTime("2024-03-01")`, with no zone | the host's zone | UTC |
| `absTime`, `substr` or `interval` of a number past 32 bits | the number is cut | the whole number counts |
"""


def _cell(code: str) -> str:
    return "`" + code.replace("|", "\\|") + "`"


def _index_row(title: str, functions: list[Builtin]) -> str:
    names = " ".join(_cell(function.name) for function in functions)
    return f"| [{title}](#{title.lower().replace(' ', '-')}) | {names} |"


def _entry(function: Builtin) -> Iterator[str]:
    yield f"### `{function.signature}`"
    yield function.doc
    rows = [f"| {_cell(call)} | {_cell(value)} |" for call, value in function.examples.items()]
    yield "\n".join(["| Example | Value |", "|---|---|", *rows])


def page() -> str:
    families = {
        title: [function for function in BUILTINS.values() if function.body.__module__ == module.__name__]
        for title, module in FAMILIES.items()
    }
    index = [_index_row(title, functions) for title, functions in families.items()]
    blocks = [_INTRODUCTION, "\n".join(["| Family | Functions |", "|---|---|", *index])]
    for title, functions in families.items():
        blocks += [f"## {title}", *(FAMILIES[title].__doc__ or "").strip().split("\n\n")[1:]]
        blocks += [block for function in functions for block in _entry(function)]
    return "\n\n".join([*blocks, _CLOSING])


if __name__ == "__main__":
    print(page(), end="")
