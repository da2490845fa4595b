"""Who wrote a clause, and where: the user, condor_submit, a transform, or a machine's configuration."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from attrs import frozen

from classad.ad import Ad
from classad.diagnostics import InputError, Location
from classad.syntax.nodes import Expr, Logical, unwrap, walk
from classad.syntax.printer import unparse_old
from classad.values import as_str, fold
from classad.vocabulary import schedd_name
from startd.names import split_name

if TYPE_CHECKING:
    from classad.config import Config
    from classad.config.text import Text

# condor_submit always adds one of these, so they show which chain of `&&` is its work.
_SIZE: Final = r"\(TARGET\.(Disk >= (RequestDisk|DiskUsage)|Memory >= RequestMemory)\)"


def _no_file(job: Ad, key: str) -> Text | None:
    return None


def _as_it_is(job: Ad) -> Ad | None:
    return job


@frozen
class Origins:
    config: Config
    command: Callable[[Ad, str], Text | None] = _no_file  # of a submit file, that gave an attribute
    readmit: Callable[[Ad], Ad | None] = _as_it_is  # a changed job as the schedd would take it in, if at all

    def added_by(self, job: Ad, clause: Expr) -> str:
        """For a clause of the job's Requirements: "submit", a setting, or nothing if it is the user's."""
        own = self.command(job, "requirements")
        if own is not None and _find(clause, own):
            return ""
        config = self._of_schedd(job)
        for knob in (*config.names("JOB_TRANSFORM_"), *config.names("APPEND_REQ")):
            if (text := self._text(job, knob)) and _find(clause, text):
                return knob
        return "submit" if clause in self._of_submit(job) else ""

    def _of_schedd(self, job: Ad) -> Config:
        return self.config.view("SCHEDD", host=schedd_name(job))

    def _of_submit(self, job: Ad) -> list[Expr]:
        """It puts the user's own requirements first, if there are any, and else starts with the platform."""
        usual = (f'(TARGET.Arch == "{self._of_schedd(job).text("ARCH")}")', "TARGET.HasJava")
        for chain in walk(job.expr("requirements") or False):
            if type(chain) is Logical and chain.operator == "&&":
                texts = [unparse_old(operand) for operand in chain.operands]
                if any(re.fullmatch(_SIZE, text) for text in texts):
                    added = chain.operands[texts[0] not in usual :]
                    return [part for operand in added for part in walk(operand)]
        return []

    def in_job(self, job: Ad, key: str, clause: Expr | None = None, added_by: str = "") -> Location | None:
        text = self._text(job, added_by) if added_by not in ("", "submit") else self.command(job, key)
        if text is None or added_by == "submit":
            return None
        return (clause is not None and _find(clause, text)) or text.location

    def in_slot(self, slot: Ad, key: str, clause: Expr) -> Location | None:
        """Only if the configuration has that very clause: a dump may come from other machines."""
        config = self.config.view("STARTD", host=split_name(as_str(slot.expr("name")))[1])
        for knob in config.names():
            if re.fullmatch(rf"(slot(_type_)?\d+_)?{re.escape(key)}", fold(knob)):
                try:
                    text = config.expansion(knob)
                    if text and clause in map(unwrap, walk(text.expr())):
                        return _find(clause, text) or text.location
                except InputError:
                    continue  # the dump's slots cannot have come from this setting
        return None

    def _text(self, job: Ad, knob: str) -> Text | None:
        """A transform's macros are its own, so they may not expand here."""
        config = self._of_schedd(job)
        try:
            return config.expansion(knob)
        except InputError:
            return config.raw(knob)


def _find(clause: Expr, text: Text) -> Location | None:
    """Whatever the spacing and the case."""
    tokens = re.findall(r"\w+|\S", unparse_old(clause))
    found = re.search(r"(?i)(?<![\w.])" + r"\s*".join(map(re.escape, tokens)) + r"(?!\w)", text.text)
    return text.piece_at(found.start(), len(found[0])).location if found else None
