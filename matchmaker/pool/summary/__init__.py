"""What a run came to: utilisation, waits, evictions and warnings. `text` prints it."""

from matchmaker.pool.summary.figures import Party, Summary, TraceSummary, Waits
from matchmaker.pool.summary.tally import Tally, summary_of

__all__ = ["Party", "Summary", "Tally", "TraceSummary", "Waits", "summary_of"]
