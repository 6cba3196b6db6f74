"""`threshgrid init`: a study file to edit."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from threshgrid.terminal.streams import print_stderr

LAUNCHER = Path(__file__).parents[1] / "cluster" / "slurm" / "launch.sh"


def init(
    study: Annotated[Literal["paper"] | None, Argument(help="Start from the paper's study.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write it.", show_default="study.toml")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Also write launch.sh, for sbatch.")] = False,
) -> None:
    """Write a commented study file to edit."""
    from threshgrid.tasks.study.load import BUILTIN_FOLDER

    path = out or Path(f"{study or 'study'}.toml")
    launcher = path.with_name(LAUNCHER.name)
    if slurm:
        _write_new(launcher, LAUNCHER, "Use it, or move it.")
        print_stderr(f"Wrote {launcher}.")
    command = shlex.join(["sbatch", str(launcher), str(path)] if slurm else ["threshgrid", "run", str(path)])
    if slurm and path.exists():
        print_stderr(f"Kept {path}. To run it: {command}")
    else:
        _write_new(
            path,
            BUILTIN_FOLDER / f"{study or 'template'}.toml",
            "Move it, or choose another name with --out.",
        )
        print_stderr(f"Wrote {path}. Edit it, then: {command}")


def _write_new(path: Path, source: Path, remedy: str) -> None:
    from threshgrid.tasks.store.destination import Protected, check_destination
    from threshgrid.tasks.store.files import write_text

    target = check_destination(path, Protected(), lambda _: f"already exists. {remedy}")
    write_text(target, source.read_text(encoding="utf-8"), sources=())
