"""`threshgrid status`: how far a run has come."""

import json
from typing import Annotated

from typer import Exit, Option

from threshgrid.cli.options import RunArgument


def status(
    directory: RunArgument,
    as_json: Annotated[bool, Option("--json", help="Print it all as JSON.")] = False,
) -> None:
    """Show how far a run has come, and why units failed. Exits 0 only if it is complete."""
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.terminal.status import read_status, show_status

    found = read_status(RunFolder(directory))
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))  # in ASCII, so with no control character
    else:
        show_status(found)
    raise Exit(0 if found.state == "complete" else 1)
