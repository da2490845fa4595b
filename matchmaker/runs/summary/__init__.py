"""What a run came to: utilisation, waits, evictions and warnings. `text` prints it."""

from matchmaker.runs.summary.figures import Expectation, Party, Summary, TraceSummary, Waits
from matchmaker.runs.summary.tally import Tally, summary_of

__all__ = ["Expectation", "Party", "Summary", "Tally", "TraceSummary", "Waits", "summary_of"]
