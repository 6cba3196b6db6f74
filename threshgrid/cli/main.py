"""The `threshgrid` command."""

import sys
from importlib.metadata import version
from typing import Annotated

from typer import Exit, Option, Typer

from threshgrid.cli import export, fetch, fit, init, plan, predict, report, run, status, tune
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.terminal.streams import print_log, print_stderr
from threshgrid.threshold import DataError, TechniqueError

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    run.run,
    plan.plan,
    status.status,
    report.report,
    export.export,
    fit.fit,
    predict.predict,
    tune.tune,
    init.init,
    fetch.fetch,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"threshgrid {version('threshgrid')}")
        raise Exit


@app.callback()
def threshgrid(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the classifier, sampling ratio and decision threshold for a rare event."""


def main() -> None:
    print_log()
    try:
        app()
    except (InputError, DataError, TechniqueError) as error:
        _fail(str(error), 2)
    except RunStopped as error:
        _fail(str(error), 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        _fail(f"{error.filename}: {error.strerror}. Check that path.", 2)


def _fail(message: str, status: int) -> None:
    print_stderr(f"Error: {message}", style="red")
    sys.exit(status)
