"""The `threshgrid` command."""

import atexit
import errno
import gc
import signal
import sys
from importlib.metadata import version
from typing import Annotated

from typer import Context, Exit, Option, Typer

from threshgrid.cli import check, export, fetch, fit, init, plan, predict, report, run, status, tune
from threshgrid.cli.help import Command, Group
from threshgrid.cluster.forks import own_process
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.terminal.streams import print_log, print_stderr
from threshgrid.terminal.terms import command_line

NO_MEMORY = "There is too little memory. Free some, use a larger machine, or use fewer rows or columns."
BAD_PATH = (
    errno.ENOENT,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)

app = Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    plan.plan,
    status.status,
    report.report,
    export.export,
    fit.fit,
    predict.predict,
    check.check,
    tune.tune,
    init.init,
    fetch.fetch,
):
    app.command(cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"threshgrid {version('threshgrid')}")
        raise Exit


@app.callback()
def threshgrid(
    context: Context,
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the classifier, sampling ratio and decision threshold for a rare event.

    Give threshgrid a table, and name the column that marks the event. It tests many models, tells you which
    one to use, and saves that model. To read about one command, run `threshgrid COMMAND --help`.

    Examples:
      threshgrid run claims.csv --label fraud
      threshgrid fit runs/claims --out model
      threshgrid predict model new.csv --out decisions.csv
    """
    context.with_resource(command_line())


class _Terminated(BaseException):
    """SIGTERM, as an exception that clears away scratch files on its way out."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # a second one must not cut the clean-up short
    raise _Terminated


def main() -> None:
    # Looking for garbage among the libraries' objects would slow their import, and the exit.
    gc.set_threshold(50_000)
    own_process()
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _terminate)
    print_log()
    try:
        app()
    except InputError as error:
        _fail(str(error), 2)
    except RunStopped as error:
        _fail(str(error), 1)
    except _Terminated:
        _fail("The command was stopped by SIGTERM. No file was left half written.", 130)
    except MemoryError:
        _fail(NO_MEMORY, 1)
    except OSError as error:
        _fail(_describe(error), 2 if error.errno in BAD_PATH else 1)


def _describe(error: OSError) -> str:
    if error.errno == errno.ENOMEM:
        return NO_MEMORY
    reason = error.strerror or " ".join(str(error).split())
    return f"{error.filename}: {reason}. Check that path." if error.filename else f"{reason.rstrip('.')}."


def _fail(message: str, status: int) -> None:
    print_stderr(f"Error: {message}", style="red")
    sys.exit(status)
