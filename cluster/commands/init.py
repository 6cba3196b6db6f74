from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cluster.terminal import say
from tasks.errors import InputError


def init(
    study: Annotated[Literal["paper"] | None, Argument(help="Start from the paper's study.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write it.", show_default="study.toml")
    ] = None,
) -> None:
    """Write a commented study file to edit."""
    from tasks.study.load import BUILTIN_FOLDER

    path = out or Path(f"{study or 'study'}.toml")
    _write_new(path, (BUILTIN_FOLDER / f"{study or 'template'}.toml").read_text(encoding="utf-8"))
    say(f"Wrote {path}. Edit it, then: threshgrid run {path}")


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} already exists. Move it, or choose another name with --out.") from None
