"""The layout of `--help`: what a command does, its examples, and its options without their Python types."""

from collections import defaultdict
from inspect import cleandoc
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

HELP = ("--help", "Show this help.")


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
