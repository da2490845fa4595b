"""`classad convert`: ads from any of the four forms to another."""

import sys

from classad.ad import Ad
from classad.cli.display import write
from classad.cli.options import Arguments, Command, Option
from classad.cli.running import DONE
from classad.diagnostics import InputError
from classad.formats.files import FORMS, read_ads, write_ads
from classad.syntax.nodes import walk


def _as_old(ads: list[Ad]) -> list[str]:
    """Strings in the old form have hardly any escapes, so some would be read back as something else."""
    texts = list(write_ads(ads, "old"))
    for number, (ad, text) in enumerate(zip(ads, texts, strict=True), 1):
        if "\\" in text or "\r" in text or text.count("\n") > len(ad.flat()) + 1:
            for name, expr in ad.spelt_items():
                if any(type(part) is str and _is_lost(part, alone=part is expr) for part in walk(expr)):
                    raise InputError(
                        f"the old form cannot hold a string in {name} of ad {number}; use -to new"
                    )
    return texts


def _is_lost(string: str, alone: bool) -> bool:
    return "\n" in string or "\r" in string or (string.endswith("\\") and not alone)


def _run(arguments: Arguments) -> int:
    wanted = "json" if "json" in arguments else (arguments.get("to") or "").lower()
    if wanted not in FORMS:
        raise InputError(f"convert needs -to and one of {', '.join(FORMS)}")
    if not arguments.words and sys.stdin.isatty():
        raise InputError("convert needs a file, or ads from a pipe")
    # Nothing is printed until all is read, so that a fault leaves no half of a result.
    ads = [ad for path in arguments.words or ["-"] for ad in read_ads(path)]
    write(_as_old(ads) if wanted == "old" else write_ads(ads, wanted))
    return DONE


COMMAND = Command(
    "classad convert [FILE...] -to old|new|json|xml",
    "Print the ads of files, or of standard input, in another form. The input may be gzipped.",
    (Option("to", "FORM", "old (as -long prints), new, json or xml"), Option("json", help="-to json")),
    "classad convert slots.ads -to json",
    _run,
)
