"""What a data path points to: a file, a folder of Parquet parts, a pattern's files, or a pipe."""

import glob
import hashlib
import os
import re
from pathlib import Path

from threshgrid.tasks.digest import file_sha256
from threshgrid.tasks.errors import InputError

PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
PARQUET = (".parquet", ".pq", ".parq")
TABLE_LOGS = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/[v0-9][0-9]*.metadata.json*",
}


def is_pipe(path: Path) -> bool:
    """Whether the path can be read only once. `-` stands for the standard input."""
    return str(path) == "-" or path.is_fifo() or path.is_char_device() or path.is_socket()


def refuse_pipe(path: Path) -> None:
    if is_pipe(path):
        raise InputError(
            f"{str(path)!r} is a pipe, and a study reads its data more than once. Save the rows in a file, "
            "and name that file."
        )


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files in and below a folder, with part-2 before part-10.

    Arrow's own listing would follow links to folders, and pass over a damaged part in silence.
    """
    parts = [path for path in folder.rglob("*") if _is_part(path, path.relative_to(folder).parts)]
    if not parts:
        raise InputError(f"{folder} is a folder without Parquet files. Name the file that holds the data.")
    for above in {above for part in parts for above in part.absolute().parents}:
        if kind := next((kind for kind, log in TABLE_LOGS.items() if any(above.glob(log))), None):
            raise InputError(
                f"{above} is {kind} table, whose files also hold rows that were changed or deleted. With "
                "the tool that wrote it, export its current rows as plain Parquet to a folder outside it."
            )
    return _in_natural_order(parts)


def is_pattern(path: Path) -> bool:
    """Whether the path has wildcards. A file whose own name looks like a pattern is that file."""
    return any(mark in str(path.relative_to(_existing_part(path))) for mark in "*?[")


def matching(pattern: Path) -> list[Path]:
    """The files that an absolute pattern stands for. `**` looks in folders too."""
    root = _existing_part(pattern)
    # As in a shell, and unlike Path.glob, this passes over hidden files.
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    paths = (root / name for name in names)
    if found := [path for path in paths if not path.is_dir() or path.suffix.lower() in PARQUET]:
        return _in_natural_order(found)
    raise InputError(f"No file matches {pattern}. Check the folder and the ending.")


def fingerprint(path: Path) -> str:
    """The SHA-256 of a file, or of a Parquet folder's parts and their names. A pipe is refused."""
    refuse_pipe(path)
    try:
        if path.is_dir():
            parts = [(part.relative_to(path).as_posix(), fingerprint(part)) for part in parquet_parts(path)]
            return hashlib.sha256(ascii(parts).encode()).hexdigest()
        return file_sha256(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the data file's path.") from None


def stem(path: Path) -> str:
    """The name without its endings: claims.2024.csv.gz gives claims.2024."""
    if path.is_dir() and path.suffix.lower() not in PARQUET:
        return path.name
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).stem


def _existing_part(path: Path) -> Path:
    return next(part for part in (path, *path.parents) if os.path.lexists(part))


def _in_natural_order(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.as_posix()), path))


def _is_part(path: Path, names: tuple[str, ...]) -> bool:
    """Spark keeps its records under names such as _SUCCESS. Hive and Athena give their parts no ending."""
    if any(name.startswith((".", "_")) and "=" not in name for name in names) or not path.is_file():
        return False
    if path.suffix[1:].isalpha():
        return path.suffix.lower() in PARQUET
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
