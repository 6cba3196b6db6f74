"""`threshgrid fetch`: the paper's data."""

from typing import Annotated, Literal

from typer import Argument

from threshgrid.terminal.streams import print_stderr


def fetch(
    name: Annotated[
        Literal["creditcard"],
        Argument(metavar="NAME", help="Download this data set. The only choice is creditcard."),
    ],
) -> None:
    """Download the credit card data that `threshgrid run paper` uses.

    The command checks the file (151 MB) and prints its path. `run` downloads the file too, so you need this
    command only if the run will have no internet, as on many clusters. To choose the folder, set the
    environment variable THRESHGRID_DATA.

    Example:
      threshgrid fetch creditcard
    """
    from threshgrid.tasks.study import fetch as downloads

    download = downloads.DOWNLOADS[name]
    print_stderr(f"{download.file_name}: {download.credit}")
    print(downloads.fetch(download))
