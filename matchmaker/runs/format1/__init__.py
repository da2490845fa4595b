"""Runs of format 1, which release 0.1.0 stored.

They hold whole ads only for the end and the kept moments. Any other moment is found by following the stored
events: nothing is decided again, and an attribute that the events do not give is absent. What this package
knows of attributes and wordings is that of 0.1.0, and must not follow the daemons as they change.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from classad.ad import Ad
from classad.config import Config
from matchmaker.doubts import Doubt, StartStep
from matchmaker.runs import schema
from matchmaker.runs.format1.jobs import jobs_at
from matchmaker.runs.format1.script import StoredScenario
from matchmaker.runs.format1.slots import slots_at
from matchmaker.snapshot import Snapshot

if TYPE_CHECKING:
    from matchmaker.runs.reading import StoredRun

_PARTIAL: Final = Doubt(
    "format 1",
    "Release 0.1.0 stored only some attributes of this moment; play the scenario again for all of them.",
    StartStep.MATCH,
)


def snapshot(run: StoredRun, t: int) -> Snapshot:
    inputs, now = run.inputs(), run.start + t
    config = Config.from_embedded(
        {"files": inputs["config_files"], "environ": {}, "host": {}, "steps": inputs["pool_config"]}
    )
    if t in run.kept_moments():
        return Snapshot(config, now, run.ads("slots", t), run.ads("jobs", t), run.ads("userprio", t))
    script = StoredScenario(inputs)
    jobs = jobs_at(run, script, t)
    return Snapshot(
        config, now, slots_at(run, script, config, jobs, t), jobs, _priorities(run, t), doubts=[_PARTIAL]
    )


def _priorities(run: StoredRun, t: int) -> list[Ad]:
    """Each submitter as it was last sampled."""
    latest = {row[1]: row for row in run.rows(schema.SAMPLES, "t <= ? AND NOT is_group", (t,))}
    return [
        Ad.of(
            {
                "Name": name,
                "IsAccountingGroup": False,
                "Priority": priority,
                "ResourcesUsed": running,
                "WeightedResourcesUsed": usage,
                "LastUpdate": run.start + sampled,
            }
        )
        for sampled, name, _, usage, running, _, priority, _ in latest.values()
    ]
