"""`threshgrid init`: a study file to edit."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from threshgrid.cluster.slurm import LAUNCHER
from threshgrid.terminal.streams import print_stderr


def init(
    study: Annotated[
        Literal["paper"] | None,
        Argument(
            metavar="paper",
            help="Start from the study of the paper that threshgrid reproduces. "
            "By default you get a template.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Write to this file. The default is study.toml, or paper.toml for the paper."
        ),
    ] = None,
    slurm: Annotated[
        bool, Option("--slurm", help="Also write launch.sh, the script that runs a study on SLURM.")
    ] = False,
) -> None:
    """Write a study file for you to edit.

    A study file holds the settings of a run, so that you can keep them and run them again. Comments in the
    file explain the settings. The command never replaces a file.

    Examples:
      threshgrid init --out claims.toml
      threshgrid init paper --slurm
    """
    from threshgrid.tasks.study.load import BUILTIN_FOLDER

    path = out or Path(f"{study or 'study'}.toml")
    launcher = path.with_name(LAUNCHER.name)
    if slurm:
        _write_new(launcher, LAUNCHER, "Use that script, or move it away and run this command again.")
        print_stderr(f"Wrote {launcher}.")
    command = shlex.join(["sbatch", str(launcher), str(path)] if slurm else ["threshgrid", "run", str(path)])
    if slurm and path.exists():
        print_stderr(f"{path} already exists, and was left as it is. To run it: {command}")
    else:
        _write_new(
            path,
            BUILTIN_FOLDER / f"{study or 'template'}.toml",
            "Move it, or choose another name with --out.",
        )
        print_stderr(f"Wrote {path}. Edit it, and then run: {command}")


def _write_new(path: Path, source: Path, remedy: str) -> None:
    from threshgrid.tasks.store.destination import Protected, check_destination
    from threshgrid.tasks.store.files import write_text

    target = check_destination(path, Protected(), lambda _: f"already exists. {remedy}")
    write_text(target, source.read_text(encoding="utf-8"))
