"""`threshgrid status`: how far a run has come."""

import json
from typing import Annotated

from typer import Exit, Option

from threshgrid.cli.options import RunArgument


def status(
    directory: RunArgument,
    as_json: Annotated[
        bool, Option("--json", help="Print the status as JSON. By default it is printed as text.")
    ] = False,
) -> None:
    """Show how far a run has come, and why any of its work failed.

    The command works during a run and after it. Its exit status is 0 if the run is complete, and 1 if not.

    Example:
      threshgrid status runs/claims
    """
    from threshgrid.tasks.store.folder import RunFolder
    from threshgrid.terminal.status import read_status, show_status

    found = read_status(RunFolder(directory))
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))  # in ASCII, so with no control character
    else:
        show_status(found)
    raise Exit(0 if found.state == "complete" else 1)
