from typing import Annotated, Literal

from typer import Argument

from cluster.terminal import say


def fetch(name: Annotated[Literal["creditcard"], Argument(help="The data set.")]) -> None:
    """Download and check the paper's data, and print where it is."""
    from tasks.study import fetch as downloads

    download = downloads.DOWNLOADS[name]
    say(f"{download.file_name}: {download.credit}")
    print(downloads.fetch(download))
