"""From what the user typed to a validated Study, and the download of a built-in study's data."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pooch

from threshgrid.tasks.data.formats.paths import is_pattern, matching, parquet_parts, refuse_pipe, stem
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.study.model import Study

BUILTIN_FOLDER = Path(__file__).parent / "builtin"
BUILTIN_STUDIES = ("demo", "paper")
SAMPLES = {"creditcard_sample": BUILTIN_FOLDER / "creditcard-sample.parquet"}  # these data sets need no path
FILE_KEYS = ("path", "test_path")
MAX_LINE_SHOWN = 100
TOML_SLIPS = {
    "\u201c\u201d\u201e\u2018\u2019": "Write straight quotes in place of the curly ones.",
    "\N{NO-BREAK SPACE}": "Write plain spaces in place of the no-break ones.",
    "\\": "Write the path with /, or put it between single quotes, which keep a backslash as it is.",
}

TomlTable = dict[str, Any]

TIMEOUT_SECONDS = 20


def load_study(
    source: str | Path | Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
    data_options: Mapping[str, Any] | None = None,
) -> Study:
    """The study that `source` stands for. `options` replace its keys, and `data_options` its data's."""
    table, origin = _table_of(source)
    data_options = _anchored(data_options or {}, Path.cwd())
    if source == "demo" and "path" in data_options:
        raise InputError(
            "The demo runs only on its own sample. For your own file, use: threshgrid run FILE --label COLUMN"
        )
    table = _with_options(table, options or {})
    named = table.get("datasets", {})
    table = _with_datasets(table, data_options, origin)
    # Messages name the table that the user wrote.
    renames = {f"datasets.{name}": "data" for name in table["datasets"] if name not in named}
    return Study.from_table(table, origin, renames)


def files_study(paths: Sequence[Path]) -> TomlTable:
    """The study with every default on those files or patterns. It is named after their folder."""
    for path in paths:
        if path.suffix.lower() == ".toml" or str(path) in BUILTIN_STUDIES:
            raise InputError(
                f"Give either one study or only data files. To run {path} on other files, use --data."
            )
    folder = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    name = next((part.name for part in (folder, *folder.parents) if not is_pattern(part)), "")
    return {"name": name or "study", "data": {"path": list(paths)}}


def _table_of(source: str | Path | Mapping[str, Any]) -> tuple[TomlTable, str]:
    """The study's keys with absolute paths, and what to call it in a message."""
    if isinstance(source, Mapping):
        return _anchored(source, Path.cwd()), "The study"
    if source in BUILTIN_STUDIES:
        return _read_toml(BUILTIN_FOLDER / f"{source}.toml"), str(source)
    refuse_pipe(Path(source))
    path = Path(source).expanduser().absolute()
    if is_pattern(path):
        return files_study([path]), str(source)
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
            anchored[key] = _absolute(table[key], folder).resolve()
    if isinstance(table.get("path"), list | tuple):
        anchored["path"] = [_absolute(str(path), folder) for path in table["path"]]
    if isinstance(table.get("data"), Mapping):
        anchored["data"] = _anchored(table["data"], folder)
    if isinstance(table.get("datasets"), Mapping):
        anchored["datasets"] = {
            name: _anchored(data, folder) if isinstance(data, Mapping) else data
            for name, data in table["datasets"].items()
        }
    return anchored


def _absolute(path: str | Path, folder: Path) -> Path:
    refuse_pipe(Path(path))
    return folder / Path(path).expanduser()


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
    """Spells each data set out in `[datasets]`: `[data]`, then its own table, then the options."""
    table = dict(table)
    shared, named = table.pop("data", {}), table.get("datasets", {})
    if not isinstance(named, dict) or not all(isinstance(data, dict) for data in (shared, *named.values())):
        raise InputError(f"{origin}: write a [data] table, or one [datasets.NAME] table for each data set.")
    path = (shared | data_options).get("path")
    is_many = isinstance(path, list) or (isinstance(path, Path) and is_pattern(path))
    if (
        "path" in data_options
        and any("path" in data for data in named.values())
        and (is_many or len(named) > 1)
    ):
        raise InputError(
            f"{origin} gives its data sets paths of their own, so it is unclear which one --data is for. "
            "Change the path in the study file instead."
        )
    if is_many:
        files = _files_by_stem(path if isinstance(path, list) else [Path(str(path))])
        for name in (name for name, data in named.items() if name not in files and "path" not in data):
            raise InputError(
                f"{origin}: [datasets.{name}] has no path, and none of the data files has that name. "
                f"{suggest(name, files)}"
            )
        datasets = {name: {"path": files.get(name)} | named.get(name, {}) for name in files | named}
        data_options = {key: value for key, value in data_options.items() if key != "path"}
    else:
        datasets = named or {stem(Path(str(path or "data"))): {}}
    if not named and "label" not in shared | data_options and set(shared) <= {"path", *data_options}:
        raise InputError(
            f"{origin}: which column holds the label? Pass --label COLUMN, or set label under [data]."
        )
    return table | {"datasets": {name: shared | data | data_options for name, data in datasets.items()}}


def _files_by_stem(paths: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in (file for path in paths for file in (matching(path) if is_pattern(path) else [path])):
        if files.setdefault(stem(file), file) != file:
            raise InputError(
                f"{files[stem(file)]} and {file} would both be the data set {stem(file)!r}. Rename one, or "
                "narrow the pattern."
            )
    return {name: file.resolve() for name, file in files.items()}


@dataclass(frozen=True)
class Download:
    file_name: str
    sha256: str
    urls: tuple[str, ...]
    credit: str

    @property
    def path(self) -> Path:
        return Path(os.environ.get("THRESHGRID_DATA") or pooch.os_cache("threshgrid")) / self.file_name


DOWNLOADS = {
    "creditcard": Download(
        file_name="creditcard.csv",
        sha256="76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89",
        urls=(
            "https://zenodo.org/api/records/7395559/files/creditcard.csv/content",
            "https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv",
        ),
        credit="Worldline and the ULB Machine Learning Group; ODbL 1.0, contents DbCL 1.0",
    )
}


def fetch(download: Download) -> Path:
    """The checked file. Nothing is downloaded if it is already there."""
    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in download.urls:
        try:
            pooch.retrieve(
                url,
                known_hash=f"sha256:{download.sha256}",
                fname=download.file_name,
                path=download.path.parent,
                downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
            )
        except OSError as error:
            failures.append(f"  {url}: {type(error).__name__}")
        except ValueError:
            failures.append(f"  {url}: the file has the wrong checksum")
        else:
            return download.path
    raise InputError(
        "\n".join(
            [
                f"Could not download {download.file_name}:",
                *failures,
                f"Download it on a machine with internet access and put it at {download.path},",
                "or pass --data FILE. On a cluster, run `threshgrid fetch creditcard` on the login node.",
                "If you already did that, this machine cannot see the copy. Set THRESHGRID_DATA to a folder",
                "that all nodes share, and then fetch and submit again.",
            ]
        )
    )
