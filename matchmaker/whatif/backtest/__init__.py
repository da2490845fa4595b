"""Can I believe this for my pool? Its own history, played on its captured machines, beside what happened."""

from matchmaker.whatif.backtest.verdict import Backtest, PartyFit, backtest

__all__ = ["Backtest", "PartyFit", "backtest"]
