"""Comparisons of methods, and the analysis of variance, in words, tables and figures."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from threshgrid import threshold
from threshgrid.analysis.figure import (
    MAX_ROWS,
    VERDICT_KEY,
    Axis,
    Figure,
    Panel,
    RankDiagram,
    Series,
    series_by,
    upright,
)
from threshgrid.analysis.wording import (
    TUNING_ROWS,
    Sheet,
    capitalized,
    cell,
    explained,
    measure_title,
    p_cell,
    p_text,
    some,
)
from threshgrid.tasks.planning.lineup import UNTUNED
from threshgrid.tasks.store.records import AREAS
from threshgrid.tasks.tables.anova import MAX_GROUPED
from threshgrid.tasks.tables.comparison import Comparison
from threshgrid.tasks.tables.differences import MIN_DATASETS
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import rows_where
from threshgrid.tasks.tables.statistics import ALPHA, verdicts_in_words
from threshgrid.tasks.words import amount, listed, slug

TITLES = {"tuning": "A tuned threshold against resampling at 0.5", "sampling": "Sampling against none"}
RESAMPLING = (
    "Sampling changes the training rows so that the rare class is less rare: 1:3 means one of it for every "
    "three other rows."
)
TERMS = {
    "tuning": "A model flags a row when its score reaches the threshold. A tuned threshold is chosen from "
    f"the training rows, and 0.5 is the usual one. {RESAMPLING}",
    "sampling": RESAMPLING,
}
# By a method's verdict, what the reference does to it.
OUTCOMES = {
    "worse": "beats",
    "probably worse": "probably beats",
    "better": "loses to",
    "probably better": "probably loses to",
    "inconclusive": "cannot be told apart from",
}

FACTOR_TITLES = {"tune_on": "tuning rows", "dataset": "data set"}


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
        """Whether two methods ran on one data set."""
        return bool((self.comparison.scores.count(axis="columns") > 1).any())

    @property
    def headline(self) -> str:
        """How the reference fares against the others."""
        if not self.has_results:
            return "No two methods finished all their arms on one data set, so there is nothing to compare."
        comparison, verdicts = self.comparison, self._against_reference["verdict"]
        fates = [
            f"{verb} {some(map(_spoken, verdicts.index[verdicts == verdict]))}"
            for verdict, verb in OUTCOMES.items()
            if (verdicts == verdict).any()
        ]
        count = int(comparison.scores[comparison.reference].count()) if fates else len(comparison.ranks)
        scope = f"Across {amount(count, 'data set')}, by" if self.is_across else "By"
        start, place = f"{scope} {self.measure},", self._first_place(count)
        if fates:
            if place and comparison.control is None:
                fates.insert(0, place)
            return f"{start} {_spoken(comparison.reference)} {'. It '.join(fates)}."
        if not place:
            return f"By {self.measure}, the methods share too few data sets to be ranked or tested."
        first = _spoken(comparison.methods["method"].iloc[0])
        return f"{start} {first} {place}. It takes {MIN_DATASETS} data sets to tell that from chance."

    def _first_place(self, count: int) -> str:
        """What the best method does, in a sentence about `count` data sets. Nothing if it has no rival."""
        ranks, ranked_on = self.comparison.methods["mean_rank"].dropna(), len(self.comparison.ranks)
        if len(ranks) < 2:
            return ""
        place = "ties for first" if ranks.iloc[0] == ranks.iloc[1] else "ranks first"
        return place if ranked_on == count else f"{place} on the {ranked_on:,} that are ranked"

    @property
    def terms(self) -> str:
        """Sentences that explain the headline's words."""
        stick = self.comparison.yardstick
        measure = f"Methods are judged by {explained(stick.measure)}."
        measure += f" {'Lower' if stick.minimizes else 'Higher'} is better."
        measure += f" A p below {ALPHA} means that chance is unlikely to explain a difference."
        return f"{TERMS.get(self.comparison.lineup.topic, '')} {measure}".strip()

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
        bound = "up to " if self.comparison.is_uneven else ""
        averaged = [bound + amount(len(names), factor) for factor, names in levels.items() if len(names) > 1]
        mean = f"Each value is the mean test {self.measure} over {listed(['the folds', *averaged])}"
        sentences = [f"{mean}, with {listed(held)}." if held else f"{mean}."]
        if bound:
            sentences.append("On each data set, all methods leave out those that none of them ran.")
        rules = [] if measure in AREAS else list(map(threshold.parse, lineup.levels("technique")))
        if any(rule.name != UNTUNED for rule in rules):
            target = f" by {rules[0].name}" if lineup.topic == "tuning" else ""
            sentences.append(f"Thresholds are tuned{target} on {TUNING_ROWS[lineup.tune_on]}.")
        if any(rule.constraints and rule.objective_name == measure for rule in rules):
            sentences.append("What an arm gains by breaking its constraint does not count.")
        return " ".join(sentences)

    @cached_property
    def tests(self) -> Sheet:
        """The methods, best first, each with its test against the reference. Empty columns are left out."""
        table = self.comparison.methods.join(self._against_reference.drop(columns="datasets"), on="method")

        def texts(form: str, *keys: str) -> list[str]:
            return [
                "" if np.isnan(row).any() else form.format(*row) for row in table[[*keys]].to_numpy(float)
            ]

        decimals = _decimals(self.comparison.scores)
        signed = f"{{:+.{decimals}f}}"
        columns = {
            "Method": list(table["method"]),
            capitalized(self.measure): texts(f"{{:.{decimals}f}}", "score"),
            "Rank": texts("{:.2f}", "mean_rank") if self.is_across else [],
            "W/T/L": texts("{:.0f}/{:.0f}/{:.0f}", "wins", "ties", "losses"),
            "Diff.": texts(signed, "difference"),
            "95% interval": texts(f"{signed} to {signed}", "difference_low", "difference_high"),
            "p": list(map(p_cell, table["p_holm"])),
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        clear = np.flatnonzero(table["verdict"].isin(["better", "worse"]))
        bold = frozenset((int(row), len(columns) - 1) for row in clear)
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return Sheet(self._key(columns), list(columns), rows, 1, f"comparison-{self.name}", bold)

    @cached_property
    def scores(self) -> Sheet:
        """The data sets by the methods, with each row's best in bold."""
        comparison, sign = self.comparison, self.comparison.yardstick.sign
        methods = comparison.methods.set_index("method")
        order = [name for name in comparison.lineup.methods if name in methods.index]
        scores = comparison.scores[order]
        is_cost = comparison.yardstick.measure == "cost"  # each data set has its own currency
        shared = _decimals(scores)
        lines = [
            (str(name), row, sign, _decimals(row) if is_cost else shared) for name, row in scores.iterrows()
        ]
        if self.is_across:
            if not is_cost:
                lines.append(("Mean", methods["score"][order], sign, shared))
            lines.append(("Mean rank", methods["mean_rank"][order], -1, 2))
        rows, bold = [], set()
        for place, (name, values, direction, decimals) in enumerate(lines):
            gains = (direction * values).round(decimals)
            rows.append([name, *(cell(value, f".{decimals}f") for value in values)])
            bold |= {(place, column) for column, gain in enumerate(gains, 1) if gain == gains.max()}
        caption = (
            f"{self.title}: each data set's {self.measure}, with the best in bold. {self._scope} {self._gaps}"
        )
        label, totals = f"scores-{self.name}", len(lines) - len(scores)
        return Sheet(caption.strip(), ["Data set", *order], rows, 1, label, frozenset(bold), totals)

    @cached_property
    def diagram(self) -> RankDiagram | None:
        """The critical-difference diagram of the leading methods."""
        ranked = self.comparison.methods.dropna(subset="mean_rank")
        if not self.is_across or len(ranked) < 2:
            return None
        shown = ranked[:MAX_ROWS]
        cliques = [(a, min(b, len(shown) - 1)) for a, b in self.comparison.cliques() if a < len(shown) - 1]
        count = len(self.comparison.ranks)
        caption = f"Mean ranks by {self.measure} over {amount(count, 'data set')}, where 1 is best. "
        if count < MIN_DATASETS:
            caption += (
                f"A bar joins methods that are not told apart, and a test takes {MIN_DATASETS} data sets."
            )
        else:
            caption += (
                "A bar joins methods of which Wilcoxon's test with Holm's correction tells no two apart."
            )
        if len(ranked) > MAX_ROWS:
            caption += f" The best {MAX_ROWS} are shown."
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
        means = rows.assign(place=places, verdict="mean, " + rows["verdict"])
        series = series_by(means, "verdict", "difference", "place", "dots")
        if self.is_across:
            scores, reference = self.comparison.scores, self.comparison.reference
            gaps = scores[names].sub(scores[reference], axis="index")
            below = [place + 0.25 for place in places] * len(gaps)
            labels = list(gaps.index.repeat(len(names)))
            series.append(
                Series("a data set", list(gaps.to_numpy().ravel()), below, "dots", labels=labels, size=0.6)
            )
        axis = Axis(f"difference in {self.measure} from {self.comparison.reference}")
        panel = Panel("", axis, Axis(names=names), [upright(0, names), *series])
        caption = f"Each method minus {_spoken(self.comparison.reference)}. {VERDICT_KEY}"
        return Figure(f"differences-{self.name}", self.title, caption, [panel])

    @property
    def figures(self) -> list[Figure | RankDiagram]:
        return [figure for figure in (self.diagram, self.differences) if figure]

    @cached_property
    def _against_reference(self) -> pd.DataFrame:
        """By method, best first: its test against the reference. Where none was made, it has no interval."""
        comparison = self.comparison
        pairs = comparison.across if self.is_across else comparison.within
        rows = pairs[pairs["other"] == comparison.reference].set_index("method")
        rows = rows.loc[[name for name in comparison.methods["method"] if name in rows.index]]
        rows.loc[rows["verdict"] == "too few data sets", ["difference_low", "difference_high"]] = np.nan
        return verdicts_in_words(rows, comparison.yardstick.sign)

    def _key(self, columns: Collection[str]) -> str:
        """What those columns of `tests` hold."""
        subjects = {"W/T/L": "wins, ties and losses (W/T/L)", "Diff.": "differences"}
        shown = " and ".join(subject for heading, subject in subjects.items() if heading in columns)
        key = f"Each method's {shown or 'tests'} are against {_spoken(self.comparison.reference)}"
        if "p" not in columns:
            return f"{key}."
        test = "Wilcoxon's signed-rank test" if self.is_across else "the corrected paired t-test"
        if self.is_across and self.comparison.yardstick.measure == "cost":
            test += " on relative differences"
        clear = self._against_reference.query("verdict in ('better', 'worse')")
        holds_zero = (clear["difference_low"] * clear["difference_high"] <= 0).any()
        caveat = " The test goes by ranks, so it can be clear although the interval of the mean holds 0."
        return f"{key}; p is that of {test}, after Holm's correction.{caveat * bool(holds_zero)}"

    @property
    def _omnibus(self) -> str:
        if not (test := self.comparison.friedman):
            return ""
        p = p_text(test.p_value)
        f = f"= {test.f:.2f}" if np.isfinite(test.f) else "is infinite"
        figures = f"chi-squared = {test.chi2:.2f}; Iman and Davenport's F({test.df1}, {test.df2}) {f}, {p}"
        if test.p_value < ALPHA:
            return f"Friedman's test finds that the methods differ ({figures})."
        pairs = self._against_reference
        overrules = ((pairs["p_holm"] < ALPHA) & ~pairs["verdict"].isin(["better", "worse"])).any()
        consequence = ", so a pair's small p does not count" if overrules else ""
        return f"Friedman's test does not show that the methods differ ({figures}){consequence}."

    @property
    def _gaps(self) -> str:
        scores, ranks, sentences = self.comparison.scores, self.comparison.ranks, []
        if methods := [name for name in scores.columns if name not in ranks.columns]:
            sentences.append(f"Not ranked, for lack of results: {some(map(_spoken, methods))}.")
        if datasets := [name for name in scores.index if name not in ranks.index]:
            sentences.append(
                f"Means and ranks leave out {some(datasets)}, where a method did not run; each pair is "
                "compared wherever both ran."
            )
        return " ".join(sentences)

    @property
    def _singly(self) -> str:
        if not self.is_across:
            return ""
        verdicts = self.comparison.within["verdict"]
        better, worse = ((verdicts == verdict).sum() for verdict in ("better", "worse"))
        return (
            f"Within single data sets, another method is clearly better than "
            f"{_spoken(self.comparison.reference)} in {better:,} of {amount(len(verdicts), 'comparison')}, "
            f"and clearly worse in {worse:,}."
        )


def _spoken(method: str) -> str:
    """A method's name as a sentence takes it."""
    if method == "no sampling, tuned":
        return "a tuned threshold with no sampling"
    return method.replace(", at 0.5", " at 0.5").replace(", ", " / ")


def _decimals(scores: ArrayLike) -> int:
    """How many decimals give the largest of the scores three digits."""
    largest = np.nan_to_num(np.abs(np.asarray(scores, dtype=np.float64))).max(initial=0)
    return max(3 - int(np.ceil(np.log10(largest or 1))), 0)


class AnovaSheets(NamedTuple):
    """One measure's tables."""

    measure: str
    anova: Sheet
    tukey: Sheet


def anova_sheets(tables: Tables) -> list[AnovaSheets]:
    """The tables of each measure that has any."""
    return [
        AnovaSheets(
            measure_title(measure),
            _anova_sheet(measure, rows_where(tables.anova, measure=measure)),
            _tukey_sheet(measure, rows_where(tables.tukey, measure=measure)),
        )
        for measure in tables.anova["measure"].unique()
    ]


def _anova_sheet(measure: str, terms: pd.DataFrame) -> Sheet:
    rows = [
        [_title(factor), f"{df:,}", cell(squares, ".4f"), cell(mean_square, ".4f")]
        + (["", ""] if isnan(f) else [f"{f:,.2f}", p_cell(p)])
        for _, factor, df, squares, mean_square, f, p in terms.itertuples(index=False)
    ]
    caption = f"ANOVA of {measure_title(measure)}: main effects, each after all the others (type II)."
    if {"sampler", "ratio"} <= {*terms["factor"]}:
        caption += " The difference that no sampling makes counts for both the sampler and the ratio."
    if (terms["df"] == 0).any():
        caption += " A factor with no degrees of freedom cannot be told from the others in this grid."
    headings = ["Factor", "Df", "Sum Sq", "Mean Sq", "F", "p"]
    return Sheet(caption, headings, rows, 1, slug("anova", measure), totals=1)


def _tukey_sheet(measure: str, levels: pd.DataFrame) -> Sheet:
    grouped = levels[levels["group"] != ""]
    rows = [
        [_title(factor), level, group, *(cell(value, ".4f") for value in (adjusted, mean, std)), f"{n:,}"]
        for _, factor, level, n, mean, std, adjusted, group in grouped.itertuples(index=False)
    ]
    caption = (
        f"Tukey's HSD groups for {measure_title(measure)}, best first. Levels of a factor that share a "
        f"letter do not differ at the {ALPHA:.0%} level. The test compares adjusted means, which allow for "
        "the other factors where the grid is unbalanced."
    )
    if len(grouped) < len(levels):
        caption += f" Only a factor's best {MAX_GROUPED} levels are shown."
    headings = ["Factor", "Level", "Group", "Adjusted mean", "Mean", "SD", "N"]
    return Sheet(caption, headings, rows, 3, slug("tukey", measure))


def _title(factor: str) -> str:
    return capitalized(FACTOR_TITLES.get(factor, factor))
