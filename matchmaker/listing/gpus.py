"""What `-gpus` knows of each GPU: the nested ads that the slots list as available."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Final

from classad.ad import Ad
from classad.evaluate import Env, attribute
from classad.syntax.printer import unparse_old
from classad.values import ListValue, as_int, as_str, to_bytes
from matchmaker.listing.masks import Cells, each
from matchmaker.listing.renderers import string, words
from matchmaker.listing.table import AdTable, real

NEEDS: Final = "availablegpus assignedgpus offlinegpus"
_WIDTH: Final = 10


class Gpus:
    def __init__(self, table: AdTable) -> None:
        self._table, self._env = table, Env()
        self.devices: dict[str, Ad] = {}
        self.first_seen: list[tuple[int, str]] = []  # the row and the id
        self._offline = {name for listed in table["offlinegpus"] for name in words(listed)}
        for row, available in enumerate(table["availablegpus"]):
            if type(available) is ListValue:
                for item, device in zip(available.items, available.values(), strict=True):
                    if isinstance(device, Ad):
                        self._add(row, as_str(self._property(device, "id")) or unparse_old(item), device)

    def _add(self, row: int, name: str, device: Ad) -> None:
        if name not in self.devices:
            self.devices[name] = device
            self.first_seen.append((row, name))

    def _property(self, device: Ad | None, key: str) -> Any:
        return device and attribute(device, key, None, self._env)

    def kind(self, name: str) -> str | None:
        """The GPU's line in the totals."""
        keys = ("capability", "globalmemorymb", "devicename")
        capability, memory, model = (self._property(self.devices[name], key) for key in keys)
        if real(capability) is None:
            return None
        parts = [f"Capability {capability:.1f}"]
        if real(memory) is not None:
            parts.append(f"{as_int(memory) / 1024:.1f} GB")
        if type(model) is str:
            parts.append(re.sub(r"-?[0-9]+GB$", "", model.removeprefix("NVIDIA ")))
        return ", ".join(parts)

    def _values(self, assigned: Any, key: str, convert: Any) -> list[Any]:
        """The distinct values of a property, or none if a GPU that is not offline lacks it."""
        found = {name: convert(self._property(self.devices.get(name), key)) for name in words(assigned)}
        if any(value is None and name not in self._offline for name, value in found.items()):
            return []
        return list({value for value in found.values() if value is not None})

    def _range(self, assigned: Any, key: str, scale: int, unit: str) -> str | None:
        values = self._values(assigned, key, real)
        if not values or min(values) <= 0:
            return None
        ends = sorted({min(values), max(values)})
        return " to ".join(f"{end / scale:.1f}" for end in ends) + unit

    def _models(self, assigned: Any) -> str | None:
        return ",".join(sorted(self._values(assigned, "devicename", string), key=to_bytes)) or None

    def _aligned(self, texts: Cells) -> Cells:
        """The real tool pads each to the widest before it in the file, if it has seen those GPUs by then."""
        seen = {name: row for row, name in self.first_seen}
        width, padded = _WIDTH, []
        for row, (text, assigned) in enumerate(zip(texts, self._table["assignedgpus"], strict=True)):
            known = all(seen.get(name, 0) <= row or name in self._offline for name in words(assigned))
            width = max(width, len(text or "") * known)
            padded.append(text and text.rjust(width if known else _WIDTH))
        return padded

    def cells(self, ads: Sequence[Ad]) -> list[Cells]:
        """The capability, memory and model of the GPUs assigned to each of these slots."""
        assigned, rows = self._table["assignedgpus"], {ad: row for row, ad in enumerate(self._table.ads)}
        columns = [
            self._aligned(each(lambda ids: self._range(ids, "capability", 1, ""), assigned)),
            self._aligned(each(lambda ids: self._range(ids, "globalmemorymb", 1024, " GB"), assigned)),
            each(self._models, assigned),
        ]
        return [[column[rows[ad]] for ad in ads] for column in columns]
