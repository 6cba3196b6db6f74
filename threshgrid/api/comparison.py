"""A comparison of methods, as tables and as text."""

import pandas as pd

from threshgrid.analysis.summary import Summary
from threshgrid.tasks.tables.rank_tests import Friedman
from threshgrid.tasks.words import printable
from threshgrid.terminal.verdict import MAX_WIDTH, summary_lines


class Comparison:
    """Methods set against each other, from `Run.compare`. Print it, or take its tables."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def __repr__(self) -> str:
        return printable("\n".join(line.text for line in summary_lines(self._summary, MAX_WIDTH))).strip()

    @property
    def headline(self) -> str:
        return self._summary.headline

    @property
    def scores(self) -> pd.DataFrame:
        """Each method's (column's) mean on each data set (row)."""
        return self._summary.comparison.scores.copy()

    @property
    def methods(self) -> pd.DataFrame:
        """The methods, best first, as in tables/methods.csv."""
        return self._summary.comparison.methods.copy()

    @property
    def pairs(self) -> pd.DataFrame:
        """The tests of pairs, as in tables/pairs.csv."""
        return self._summary.comparison.pairs

    @property
    def friedman(self) -> Friedman | None:
        """The test that all methods rank alike, if there are three of them and six data sets."""
        return self._summary.comparison.friedman
