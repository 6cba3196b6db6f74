"""The command to run next."""

import shlex
from pathlib import Path
from typing import NamedTuple

from threshgrid.analysis.verdict import Conclusion, conclusions


class Step(NamedTuple):
    """A command on the run folder, and what it is for."""

    purpose: str
    verb: str
    options: tuple[str, ...] = ()

    @property
    def ending(self) -> str:
        """What follows the folder on the command line, quoted for a shell."""
        return "".join(f" {shlex.quote(option)}" for option in self.options)

    def command(self, folder: Path) -> str:
        return f"threshgrid {self.verb} {shlex.quote(str(folder))}{self.ending}"


GO_ON = Step("Go on with the run. It keeps what is finished, and tries again what failed.", "run")


def repeating(folder: Path) -> Step:
    """The command that runs a folder's study again from the start."""
    purpose = "This runs the same study on the same data again, in a new folder."
    return Step(purpose, "run", ("--out", f"./{folder.absolute().name}-again"))


def next_step(lead: Conclusion) -> Step:
    """What the reader of this verdict should do."""
    manifest = lead.tables.manifest
    has_several = len(manifest.study.datasets) > 1
    if lead.is_provisional:
        return GO_ON
    if not lead.ranked:
        return Step("See why there are no results.", "status")
    if (leaks := manifest.open_leaks(lead.dataset)) and not has_several:  # --drop would apply to them all
        dropped = ",".join([*manifest.study.datasets[lead.dataset].drop, *(leak.column for leak in leaks)])
        purpose = "Run the study again without what may give the label away."
        return Step(
            purpose,
            "run",
            ("--drop", dropped, "--out", f"./{lead.tables.folder.path.absolute().name}-no-leak"),
        )
    named: tuple[str, ...] = ("--dataset", lead.dataset) * has_several
    if not lead.has_winner:
        other = next((one for one in conclusions(lead.tables)[lead.dataset] if one.has_winner), None)
        if other is None:
            return Step(
                "See what the models can reach with no constraint.", "run", ("--technique", "f_measure")
            )
        lead, named = other, (*named, "--technique", other.technique, "--tune-on", other.tune_on)
    if not lead.promise.beats_chance:
        purpose = "Do not use this model. Look at its scores row by row, and look for columns that say more."
        return Step(purpose, "export", (*named, "--out", "scores.csv"))
    model = f"the best model for `{lead.technique}`" if "--technique" in named else "the model"
    purpose = f"Save {model} with its exact threshold. Then `threshgrid predict model FILE` flags new rows."
    return Step(purpose, "fit", (*named, "--out", "model"))
