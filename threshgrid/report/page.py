"""report.html: a chapter for each data set, in one file that holds its own style, script and data."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup
from pydantic_core import to_json

from threshgrid import threshold
from threshgrid.analysis import figures, wording
from threshgrid.analysis.answer import GO_ON, PROVISO, Answer, RankedArm, answers, offers_choice, repeating
from threshgrid.analysis.catch import counts_key
from threshgrid.analysis.claims import Claim, UndersamplingGrid, claims
from threshgrid.analysis.curves import FoldCurve, fold_curves, recommended_threshold, stated_cost
from threshgrid.analysis.figure import COLOURS, SHAPES, Figure, RankDiagram
from threshgrid.analysis.overview import Overview
from threshgrid.analysis.progress import run_notice
from threshgrid.analysis.remarks import STANDINGS, period_sheet
from threshgrid.analysis.summary import anova_sheets
from threshgrid.analysis.wording import TUNING_ROWS, Sheet
from threshgrid.report.listings import Listing, across_datasets, listings
from threshgrid.tasks import words
from threshgrid.tasks.planning.lineup import OVER_ALL
from threshgrid.tasks.study.load import FILE_KEYS
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.results import MEASURES
from threshgrid.tasks.tables.subgroups import MAX_ITERATIONS

MAX_RIVALS = 8
FIGURES = (
    figures.columns_relied_on,
    figures.reliability,
    figures.areas_by_ratio,
    figures.sampling_effects,
    figures.threshold_by_prior,
    figures.threshold_spread,
    figures.tuning_gap,
    figures.tune_on_compared,
    figures.subgroup_rates,
)

LIKE_POSITIVES = "The explorer opens on a threshold that flags about as many rows as there are positives."

MAX_MESSAGES = 10
MAX_MESSAGE_LENGTH = 400

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("elements.js", "address.js", "chart.js", "tables.js", "explorer.js", "page.js")
MAX_FULL_CHAPTERS = 20  # beyond, each data set gets its verdict alone, so that the page stays small and quick


@dataclass(frozen=True)
class Chapter:
    """One data set's part of the page."""

    name: str
    answers: list[Answer]

    @property
    def lead(self) -> Answer:
        """The answer for the first technique, on the most trusted `tune_on`."""
        return self.answers[0]

    @property
    def ranks_models(self) -> bool:
        """Whether the page goes on from the answer to the models' ranking, figures and thresholds."""
        return not self.lead.outcome.voids_ranking

    @property
    def lists_techniques(self) -> bool:
        return bool(self.lead.ranked) and (self.ranks_models or offers_choice(self.answers))

    @cached_property
    def periods(self) -> Sheet | None:
        return period_sheet(self.lead)

    @cached_property
    def grid(self) -> UndersamplingGrid:
        return UndersamplingGrid(self.lead.tables, self.name)

    @cached_property
    def claims(self) -> list[Claim]:
        return claims(self.grid)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        drawn = [*(draw(self.lead) for draw in FIGURES), *(claim.figure for claim in self.claims)]
        return {figure.name: figure for figure in drawn if figure}

    @cached_property
    def curves(self) -> list[FoldCurve]:
        return fold_curves(self.lead)


class Bar(NamedTuple):
    """Three places along a bar, in percent of its width. None stands for a value that is not known."""

    low: float | None
    middle: float | None
    high: float | None


class League(NamedTuple):
    constrained: bool  # whether the technique has a constraint
    band: Bar  # the margin on either side of no difference
    rows: list[tuple[RankedArm, Bar]]


def league(answer: Answer) -> League:
    """The leading arms, and where their differences from the best fall along a bar."""
    arms = [arm for arm in answer.ranked[:MAX_RIVALS] if arm.folds]
    band = -answer.best.margin, 0.0, answer.best.margin
    differences = [(arm.difference_low, arm.difference, arm.difference_high) for arm in arms]
    ends = [*band, *(value for values in differences for value in values if isfinite(value))]
    low, width = min(ends), (max(ends) - min(ends)) or 1

    def span(values: tuple[float, float, float]) -> Bar:
        return Bar(
            *(round(3 + 94 * (value - low) / width, 1) if isfinite(value) else None for value in values)
        )

    is_constrained = bool(threshold.parse(answer.technique).constraints)
    return League(is_constrained, span(band), list(zip(arms, map(span, differences), strict=True)))


@dataclass(frozen=True)
class Explorer:
    curves: list[FoldCurve]
    opening: float
    is_recommended: bool  # whether the opening threshold is the verdict's
    about_opening: str
    tuning_rows: dict[str, str]  # the words for each `tune_on`, the verdict's first
    is_weighted: bool
    prices: dict[str, float | str]  # of a false alarm and of a miss: a number, or the column that holds it


def explorer(chapter: Chapter) -> Explorer | None:
    """The explorer of one data set, or None if it has no curves."""
    if not chapter.curves:
        return None
    lead = chapter.lead
    recommended = recommended_threshold(lead)
    cost = stated_cost(lead.manifest.study)
    prices: dict[str, Fraction | int | str] = {"fp": cost.fp, "fn": cost.fn} if cost else {"fp": 1, "fn": 1}
    return Explorer(
        curves=chapter.curves,
        opening=_like_positives(chapter.curves[0]) if recommended is None else recommended,
        is_recommended=recommended is not None,
        about_opening=_why_none(lead) if recommended is None else _about_recommended(lead),
        tuning_rows={lead.tune_on: TUNING_ROWS[lead.tune_on]} | TUNING_ROWS,
        is_weighted=lead.is_weighted,
        prices={error: price if isinstance(price, str) else float(price) for error, price in prices.items()},
    )


def _about_recommended(lead: Answer) -> str:
    is_mean = lead.threshold is None
    mean = " It is the mean of the thresholds that were tuned for each fold." * is_mean
    return f"The recommended threshold belongs to {lead.arm.title}, and may not suit another model.{mean}"


def _why_none(lead: Answer) -> str:
    if not lead.has_winner:
        return f"This run recommends no threshold. {LIKE_POSITIVES}"
    return (
        "The recommended rule is a threshold on each row's expected gain, so no threshold on the score "
        f"stands for it. {LIKE_POSITIVES}"
    )


def _like_positives(curve: FoldCurve) -> float:
    flagged = curve.positives.counts + curve.negatives.counts
    return curve.thresholds[int(np.abs(flagged - curve.positives.total).argmin())]


def study_file(study: Study) -> str:
    """The study as the text of a study file.

    Data files go by name alone, so that a shared report does not show where they lie.
    """
    nested = {"classifiers", "samplers", "datasets"}
    table = study.model_dump(mode="json", exclude={"home", "slurm", *nested})
    for key in sorted(nested):
        parts = getattr(study, key).items()
        table[key] = {name: part.model_dump(mode="json", exclude_defaults=True) for name, part in parts}
    for name, data in study.datasets.items():
        table["datasets"][name] |= {key: path.name for key in FILE_KEYS if (path := getattr(data, key))}
    if study.slurm.gpus:  # the one setting of that table that decides scores
        table["slurm"] = {"gpus": study.slurm.gpus}
    return tomli_w.dumps(_without_none(table))


def folder_name(path: Path) -> str:
    """The run folder as a command names it, with nothing of the path above the working directory."""
    whole = path.absolute()
    return shlex.quote(str(whole.relative_to(Path.cwd())) if whole.is_relative_to(Path.cwd()) else whole.name)


def commonest(messages: pd.Series) -> list[tuple[str, int]]:
    """Each message's last line, which in a traceback names the error, and how many units gave it."""
    lines = [text.strip().rpartition("\n")[2][:MAX_MESSAGE_LENGTH] for text in messages.dropna() if text]
    counts = pd.Series(lines, dtype=object).value_counts().head(MAX_MESSAGES)
    return [(str(line), count) for line, count in counts.items()]


def _without_none(value: Any) -> Any:
    """The value with every None in it left out. TOML has no null, but a study given in Python may."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value if item is not None] if isinstance(value, list) else value


@dataclass(frozen=True)
class ChapterData:
    """What the page's script draws for one data set, or for all."""

    name: str
    figures: Mapping[str, Figure | RankDiagram]
    listings: dict[str, Listing]
    explorer: Explorer | None = None


def render(tables: Tables, state: str | None) -> str:
    """The page's HTML. `state` is the folder's state key, or None for a preview."""
    chapters = [Chapter(name, found) for name, found in answers(tables).items()]
    is_brief = len(chapters) > MAX_FULL_CHAPTERS
    shown = [
        ChapterData(one.name, {}, {})
        if is_brief or not one.ranks_models
        else ChapterData(one.name, one.figures, listings(one.lead), explorer(one))
        for one in chapters
    ]
    overview = Overview(tables)
    articles: list[tuple[Chapter | None, ChapterData]] = list(zip(chapters, shown, strict=True))
    if overview.leads or (overview.summaries and chapters[0].ranks_models):
        drawn = (figure for summary in overview.summaries for figure in summary.figures)
        whole = ChapterData(OVER_ALL, {one.name: one for one in drawn}, across_datasets(chapters[0].lead))
        articles.insert(0 if overview.leads else 1, (None, whole))
    data = {"colours": COLOURS, "shapes": SHAPES, "chapters": [shown for _, shown in articles]}
    # With no "<" in it, no name can end the script element that holds the data.
    as_json = to_json(data, inf_nan_mode="null", fallback=np.generic.item).decode().replace("<", r"\u003c")
    return _template().render(
        state=state,
        manifest=tables.manifest,
        study=tables.manifest.study,
        notice=run_notice(tables),
        chapters=articles,
        overview=overview,
        anova=anova_sheets(tables),
        is_brief=is_brief,
        errors=commonest(tables.units["error"]),
        warnings=commonest(tables.units["warnings"]),
        cpu_seconds=tables.units["cpu_seconds"].sum(),
        study_file=study_file(tables.manifest.asked_study),
        folder=tables.folder.path,
        data=Markup(as_json),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "style": _joined("page.css"),
        "print_style": _joined("print.css"),
        "script": _joined(*SCRIPTS),
        "words": words,
        "wording": wording,
        "counts_key": counts_key,
        "league": league,
        "folder_name": folder_name,
        "repeating": repeating,
        "PROVISO": PROVISO,
        "GO_ON": GO_ON,
        "MEASURES": MEASURES,
        "MAX_ITERATIONS": MAX_ITERATIONS,
        "STANDINGS": STANDINGS,
    }
    return environment.get_template("page.html")


def _joined(*assets: str) -> Markup:
    return Markup("\n".join((ASSETS / name).read_text(encoding="utf-8") for name in assets))
