"""`threshgrid fetch`: the paper's data."""

from typing import Annotated, Literal

from typer import Argument

from threshgrid.terminal.streams import print_stderr


def fetch(name: Annotated[Literal["creditcard"], Argument(help="The data set.")]) -> None:
    """Download and check the paper's data, and print where it is."""
    from threshgrid.tasks.study import fetch as downloads

    download = downloads.DOWNLOADS[name]
    print_stderr(f"{download.file_name}: {download.credit}")
    print(downloads.fetch(download))
