"""HTCondor's negotiator, a simulated pool, and the answers that they give."""

from typing import TYPE_CHECKING

from classad.doors import lazy
from classad.release import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from matchmaker.analysis import why as why
    from matchmaker.analysis import why_submit as why_submit
    from matchmaker.analysis.capacity import why_idle as why_idle
    from matchmaker.analysis.dag_file import why_dag as why_dag
    from matchmaker.capture.folder import read_capture as read_capture
    from matchmaker.capture.saving import capture_pool as capture_pool
    from matchmaker.capture.saving import share_capture as share_capture
    from matchmaker.lint import lint_files as lint_files
    from matchmaker.negotiator import negotiate as negotiate
    from matchmaker.negotiator import negotiate_ads as negotiate_ads
    from matchmaker.pool.captured import RunTimes as RunTimes
    from matchmaker.pool.captured import start_from as start_from
    from matchmaker.runs.moments import history_at as history_at
    from matchmaker.runs.moments import snapshot_at as snapshot_at
    from matchmaker.runs.reading import open_run as open_run
    from matchmaker.runs.summary import summary_of as summary_of
    from matchmaker.scenario.simulation import simulate as simulate
    from matchmaker.scenario.stage import RunRequest as RunRequest
    from matchmaker.snapshot import Snapshot as Snapshot
    from matchmaker.snapshot import dump_time as dump_time
    from matchmaker.traces.export import write_job_ads as write_job_ads
    from matchmaker.traces.export import write_table as write_table
    from matchmaker.traces.jobs import ImportCounts as ImportCounts
    from matchmaker.traces.reading import read_trace as read_trace
    from matchmaker.whatif.backtest import backtest as backtest
    from matchmaker.whatif.check import check as check
    from matchmaker.whatif.compare.comparison import compare as compare
    from matchmaker.whatif.report.page import write_report as write_report
    from matchmaker.whatif.sweep.points import sweep as sweep
    from matchmaker.whatif.sweep.ranking import Aim as Aim
    from matchmaker.whatif.sweep.ranking import rank as rank
else:
    __all__, __getattr__, __dir__ = lazy(
        globals(),
        {
            "analysis.capacity": ["why_idle"],
            "analysis.dag_file": ["why_dag"],
            "analysis": ["why", "why_submit"],
            "capture.folder": ["read_capture"],
            "capture.saving": ["capture_pool", "share_capture"],
            "whatif.backtest": ["backtest"],
            "whatif.check": ["check"],
            "lint": ["lint_files"],
            "negotiator": ["negotiate", "negotiate_ads"],
            "runs.moments": ["history_at", "snapshot_at"],
            "pool.captured": ["RunTimes", "start_from"],
            "runs.reading": ["open_run"],
            "runs.summary": ["summary_of"],
            "scenario.simulation": ["simulate"],
            "scenario.stage": ["RunRequest"],
            "snapshot": ["Snapshot", "dump_time"],
            "traces.export": ["write_job_ads", "write_table"],
            "traces.jobs": ["ImportCounts"],
            "traces.reading": ["read_trace"],
            "whatif.compare.comparison": ["compare"],
            "whatif.report.page": ["write_report"],
            "whatif.sweep.points": ["sweep"],
            "whatif.sweep.ranking": ["Aim", "rank"],
        },
    )
