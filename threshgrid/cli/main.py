"""The `threshgrid` command, and the layout of its help."""

import atexit
import errno
import gc
import signal
import sys
from collections import defaultdict
from importlib.metadata import version
from inspect import cleandoc
from typing import Annotated, Any

from typer import Context, Exit, Option, Typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from threshgrid.cli.model import check, export, fit, predict, tune
from threshgrid.cli.study import fetch, init, plan, report, run, status
from threshgrid.cluster.forks import own_process
from threshgrid.tasks.errors import InputError, RunStopped
from threshgrid.terminal.streams import command_line, print_log, print_stderr

HELP = ("--help", "Show this help.")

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


class Command(TyperCommand):
    """A command whose usage line names all that it requires."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        shown = [one for one in self.params if one.required or isinstance(one, TyperArgument)]
        return [*(_spelling(one) if one.required else f"[{_spelling(one)}]" for one in shown), "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter, [])


class Group(TyperGroup):
    """The program itself, whose help lists the commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        summaries = [(name, _paragraphs(command)[0]) for name, command in self.commands.items()]
        _write_help(self, ctx, formatter, summaries)


def _write_help(command: Any, ctx: Any, formatter: Any, commands: list[tuple[str, str]]) -> None:
    command.format_usage(ctx, formatter)
    for paragraph in _paragraphs(command):
        formatter.write_paragraph()
        if paragraph.startswith("Example"):
            formatter.write(f"{paragraph}\n")  # not wrapped, so that it can be copied
        else:
            formatter.write_text(paragraph)

    sections = defaultdict(list, Commands=commands, Arguments=[], Options=[])
    for one in command.params:
        title = "Arguments" if isinstance(one, TyperArgument) else one.rich_help_panel or "Options"
        sections[title].append((_spelling(one), one.help))
    sections["Options"].append(HELP)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=22)


def _paragraphs(command: Any) -> list[str]:
    return cleandoc(command.help).split("\n\n")


def _spelling(parameter: Any) -> str:
    """The argument or option as a user types it, such as "DIR" or "--out FILE"."""
    if isinstance(parameter, TyperArgument):
        return str(parameter.metavar)
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.metavar or ''}".rstrip()


app = Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, plan, status, report, export, fit, predict, check, tune, init, fetch):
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
