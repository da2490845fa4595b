"""A real pool, saved in a folder: `survey` asks HTCondor's tools, `saving` writes, and `folder` reads."""

from collections.abc import Iterable

from classad.ad import Ad


def cleaned(ads: Iterable[Ad], left_out: set[str]) -> Iterable[Ad]:
    from matchmaker.secrets import Secrets

    ads, secrets = list(ads), Secrets()
    secrets.note_ads(ads)
    return secrets.ads(ads)
