"""From what the user typed, a built-in name, a study file or a data file, to a validated Study."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threshgrid.tasks.data.formats.paths import parquet_parts, refuse_pipe, stem
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.study.model import Study

BUILTIN_FOLDER = Path(__file__).parent / "builtin"
BUILTIN_STUDIES = ("demo", "paper")
FILE_KEYS = ("path", "test_path")
MAX_LINE_SHOWN = 100
TOML_SLIPS = {
    "\u201c\u201d\u201e\u2018\u2019": "Write straight quotes in place of the curly ones.",
    "\N{NO-BREAK SPACE}": "Write plain spaces in place of the no-break ones.",
    "\\": "Write a path with / or between single quotes, where a backslash stays as it is.",
}

TomlTable = dict[str, Any]


def load_study(
    source: str | Path | Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
    data_options: Mapping[str, Any] | None = None,
) -> Study:
    """The study that `source` stands for. `options` replace its keys, and `data_options` its data's."""
    table, origin = _table_of(source)
    data_options = _anchored(data_options or {}, Path.cwd())
    if source == "demo" and "path" in data_options:
        raise InputError("demo runs on its own sample. For your file: threshgrid run FILE --label COLUMN")
    table = _with_options(table, options or {})
    short_form = "datasets" not in table
    table = _with_datasets(table, data_options, origin)
    # Messages name the table that the user wrote.
    renames = {f"datasets.{name}": "data" for name in table["datasets"] if short_form}
    return Study.from_table(table, origin, renames)


def _table_of(source: str | Path | Mapping[str, Any]) -> tuple[TomlTable, str]:
    """The study's keys with absolute paths, and what to call it in a message."""
    if isinstance(source, Mapping):
        return _anchored(source, Path.cwd()), "The study"
    if source in BUILTIN_STUDIES:
        return _read_toml(BUILTIN_FOLDER / f"{source}.toml"), str(source)
    refuse_pipe(Path(source))
    path = Path(source).expanduser().absolute()
    if not path.exists():
        nearby = [file.name for file in path.parent.glob("*.*")]
        raise InputError(f"There is no file {source}. {suggest(path.name, [*BUILTIN_STUDIES, *nearby])}")
    if path.is_dir():
        parquet_parts(path)  # refuses any other folder, before a label is asked for
    elif path.suffix.lower() == ".toml":
        return {"home": path.parent} | _read_toml(path), str(source)
    return {"name": stem(path), "data": {"path": path}}, str(source)


def _read_toml(path: Path) -> TomlTable:
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_toml_advice(text, str(error))}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return _anchored({"name": path.stem} | table, path.parent)


def _toml_advice(text: str, complaint: str) -> str:
    """The line that the parser stopped at, and how to mend what Windows and word processors put there."""
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    advice = next(
        (advice for marks, advice in TOML_SLIPS.items() if set(marks) & set(line)),
        "`threshgrid init` writes a valid example.",
    )
    return f"The line is {line[:MAX_LINE_SHOWN]!r}. {advice}"


def _anchored(table: Mapping[str, Any], folder: Path) -> TomlTable:
    """A copy whose relative data paths start at `folder`."""
    anchored = dict(table)
    for key in FILE_KEYS:
        if isinstance(table.get(key), str | Path):
            refuse_pipe(Path(table[key]))
            anchored[key] = (folder / Path(table[key]).expanduser()).resolve()
    if isinstance(table.get("data"), Mapping):
        anchored["data"] = _anchored(table["data"], folder)
    if isinstance(table.get("datasets"), Mapping):
        anchored["datasets"] = {
            name: _anchored(data, folder) if isinstance(data, Mapping) else data
            for name, data in table["datasets"].items()
        }
    return anchored


def _with_options(table: TomlTable, options: Mapping[str, Any]) -> TomlTable:
    changed = table | dict(options)
    for key in ("classifiers", "samplers"):
        # Picking some by name keeps the settings that the study gives them.
        if isinstance(names := options.get(key), str | list | tuple) and isinstance(table.get(key), dict):
            changed[key] = {
                name: table[key].get(name, {}) for name in ([names] if isinstance(names, str) else names)
            }
    return changed


def _with_datasets(table: TomlTable, data_options: TomlTable, origin: str) -> TomlTable:
    """Spells `[data]` out as the one entry of `[datasets]`, named after its file."""
    table = dict(table)
    if "data" in table and "datasets" in table:
        raise InputError(f"{origin} has both [data] and [datasets.NAME]. Use [datasets.NAME] for each.")
    datasets = table.get("datasets", {None: table.pop("data", {})})
    if not isinstance(datasets, dict) or not all(isinstance(data, dict) for data in datasets.values()):
        raise InputError(f"{origin}: write a [data] table, or one [datasets.NAME] table for each data set.")
    if data_options and len(datasets) > 1:
        raise InputError(
            f"{origin} has several data sets, so it is unclear which one {', '.join(data_options)} is for. "
            "Set it in the study file."
        )
    table["datasets"] = {}
    for name, data in datasets.items():
        data = data | data_options
        if "label" not in data and name is None and set(data) <= {"path", *data_options}:
            raise InputError(
                f"{origin}: which column holds the label? Pass --label COLUMN, or set label under [data]."
            )
        table["datasets"][name or stem(Path(str(data.get("path", "data"))))] = data
    return table
