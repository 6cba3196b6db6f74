"""What it takes to repeat a run, and what went wrong in it."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from threshgrid.tasks.study.load import FILE_KEYS
from threshgrid.tasks.study.model import Study

MAX_MESSAGES = 10
MAX_MESSAGE_LENGTH = 400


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
