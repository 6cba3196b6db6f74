"""report.html: one file, which holds its own style, script and data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup
from pydantic_core import to_json

from threshgrid.analysis import wording
from threshgrid.analysis.curves import FoldCurve
from threshgrid.analysis.figure import COLOURS, SHAPES, Figure
from threshgrid.analysis.verdict import RIVAL_VERDICTS, conclusions, progress_notice
from threshgrid.report.chapter import Chapter
from threshgrid.report.league import league
from threshgrid.report.listings import Listing, across_datasets, listings
from threshgrid.report.provenance import commonest, study_file
from threshgrid.tasks import words
from threshgrid.tasks.tables.columns import MEASURES
from threshgrid.tasks.tables.reduction import Tables
from threshgrid.tasks.tables.subgroups import MAX_ITERATIONS

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("elements.js", "chart.js", "listing.js", "explorer.js", "page.js")
HEAD_BYTES = 300


@dataclass(frozen=True)
class ChapterData:
    """What the page's script draws for one data set."""

    figures: dict[str, Figure]
    listings: dict[str, Listing]
    curves: list[FoldCurve]


def write_page(tables: Tables, state: str | None, unless: Callable[[], bool] = lambda: False) -> None:
    """Writes report.html.

    `state` is the folder's state key, or None for a preview. `unless` is asked just before writing.
    """
    page = render(tables, state)
    if not unless():
        tables.folder.write_text(tables.folder.report_path, page)


def is_page_of(path: Path, state: str) -> bool:
    """Whether the page was written for a folder with that state key."""
    with path.open("rb") as file:
        return state.encode() in file.read(HEAD_BYTES)


def render(tables: Tables, state: str | None) -> str:
    """The page's HTML."""
    chapters = [Chapter(name, found) for name, found in conclusions(tables).items()]
    shown = [ChapterData(one.figures, listings(one.lead), one.curves) for one in chapters]
    across = across_datasets(chapters[0].lead)
    data = {"colours": COLOURS, "shapes": SHAPES, "chapters": shown, "across": across}
    # With no "<" in it, no name can end the script element that holds the data.
    as_json = to_json(data, inf_nan_mode="null", fallback=np.generic.item).decode().replace("<", r"\u003c")
    return _template().render(
        state=state,
        manifest=tables.manifest,
        study=tables.manifest.study,
        notice=progress_notice(tables),
        chapters=list(zip(chapters, shown, strict=True)),
        across=across,
        errors=commonest(tables.units["error"]),
        warnings=commonest(tables.units["warnings"]),
        cpu_seconds=tables.units["cpu_seconds"].sum(),
        study_file=study_file(tables.manifest.study),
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
        "style": Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        "script": Markup("\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)),
        "words": words,
        "wording": wording,
        "league": league,
        "MEASURES": MEASURES,
        "MAX_ITERATIONS": MAX_ITERATIONS,
        "RIVAL_VERDICTS": RIVAL_VERDICTS,
    }
    return environment.get_template("page.html")
