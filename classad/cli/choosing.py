"""How a user names one ad among many: by its Name, its job id, or its number."""

import re
from collections.abc import Sequence

from classad.ad import Ad
from classad.diagnostics import InputError, did_you_mean, printable
from classad.values import as_str, fold

_SUGGESTED_FROM = 2_000  # names; comparing more would keep the user waiting


def label(ad: Ad) -> str:
    cluster, process = ad.expr("clusterid"), ad.expr("procid")
    if type(cluster) is int and type(process) is int:
        return f"{cluster}.{process}"
    return printable(as_str(ad.expr("name"))).replace("\n", "\\n")


def choose(ads: Sequence[Ad], which: str) -> Ad:
    """The start of a Name will do if only one ad has it. A cluster's number means its first job."""
    if not ads:
        raise InputError("no ads are loaded; :load reads a file")
    if re.fullmatch(r"(?a)#\d{1,18}", which):
        if not 1 <= int(which[1:]) <= len(ads):
            raise InputError(f"the ads are numbered from #1 to #{len(ads)}")
        return ads[int(which[1:]) - 1]
    wanted, labels = fold(which.strip('"')), [label(ad) for ad in ads]
    latest = dict(zip(map(fold, labels), ads, strict=True))  # a file that is loaded again wins
    if wanted in latest:
        return latest[wanted]
    fitting = [name for name in latest if name.startswith(wanted + "." * wanted.isdigit())]
    if len(fitting) == 1 or (fitting and wanted.isdigit()):
        return latest[fitting[0]]
    if fitting:
        raise InputError(f"{len(fitting):,} ads start with {which}, such as {fitting[0]} and {fitting[1]}")
    raise InputError(f"no ad is named {which}{did_you_mean(which, labels[:_SUGGESTED_FROM])}")
