"""One comparison of methods in words, tables and figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from threshgrid.analysis.figure import MAX_ROWS, Axis, Figure, Panel, RankDiagram, Series, guide
from threshgrid.analysis.sheet import Sheet, cell
from threshgrid.analysis.wording import TUNING_ROWS, measure_title
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.comparison import Comparison
from threshgrid.tasks.tables.rank_tests import MIN_DATASETS
from threshgrid.tasks.tables.statistics import ALPHA
from threshgrid.tasks.words import amount, listed

MAX_NAMED = 4
TITLES = {"tuning": "A tuned threshold against resampling at 0.5", "sampling": "Sampling against none"}
OUTCOMES = {"worse": "beats", "better": "loses to", "inconclusive": "cannot be told apart from"}


@dataclass(frozen=True)
class Summary:
    """What a comparison shows: across the data sets or, if there is only one, over its folds."""

    comparison: Comparison

    @property
    def name(self) -> str:
        return self.comparison.lineup.name

    @property
    def title(self) -> str:
        lineup = self.comparison.lineup
        return TITLES.get(lineup.topic, f"By {listed(lineup.by)}")

    @property
    def measure(self) -> str:
        return measure_title(self.comparison.yardstick.measure)

    @property
    def is_across(self) -> bool:
        return len(self.comparison.scores) > 1

    @property
    def has_results(self) -> bool:
        return len(self.comparison.methods) > 1

    @property
    def headline(self) -> str:
        """How the reference fares against the others."""
        if not self.has_results:
            return "No two methods have all their folds on one data set, so there is nothing to compare."
        count = int(self.comparison.scores[self.comparison.reference].count())
        scope = f"Across {amount(count, 'data set')}, by" if self.is_across else "By"
        start = f"{scope} {self.measure}, "
        verdicts = self._against_reference["verdict"]
        fates = [
            f"{verb} {some(map(_spoken, verdicts.index[verdicts == verdict]))}"
            for verdict, verb in OUTCOMES.items()
            if (verdicts == verdict).any()
        ]
        ranks = self.comparison.methods["mean_rank"]
        leads = "ties for first" if ranks.iloc[0] == ranks.iloc[1] else "ranks first"
        if not fates:
            first = _spoken(self.comparison.methods["method"].iloc[0])
            return f"{start}{first} {leads}. A test of that takes {MIN_DATASETS} data sets."
        fates = [leads] * (self.comparison.control is None) + fates
        return f"{start}{_spoken(self.comparison.reference)} {'. It '.join(fates)}."

    @property
    def details(self) -> list[str]:
        """The sentences that follow the headline."""
        return [*self.basis, *filter(None, [self._singly])] if self.has_results else []

    @property
    def basis(self) -> list[str]:
        """The sentences on what the ranks and tests rest on."""
        return list(filter(None, [self._scope, self._gaps, self._omnibus]))

    @property
    def _scope(self) -> str:
        """A sentence on the factors that are not compared: which are held, and which are averaged over."""
        lineup, measure = self.comparison.lineup, self.comparison.yardstick.measure
        levels = lineup.uncompared()
        if measure in AREAS:
            del levels["technique"]
        held = [f"the {factor} {names[0]}" for factor, names in levels.items() if len(names) == 1]
        averaged = [amount(len(names), factor) for factor, names in levels.items() if len(names) > 1]
        text = f"A score is the mean test {self.measure} over {listed(['the folds', *averaged])}"
        text += f", with {listed(held)}." if held else "."
        target = f" by {lineup.levels('technique')[0]}" * (lineup.topic == "tuning")
        return text + f" Thresholds are tuned{target} on {TUNING_ROWS[lineup.tune_on]}." * (
            measure not in AREAS
        )

    @cached_property
    def tests(self) -> Sheet:
        """The methods, best first, each with its test against the reference. Empty columns are left out."""
        table = self.comparison.methods.join(self._against_reference.drop(columns="datasets"), on="method")

        def texts(form: str, *keys: str) -> list[str]:
            return [
                "" if np.isnan(row).any() else form.format(*row) for row in table[[*keys]].to_numpy(float)
            ]

        columns = {
            "Method": list(table["method"]),
            "Score": texts("{:.3f}", "score"),
            "Rank": texts("{:.2f}", "mean_rank") * self.is_across,
            "W/T/L": texts("{:.0f}/{:.0f}/{:.0f}", "wins", "ties", "losses"),
            "Diff.": texts("{:+.3f}", "difference"),
            "95% interval": texts("{:+.3f} to {:+.3f}", "difference_low", "difference_high"),
            "p": ["" if np.isnan(p) else _p_text(p) for p in table["p_holm"]],
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        clear = np.flatnonzero(table["verdict"].isin(["better", "worse"]))
        bold = frozenset((int(row), len(columns) - 1) for row in clear)
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return Sheet(self._key, list(columns), rows, 1, f"comparison-{self.name}", bold)

    @cached_property
    def scores(self) -> Sheet:
        """The data sets by the methods, with each row's best in bold."""
        comparison = self.comparison
        methods = comparison.methods.set_index("method")
        order = [name for name in comparison.lineup.methods if name in methods.index]
        lines = [
            (str(name), row, comparison.yardstick.sign) for name, row in comparison.scores[order].iterrows()
        ]
        if self.is_across:
            lines += [("Mean", methods["score"][order], comparison.yardstick.sign)]
            lines += [("Mean rank", methods["mean_rank"][order], -1)]
        rows, bold = [], set()
        for place, (name, values, sign) in enumerate(lines):
            gains = (sign * values).round(3)
            rows.append([name, *map(cell, values)])
            bold |= {(place, column) for column, gain in enumerate(gains, 1) if gain == gains.max()}
        caption = f"{self.title}: each data set's scores, with the best in bold. {self._scope} {self._gaps}"
        return Sheet(
            caption.strip(),
            ["Data set", *order],
            rows,
            1,
            f"scores-{self.name}",
            frozenset(bold),
            2 * self.is_across,
        )

    @cached_property
    def diagram(self) -> RankDiagram | None:
        """The critical-difference diagram of the leading methods."""
        ranked = self.comparison.methods.dropna(subset="mean_rank")
        if not self.is_across or len(ranked) < 2:
            return None
        shown = ranked[:MAX_ROWS]
        cliques = [(a, min(b, len(shown) - 1)) for a, b in self.comparison.cliques() if a < len(shown) - 1]
        caption = (
            f"Mean ranks by {self.measure} over {amount(len(self.comparison.ranks), 'data set')}, where 1 is "
            "best. A bar joins methods of which Wilcoxon's test with Holm's correction tells no two apart."
        ) + f" The best {MAX_ROWS} are shown." * (len(ranked) > MAX_ROWS)
        names, ranks = list(shown["method"]), list(shown["mean_rank"])
        return RankDiagram(
            f"critical-difference-{self.name}", self.title, caption, names, ranks, len(ranked), cliques
        )

    @cached_property
    def differences(self) -> Figure | None:
        """Each method's difference from the reference: on each data set, and on average."""
        rows = self._against_reference.dropna(subset="difference")[:MAX_ROWS]
        if rows.empty:
            return None
        names, places = list(rows.index), [float(place) for place in range(len(rows))]
        low, high = list(rows["difference_low"]), list(rows["difference_high"])
        series = [Series("mean", list(rows["difference"]), places, "dots", low, high)]
        if self.is_across:
            scores, reference = self.comparison.scores, self.comparison.reference
            gaps = scores[names].sub(scores[reference], axis="index")
            below = [place + 0.25 for place in places] * len(gaps)
            labels = list(gaps.index.repeat(len(names)))
            series.append(
                Series("a data set", list(gaps.to_numpy().ravel()), below, "dots", labels=labels, size=0.6)
            )
        axis = Axis(f"difference in {self.measure} from {self.comparison.reference}")
        panel = Panel("", axis, Axis(names=names), [guide([0, 0], [-0.5, len(names) - 0.5]), *series])
        caption = (
            f"Each method minus {_spoken(self.comparison.reference)}. Bars are 95% intervals of the mean."
        )
        return Figure(f"differences-{self.name}", self.title, caption, [panel])

    @property
    def figures(self) -> list[Figure | RankDiagram]:
        return [figure for figure in (self.diagram, self.differences) if figure]

    @cached_property
    def _against_reference(self) -> pd.DataFrame:
        """By method, best first: its test against the reference."""
        comparison = self.comparison
        pairs = comparison.across if self.is_across else comparison.within
        rows = pairs[pairs["other"] == comparison.reference].set_index("method")
        return rows.loc[[name for name in comparison.methods["method"] if name in rows.index]]

    @property
    def _key(self) -> str:
        reference = _spoken(self.comparison.reference)
        tally = "Wins, ties and losses (W/T/L) and differences" if self.is_across else "Differences"
        test = "Wilcoxon's signed-rank test" if self.is_across else "the corrected paired t-test"
        return f"{tally} are against {reference}; p is that of {test}, after Holm's correction."

    @property
    def _omnibus(self) -> str:
        if not (test := self.comparison.friedman):
            return ""
        finding = (
            "finds that the methods differ"
            if test.p_value < ALPHA
            else "does not show that the methods differ"
        )
        p = _p_text(test.p_value)
        figures = (
            f"F({test.df1}, {test.df2}) = {test.f:.2f}, p {p.replace('<', '< ') if '<' in p else f'= {p}'}"
        )
        return f"Friedman's test {finding} (chi-squared = {test.chi2:.2f}; Iman and Davenport's {figures})."

    @property
    def _gaps(self) -> str:
        scores, ranks = self.comparison.scores, self.comparison.ranks
        methods, datasets = scores.columns.difference(ranks.columns), scores.index.difference(ranks.index)
        sentences = [
            f"Not ranked, for lack of results: {some(map(_spoken, methods))}." * bool(len(methods)),
            f"Means and ranks leave out {some(datasets)}, where a method did not run; each pair is "
            "tested wherever both ran." * bool(len(datasets)),
        ]
        return " ".join(filter(None, sentences))

    @property
    def _singly(self) -> str:
        verdicts = self.comparison.within["verdict"]
        better, worse = ((verdicts == verdict).sum() for verdict in ("better", "worse"))
        return self.is_across * (
            f"Within single data sets, another method is clearly better in {better:,} of "
            f"{amount(len(verdicts), 'comparison')}, and clearly worse in {worse:,}."
        )


def some(names: Iterable[str]) -> str:
    """The names as "a, b and c", or the first few and how many more there are."""
    every = list(names)
    rest = len(every) - MAX_NAMED
    return listed(every if rest < 2 else [*every[:MAX_NAMED], f"{rest:,} more"])


def _spoken(method: str) -> str:
    """A method's name as a sentence takes it."""
    if method == "no sampling, tuned":
        return "a tuned threshold with no sampling"
    return method.replace(", at 0.5", " at 0.5").replace(", ", " / ")


def _p_text(value: float) -> str:
    return "<0.001" if value < 0.001 else cell(value)
